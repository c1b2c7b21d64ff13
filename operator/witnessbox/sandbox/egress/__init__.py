"""Egress for programs that ignore the proxy, such as database drivers and ssh.

The pod's `name_server` answers an allowed name with a loopback address of that name's own. `LoopbackHosts` listens
there, on the allowed ports, and carries each connection to the gateway in a `tunnel`. The gateway checks and records it
like any other, so nothing here is a security boundary, and no DNS query ever leaves the pod.
"""
