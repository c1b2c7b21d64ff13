cluster:
  name: witnessbox-test
  disposable: true
# The tests of failover, upgrades and faults raise these to the default.
operator: {replicas: 1}
gateway: {replicas: 1}
store:
  persistence: {enabled: true, size: 4Gi}
sandboxes:
  proofTimeout: 10s
  imagePullTimeout: 8s
audit:
  maxRecordsPerNamespace: 30
credentials:
  secretNames: [test-credentials]
