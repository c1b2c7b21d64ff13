"""A cluster, and a namespace in it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from witnessbox.api.base import OBJECT_NAME
from witnessbox.client.errors import ClusterError, InputRefused
from witnessbox.kube.api import Api
from witnessbox.kube.credentials import Credentials, NoCredentials


@dataclass(frozen=True)
class Connection:
    api: Api
    namespace: str


@asynccontextmanager
async def connect(
    namespace: str | None = None, context: str | None = None, kubeconfig: str | None = None
) -> AsyncIterator[Connection]:
    if namespace is not None and not re.fullmatch(OBJECT_NAME, namespace):
        raise InputRefused(f"{namespace!r} cannot name a namespace. `kubectl get namespaces` lists them.")
    try:
        api = Api(Credentials.load(kubeconfig, context))
    except NoCredentials as error:
        raise ClusterError(str(error)) from error
    except OSError as error:
        raise ClusterError(f"The kubeconfig's certificates cannot be used: {error}") from error
    async with api:
        yield Connection(api, namespace or api.credentials.namespace)
