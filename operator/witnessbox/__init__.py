"""Run untrusted code on Kubernetes, in pods whose isolation is proven before it starts."""

# Every sandbox pod imports this module, so it imports nothing.
__version__ = "0.1.0"
