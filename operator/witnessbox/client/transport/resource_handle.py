"""One Sandbox or WitnessRun as a client last saw it, and the token that opens its pod."""

import asyncio
import random
import re
import secrets
import time
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager, suppress
from http import HTTPStatus
from typing import Generic, TypeVar

from witnessbox.api import names
from witnessbox.api.audit_event import AuditEvent
from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.patterns import OBJECT_NAME
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.status import ConditionType
from witnessbox.api.witness_run import WitnessRun
from witnessbox.client.clean_up import to_the_end
from witnessbox.client.errors import (
    ClusterError,
    NotFound,
    OperatorUnavailable,
    SandboxEnded,
    WaitTimeout,
    WitnessboxError,
    parse,
    translated,
)
from witnessbox.client.transport import pod_health
from witnessbox.client.transport.connection import Connection, wet_run_mark
from witnessbox.client.transport.follow import Follower
from witnessbox.client.transport.tokens import guest_annotations
from witnessbox.kube.api import TRANSIENT_ERRORS, ApiError, Manifest
from witnessbox.kube.kinds import ours
from witnessbox.wire.transport.handshake import fingerprint

R = TypeVar("R", Sandbox, WitnessRun)

_JOIN_SECONDS = 300
_UNREACHABLE_SECONDS = 5  # A pod that has died is unreachable for a moment, before status tells why.
_FIRST_JOIN_PAUSE, _LONGEST_JOIN_PAUSE = 0.1, 15.0


