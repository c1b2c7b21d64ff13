"""The name of a resource's AuditRecord, and of its pod unless that comes from a pool."""

import re

from witnessbox.api import names
from witnessbox.policy.digests import sha256

_MAX_HOSTNAME_LENGTH = 63


def pod_name(owner_name: str, owner_uid: str, ordinal: int = 0) -> str:
    suffix = sha256(owner_uid)[:10] + (f"-{ordinal}" if ordinal else "")
    room = _MAX_HOSTNAME_LENGTH - len(names.POD_PREFIX) - len(suffix) - 1
    return f"{names.POD_PREFIX}{re.sub('[^a-z0-9]', '-', owner_name)[:room].rstrip('-')}-{suffix}"


def is_pod_name(name: str, owner_name: str, owner_uid: str) -> bool:
    """Whether it is the name of the pod for any instance of that resource."""
    ordinal = re.search("-([0-9]{1,4})$", name)
    return name in (pod_name(owner_name, owner_uid, each) for each in (0, int(ordinal[1]) if ordinal else 0))
