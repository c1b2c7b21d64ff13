"""Derives every key from the master keys in one Secret. The Secret holds several of them during a rotation."""

import base64
import hmac
import logging
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http import HTTPStatus

from witnessbox.api import names
from witnessbox.api.status import FrozenPlan
from witnessbox.kube.api import Api, ApiError, Manifest
from witnessbox.kube.kinds import SECRETS
from witnessbox.kube.watch import Seen, watch
from witnessbox.wire.shared.pod_layout import Listener
from witnessbox.wire.transport.handshake import derive_key, fingerprint

log = logging.getLogger(__name__)

_KEY_BYTES = 32
_PROPAGATION_SECONDS = 5  # A new key is not used until the other servers have had time to see it.


@dataclass(frozen=True)
class Keys:
    """The keys that are derived from one master key."""

    master: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return self._derive("id")[:12]

    @property
    def control(self) -> str:
        """The key for the operator's calls to a gateway's control port."""
        return self._derive("control")

    def store_signature(self, claim: str) -> str:
        return self._derive(f"store/{claim}")

    def proxy_password(self, user: str) -> str:
        """Returns the password of a proxy user, whose name is SANDBOX-ID.SCOPE."""
        return self._derive(f"proxy/{user}")

    def of(self, namespace: str, pod_name: str, listener: Listener) -> str:
        return derive_key(self.master, namespace, pod_name, listener)

    def hashes(self, namespace: str, pod_name: str) -> dict[Listener, str]:
        """Returns the hash of each listener's key. The pod's spec holds these, and never the keys."""
        return {each: fingerprint(self.of(namespace, pod_name, each)) for each in Listener}

    def _derive(self, purpose: str) -> str:
        return hmac.digest(self.master, purpose.encode(errors="replace"), "sha256").hex()


class Keyring:
    """All master keys in the Secret. A new sandbox gets the one whose name sorts last, and keeps it for life."""

    def __init__(self, keys: list[Keys]) -> None:
        self._usable_from = dict.fromkeys(keys, 0.0)

    @classmethod
    async def read(cls, api: Api, namespace: str) -> "Keyring":
        return cls(_keys_in(await api.get(SECRETS.path(namespace, names.KEY_SECRET))))

    @classmethod
    async def read_or_create(cls, api: Api, namespace: str) -> "Keyring":
        """Creates the Secret if it is missing. A random key in the chart would change each time it is rendered."""
        try:
            return await cls.read(api, namespace)
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
        secret = {
            "apiVersion": "v1",
            "kind": "Secret",
            "metadata": {"name": names.KEY_SECRET, "labels": names.MANAGED_BY},
            "data": {"key": base64.b64encode(secrets.token_bytes(_KEY_BYTES)).decode()},
        }
        await api.create(SECRETS.path(namespace), secret)
        return await cls.read(api, namespace)

    @property
    def all(self) -> list[Keys]:
        return list(self._usable_from)

    @property
    def current(self) -> Keys:
        return ([keys for keys, since in self._usable_from.items() if since <= time.monotonic()] or self.all)[-1]

    def for_plan(self, plan: FrozenPlan | None) -> Keys | None:
        return next((keys for keys in self._usable_from if plan and plan.key_id in (keys.id, None)), None)

    async def follow(self, api: Api, namespace: str, changed: Callable[[], None] = lambda: None) -> None:
        """Watches the Secret. A deleted or invalid one is ignored, so that a mistake does not end every sandbox."""
        async for event in watch(api, SECRETS.path(namespace), {"fieldSelector": f"metadata.name={names.KEY_SECRET}"}):
            if isinstance(event, Seen) and not event.deleted:
                try:
                    keys, usable_from = _keys_in(event.manifest), time.monotonic() + _PROPAGATION_SECONDS
                except ValueError as error:
                    log.error("%s The keys from before stay in use.", error)
                    continue
                if keys != self.all:
                    self._usable_from = {each: self._usable_from.get(each, usable_from) for each in keys}
                    log.info("The keys are now %s", ", ".join(each.id for each in keys))
                    changed()


def _keys_in(secret: Manifest) -> list[Keys]:
    masters = [base64.b64decode(value) for _, value in sorted(secret.get("data", {}).items())]
    if not masters or min(map(len, masters)) < _KEY_BYTES:
        raise ValueError(f"The Secret {names.KEY_SECRET} needs an entry, and each needs {_KEY_BYTES} bytes or more.")
    return list(map(Keys, masters))
