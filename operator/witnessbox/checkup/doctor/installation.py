"""Checks what the chart installs, using requests that a tenant is allowed to make."""

import asyncio
import re
import secrets
from http import HTTPStatus

import aiohttp

from witnessbox import __version__
from witnessbox.api import names
from witnessbox.api.audit_record import AuditRecord
from witnessbox.api.change_approval import ChangeApproval
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.sandbox_class import SandboxClass
from witnessbox.api.sandbox_snapshot import SandboxSnapshot
from witnessbox.api.witness_check import WitnessCheck
from witnessbox.api.witness_run import WitnessRun
from witnessbox.checkup.doctor import releases
from witnessbox.checkup.doctor.context import CLIENT_SUBJECTS_REMEDY, DoctorContext
from witnessbox.checkup.doctor.finding import Finding, failed, not_checked, passed
from witnessbox.checkup.manifests import sandbox_with_forged_requester
from witnessbox.checkup.outcomes import describe, outcome_of
from witnessbox.client.transport.connection import GATEWAY_URL_VARIABLE, Connection
from witnessbox.kube.kinds import ours

_OLDEST_KUBERNETES = (1, 30)
_KINDS = [
    each.plural
    for each in (Sandbox, SandboxSnapshot, WitnessRun, WitnessCheck, SandboxClass, ChangeApproval, AuditRecord)
]
_GATEWAY_SECONDS = 10
_FIREWALL_REMEDY = (
    "A firewall may keep the API server from the gateway's port, as on private GKE and on EKS made by Terraform: open "
    "it, or set the chart's gateway.port to 10250. Or the gateway is at fault."
)


async def kubernetes_version(context: DoctorContext) -> Finding:
    return judge_kubernetes((await context.connection.api.get("/version"))["gitVersion"])


def judge_kubernetes(version: str) -> Finding:
    if (release := _major_minor(version)) and release >= _OLDEST_KUBERNETES:
        return passed(f"Kubernetes {version}.")
    oldest = ".".join(map(str, _OLDEST_KUBERNETES))
    return failed(f"Kubernetes {version}.", f"Upgrade the cluster to {oldest} or later, which has admission policies.")


async def crds(context: DoctorContext) -> Finding:
    discovery = await context.connection.api.find(f"/apis/{names.API_VERSION}") or {}
    served = {each["name"] for each in discovery.get("resources", ())}
    if missing := [kind for kind in _KINDS if kind not in served]:
        return failed(f"{names.API_VERSION} lacks {', '.join(missing)}.", await _restore(context))
    return passed(f"{names.API_VERSION} has {', '.join(_KINDS)}.")


async def operator(context: DoctorContext) -> Finding:
    probe = context.probe
    if probe.status:
        return passed(f"It took the Sandbox {probe.name}.")
    if probe.stopped_at(Reason.TIMEOUT):
        return failed(str(probe.error), releases.inspect_remedy("operator", await serving_namespace(context)))
    return not_checked("No Sandbox could be created and watched.")


async def operator_version(context: DoctorContext) -> Finding:
    if (record := context.probe.record) is None:
        return not_checked("The operator's version is in the probe's AuditRecord, which could not be read.")
    annotations = record["metadata"].get("annotations", {})
    return judge_versions(__version__, annotations.get(names.OPERATOR_VERSION_ANNOTATION, "of no known version"))


def judge_versions(client: str, server: str) -> Finding:
    observed = f"The client is {client}, and the operator {server}."
    if _major_minor(client) == _major_minor(server):
        return passed(observed)
    return failed(observed, "Upgrade the older one, so that the first two numbers are the same.")


async def gateway(context: DoctorContext) -> Finding:
    probe, url = context.probe, context.connection.gateway_url
    namespace = await serving_namespace(context)
    service = namespace and f"{namespace}/{names.GATEWAY_SERVICE}:{names.GATEWAY_API_PORT_NAME}"
    route = url or f"the API server's proxy to {service}"
    if probe.has_round_trip:
        return passed(f"A request reached the pod through {route}, and was answered.")
    inspect = releases.inspect_remedy("gateway", namespace)
    remedy = CLIENT_SUBJECTS_REMEDY if probe.stopped_at(Reason.ACCESS_DENIED) else f"{_FIREWALL_REMEDY} {inspect}"
    if url:
        remedy = f"Check that {url} passes WebSockets to the gateway's port api, or unset {GATEWAY_URL_VARIABLE}."
    if probe.has_gateway_failed:
        return failed(f"Through {route}: {probe.error}", remedy)
    if probe.stopped_at(Reason.GATEWAY_UNAVAILABLE):
        return failed(str(probe.error), inspect)
    if (url or service) and (problem := await _try_gateway(context.connection, service or "")):
        return failed(f"Through {route}: {problem}.", remedy)
    return not_checked("A round trip takes a sandbox, and none was running.")


async def admission_policy(context: DoctorContext) -> Finding:
    if context.probe.stopped_at(Reason.ADMISSION_POLICY_MISSING):
        return failed(str(context.probe.error), await _restore(context))
    api, path = context.connection.api, ours(Sandbox.plural).path(context.connection.namespace)
    outcome = await outcome_of(api.dry_run().create(path, sandbox_with_forged_requester()))
    if outcome.is_from_admission_policy:
        return passed("It denied a dry run of a Sandbox in someone else's name.")
    if outcome.error is None:
        return failed("A dry run of a Sandbox in someone else's name was accepted.", await _restore(context))
    return not_checked(f"A dry run did not get as far as the policy. {outcome}")


async def serving_namespace(context: DoctorContext) -> str | None:
    connection, status = context.connection, context.probe.status
    return await releases.serving_namespace(connection.api, connection.namespace, status.gateway if status else None)


async def _restore(context: DoctorContext) -> str:
    return releases.restore_remedy(await releases.first_release(context.connection.api))


async def _try_gateway(connection: Connection, service: str) -> str | None:
    """Connects with a random token, which a working gateway refuses with 403. Describes any other result."""
    route = f"/v1/namespaces/{connection.namespace}/{Sandbox.plural}/none/supervisor"
    try:
        async with asyncio.timeout(_GATEWAY_SECONDS):
            await (await connection.websocket(service, route, secrets.token_urlsafe())).close()
    except aiohttp.WSServerHandshakeError as error:
        return None if error.status == HTTPStatus.FORBIDDEN else f"HTTP {error.status}"
    except (aiohttp.ClientError, OSError) as error:
        return describe(error)
    return "it took a token that opens nothing"


def _major_minor(version: str) -> tuple[int, int] | None:
    found = re.match(r"v?([0-9]+)\.([0-9]+)", version)
    return (int(found[1]), int(found[2])) if found else None