class ResourceHandle(Generic[R]):
    def __init__(self, connection: Connection, kind: type[R], manifest: Manifest, token: str | None = None) -> None:
        self.connection = connection
        self.token = token
        self.may_replace_token = token is None
        self.will_dial = False  # Set it to have a connection for the gateway opened while the pod starts.
        self._kind: type[R] = kind
        self._created_version: str | None = None
        self._joining = asyncio.Lock()
        self._parsed: R | None = None
        self._store(manifest)
        self.name: str = manifest["metadata"]["name"]
        self.uid: str = manifest["metadata"]["uid"]
        self.path = ours(kind.plural).path(connection.namespace, self.name)

    @property
    def resource(self) -> R:
        """Parsed at first use, so that a resource which this version cannot read can still be listed and deleted."""
        self._parsed = self._parsed or parse(self._kind, self.manifest)
        return self._parsed

    @classmethod
    async def create(cls, connection: Connection, kind: type[R], manifest: Manifest) -> "ResourceHandle[R]":
        token, metadata = secrets.token_urlsafe(32), manifest.get("metadata", {})
        requester, _ = await connection.caller()
        marks = {**wet_run_mark(), names.TOKEN_ANNOTATION: fingerprint(token), names.REQUESTER_ANNOTATION: requester}
        manifest = {**manifest, "metadata": {**metadata, "annotations": (metadata.get("annotations") or {}) | marks}}

        async def undo(creating: asyncio.Task[Manifest]) -> None:
            await cls(connection, kind, await creating, token).delete()

        path, give_up_at = ours(kind.plural).path(connection.namespace), time.monotonic() + connection.outage_timeout
        with translated(connection.api.server):
            while time.monotonic() < give_up_at:
                creating = asyncio.create_task(connection.api.create(path, manifest))
                try:
                    created = cls(connection, kind, await asyncio.shield(creating), token)
                    created._created_version = created.manifest["metadata"]["resourceVersion"]
                    return created
                except asyncio.CancelledError:  # The request may still succeed, so wait for it and undo it.
                    with suppress(WitnessboxError, *TRANSIENT_ERRORS):
                        await to_the_end(undo(creating))
                    raise
                except ApiError as error:
                    if not await _is_name_being_freed(connection, kind, metadata.get("name"), error):
                        raise
                await asyncio.sleep(0.2)
        raise ClusterError(
            f"An earlier {kind.kind} {metadata.get('name')} is still being deleted: no operator is running, or its "
            "pod's node does not answer. Choose another name, or ask an administrator.",
            "StillDeleting",
        )

    @classmethod
    async def find(
        cls, connection: Connection, kind: type[R], name: str, token: str | None = None
    ) -> "ResourceHandle[R]":
        path, where = ours(kind.plural).path(connection.namespace, name), connection.namespace
        with translated(connection.api.server):
            found = await connection.api.find(path) if re.fullmatch(OBJECT_NAME, name) else None
        if found is None:
            message = f"There is no {kind.kind} {name!r} in {where}. `kubectl get {kind.plural}` lists them."
            raise NotFound(message, Reason.SANDBOX_NOT_FOUND if kind is Sandbox else None)
        return cls(connection, kind, found, token)

    async def refresh(self) -> None:
        with translated(self.connection.api.server):
            found = await self.connection.api.find(self.path)
        if found is None or found["metadata"]["uid"] != self.uid:
            raise self._deleted()
        self._store(found)

    async def patch(self, patch: Manifest, *, if_unchanged: bool = False) -> bool:
        """Applies a merge patch. With `if_unchanged`, returns False if someone else changed the resource first."""
        version = {"resourceVersion": self.manifest["metadata"]["resourceVersion"]} if if_unchanged else {}
        patch = {**patch, "metadata": {**patch.get("metadata", {}), "uid": self.uid, **version}}
        with translated(self.connection.api.server):
            try:
                self._store(await self.connection.api.merge(self.path, patch))
            except ApiError as error:
                if error.status != HTTPStatus.FORBIDDEN:
                    await self.refresh()  # Raises SandboxEnded if the patch failed because the resource is gone.
                if not (if_unchanged and error.status == HTTPStatus.CONFLICT):
                    raise
                return False
        return True

    async def join(self, instead_of: str | None = None) -> str:
        """Returns the token. A client that has none, or only the rejected one `instead_of`, registers a new one."""
        async with self._joining:
            if self.token is None or self.token == instead_of:
                self.token = await self._register_token()
            return self.token

    def lists(self, token: str) -> bool:
        """Whether the resource's annotations hold this token's hash."""
        digest = fingerprint(token)
        return any(value.startswith(digest) for value in self.resource.metadata.annotations.values())

    async def states(self, *, until_released: bool = False, is_request: bool = False) -> AsyncGenerator[R]:
        """Yields each state up to the end; with `until_released`, until its pod is gone and its record closed.

        `is_request` says that the caller waits for the operator's answer, which is due at once, and not for user code.
        """
        connection, after, self._created_version = self.connection, self._created_version, None
        if after and self.will_dial and not connection.gateway_url:
            connection.spawn(connection.api.get("/version"))  # The watch occupies the only open connection.
        path = ours(self._kind.plural).path(connection.namespace)
        follower = Follower(connection, path, self.manifest, lambda: seconds_to_answer(self.resource, is_request))
        async with aclosing(follower.versions(after)) as versions:
            async for manifest in versions:
                if self._parsed and self._parsed.status.ended and not parse(self._kind, manifest).status.ended:
                    continue  # Another wait on this handle has already seen the end.
                self._store(manifest)
                yield (state := self.resource)
                if state.status.ended and not (until_released and names.FINALIZER in state.metadata.finalizers):
                    return
        if not self.resource.status.ended:
            raise self._deleted()

    async def until(self, holds: Callable[[R], object], *, is_request: bool = False) -> R:
        """Returns the first state for which `holds` is true. Raises SandboxEnded if the resource ends first.

        A request is also given up when the operator keeps saying that it cannot reach the pod.
        """
        outage: ClusterError | None = None
        try:
            async with asyncio.timeout(None) as patience, aclosing(self.states(is_request=is_request)) as states:
                async for state in states:
                    if holds(state):
                        return state
                    outage = pod_health.reported_outage(state) if is_request else None
                    give_up_at = patience.when() or asyncio.get_running_loop().time() + _UNREACHABLE_SECONDS
                    patience.reschedule(give_up_at if outage else None)
        except TimeoutError as error:
            raise outage or error from None
        raise self.ending()

    def raise_if_node_is_down(self) -> None:
        """Raises ClusterError if status, as last seen, says that the pod is out of reach on a node that is down."""
        if (outage := pod_health.reported_outage(self.resource)) and outage.reason == Reason.NODE_NOT_READY:
            raise outage

    async def until_ended(self, seconds: float | None = None, *, until_released: bool = False) -> None:
        """Waits for the last of `states`. Raises WaitTimeout after `seconds`."""
        try:
            async with asyncio.timeout(seconds), aclosing(self.states(until_released=until_released)) as states:
                async for _ in states:
                    pass
        except TimeoutError:
            message = f"The {self._kind.kind} {self.name} has not ended after {seconds:g} s, and goes on."
            raise WaitTimeout(message) from None

    def ending(self) -> SandboxEnded:
        """The error that says how the resource ended."""
        ready = self.resource.status.condition(ConditionType.READY)
        if ready is None or not self.resource.status.ended:
            return self._deleted()
        return SandboxEnded(f"The {self._kind.kind} {self.name} has ended. {ready.message}", ready.reason)

    async def delete(self) -> None:
        with translated(self.connection.api.server):
            await self.connection.api.delete(self.path, self.uid)

    async def until_removed(self, seconds: float) -> None:
        """Waits after `delete` until the pod is gone and the record is closed. Raises WaitTimeout after `seconds`."""
        path = ours(self._kind.plural).path(self.connection.namespace)
        follower = Follower(self.connection, path, self.manifest, lambda: 0)
        try:
            async with asyncio.timeout(seconds), aclosing(follower.versions()) as versions:
                async for manifest in versions:
                    self._store(manifest)
                    if names.FINALIZER not in manifest["metadata"].get("finalizers", ()):
                        return
                    if stuck := pod_health.stuck_removal(manifest):
                        raise stuck
        except TimeoutError:
            raise WaitTimeout(pod_health.slow_removal(self.manifest)) from None

    async def events(self) -> list[AuditEvent]:
        """Every event, or only those that the record holds if the store cannot give them."""
        from witnessbox.client.store.events import read_events

        api, records = self.connection.api, ours(AuditRecord.plural).path(self.connection.namespace)
        with translated(api.server):
            found = await api.get(records, {"labelSelector": f"{names.SANDBOX_LABEL}={self.uid}"})
        if not found["items"]:
            return []
        record = parse(AuditRecord, found["items"][0])
        try:
            return [event async for event in read_events(self.connection, record)]
        except ClusterError:
            return record.spec.events

    async def _register_token(self) -> str:
        """Adds a token by compare-and-swap, and backs off when other clients are doing the same.

        The API server would retry an unconditional patch itself, without a pause. With many clients at once, that
        work grows with the square of their number and their requests time out.
        """
        token, pause, give_up_at = secrets.token_urlsafe(32), 0.0, time.monotonic() + _JOIN_SECONDS
        while time.monotonic() < give_up_at:
            changes = guest_annotations(self.resource.metadata.annotations, token, time.time())
            if await self.patch({"metadata": {"annotations": {**changes, **wet_run_mark()}}}, if_unchanged=True):
                return token
            if pause:  # The first conflict usually means only that this handle was out of date.
                await asyncio.sleep(random.uniform(0, pause))
                await self.refresh()
            pause = min(4 * pause or _FIRST_JOIN_PAUSE, _LONGEST_JOIN_PAUSE)
        raise ClusterError(f"Too many clients are connecting to {self.name} at once. Let them share one token.")

    def _deleted(self) -> SandboxEnded:
        return SandboxEnded(f"The {self._kind.kind} {self.name} was deleted before it ended.", Reason.DELETED)

    def _store(self, manifest: Manifest) -> None:
        manifest["metadata"].pop("managedFields", None)
        self.manifest, self._parsed = manifest, None


