"""A real Kubernetes node in private namespaces, for machines with no container engine."""
