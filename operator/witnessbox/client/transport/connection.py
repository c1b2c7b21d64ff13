"""The state that all parts of one client share: its namespace, its HTTP sessions and its background tasks."""

import asyncio
import inspect
import os
import re
import ssl
from collections.abc import Callable, Coroutine, Sequence
from http import HTTPStatus
from typing import Any, Self, TypeVar

import aiohttp

from witnessbox.api import names
from witnessbox.api.patterns import OBJECT_NAME
from witnessbox.client.errors import ClusterError, InputRefused, translated
from witnessbox.client.transport.outages import LeaseMonitor, check_interval, outage_timeout
from witnessbox.kube.api import PROXY_TIMEOUT, WEBSOCKET_TIMEOUT, Api, ApiError
from witnessbox.kube.credentials.loading import ClusterCredentials
from witnessbox.kube.errors import NoCredentials
from witnessbox.kube.kinds import NAMESPACES, SELF_REVIEWS

T = TypeVar("T")

GATEWAY_URL_VARIABLE = "WITNESSBOX_GATEWAY_URL"


class Connection:
    def __init__(
        self,
        namespace: str | None = None,
        context: str | None = None,
        kubeconfig: str | None = None,
        gateway_url: str | None = None,
    ) -> None:
        if namespace is not None and not re.fullmatch(OBJECT_NAME, namespace):
            raise InputRefused(f"{namespace!r} cannot name a namespace. `kubectl get namespaces` lists them.")
        self.gateway_url = (gateway_url or os.environ.get(GATEWAY_URL_VARIABLE, "")).rstrip("/")
        if self.gateway_url and not re.fullmatch(r"(?i)https?://[^/\s?#]+[^\s?#]*", self.gateway_url):
            raise InputRefused(f"{self.gateway_url!r} is not a gateway's URL. Write one such as https://example.org.")
        try:
            self.api = Api(ClusterCredentials.load(kubeconfig, context))
        except NoCredentials as error:
            raise ClusterError(str(error)) from error
        self.namespace = namespace or self.api.credentials.namespace
        if not re.fullmatch(OBJECT_NAME, self.namespace):
            raise ClusterError(f'The context\'s namespace "{self.namespace}" is not a valid name. Correct it.')
        self.outage_timeout = outage_timeout()
        self.lease = LeaseMonitor(self.api, check_interval(self.outage_timeout))
        self.callbacks_block = False
        self._direct: aiohttp.ClientSession | None = None
        self._caller: tuple[str, list[str]] | None = None
        self._tasks: set[asyncio.Task[Any]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        """Starts a task that `close` cancels, so that it cannot reopen a session. Nobody has to await it."""
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: task.cancelled() or task.exception())
        return task

    async def close(self) -> None:
        others = self._tasks - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self.api.close()
        if self._direct:
            await self._direct.close()
            self._direct = None

    async def caller(self) -> tuple[str, list[str]]:
        """The user name and groups that the API server sees for this client."""
        if self._caller is None:
            with translated(self.api.server):
                review = {"apiVersion": SELF_REVIEWS.api_version, "kind": "SelfSubjectReview"}
                user = (await self.api.create(SELF_REVIEWS.path(), review))["status"]["userInfo"]
            self._caller = user["username"], user.get("groups", [])
        return self._caller

    async def is_namespace_gone(self) -> bool:
        try:
            return await self.api.find(NAMESPACES.path(name=self.namespace)) is None
        except ApiError as error:
            if error.status != HTTPStatus.FORBIDDEN:  # Reading records needs no right to read the namespace.
                raise
            return False

    async def websocket(self, service: str, route: str, token: str) -> aiohttp.ClientWebSocketResponse[Any]:
        """Dials the gateway's Service, NAMESPACE/NAME:PORT, or else `gateway_url`, which gets no cluster credential."""
        headers = {names.TOKEN_HEADER: token}
        if self.gateway_url:
            return await self._gateway().ws_connect(
                self.gateway_url + route, headers=headers, timeout=WEBSOCKET_TIMEOUT
            )
        return await self.api.websocket(_proxy_path(service, route), headers)

    async def read(self, service: str, route: str, token: str, params: Sequence[tuple[str, str]]) -> bytes:
        """Makes a GET request to the gateway, by the same way as `websocket`. Raises ApiError if it is refused."""
        headers = {names.TOKEN_HEADER: token}
        if not self.gateway_url:
            return await self.api.read(_proxy_path(service, route), params, headers)
        url = self.gateway_url + route
        async with self._gateway().get(url, params=params, headers=headers, timeout=PROXY_TIMEOUT) as response:
            if not response.ok:
                raise ApiError(response.status, (await response.text(errors="replace"))[:500])
            return await response.read()

    async def call_back(self, callback: Callable[[Any], object], values: list[Any]) -> None:
        """Calls `callback` with each value. A blocking client's runs in a thread, so that it may use the client."""
        if self.callbacks_block:
            await asyncio.to_thread(lambda: [callback(value) for value in values])
            return
        for value in values:
            if inspect.isawaitable(result := callback(value)):
                await result

    def _gateway(self) -> aiohttp.ClientSession:
        if self._direct is None:
            # The command line leaves aiohttp's own context without certificates.
            connector = aiohttp.TCPConnector(limit=0, ssl=ssl.create_default_context())
            self._direct = aiohttp.ClientSession(connector=connector)
        return self._direct


def _proxy_path(service: str, route: str) -> str:
    namespace, _, name = service.partition("/")
    return f"/api/v1/namespaces/{namespace}/services/{name}/proxy{route}"


def wet_run_mark() -> dict[str, str]:
    """The annotation that turns off debug logs about a resource, if this process is marked as a wet run."""
    return {names.WET_RUN_ANNOTATION: "1"} if os.environ.get(names.WET_RUN_VARIABLE) == "1" else {}
