"""Requests with a credential, beside the same requests through a tunnel that the gateway does not open."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from bench import workloads
from bench.figures import Figure, in_ms
from bench.memory import peak_of
from e2e.support.credentials import Api, stored_value
from e2e.support.egress_site import Site
from e2e.support.harness import SYSTEM, Kube, Tenant
from e2e.support.pools import Pool
from e2e.support.servers import Server

_ROUNDS, _REQUESTS, _MEBIBYTES = 5, 1000, 500
_MEASURE = f"""
import base64, http.client, json, os, ssl, statistics, sys, time, urllib.parse
host, mebibytes, proxy = sys.argv[1], int(sys.argv[2]), urllib.parse.urlsplit(os.environ["https_proxy"])
context = ssl.create_default_context()
context.load_verify_locations("/work/ca")
connection = http.client.HTTPSConnection(proxy.hostname, proxy.port, context=context)
login = base64.b64encode(f"{{proxy.username}}:{{proxy.password}}".encode()).decode()
connection.set_tunnel(host, 443, {{"Proxy-Authorization": f"Basic {{login}}"}})

def timed(path, buffer=bytearray(2**20)):
    began, size = time.perf_counter(), 0
    connection.request("GET", path, headers={{"Authorization": f"Bearer {{os.environ['TOKEN']}}"}})
    answer = connection.getresponse()
    while count := answer.readinto(buffer):
        size += count
    assert answer.status == 200
    return time.perf_counter() - began, size

request = statistics.median(timed("/v1/digest")[0] for _ in range({_REQUESTS}))
seconds, size = timed(f"/v1/bulk?mebibytes={{mebibytes}}")
assert size == mebibytes * 2**20
print(json.dumps([request, mebibytes / seconds]))
"""


def credentials(person, _rounds):
    tenant = person.tenant
    gateway = Server(Kube(tenant.cluster, SYSTEM), "gateway")
    gateway.replace()  # A peak is for the life of a process.
    with (
        closing(Tenant(tenant.cluster)) as home,
        tempfile.TemporaryDirectory() as folder,
        stored_value(tenant.cluster) as value,
    ):
        api = Api(Site(home, Path(folder)))
        home.admin.delete("SandboxClass", home.namespace)
        unopened, credential = (
            f"elsewhere.{api.site.domain}",
            api.credential(value.key, methods=["GET"], paths=["/v1/*"]),
        )
        with Pool.open(tenant, size=0, **api.class_spec(credential)) as pool:
            sandbox = person.client.sandboxes.create(
                sandbox_class_name=pool.name, credentials=["api"], egress=[unopened], files={"ca": api.site.certificate}
            )

        def measure(host, mebibytes=_MEBIBYTES):
            return json.loads(
                sandbox.commands.run(["python3", "-c", _MEASURE, host, str(mebibytes)], check=True).stdout
            )

        measure(api.host, _MEBIBYTES // 10)
        usual = peak_of(gateway)
        ours, theirs = zip(*((measure(api.host), measure(unopened)) for _ in range(_ROUNDS)), strict=True)
        tenfold = peak_of(gateway)
        uses = gateway.metrics()["witnessbox_credential_uses_total", "api"]
        assert uses == (_ROUNDS + 1) * (_REQUESTS + 1)
        workloads.clear(tenant, "Sandbox")
    (our_times, our_rates), (their_times, their_rates) = zip(*ours, strict=True), zip(*theirs, strict=True)
    return [
        Figure("A request with a credential", "ms", in_ms(our_times), in_ms(their_times), 1, is_difference=True),
        Figure("Bulk with a credential", "MiB/s", our_rates, their_rates, at_least=0.15),
        Figure("Peak memory of the gateway at ten times the size", "MiB", [tenfold], [usual], 1.25),
    ]
