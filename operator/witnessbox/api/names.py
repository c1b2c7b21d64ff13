"""Names that users and other components rely on: the API group, labels, annotations and ports."""

GROUP = "witnessbox.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

FINALIZER = f"{GROUP}/teardown"
DEFAULT_CLASS = "default"

# On a Sandbox or WitnessRun.
REQUESTER_ANNOTATION = f"{GROUP}/requester"
TOKEN_ANNOTATION = f"{GROUP}/token-sha256"
GUEST_TOKEN_PREFIX = f"token.{GROUP}/"  # Each later client adds an annotation, named after its token's hash.
FETCHED_ANNOTATION = f"{GROUP}/artifacts-fetched"
WET_RUN_ANNOTATION = f"{GROUP}/wet-run"
WET_RUN_VARIABLE = "CODEX_WET_RUN"
RETIRED_LABEL = f"{GROUP}/retired"  # Set to the resource's uid once it has ended and its pod is gone.
PHASE_LABEL = f"{GROUP}/phase"  # Set together with RETIRED_LABEL.
DELETE_AT_ANNOTATION = f"{GROUP}/delete-at"

# On a Sandbox. A new value of the freeze or the reset annotation is a request, and status has the answer.
FREEZE_ANNOTATION = f"{GROUP}/freeze"
RESET_ANNOTATION = f"{GROUP}/reset"
KEEP_IGNORED_PREFIX = "keep-ignored/"  # A reset whose value starts so leaves ignored files.
MESSAGE_ANNOTATION = f"{GROUP}/commit-message"  # The next freeze makes it part of the change.
WAKE_ANNOTATION = f"{GROUP}/wake"  # A new value resumes a Sandbox that is idle, or that could not be resumed.
MAX_REQUEST_LENGTH = 64
PATCH_KEY = "change.patch.gz"  # In the ConfigMap of a frozen change.
PATCH_NOTE_KEY = "README"  # In its place, if the patch is in the store.

# On an AuditRecord, which also has a pod's SANDBOX_LABEL and OWNER_ANNOTATION.
DOD_LABEL_PREFIX = f"dod.{GROUP}/"  # Followed by PHASE.CRITERION.
DOD_ANNOTATION = f"{GROUP}/dod"
SUBJECT_ANNOTATION = f"{GROUP}/subject-sha256"  # Of the subject of its results, and of any check and leg.
COMMIT_LABEL = f"{GROUP}/commit"  # For a check. Holds the first 40 digits of its subject.
CHECK_ANNOTATION = f"{GROUP}/check"
REFUSED_ANNOTATION = f"{GROUP}/refused"
LEDGER_LABEL = f"{GROUP}/ledger"  # `defers`, or `replays` for a replay that defers nothing itself.
LEDGER_ANNOTATION = f"{GROUP}/ledger"
CLOSED_AT_ANNOTATION = f"{GROUP}/closed-at"
OPERATOR_VERSION_ANNOTATION = f"{GROUP}/operator-version"  # Tenants cannot read it from the operator's pod.

# On a sandbox pod.
POD_PREFIX = "wbx-"
SANDBOX_CONTAINER = "sandbox"
WORKSPACE_CONTAINER = "workspace"
INSTALL_CONTAINER = "install"
PREPARE_CONTAINER = "prepare"
WARM_POD_PREFIX = f"{POD_PREFIX}warm-"
SANDBOX_LABEL = f"{GROUP}/sandbox"  # Holds the owner's uid, or NOT_ADOPTED while the pod waits in a pool.
NOT_ADOPTED = "warm"
POOL_LABEL = f"{GROUP}/pool"  # On a pod that a pool made. Holds a digest of its spec.
OWNER_ANNOTATION = f"{GROUP}/owner"  # Holds KIND/NAME, which may be too long for a label.
MANAGED_BY = {"app.kubernetes.io/managed-by": "witnessbox"}
# Istio must leave the pod alone. Its sidecar fails the read-back, and its ambient mode fails the network proof.
AMBIENT_MESH_LABEL = "istio.io/dataplane-mode"
COMMON_POD_LABELS = {**MANAGED_BY, "sidecar.istio.io/inject": "false", AMBIENT_MESH_LABEL: "none"}

# The NetworkPolicy, the ResourceQuota and the StoreToken in a tenant's namespace.
NAMESPACE_OBJECT = "witnessbox"

# In the operator's namespace.
COMPONENT_LABEL = "app.kubernetes.io/component"
SERVER_LABELS = {"app.kubernetes.io/name": "witnessbox"}
GATEWAY_SERVICE = "witnessbox-gateway"
ADMISSION_POLICY = "witnessbox"
OPERATOR = LEASE = "witnessbox-operator"
KEY_SECRET = "witnessbox-key"
STORE_SERVICE = "witnessbox-store"
PROXY_CA_SECRET = "witnessbox-proxy-ca"
CONFORMANCE_SECRET = "witnessbox-conformance"
SIGNING_SECRET = "witnessbox-signing-key"
PUBLIC_KEYS_CONFIG_MAP = "witnessbox-public-keys"
PUBLIC_KEYS_ENTRY = "keys.pem"

TOKEN_HEADER = "X-Witnessbox-Token"  # Not Authorization, which the API server's proxy strips.
REASON_HEADER = "X-Witnessbox-Reason"  # Tells a gateway's own HTTP 502 from that of a proxy in front of it.
GATEWAY_API_PORT = 8080  # Unless the chart's gateway.port says otherwise. Clients find the port by its name.
GATEWAY_API_PORT_NAME = "api"
PROXY_PORT = 3128
CANARY_PORT = 7007
CONTROL_PORT = 7008
STORE_PORT = 7009
MONITORING_PORT = 9090
ROTATE_ANNOTATION = f"{GROUP}/rotate"  # On the Secret of the proxy's CA.
