"""Real clients reach a real TLS server with a placeholder, and the server sees the value."""

import base64
import json
import shutil
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path

import pytest

from cluster import images
from e2e.support.credentials import stored_value
from e2e.support.egress_site import PASSWORD, printed
from e2e.support.harness import Rejected, events, message, outcome, reason, shell, until
from e2e.support.pools import Pool
from witnessbox import InputRefused

CURL = 'curl -sS -H "Authorization: Bearer $TOKEN"'
JAVA = """
class Fetch {
    public static void main(String[] arguments) throws Exception {
        var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(arguments[0]))
            .header("Authorization", "Bearer " + System.getenv("TOKEN")).build();
        var client = java.net.http.HttpClient.newHttpClient();
        System.out.print(client.send(request, java.net.http.HttpResponse.BodyHandlers.ofString()).body());
    }
}
"""
STREAMS = """
import hashlib, httpx, os, requests, sys
from websockets.sync.client import connect
base, headers = f"https://{sys.argv[1]}/v1", {"Authorization": f"Bearer {os.environ['TOKEN']}"}
print(requests.get(f"{base}/digest", headers=headers).json()["token"])
with httpx.Client(headers=headers, timeout=60) as client:
    first, block = client.get(f"{base}/digest").json(), os.urandom(2**20)
    second = client.post(f"{base}/digest", content=(block for _ in range(200))).json()
    print(first["token"], first["connection"] == second["connection"])
    print(second["body"] == hashlib.sha256(block * 200).hexdigest())
    with client.stream("GET", f"{base}/events") as answer:
        lines = answer.iter_lines()
        print(next(lines) == f"data: {headers['Authorization']}")
        client.get(f"{base}/release")
        print("data: last" in lines)
with connect(f"wss://{sys.argv[1]}/v1/socket", additional_headers=headers) as socket:
    socket.send("hello ")
    print(socket.recv() == f"hello {headers['Authorization']}")
"""


def digest_of(text):
    return sha256(f"Bearer {text}".encode()).hexdigest()


def token_seen(sandbox, api, token="$TOKEN"):
    """The digest of the header that the server got, or else the gateway's refusal."""
    result = sandbox.commands.run(f'curl -sS -H "Authorization: Bearer {token}" https://{api.host}/v1/digest')
    return json.loads(result.stdout)["token"] if result.stdout.startswith("{") else result.stdout + result.stderr


def test_a_warm_sandbox_uses_a_credential_and_sees_only_its_placeholder(tenant, author, api, value):
    credential = api.credential(value.key, methods=["GET"], paths=["/v1/*"])
    with Pool.open(tenant, **api.class_spec(credential)) as pool:
        pool.full()
        created = author.cli("create", "agent", "--class", pool.name, "--credential", "api")
        assert created.returncode == 0, created.stderr
        sandbox = author.client.sandboxes.connect("agent")
    placeholder = sandbox.commands.run("printenv TOKEN").stdout.strip()

    assert sandbox.status.start.mode == "Warm"
    assert token_seen(sandbox, api) == digest_of(value.text)
    echoed = sandbox.commands.run(f"{CURL} -i https://{api.host}/v1/echo").stdout
    assert (echoed.count(f"Bearer {placeholder}"), value.text in echoed) == (2, False)
    denied = sandbox.commands.run(f"{CURL} -X DELETE https://{api.host}/v1/digest").stdout
    assert f"the rules of the credential api: {api.host}:443[GET /v1/*]" in denied

    value.set("sk-the-rotated-value")
    until(lambda: token_seen(sandbox, api) == digest_of(value.text), "the rotated value", seconds=10)
    sandbox.update(credentials=[])
    assert "403" in token_seen(sandbox, api)

    sandbox.delete(wait=60)
    record = tenant.record(sandbox.manifest)
    facts = {
        tuple(each.get(key) for key in ("reason", "credential", "destinationHost", "method", "rule"))
        for each in events(record, "ALLOWED") + events(record, "BLOCKED")
    }
    assert facts == {
        ("CredentialUsed", "api", api.host, "GET", f"{api.host}:443[GET /v1/*]"),
        ("RequestNotAllowed", "api", api.host, "DELETE", f"{api.host}:443[GET /v1/*]"),
        ("HostNotAllowed", None, api.host, None, None),
    }
    assert [each["reason"] for each in events(record, "CHANGED")] == ["Credentials"]
    assert "/v1/digest" not in json.dumps(record)


@pytest.mark.slow
def test_git_pip_npm_and_node_need_no_setting(tenant, site, api, value, new_class, cluster):
    fetch = f"fetch('https://{api.host}/v1/digest', {{headers: {{Authorization: 'Bearer ' + process.env.TOKEN}}}})"
    npm = f"--registry https://{api.host}/npm/ --//{api.host}/npm/:_authToken=$TOKEN --no-audit --no-fund --silent"
    with stored_value(cluster, PASSWORD) as password:
        git = {**api.credential(password.key, "git", "GIT_TOKEN"), "hosts": [{"host": site.host}]}
        run = tenant.run(
            shell(f"git clone -q https://git:$GIT_TOKEN@{site.host}/private.git c; cat c/version", "git"),
            shell(f"pip install -q -i https://me:$TOKEN@{api.host}/simple greeting; python3 -m greeting", "pip"),
            shell(f"npm install {npm} @team/greeting; node -e \"require('@team/greeting')\"", "npm"),
            {"name": "node", "command": ["node", "-e", f"{fetch}.then(r => r.json()).then(r => console.log(r.token))"]},
            sandbox={
                "sandboxClassName": new_class(**api.class_spec(api.credential(value.key, methods=["GET"]), git)),
                "credentials": ["api", "git"],
            },
        )

    assert printed(run) == ["latest", "from pip", "from npm", digest_of(value.text)]
    basic = base64.b64encode(f"me:{value.text}".encode()).decode()
    tokens = {path.split("/")[1]: token for _, path, token in api.seen()}
    assert (tokens["simple"], tokens["npm"]) == (f"Basic {basic}", f"Bearer {value.text}")


