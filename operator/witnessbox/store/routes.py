"""The store's HTTP interface. Every request shows a token, which opens one space or all of them."""

import asyncio
import json
from datetime import datetime

from aiohttp import web
from aiohttp.typedefs import Handler

from witnessbox.api import names
from witnessbox.api.reasons import Reason
from witnessbox.policy.store import layout, protocol
from witnessbox.policy.store.protocol import StoreError, StoreStatus
from witnessbox.serving.keys import Keyring
from witnessbox.serving.store_access import EVERY_SPACE, OPERATOR, Access
from witnessbox.store import metrics
from witnessbox.store.objects import Objects

_SPACE = f"/v1/spaces/{{space:{layout.SPACE}}}"
_AT_ONCE = 4  # Reads, and as many writes. Each holds a few copies of one object, which bounds the memory.


class Routes:
    def __init__(self, objects: Objects, keyring: Keyring) -> None:
        self._objects = objects
        self._keyring = keyring
        self._writing = asyncio.Semaphore(_AT_ONCE)
        # The operator has its own, so that no tenant's reading can hold up archiving.
        self._reads_of_clients, self._reads_of_operator = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_report_errors], client_max_size=protocol.MAX_OBJECT_BYTES)
        application.add_routes(
            [
                web.get("/v1/status", self._status),
                web.get("/v1/spaces", self._spaces),
                web.get(f"{_SPACE}/usage", self._usage),
                web.get(f"{_SPACE}/keys", self._keys),
                web.get(f"{_SPACE}/objects", self._read),
                web.put(f"{_SPACE}/objects", self._write),
                web.delete(f"{_SPACE}/objects", self._discard),
                web.post(f"{_SPACE}/missing", self._missing),
            ]
        )
        return application

    async def _status(self, request: web.Request) -> web.Response:
        self._access(request).require()
        full = [space for space, used in self._objects.used.items() if used.audit >= self._objects.limits.audit]
        is_full = (room := self._objects.room()) is not None and not room.admits_new_work
        status = StoreStatus(id=await self._objects.identity(), spaces_without_audit_room=full, is_full=is_full)
        return web.json_response(status.to_json())

    async def _spaces(self, request: web.Request) -> web.Response:
        self._access(request).require(EVERY_SPACE)
        return web.json_response(await self._objects.spaces())

    async def _usage(self, request: web.Request) -> web.Response:
        space = self._readable_space(request)
        await self._objects.identity()  # The counts are in memory, and would not show that the backend is down.
        return web.json_response((await self._objects.usage(space)).to_json())

    async def _keys(self, request: web.Request) -> web.Response:
        """Lists a folder in order: all of it, or the keys `after` one, or those written `since` a time."""
        space, query = self._readable_space(request), request.query
        folder, after = (
            self._readable(request, query.get("folder", "")),
            query.get("after") and _checked(query["after"]),
        )
        since = _time(query["since"]) if "since" in query else None
        async with self._reading(request):
            listed = self._objects.below(space, folder, after)
            return web.json_response(
                sorted([each.path async for each in listed if not since or each.written_at >= since])
            )

    async def _read(self, request: web.Request) -> web.Response:
        """Sends the objects in order. It stops early after a chunk's worth, or before one that cannot be read."""
        space, body = self._readable_space(request), bytearray()
        async with self._reading(request):
            for key in request.query.getall("key", [])[: protocol.MAX_KEYS_PER_READ]:
                try:
                    body += protocol.pack_object(await self._objects.get(space, self._readable(request, key)))
                except StoreError:
                    if body:
                        break
                    raise
                if len(body) >= protocol.CHUNK_BYTES:
                    break
        return web.Response(body=body)

    async def _write(self, request: web.Request) -> web.Response:
        self._access(request).require()
        async with self._writing:
            await self._objects.put(request.match_info["space"], _checked(request.query["key"]), await request.read())
        return web.Response()

    async def _discard(self, request: web.Request) -> web.Response:
        """Deletes a folder, or single objects. Nothing in the archive can be deleted by a request."""
        self._access(request).require()
        space, query = request.match_info["space"], request.query
        folders, keys = query.getall("folder", []), query.getall("key", [])
        if any(layout.area_of(_checked(each)) not in layout.TENANT_AREAS for each in (*folders, *keys)):
            raise StoreError(Reason.ACCESS_DENIED, "Only logs, artifacts, snapshots and patches can be deleted.")
        for folder in folders:
            await self._objects.discard(space, folder)
        for key in keys:
            await self._objects.remove(space, key)
        return web.Response()

    async def _missing(self, request: web.Request) -> web.Response:
        self._access(request).require()
        space, keys = request.match_info["space"], map(_checked, json.loads(await request.read()))
        return web.json_response([key for key in keys if not await self._objects.exists(space, key)])

    def _access(self, request: web.Request) -> Access:
        return Access.shown_by(request.headers.get(names.TOKEN_HEADER, ""), self._keyring)

    def _reading(self, request: web.Request) -> asyncio.Semaphore:
        return self._reads_of_operator if self._access(request).scope == OPERATOR else self._reads_of_clients

    def _readable(self, request: web.Request, key: str) -> str:
        """A snapshot holds all that user code wrote. The right to read a namespace's records does not cover that."""
        if layout.area_of(_checked(key)) in layout.PRIVATE_AREAS:
            self._access(request).require()
        return key

    def _readable_space(self, request: web.Request) -> str:
        self._access(request).require(EVERY_SPACE, space := request.match_info["space"])
        return space


@web.middleware
async def _report_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except StoreError as error:
        metrics.FAILURES.labels(error.reason).inc()
        return web.Response(status=error.status, text=str(error))


def _checked(key: str) -> str:
    if not layout.is_key(key):
        raise StoreError(Reason.ACCESS_DENIED, "That is not the key of an object in the store.")
    return key


def _time(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text).astimezone()
    except (ValueError, OverflowError):
        raise web.HTTPBadRequest(text="`since` must be a time, such as 2027-01-31T09:00:00Z.") from None
