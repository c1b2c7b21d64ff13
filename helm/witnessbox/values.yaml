# `make generate` turns the comment above or beside each value into a row of README.md.

# The image of the operator, the gateway and the store. None is published: build the Dockerfile's target `server`, and push it.
image:
  repository: example.org/witnessbox/server # With its registry.
  tag: "" # Default: the chart's appVersion.
  digest: "" # Such as `sha256:0123...`. It wins over the tag.
  pullPolicy: "" # `Always`, `IfNotPresent` or `Never`. Default: Kubernetes chooses by the tag.
# The sandboxes' default image, which also brings the supervisor to any other. It is the Dockerfile's target `runner`.
runnerImage:
  repository: example.org/witnessbox/runner # With its registry.
  tag: "" # Default: the chart's appVersion.
  digest: "" # It wins over the tag.
  pullPolicy: "" # For each container of a sandbox pod that runs this image. Default: Kubernetes chooses by the tag.
# Replaces the host in both repositories, for a mirror. It may have a path.
imageRegistry: ""
# Secrets in the release's namespace, as `[{name: ...}]`. Sandboxes pull with their class's `imagePullSecrets` instead.
imagePullSecrets: []
# What a parent chart sets for all its dependencies.
global:
  imageRegistry: "" # Used if `imageRegistry` is empty.
  imagePullSecrets: [] # Added to `imagePullSecrets`. Each is a name, or `{name: ...}`.

# Added to every object and pod template of the chart, and to no selector. Sandbox pods get their class's `podLabels`.
commonLabels: {}
# Added to every object and pod template of the chart. Sandbox pods get their class's `podAnnotations`.
commonAnnotations: {}
# For every pod of the chart. It is merged over `runAsNonRoot: true` and the seccomp profile `RuntimeDefault`.
# Name no uid or group on OpenShift, which assigns them.
podSecurityContext: {}
# For every container of the chart. It is merged over `allowPrivilegeEscalation: false`,
# `readOnlyRootFilesystem: true` and `capabilities: {drop: [ALL]}`.
securityContext: {}

rbac:
  # Who may read SandboxClasses and the operator's Lease, and connect to the gateway, which then asks for a sandbox's
  # token. Uploads, commands and files need that. The subjects of `rbac.bindings` are added.
  clientSubjects: [{kind: Group, name: "system:authenticated"}]
  # Gives Witnessbox's roles to users who do not get them with Kubernetes's `view`, `edit` or `admin`, as on EKS.
  # Each is such as `{role: edit, namespaces: [team-a], subjects: [{kind: Group, name: team-a}]}`.
  # The role is `view`, `edit`, `approver` or `check-admin`. The namespaces must exist, and `"*"` is the whole cluster.
  bindings: []

# Serve these namespaces alone, with no right to any other's contents. They must exist. Default: all.
namespaces: []
# A further installation, for `namespaces` that the first one does not serve. It brings its own operators, gateways and
# key, and uses the first one's CRDs, admission policy, PriorityClass, tenants' roles and default class.
secondary: false

logLevel: info # Of every server: `debug`, `info`, `warning` or `error`.

# Every result names its cluster, and `verify-dod --cluster` can insist on one.
cluster:
  name: "" # Default: the uid of the namespace kube-system.
  disposable: false # Labels every result as not from production.

# One leads, and the others stand by.
operator:
  replicas: 2 # With two, a standby takes over when the leader is lost.
  resources: # Of its container.
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  podDisruptionBudget: {enabled: true, maxUnavailable: 1} # It is made only with more than one replica.
  serviceAccount:
    create: true # With false, the account must exist. The chart binds its roles to it either way.
    name: "" # Default: `witnessbox-operator`.
    annotations: {} # Such as those of a workload identity.
  extraEnv: [] # More variables, as in a container's `env`. No name may start with `WITNESSBOX_`.
  podAnnotations: {} # Added to its pods.
  podLabels: {} # Added to its pods.
  priorityClassName: "" # As in a pod's spec.
  nodeSelector: {} # As in a pod's spec.
  tolerations: [] # As in a pod's spec.
  affinity: {} # As in a pod's spec.
  topologySpreadConstraints: [] # Default: over the nodes, where that is possible.

