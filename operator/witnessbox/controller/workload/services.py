"""The parts of the operator that a reconcile uses. There is one of each."""

from dataclasses import dataclass

from witnessbox.controller.archive.archiver import Archiver
from witnessbox.controller.audit.trail import AuditTrail
from witnessbox.controller.cluster.admission_policy import AdmissionPolicy
from witnessbox.controller.cluster.cluster_info import ClusterInfo
from witnessbox.controller.cluster.gateway_endpoints import Gateways
from witnessbox.controller.cluster.namespaces import Namespaces
from witnessbox.controller.cluster.node_health import NodeHealth
from witnessbox.controller.cluster.planner import Planner, UserIds
from witnessbox.controller.cluster.store_client import StoreClient
from witnessbox.controller.cluster.waitlist import Waitlist
from witnessbox.controller.pod.controls import NodeControls
from witnessbox.controller.pod.grants import GatewayRegistration
from witnessbox.controller.pod.manager import PodManager
from witnessbox.controller.pool.adoption import Adoption
from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.events import Events
from witnessbox.controller.runtime.workqueue import WorkQueue
from witnessbox.controller.settings import Settings
from witnessbox.controller.snapshot.vault import Vault
from witnessbox.kube.api import Api
from witnessbox.serving.keys import Keyring


@dataclass(frozen=True, kw_only=True)
class Services:
    settings: Settings
    api: Api
    cache: Cache
    events: Events
    keyring: Keyring
    gateways: Gateways
    store: StoreClient
    vault: Vault
    archiver: Archiver
    admission: AdmissionPolicy
    cluster_info: ClusterInfo
    namespaces: Namespaces
    nodes: NodeHealth
    planner: Planner
    user_ids: UserIds
    waitlist: Waitlist
    pods: PodManager
    controls: NodeControls
    adoption: Adoption
    audit_queue: WorkQueue[AuditTrail]
    grant_queue: WorkQueue[GatewayRegistration]
