"""Programs that ignore the proxy, and servers that a program starts for itself."""

import pytest

from cluster import images
from e2e.support.egress_site import ECHO_PORT, decisions, printed, site_fixture  # noqa: F401
from e2e.support.harness import events, message, python, restricted_pod, results, shell, until

OWN_SERVER = """
import http.server, os, socket, subprocess, threading, urllib.request
class Server(http.server.ThreadingHTTPServer):
    address_family = socket.AF_INET6
threading.Thread(target=Server(("::", 8000), http.server.SimpleHTTPRequestHandler).serve_forever, daemon=True).start()
name = socket.gethostname()
for host in ("0.0.0.0", "[::1]", "[::]", "127.0.0.2", "app.localhost", name, socket.gethostbyname(name)):
    url = f"http://{host}:8000/"
    curl = subprocess.check_output(["curl", "-gso", os.devnull, "-w", "%{http_code}", url], text=True)
    print(urllib.request.urlopen(url).status, curl)
try:
    urllib.request.urlopen("http://[::1]:9090/healthz")
except urllib.error.HTTPError as error:
    print(error.code)
"""
TRY = """
import socket
def attempt(host, port):
    try:
        with socket.create_connection((host, port), 30) as connection:
            connection.sendall(b"ping")
            return connection.recv(4).decode()
    except OSError as error:
        return type(error).__name__
"""
JAVA = """
class Fetch {
    public static void main(String[] arguments) throws Exception {
        var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(arguments[0])).build();
        var client = java.net.http.HttpClient.newHttpClient();
        System.out.print(client.send(request, java.net.http.HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
SERVERS = """cd /tmp; ssh-keygen -qt ed25519 -N '' -f host; ssh-keygen -qt ed25519 -N '' -f key
/usr/sbin/sshd -p 2222 -h /tmp/host -o AuthorizedKeysFile=/tmp/key.pub -o StrictModes=no -o UsePAM=no -o PidFile=none
initdb --no-sync -D db; echo 'host all all all trust' >> db/pg_hba.conf; exec postgres -D db -h '*' -k /tmp"""


def from_the_pod(record):
    found = [each for each in events(record, "BLOCKED") if not each["source"].startswith("gateway/")]
    return [(each["reason"], each["destinationHost"], each["destinationPort"]) for each in found]


def test_the_gateway_decides_and_records_what_comes_without_the_proxy(tenant, site):
    unlisted, other = f"unlisted.{site.domain}", f"other.{site.domain}"
    fetch = f"for (const s of ['http', 'https']) fetch(s + '://{site.host}/').then(r => r.text()).then(console.log)"
    node = {"name": "node", "command": ["env", "-i", "NODE_EXTRA_CA_CERTS=/work/ca", "/usr/bin/node", "-e", fetch]}
    targets = [(site.host, ECHO_PORT), (site.host, 7001), (other, ECHO_PORT), (unlisted, ECHO_PORT)]
    workspace = {"files": {"ca": site.certificate}}
    sandbox = site.sandbox(site.host, unlisted, ports=[80, 443, ECHO_PORT], workspace=workspace)

    run = tenant.run(node, python(f"{TRY}\nfor each in {targets}: print(attempt(*each))"), sandbox=sandbox)

    assert [*filter(None, printed(run))] == [
        *("hello", "hello", "ping", "PermissionError", "gaierror", "ConnectionResetError")
    ]
    assert run["status"]["egressWithoutProxy"] is True
    record = tenant.record(run)
    assert sorted(decisions(record, "ALLOWED")) == [("RuleMatched", site.host, port) for port in (80, 443, ECHO_PORT)]
    assert decisions(record, "BLOCKED") == [("AddressNotAllowed", unlisted, ECHO_PORT)]
    assert from_the_pod(record) == [("PortNotAllowed", site.host, 7001), ("NameLookup", other, 53)]


def test_narrowing_closes_the_connections_and_the_name(author, site):
    code = f"""{TRY}
held = socket.create_connection(({site.host!r}, {ECHO_PORT}))
held.sendall(b"open"), print(held.recv(4).decode(), flush=True)
address = held.getpeername()
try:
    held.recv(1)
