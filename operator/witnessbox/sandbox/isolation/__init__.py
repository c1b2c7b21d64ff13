"""Checks from inside the pod that the sandbox really is isolated.

A pod's spec only asks for isolation, and a runtime or a network plugin may not provide it. So before any user code
runs, `guards` tries what user code must not be able to do, and `network_probe` tries the connections that the
NetworkPolicy must block. They only report what they saw. The operator decides whether the pod may be used.

While user code runs, `watch` goes on trying the canary, and the supervisor kills that code if it answers.
"""