# It connects clients to sandboxes, and is the sandboxes' egress proxy.
gateway:
  replicas: 2 # All of them serve.
  # The port of its pods that the API server connects to for a client. Where a firewall lets the control plane reach
  # only a few ports, as on private GKE or on EKS made by Terraform, use 10250. The Service's port stays 8080.
  port: 8080
  # Open at once through each gateway's proxy, and as many again from clients. A namespace gets at most half.
  # 0 stands for six times `egress.maxConnectionsPerSandbox`, and at least 768.
  maxConnections: 0
  # What the kernel may buffer in each of the gateway's sockets. Uploads through the proxy get half. More makes distant
  # hosts faster, up to twice the node's `net.core.rmem_max` and `wmem_max`.
  socketBufferSize: 512Ki
  resources: # Of its container.
    requests: {cpu: 100m, memory: 96Mi}
    limits: {memory: 1Gi}
  podDisruptionBudget: {enabled: true, maxUnavailable: 1} # It is made only with more than one replica.
  serviceAccount:
    create: true # With false, the account must exist. The chart binds its roles to it either way.
    name: "" # Default: `witnessbox-gateway`.
    annotations: {} # Such as those of a workload identity.
  extraEnv: [] # More variables, as in a container's `env`. No name may start with `WITNESSBOX_`.
  podAnnotations: {} # Added to its pods.
  podLabels: {} # Added to its pods.
  priorityClassName: "" # As in a pod's spec.
  nodeSelector: {} # As in a pod's spec.
  tolerations: [] # As in a pod's spec.
  affinity: {} # As in a pod's spec.
  topologySpreadConstraints: [] # Default: over the nodes, where that is possible.

# It keeps logs, artifacts, events and signed records. With neither `persistence.enabled` nor `url`, it keeps them in an
# emptyDir, and loses them with its pod.
store:
  persistence:
    enabled: false # Keep them on a PersistentVolumeClaim, which stays after an uninstall.
    size: 20Gi # Of the claim.
    storageClass: "" # Default: the cluster's default.
    existingClaim: "" # A claim in the release's namespace, in place of a new one.
    fsGroup: 65532 # The group that may write to the claim. Use 0 on OpenShift, which assigns one.
  # Keep them in a bucket: `s3://BUCKET/PREFIX`, `gs://BUCKET/PREFIX` or `az://CONTAINER/PREFIX`.
  url: ""
  # A Secret in the release's namespace. Its entries become the store's variables, such as `AWS_ACCESS_KEY_ID`.
  # Leave it empty for a workload identity.
  existingSecret: ""
  emptyDirSize: 5Gi # The most that a store holds that is not durable.
  retention: 30d # How long logs and artifacts are kept.
  namespaceQuota: 2Gi # For each namespace's logs, artifacts, snapshots and caches, after compression.
  replicas: 1 # More than one needs `url`.
  resources: # Of its container.
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 512Mi}
  podDisruptionBudget: {enabled: true, maxUnavailable: 1} # It is made only with more than one replica.
  serviceAccount:
    create: true # With false, the account must exist. The chart binds its roles to it either way.
    name: "" # Default: `witnessbox-store`.
    annotations: {} # Such as those of a workload identity.
  extraEnv: [] # More variables, such as `AWS_REGION`. No name may start with `WITNESSBOX_`.
  podAnnotations: {} # Added to its pods.
  podLabels: {} # Added to its pods.
  priorityClassName: "" # As in a pod's spec.
  nodeSelector: {} # As in a pod's spec. Default: the operator's.
  tolerations: [] # As in a pod's spec. Default: the operator's.
  affinity: {} # As in a pod's spec.
  topologySpreadConstraints: [] # Default: over the nodes, where that is possible.

signing:
  # A Secret in the release's namespace with ECDSA P-256 keys in PEM. The private key whose name sorts last signs.
  # Default: the operator makes `witnessbox-signing-key`, which stays after an uninstall.
  existingSecret: ""

sandboxes:
  # How long a network plugin may take to enforce the policy on a new pod.
  proofTimeout: 30s
  # How long after a pod's start a failing image pull is still waited for.
  imagePullTimeout: 2m
  # `FIRST/COUNT`. Each pod gets one of these as its own. A namespace's OpenShift range wins over it.
  uidRange: 200000000/100000000
  # The ResourceQuota of each namespace. It counts sandbox pods alone.
  quota:
    pods: 100
    limits.cpu: 200
    limits.memory: 100Gi