except ConnectionResetError:
    print("reset")
while attempt({site.host!r}, {ECHO_PORT}) != "gaierror":
    pass
print(attempt(*address))"""
    fields = {"sandbox_class_name": site.home.namespace, "egress": [f"{site.host}:{ECHO_PORT}"]}
    with author.client.sandboxes.create(**fields) as sandbox:
        process = sandbox.commands.run(["sh", "-c", 'python -c "$0" > log', code], background=True)
        until(lambda: sandbox.commands.run("cat log").stdout, "the connection to open")

        sandbox.update(egress=[])

        assert process.wait().exit_code == 0
        assert sandbox.files.read("log").split() == ["open", "reset", "PermissionError"]


def test_a_program_reaches_its_own_server_by_any_name(tenant):
    run = tenant.run(python(OWN_SERVER))

    assert printed(run) == [*["200 200"] * 7, "403"]
    record = tenant.record(run)
    assert {reason for reason, _, _ in decisions(record, "ALLOWED")} == {"OwnServer"}
    assert decisions(record, "BLOCKED") == [("HostNotAllowed", "::1", 9090)]


@pytest.mark.slow
def test_a_setup_steps_hosts_close_with_it_and_an_own_server_is_never_taken_for_a_host(tenant, site):
    connect = f"{TRY}\nprint(attempt({site.host!r}, {ECHO_PORT}))"
    step = {"command": ["python", "-c", connect], "egress": [{"host": site.host, "ports": [ECHO_PORT]}]}
    shadowed = f"{TRY}\nown = socket.create_server(('', 80))\nprint(attempt('other.{site.domain}', 80))"

    run = tenant.run(
        python(connect, "later"), python(shadowed), setup=[step], sandbox=site.sandbox(f"other.{site.domain}")
    )

    assert [run["status"]["setup"][0]["stdout"], *printed(run)] == ["ping\n", "gaierror", "PermissionError"]
    assert ("PortInUse", f"other.{site.domain}", 80) in from_the_pod(tenant.record(run))


@pytest.mark.slow
def test_java_psql_and_ssh_need_no_setting(tenant, site, cluster, new_class):
    image = cluster.load(images.SERVICES)
    spec = restricted_pod(image, ["sh", "-ec", SERVERS])
    spec["containers"][0]["readinessProbe"] = {"exec": {"command": ["pg_isready", "-h", "/tmp"]}, "periodSeconds": 1}
    pod = tenant.running_pod(spec, labels={"app": "db"})["metadata"]["name"]
    ports = [{"name": "ssh", "port": 22, "targetPort": 2222}, {"name": "sql", "port": 5432}]
    address = tenant.create("Service", "db", spec={"selector": {"app": "db"}, "ports": ports})["spec"]["clusterIP"]
    until(
        lambda: not tenant.kubectl("exec", pod, "--", "pg_isready", "-h", address, check=False).returncode,
        "the Service",
    )
    host = f"db.{tenant.namespace}.svc.cluster.local"
    egress = [{"host": host, "ports": [22, 5432]}, {"host": site.host, "ports": [80]}]
    limits = {"images": [image], "egress": egress, "privateRanges": [address, site.addresses["web"]]}
    files = {"Fetch.java": JAVA, "key": tenant.kubectl("exec", pod, "--", "cat", "/tmp/key").stdout}
    sandbox = {"sandboxClassName": new_class(limits=limits), "image": image, "egress": egress}

    run = tenant.run(
        shell(f"java Fetch.java http://{site.host}/", "java"),
        shell(f"psql -h {host} -U guest postgres -Atc 'select 6 * 7'", "psql"),
        shell(f"install -m 600 key ~/key; ssh -i ~/key -o StrictHostKeyChecking=no guest@{host} whoami", "ssh"),
        sandbox={**sandbox, "workspace": {"files": files}},
    )

    assert printed(run) == ["hello", "42", "guest"], (message(run), results(run))
    wanted = [("RuleMatched", site.host, 80), ("RuleMatched", host, 5432), ("RuleMatched", host, 22)]
    assert set(decisions(tenant.record(run), "ALLOWED")) == set(wanted)
