"""The one Secret from which every listener's key is derived."""

import base64
import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from http import HTTPStatus

from witnessbox.api import names
from witnessbox.kube.api import Api, ApiError
from witnessbox.kube.kinds import SECRETS
from witnessbox.wire.handshake import derive_key
from witnessbox.wire.layout import Listener

_KEY_BYTES = 32


@dataclass(frozen=True)
class Keys:
    master: bytes = field(repr=False)

    @classmethod
    async def read(cls, api: Api, namespace: str) -> "Keys":
        secret = await api.get(SECRETS.path(namespace, names.KEY_SECRET))
        master = base64.b64decode(secret.get("data", {}).get("key", ""))
        if len(master) < _KEY_BYTES:
            raise ValueError(f"The Secret {names.KEY_SECRET} needs a `key` of {_KEY_BYTES} bytes or more, or deleting.")
        return cls(master)

    @classmethod
    async def read_or_create(cls, api: Api, namespace: str) -> "Keys":
        """The operator makes the key, so that the chart renders the same every time."""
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
    def control(self) -> str:
        """For the operator's calls to a gateway."""
        return self._derive("control")

    def proxy_password(self, user: str) -> str:
        """The user is SANDBOX-ID.SCOPE."""
        return self._derive(f"proxy/{user}")

    def _derive(self, purpose: str) -> str:
        return hmac.new(self.master, purpose.encode(errors="replace"), hashlib.sha256).hexdigest()

    def of(self, namespace: str, pod_name: str, listener: Listener) -> str:
        return derive_key(self.master, namespace, pod_name, listener)