egress:
  # An `http://` or `https://` proxy that the gateway must itself go through.
  upstreamProxy: ""
  # A Secret in the release's namespace, with its `username` and `password`.
  upstreamProxySecret: ""
  # Hosts that are dialled directly all the same, such as `*.corp.example.org`.
  noProxy: []
  # PEM certificates that sandboxes and the gateway trust besides the usual ones.
  caBundle: ""
  # CIDR ranges that no sandbox reaches, whatever its class says.
  deniedRanges: []
  # CIDR ranges of the cluster's own that look public, and that the gateway cannot learn by itself. Like the learned
  # ones, they are reached only through a class's `limits.privateRanges`.
  clusterRanges: []
  maxConnectionsPerSandbox: 128 # Open at once, through each gateway.
  idleTimeout: 5m # A connection that carries nothing for this long is closed.

# For the credentials of classes, and for egress rules with methods or paths.
credentials:
  # The Secrets in the release's namespace that a class's credentials may name. Only the gateways can read them.
  secretNames: []
  # A `kubernetes.io/tls` Secret in the release's namespace, with the CA that signs the proxy's certificates.
  # Default: the gateways make a CA, and replace it every 90 days.
  caSecret: ""

# Closed AuditRecords are archived in the store, and later pruned from the cluster. Each DoD criterion's latest result,
# and each open deferral, stays in the cluster.
audit:
  archiveRetention: 400d # How long the store keeps a closed record, its signature and its events.
  # For each namespace's archive and events. When it is used up on a durable store, nothing more runs there.
  namespaceBudget: 2Gi
  retention: 30d # How long the cluster keeps a closed record.
  maxRecordsPerNamespace: 1000 # Past this number, refused runs go first, and then the oldest.

# `witnessbox verify-isolation`, for `helm test` and on a schedule.
isolationProof:
  schedule: "" # Such as `0 * * * *`. Empty: never.
  namespace: "" # Where it runs and its result is kept. Default: the release's.
  sandboxClassName: default # The class whose isolation is proven.
  resources: # Of the container that asks for the proof. Its pod has the operator's `nodeSelector` and `tolerations`.
    requests: {cpu: 50m, memory: 96Mi}
    limits: {memory: 256Mi}
  serviceAccount:
    create: true # With false, the account must exist. The chart binds its roles to it either way.
    name: "" # Default: `witnessbox-proof`.
    annotations: {} # Such as those of a workload identity.

# The SandboxClass `default`, which the operator applies when it starts.
defaultClass:
  create: true # With false, the operator leaves that class alone.
  spec: # `kubectl explain sandboxclass.spec` describes the fields.
    requiredGuards: [network, filesystem, privileges, processes, supervisor]
    defaults:
      resources: {cpu: "1", memory: 512Mi, pids: 256, scratchSize: 1Gi}
    limits:
      images: ["*"]
      resources: {cpu: "4", memory: 8Gi, pids: 1024, tmpSize: 1Gi, scratchSize: 10Gi}
      ttl: 24h
      secretNames: [sandbox-*]
      claimNames: [sandbox-*]
      # A ceiling: a sandbox reaches only the hosts that it lists, and only at public addresses.
      egress: [{host: "*"}]

monitoring:
  service:
    enabled: true # Headless Services that list the metrics port of every server, ready or not.
  serviceMonitor:
    enabled: false # It needs the Prometheus operator's CRDs, and brings the Services too.
    labels: {} # Those by which your Prometheus selects it.
    interval: 30s # Between scrapes.
  prometheusRule:
    enabled: false # The alerts. It needs the Prometheus operator's CRDs.
    labels: {} # Those by which your Prometheus selects it.
    # Where your copy of docs/operations/runbook.md is. Each alert links to its own heading there.
    runbookUrl: https://example.org/witnessbox/docs/operations/runbook.md
  dashboard:
    enabled: false # A ConfigMap for Grafana's dashboard sidecar.
    namespace: "" # Default: the release's.
    labels: {grafana_dashboard: "1"} # Those by which the sidecar selects it.
    annotations: {} # Such as the one that names its folder.
  # An older isolation proof is stale, to the alert and the dashboard. Keep it above `isolationProof.schedule`'s period.
  maxProofAgeHours: 25
