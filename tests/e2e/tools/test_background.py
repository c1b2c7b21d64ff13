"""A setup step that serves the witnesses."""

import pytest

from cluster import images
from e2e.support.harness import message, outcome, results, shell, verdicts

FETCH = "curl -sf localhost:8000/page"
# Its helper is an orphan in a session of its own, as a daemon's would be.
SERVER = "(setsid sleep 1000 &); echo $$ > pid; echo served > /tmp/page; cd /tmp; exec python -u -m http.server 8000"


def server(script=SERVER, **fields):
    return {"name": "web", "command": ["sh", "-c", script], "background": True, "readyPort": 8000, **fields}


def test_the_server_outlives_each_witness_and_nothing_else_does(tenant):
    first = shell(f"{FETCH}; setsid sleep 2000 > /dev/null 2>&1 &", "first")
    second = shell(f"{FETCH}; ps -C sleep -o args=", "second")

    run = tenant.run(first, second, setup=[server()])

    assert outcome(run) == ("PASS", "Passed"), message(run)
    assert [each["stdout"] for each in results(run).values()] == ["served\n", "served\nsleep 1000\n"]
    (web,) = run["status"]["setup"]
    assert (web["verdict"], web.get("exitCode"), web["stderr"].count("GET /page")) == ("PASS", None, 2)
    tenant.record(run)
    logged = tenant.cli("logs", run["metadata"]["name"], "--witness", "web")
    assert (logged.stdout + logged.stderr).count("GET /page") == 2


def test_a_server_that_dies_ends_the_run(tenant):
    run = tenant.run(shell("kill -9 $(cat pid); sleep 1000", "first"), shell("true", "second"), setup=[server()])

    assert outcome(run) == ("ERROR", "SetupFailed")
    assert "web exited with code 137 before the last witness had ended" in message(run)
    assert verdicts(run) == {"first": "ERROR", "second": "ERROR"}
    assert [(each["verdict"], each["exitCode"]) for each in run["status"]["setup"]] == [("ERROR", 137)]


@pytest.mark.slow
def test_a_server_that_never_becomes_ready_says_why(tenant):
    cases = [
        ([server("echo no config >&2; exit 3")], "exited with code 3 before it was ready"),
        ([server("sleep 1000 &")], "Keep the server in the foreground"),
        ([server("sleep 1000", timeout="1s")], "did not listen on port 8000 within 1 s"),
        ([server(), server(name="other")], "Something else listens on its readyPort 8000"),
        ([{**server(), "command": ["missing"]}], "There is no program 'missing'"),
    ]
    runs = [tenant.start_run(shell("true"), setup=setup) for setup, _ in cases]

    for run, (_, said) in zip(runs := [*map(tenant.ended, runs)], cases, strict=True):
        assert outcome(run) == ("ERROR", "SetupFailed")
        assert said in message(run)
    assert runs[0]["status"]["setup"][0]["stderr"] == "no config\n"


@pytest.mark.slow
def test_postgresql_serves_the_witnesses(tenant, cluster):
    sandbox = {"image": cluster.load(images.SERVICES), "writableImagePaths": ["/var/run/postgresql"]}
    sandbox["env"] = [{"name": "PGDATA", "value": "/scratch/db"}, {"name": "PGDATABASE", "value": "postgres"}]
    setup = [
        {"command": ["initdb", "--no-sync"]},
        {"name": "db", "command": ["postgres"], "background": True, "readyPort": 5432},
        {"command": ["sh", "-c", "until pg_isready; do sleep 0.1; done"]},
    ]
    write = shell("psql -c 'create table t as select current_user'", "write")
    read = shell("psql -h localhost -Atc 'table t'", "read")

    run = tenant.run(write, read, sandbox=sandbox, setup=setup)
    stopped = tenant.run(shell("pg_ctl stop -m immediate; sleep 1000"), sandbox=sandbox, setup=setup)

    assert (outcome(run), results(run)["read"]["stdout"]) == (("PASS", "Passed"), "sandbox\n"), message(run)
    assert "ready to accept connections" in run["status"]["setup"][1]["stderr"]
    assert outcome(stopped) == ("ERROR", "SetupFailed")
    assert "immediate shutdown" in stopped["status"]["setup"][1]["stderr"]
