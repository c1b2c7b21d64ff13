"""A command that takes too much memory or disk fails, and its Sandbox lives on."""

import json

import pytest

from e2e.support.harness import message, outcome, reason, results, shell
from witnessbox import CommandFailed, SandboxEnded

MI = 2**20
HOG = ["python3", "-c", "b'x' * 2**28"]
FILL = "for name in $(seq 1000); do head -c 1M /dev/zero > /tmp/$name || exit; sleep 0.01; done"
SMALL = {"memory": "96Mi", "scratchSize": "8Mi"}


@pytest.fixture
def sandbox(regular):
    with regular.client.sandboxes.create(resources=SMALL) as made:
        made.files.write("edit", "two hours of work")
        yield made


def test_too_much_memory_costs_that_command(sandbox, regular, cluster):
    if cluster.is_kind:
        pytest.skip("kind's node has cgroup v2, where the kernel kills the whole container")
    server = sandbox.commands.run("sleep 1000", background=True)

    greedy, failing = sandbox.commands.run(HOG), sandbox.commands.run("false")
    from_the_cli = regular.cli("exec", sandbox.name, "--", *HOG)

    assert [(each.exit_code, each.exceeded) for each in (greedy, failing)] == [(137, "memory"), (1, None)]
    assert (from_the_cli.returncode, "ran out of memory" in from_the_cli.stderr) == (137, True)
    assert sandbox.commands.run("cat edit").stdout == "two hours of work"
    assert [each.exit_code for each in sandbox.commands.list() if each.id == server.id] == [None]


def test_a_full_disk_refuses_writes_until_files_are_removed(sandbox):
    waiting = sandbox.commands.run("read line; echo later > file", background=True)

    with pytest.raises(CommandFailed, match="filled its 8,388,608 bytes of disk") as greedy:
        sandbox.commands.run(FILL, check=True)

    assert (greedy.value.result.exceeded, greedy.value.result.exit_code) == ("disk", 153)
    assert sandbox.commands.run("echo more > file").exceeded == "disk"
    assert sandbox.commands.run("cat edit").stdout == "two hours of work"

    sandbox.commands.run("rm /tmp/*", check=True)

    assert sandbox.commands.run("echo more > file").exit_code == 0
    waiting.send_stdin("\n")
    assert (waiting.wait().exit_code, sandbox.files.read("file")) == (0, "later\n")


@pytest.mark.slow
def test_code_that_lifts_the_block_still_ends_its_sandbox(sandbox):
    with pytest.raises(SandboxEnded) as ended:
        lift = "ulimit -Sf hard; head -c 4M /dev/zero > /tmp/$name"
        sandbox.commands.run(f"for name in $(seq 300); do {lift}; done; sleep 1000", shell="bash")

    assert ended.value.reason in ("ScratchFull", "Evicted")


@pytest.mark.slow
def test_a_sandbox_whose_own_command_is_greedy_ends_with_that_reason(tenant):
    made = [tenant.sandbox(resources=SMALL, command=each) for each in (HOG, ["sh", "-c", FILL])]

    assert [reason(tenant.ended(each)) for each in made] == ["OutOfMemory", "ScratchFull"]


def test_the_sdk_and_user_code_read_the_limits_and_the_usage(sandbox, tenant):
    run = tenant.start_run(shell("curl -s $WITNESSBOX_USAGE_URL"), sandbox={"resources": {"cpu": "500m"}})
    before = sandbox.usage()
    code = "import time; open('a', 'wb').write(bytes(2**21)); held = b'x' * 2**25; print(flush=True); time.sleep(999)"
    next(sandbox.commands.run(["python3", "-c", code], background=True).output())

    usage = sandbox.usage()

    assert (usage.memory_limit, usage.disk_limit, usage.process_limit, usage.cpu_limit) == (96 * MI, 8 * MI, 256, 1)
    assert (before.processes, usage.processes, usage.disk_bytes // MI) == (0, 1, 2)
    assert usage.memory_bytes > before.memory_bytes + 30 * MI
    assert usage.cpu_seconds > before.cpu_seconds
    run = tenant.ended(run)
    assert outcome(run) == ("PASS", "Passed"), message(run)
    inside = json.loads(results(run)["check"]["stdout"])
    assert (inside.keys(), inside["cpu_limit"]) == (vars(usage).keys(), 0.5)
