"""Help and completion load little, and a command builds only its own options."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = [sys.executable, "-X", "importtime", Path(sys.executable).with_name("witnessbox")]
HEAVY = {"asyncio", "aiohttp", "pydantic", "rich", "witnessbox.client"}
CALL_A_GATEWAY = """
from witnessbox.cli.aiohttp_import import import_aiohttp
import_aiohttp()
import asyncio, json, pathlib, ssl
from witnessbox.client.transport.connection import Connection

async def answer(reader, writer):
    await reader.readuntil(b"\\r\\n\\r\\n")
    writer.write(b"HTTP/1.1 200 OK\\r\\nContent-Length: 5\\r\\n\\r\\nhello")
    writer.close()

async def main():
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("certificate", "key")
    server = await asyncio.start_server(answer, "127.0.0.1", 0, ssl=tls)
    url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    clusters = [{"name": "a", "cluster": {"server": url}}]
    contexts = [{"name": "a", "context": {"cluster": "a", "user": "a"}}]
    users = [{"name": "a", "user": {"token": "a"}}]
    pathlib.Path("config").write_text(json.dumps({"clusters": clusters, "contexts": contexts, "users": users}))
    async with Connection("team", "a", "config", url) as connection:
        print(await connection.read("", "/", "token", ()))

asyncio.run(main())
"""


def call(*words, **variables):
    environment = {**os.environ, "COLUMNS": "200", **variables}
    return subprocess.run([*PROGRAM, *words], capture_output=True, text=True, env=environment)


def loaded_by(done):
    return {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}


@pytest.mark.parametrize("words", [["--help"], ["run", "--help"], ["audit", "--help"]])
def test_help_loads_no_heavy_library(words):
    done = call(*words)

    assert (done.returncode, "typer" in loaded_by(done)) == (0, True)
    assert not loaded_by(done) & HEAVY


def test_help_has_headings_and_whole_summaries():
    assert "Witnesses:\n  run " in call("--help").stdout
    assert "Run capsules or a command in a fresh, proven sandbox, on a copy of this folder." in call("--help").stdout
    assert "Cluster:\n  -n, --namespace" in call("run", "--help").stdout


@pytest.mark.parametrize(
    ("line", "offered", "is_light"),
    [
        ("witnessbox res", ["resume", "reset"], True),
        ("witnessbox --name", ["--namespace"], False),
        ("witnessbox -n team res", ["resume", "reset"], False),
        ("witnessbox run --dry", ["--dry-run"], False),
        ("witnessbox audit sh", ["show"], False),
    ],
)
def test_completion(line, offered, is_light):
    done = call(_WITNESSBOX_COMPLETE="complete_bash", COMP_WORDS=line, COMP_CWORD=str(line.count(" ")))

    assert done.stdout.split() == offered
    assert not (is_light and loaded_by(done) & HEAVY)


def test_an_unknown_command_gets_a_suggestion_and_the_way_to_help():
    assert {"Did you mean 'doctor'?", "--help"} <= set(re.findall(r"Did you.*|--help", call("docter").stderr))


@pytest.mark.parametrize("is_trusted", [True, False])
def test_a_gateways_certificate_is_checked_although_aiohttp_has_loaded_none(tmp_path, is_trusted):
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out certificate"
    names = ["-subj", "/CN=gateway", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    trusted = {"SSL_CERT_FILE": str(tmp_path / "certificate")} if is_trusted else {}

    done = subprocess.run(
        [sys.executable, "-c", CALL_A_GATEWAY], cwd=tmp_path, env=os.environ | trusted, capture_output=True, text=True
    )

    assert done.stdout == ("b'hello'\n" if is_trusted else ""), done.stderr
    assert is_trusted or "CERTIFICATE_VERIFY_FAILED" in done.stderr


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["-n", "run", "--help"], "doctor"),
        (["-n", "run", "doctor", "--help"], "doctor [OPTIONS]"),
        (["--help", "run"], "doctor"),
    ],
)
def test_only_a_word_in_the_commands_place_names_the_command(words, shown):
    assert shown in call(*words).stdout