@pytest.mark.slow
def test_java_needs_no_setting(tenant, api, value, class_name, cluster):
    sandbox = {"sandboxClassName": class_name, "image": cluster.load(images.SERVICES), "credentials": ["api"]}

    run = tenant.run(
        shell(f"java Fetch.java https://{api.host}/v1/digest"),
        sandbox={**sandbox, "workspace": {"files": {"Fetch.java": JAVA}}},
    )

    assert json.loads(printed(run)[0])["token"] == digest_of(value.text)


@pytest.mark.slow
def test_requests_and_httpx_keep_connections_stream_and_open_websockets(author, api, value, class_name, tmp_path):
    packages = "anyio certifi charset_normalizer h11 httpcore httpx idna requests typing_extensions urllib3 websockets"
    for found in map(find_spec, packages.split()):
        source = Path(found.origin).parent if found.submodule_search_locations else Path(found.origin)
        ignored = {"ignore": shutil.ignore_patterns("*.so", "__pycache__")} if source.is_dir() else {}
        (shutil.copytree if source.is_dir() else shutil.copy)(source, tmp_path / source.name, **ignored)
    sandbox = author.client.sandboxes.create(sandbox_class_name=class_name, credentials=["api"], upload=tmp_path)

    result = sandbox.commands.run(["python3", "-c", STREAMS, api.host], timeout=120)

    assert result.stdout.split() == [*[digest_of(value.text)] * 2, *["True"] * 5], result.stderr


@pytest.mark.slow
def test_a_placeholder_is_useless_in_another_sandbox_and_after_its_step(tenant, author, api, value, class_name):
    one, other = (author.client.sandboxes.create(sandbox_class_name=class_name, credentials=["api"]) for _ in range(2))
    placeholder = one.commands.run("printenv TOKEN").stdout.strip()
    assert token_seen(other, api, placeholder) == digest_of(placeholder)
    one.suspend()
    one.resume()
    assert token_seen(one, api, placeholder) == digest_of(value.text)

    ask = f"https://{api.host}/v1/digest | jq -r .token"
    with_the_first = f'curl -sS -H "Authorization: Bearer $(cat first)" {ask}'
    run = tenant.run(
        shell(f'echo "${{TOKEN-unset}}"; cat first; curl -s https://{api.host}/v1/digest || echo refused'),
        setup=[
            {"command": ["sh", "-c", f"echo $TOKEN > first; {with_the_first}"], "credentials": ["api"]},
            {"command": ["sh", "-c", with_the_first], "credentials": ["api"]},
        ],
        sandbox={"sandboxClassName": class_name},
    )

    variable, first, later = printed(run)
    assert [step["stdout"].strip() for step in run["status"]["setup"]] == [digest_of(value.text), digest_of(first)]
    assert (variable, later) == ("unset", "refused")


@pytest.mark.slow
def test_a_missing_credential_defers_its_witness_and_is_otherwise_refused_or_waited_for(
    tenant, author, api, value, class_name, new_class
):
    def run(name):
        needy = shell("printenv TOKEN", "needy", requires={"credentials": ["api"]})
        found = tenant.run(needy, shell("true"), sandbox={"sandboxClassName": name, "credentials": ["api"]})
        return found["status"]["results"][0]

    assert run(class_name)["verdict"] == "PASS"
    for lacking in (new_class(), new_class(**api.class_spec(api.credential("no-such-key")))):
        assert "environment-limited: the credential api is not provided" in json.dumps(run(lacking))

    with pytest.raises(InputRefused, match=r"has no credential other\. Choose one of its credentials \(api\)"):
        author.client.sandboxes.create(sandbox_class_name=class_name, credentials=["other"])
    with pytest.raises(Rejected, match="set namespaceSelector"):
        new_class(credentials=[api.credential(value.key)])

    sandbox = author.client.sandboxes.create(sandbox_class_name=class_name, credentials=["api"])
    value.set(None)
    until(lambda: "CredentialUnavailable" in token_seen(sandbox, api), "the value to be withdrawn", seconds=10)
    fields = {"sandboxClassName": class_name, "credentials": ["api"]}

    def waiting():
        found = tenant.wait(tenant.start_run(shell("true"), sandbox=fields), reason)
        return reason(found) == "CredentialUnavailable" and found

    held = until(waiting, "the operator to know of it")
    assert "credentials.secretNames" in message(held)
    value.set("sk-back-again")
    assert outcome(tenant.ended(held, 20)) == ("PASS", "Passed")


@pytest.mark.slow
def test_a_check_gets_its_credential_from_the_class(tenant, site, api, value, class_name):
    witness = shell(f"{CURL} https://{api.host}/v1/digest | jq -r .token")
    workspace = {"git": {"url": f"http://{site.host}/public.git", "ref": "main"}}
    sandbox = {"sandboxClassName": class_name, "credentials": ["api"], "workspace": workspace}
    template = {"sandbox": sandbox, "witnesses": [witness]}
    tenant.create("WitnessCheck", "pr", spec={"template": template, "dod": {"phase": "PR", "criterion": "CHECKS"}})

    run = tenant.ended(tenant.create("WitnessRun", spec={"check": {"name": "pr"}}))

    assert printed(run) == [digest_of(value.text)]
