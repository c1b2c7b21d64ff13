"""The actions for a Sandbox's staged edits, and for the runs that check an approved change."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.witness_run import WitnessRun
from witnessbox.builders.patch_store import patch_store
from witnessbox.controller.pod.client import PodClient
from witnessbox.controller.pod.task import Report
from witnessbox.controller.workload.context import Context
from witnessbox.kube.api import Api, ApiError
from witnessbox.kube.kinds import CONFIG_MAPS
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.lifecycle import changes, required_checks
from witnessbox.wire.messages.core import Chunk, Done, Failed, ProxyScope
from witnessbox.wire.messages.fill import Fill
from witnessbox.wire.messages.workspace import Frozen, PutPatch, ReadChange
from witnessbox.wire.shared.pod_layout import Listener

_READ_CHANGE_SECONDS = 10
_REFUSED = (HTTPStatus.FORBIDDEN, HTTPStatus.UNPROCESSABLE_ENTITY, HTTPStatus.BAD_REQUEST)


async def request_change(context: Context) -> None:
    request = context.workload.change_request(context.plan)
    client, space, vault, uid = (
        context.instance.client,
        context.state.trail.space,
        context.services.vault,
        context.ref.uid,
    )
    assert request
    assert client

    async def store_patch(frozen: Frozen) -> None:
        await vault.save_patch(await space.get(), uid, client, uid, frozen)

    await context.instance.request_change(request, context.proxy(ProxyScope.WORKSPACE), store_patch)


async def store_change(context: Context) -> None:
    api, instance, request = context.services.api, context.instance, context.workload.change_request(context.plan)
    answer = instance.changing and instance.changing.result
    assert request
    assert answer
    if isinstance(answer, Frozen) and answer.counts:
        answer = await _store_patch(api, request.sandbox, answer) or answer
    was_stored = request.sandbox.status.change and request.sandbox.status.change.stored_bytes
    replaced = changes.settle(request, answer, datetime.now(UTC))
    await context.writer.save()  # It fails if an approval has taken the replaced change meanwhile, and needs its patch.
    instance.changing = instance.change_request = None  # A patch can be large.
    context.services.vault.unpin(context.ref.uid)
    if was_stored:
        context.services.vault.on_litter(context.ref.namespace)
    if replaced:
        await api.delete(CONFIG_MAPS.path(context.ref.namespace, replaced))


async def fetch_approved_patch(
    context: Context, run: WitnessRun, sandbox_name: str, order: Fill
) -> Callable[[Report], Awaitable[None]] | None:
    """Puts the patch into the order or, if it is large, returns the work that sends it ahead.

    It comes from the sidecar that will push it, as tenants can delete its copy in a ConfigMap.
    """
    sandbox = await context.services.planner.sandbox(context.ref.namespace, sandbox_name)
    digest = required_checks.change_for(run, sandbox)
    assert sandbox
    status, keys = sandbox.status, context.services.keyring.for_plan(sandbox.status.plan)
    if not (status.pod_uid and status.pod_ip) and (status.suspension or status.instance) and not status.ended:
        raise Requeue(Reason.STARTING, f"It waits for {sandbox_name}, which holds the change, to get a pod.", 1)
    if not (keys and status.pod_name and status.pod_ip):
        raise TerminalError(Reason.SANDBOX_NOT_READY, f"{sandbox_name}, which holds the change, is not running.")
    node = status.scope.node if status.scope else None
    client = PodClient(context.ref.namespace, status.pod_name, node, status.pod_ip, keys)
    if status.change and status.change.stored_bytes:
        assert context.instance.client
        return partial(_pass_patch_on, client, digest, status.change.stored_bytes, context.instance.client)
    try:
        order.data = (await client.ask(ReadChange(digest), Chunk, Listener.WORKSPACE, _READ_CHANGE_SECONDS)).data
    except OSError as error:
        raise client.unreachable(retry_after=1) from error
    except Failed as error:
        raise TerminalError.of(error.failure) from error
    return None


async def _pass_patch_on(source: PodClient, digest: str, size: int, target: PodClient, _: Report) -> None:
    async for offset, piece in source.read_patch(digest, size):
        await target.ask(PutPatch(offset, piece), Done, Listener.WORKSPACE)


async def _store_patch(api: Api, sandbox: Sandbox, frozen: Frozen) -> TerminalError | None:
    try:
        await api.create(CONFIG_MAPS.path(sandbox.metadata.namespace), patch_store(sandbox, frozen.digest, frozen.data))
    except ApiError as error:
        if error.status in _REFUSED:
            message = f"The cluster refused the ConfigMap for the patch. Show this to an administrator: {error}"
            return TerminalError(Reason.CHANGE_NOT_STORED, message)
        if error.status != HTTPStatus.CONFLICT:  # One that exists will do, as its reader checks it against the digest.
            raise
    return None