def seconds_to_answer(resource: Sandbox | WitnessRun, is_request: bool) -> float:
    """The longest that status can stay as it is while an operator is running."""
    status, metadata = resource.status, resource.metadata
    if status.expires_at is None or status.ended or metadata.deletion_timestamp or (is_request and status.pod_uid):
        return 0
    return (status.expires_at - metadata.creation_timestamp).total_seconds()


@contextmanager
def request_stays(what: str) -> Iterator[None]:
    """Warns that a request which was not answered is still stored, so that the caller does not repeat it."""
    try:
        yield
    except ClusterError as error:
        is_pod_away = error.reason in pod_health.OUT_OF_REACH and not isinstance(error, SandboxEnded)
        if not (is_pod_away or isinstance(error, OperatorUnavailable)):
            raise
        raise type(error)(f"{error} {what} is stored, and can still take effect.", error.reason) from None


async def _is_name_being_freed(connection: Connection, kind: type[R], name: str | None, refusal: ApiError) -> bool:
    """Tells whether a create was refused for a deleted resource, which keeps its name until its pod is gone."""
    if refusal.status != HTTPStatus.CONFLICT or not name:
        return False
    if str(refusal).startswith("object is being deleted"):
        return True
    # If the resource went at that very moment, the refusal says only that the name is taken.
    return await connection.api.find(ours(kind.plural).path(connection.namespace, name)) is None
