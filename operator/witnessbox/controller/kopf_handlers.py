"""Kopf's watches. Its handlers put each object into the cache, whose listeners then decide what must be reconciled.

Some watches stay outside Kopf. It cannot watch metadata alone, as AuditRecords and finished resources need, nor one
object by its name, as keys and StoreTokens need. And a standby, which runs no Kopf, must follow the gateways and the
admission policy.
"""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, cast

import aiohttp
import kopf

from witnessbox.controller.runtime.cache import Cache
from witnessbox.controller.runtime.kind_cache import KindCache
from witnessbox.controller.runtime.watch_health import WatchHealth
from witnessbox.controller.settings import Settings
from witnessbox.kube.api import Api
from witnessbox.kube.credentials.loading import ClusterCredentials
from witnessbox.kube.session import open_signed_in_session
from witnessbox.kube.watch import FROM_CACHE
from witnessbox.serving import health


class _NoDiffBase(kopf.DiffBaseStorage):
    """Kopf copies each object several times to see how it has changed. No handler here asks for that."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


class KopfHandlers:
    def __init__(self, api: Api, cache: Cache, settings: Settings) -> None:
        self.must_stop = asyncio.Event()
        self._api = api
        self._cache = cache
        self._settings = settings
        self._registry, self._kopf = kopf.OperatorRegistry(), kopf.OperatorSettings()
        self._kopf.posting.enabled = False
        self._kopf.persistence.diffbase_storage = _NoDiffBase()
        self._kopf.scanning.disabled = True  # Scanning would need the right to watch every CRD and namespace.
        self._kopf.watching.server_timeout, self._kopf.watching.client_timeout = 240, 270
        for kind_cache in cache.kind_caches:
            self._feed(kind_cache)

    async def run(self, stop: Callable[[], Awaitable[None]]) -> None:
        @kopf.on.login(registry=self._registry)
        async def on_login(**_: Any) -> kopf.AiohttpSession:
            return await log_in(self._api.credentials)

        @kopf.on.cleanup(registry=self._registry)
        async def on_cleanup(**_: Any) -> None:
            await stop()  # Kopf would wait for our tasks, and they never end by themselves.

        listed = self._settings.namespaces
        await kopf.operator(
            registry=self._registry,
            settings=self._kopf,
            standalone=True,
            # Kopf would make one from the user's name, and fail under a uid that /etc/passwd does not list.
            identity=cast(Any, self._settings.pod_name),
            clusterwide=not listed,
            namespaces=listed,
            stop_flag=self.must_stop,
        )

    async def check_watches(self) -> None:
        """Marks the cache as synced, and from then on compares it with a listing now and then."""
        cache, settings = self._cache, self._settings
        checks = [WatchHealth(each, [] if each is cache.classes else settings.namespaces) for each in cache.kind_caches]
        health.WATCHED.extend(check.stuck for check in checks)
        await asyncio.gather(*(check.wait_until_synced(self._api) for check in checks))
        cache.synced.set()
        await asyncio.gather(*(check.check_periodically(self._api, settings.stall_seconds / 4) for check in checks))

    def _feed(self, kind_cache: KindCache) -> None:
        kind = kind_cache.kind
        if kind_cache.selector:  # With the decorator's labels=, every pod of the cluster would still be streamed.
            self._kopf.watching.label_selectors[kind.api_version, kind.plural] = kind_cache.selector

        @kopf.on.event(kind.api_version, kind.plural, id=kind.plural, registry=self._registry)
        async def on_event(event: kopf.RawEvent, **_: Any) -> None:
            (kind_cache.remove if event["type"] == "DELETED" else kind_cache.put)(dict(event["object"]))


async def log_in(credentials: ClusterCredentials) -> kopf.AiohttpSession:
    async def from_cache(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        if "labelSelector" in request.url.query and "watch" not in request.url.query:
            request.url = request.url.update_query(FROM_CACHE)  # Kopf has no setting for that.
        return await send(request)

    session = await open_signed_in_session(credentials, from_cache)
    return kopf.AiohttpSession(server=credentials.server, aiohttp_session=session)
