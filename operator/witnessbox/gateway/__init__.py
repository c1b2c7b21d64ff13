"""The gateway: the egress proxy, the canary of the network proof, and the way in for clients."""
