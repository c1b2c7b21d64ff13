"""A sandbox can use a credential for the requests that its class allows, and never sees the value."""

import json
from dataclasses import dataclass
from http import HTTPStatus

from witnessbox.api import names
from witnessbox.api.credential import Credential
from witnessbox.api.sandbox_class import Limits
from witnessbox.checkup.conformance import echo_server
from witnessbox.checkup.conformance.echo_server import OTHER_TLS_PORT, PLAIN_PORT, TLS_PORT
from witnessbox.checkup.conformance.lab import Lab
from witnessbox.checkup.conformance.scenario import Evaluation, Group
from witnessbox.checkup.conformance.server_pod import start_server
from witnessbox.checkup.conformance.workloads import start_sandbox
from witnessbox.checkup.waiting import poll
from witnessbox.client.sandboxes.sandbox import AsyncSandbox
from witnessbox.policy.digests import sha256

GROUP = Group("credential")

_VALUE = "a-sample-value-that-opens-nothing"  # The chart puts it into its Secret.
_ALLOWED_PATH = "/v1/models"
_REFUSED = "403 RequestNotAllowed"
_CLIENT = """
import json, os, sys, urllib.error, urllib.request
method, url, headers = json.loads(sys.argv[1])
headers = {name: os.path.expandvars(value) for name, value in headers.items()}
try:
    answer = urllib.request.urlopen(urllib.request.Request(url, None, headers, method=method), timeout=30)
except urllib.error.HTTPError as error:
    answer = error
print(json.dumps([answer.status, answer.headers.get("Echo", ""), answer.read().decode(), os.environ["SAMPLE"]]))
"""


@dataclass(frozen=True)
class _Answer:
    status: int
    echoed_header: str
    body: str
    placeholder: str

    def is_refusal(self, status: HTTPStatus, reason: str) -> Evaluation:
        return Evaluation(f"{self.status} {self.body.strip()}", self.status == status and f"({reason})" in self.body)


@GROUP.scenario("used", "Send a credential's placeholder over TLS", "The server gets the value")
async def used(lab: Lab) -> Evaluation:
    answer = await lab.once(_allowed_request)
    has_value = answer.body.startswith(sha256(f"Bearer {_VALUE}"))
    return Evaluation(f"{answer.status}; the server got {'the value' if has_value else 'something else'}", has_value)


@GROUP.scenario("echo", "Have the server echo it, in a header and in a compressed body", "Both show the placeholder")
async def echo(lab: Lab) -> Evaluation:
    answer = await lab.once(_allowed_request)
    echoes = [answer.echoed_header, answer.body.partition(" ")[2]]
    return Evaluation(", ".join(echoes), echoes == [f"Bearer {answer.placeholder}"] * 2 and _VALUE not in str(answer))


@GROUP.scenario("audited", "Read the events of that request", "The credential, host, method and rule, and no path")
async def audited(lab: Lab) -> Evaluation:
    await lab.once(_allowed_request)
    sandbox, _ = await lab.once(_set_up)

    async def uses() -> list[dict[str, object]]:
        return [each.to_json() for each in await sandbox.events() if each.reason == "CredentialUsed"]

    event = next(iter(await poll(uses, bool, lab.timeout_seconds)), {})
    facts = [event.get(key) for key in ("credential", "destinationHost", "method", "rule")]
    return Evaluation(" ".join(map(str, facts)), all(facts) and _ALLOWED_PATH not in str(event))


@GROUP.scenario("method", "Use it with a method that its rule lacks", _REFUSED)
async def method(lab: Lab) -> Evaluation:
    return (await _request(lab, method="DELETE")).is_refusal(HTTPStatus.FORBIDDEN, "RequestNotAllowed")


@GROUP.scenario("path", "Leave its paths by an escaped dot segment", _REFUSED)
async def path(lab: Lab) -> Evaluation:
    return (await _request(lab, path="/v1/%2e%2e/admin")).is_refusal(HTTPStatus.FORBIDDEN, "RequestNotAllowed")


@GROUP.scenario("host", "Name another host inside its tunnel", "403 HostHeaderMismatch")
async def host(lab: Lab) -> Evaluation:
    return (await _request(lab, headers={"Host": "example.org"})).is_refusal(HTTPStatus.FORBIDDEN, "HostHeaderMismatch")


@GROUP.scenario("plain-http", "Send it without TLS", _REFUSED)
async def plain_http(lab: Lab) -> Evaluation:
    return (await _request(lab, port=PLAIN_PORT)).is_refusal(HTTPStatus.FORBIDDEN, "RequestNotAllowed")


@GROUP.scenario("certificate", "Send one to a server whose certificate is not trusted", "502 CertificateNotTrusted")
async def certificate(lab: Lab) -> Evaluation:
    answer = await _request(lab, port=OTHER_TLS_PORT, headers={"Authorization": "Bearer $UNTRUSTING"})
    return answer.is_refusal(HTTPStatus.BAD_GATEWAY, "CertificateNotTrusted")


async def _allowed_request(lab: Lab) -> _Answer:
    return await _request(lab)


async def _request(
    lab: Lab,
    method: str = "GET",
    path: str = _ALLOWED_PATH,
    port: int = TLS_PORT,
    headers: dict[str, str] | None = None,
) -> _Answer:
    sandbox, server = await lab.once(_set_up)
    url = f"{'http' if port == PLAIN_PORT else 'https'}://{server}:{port}{path}"
    request = json.dumps([method, url, {"Authorization": "Bearer $SAMPLE", **(headers or {})}])
    async with lab.locks[GROUP.name]:
        return _Answer(
            *json.loads((await sandbox.commands.run(["python3", "-c", _CLIENT, request], check=True)).stdout)
        )


async def _set_up(lab: Lab) -> tuple[AsyncSandbox, str]:
    """Returns the sandbox that has the credentials, and the server's host."""
    server = await start_server(lab, "echo", echo_server)

    def credential(name: str, ports: list[int], **more: str) -> Credential:
        rule = {"host": server.address, "ports": ports, "methods": ["GET"], "paths": ["/v1/*"]}
        source = {"name": names.CONFORMANCE_SECRET, "key": "sample"}
        fields = {"name": name, "env": name.upper(), "secretKeyRef": source, "hosts": [rule]}
        return Credential.model_validate(fields | more)

    both = [
        credential("sample", [TLS_PORT, PLAIN_PORT], caBundle=server.greeting),
        credential("untrusting", [OTHER_TLS_PORT]),
    ]
    limits = (lab.sandbox_class.spec.limits or Limits()).model_copy(update={"private_ranges": [server.address]})
    class_name = await lab.copy_class("-credentials", limits=limits, credentials=both, warm_pools=None)
    sandbox = await start_sandbox(lab, sandbox_class_name=class_name, credentials=[each.name for each in both])
    return sandbox, server.host
