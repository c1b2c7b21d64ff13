# Small, short-lived sandboxes from one registry, for the namespaces that carry a label.
apiVersion: witnessbox.dev/v1alpha1
kind: SandboxClass
metadata:
  name: ci
spec:
  namespaceSelector:
    matchLabels: {example.org/team: ci}
  defaults:
    resources: {memory: 256Mi}
    ttl: 10m
  limits:
    images: [example.org/ci/*]
    resources: {cpu: "2", memory: 2Gi, pids: 512, tmpSize: 256Mi, scratchSize: 4Gi}
    ttl: 1h
    secretNames: [sandbox-ci-*]
