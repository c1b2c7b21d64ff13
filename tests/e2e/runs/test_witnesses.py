import pytest

from e2e.support.harness import condition, message, outcome, python, results, shell, verdicts


def conditions(resource):
    return {each["type"]: each["status"] for each in resource["status"]["conditions"]}


def test_all_four_languages_and_a_command_run(tenant):
    run = tenant.run(
        python("print(6 * 7)", "python"),
        {"name": "node", "language": "node", "code": "console.log(6 * 7)"},
        {"name": "bash", "language": "bash", "code": "a=(6 7); echo $((a[0] * a[1]))"},
        shell("echo $((6 * 7)); echo aside >&2", "shell"),
        {"name": "command", "command": ["printf", "%s", "$(HOME) `id` ; 42"]},
    )

    assert outcome(run) == ("PASS", "Passed")
    assert [result["stdout"] for result in run["status"]["results"]] == [*["42\n"] * 4, "$(HOME) `id` ; 42"]
    assert results(run)["shell"]["stderr"] == "aside\n"
    assert run["status"]["phase"] == "Succeeded"
    assert run["status"]["observedGeneration"] == 1
    assert conditions(run) == {
        "Ready": "True",
        "Reconciling": "False",
        "Stalled": "False",
        "Isolated": "True",
        "Finished": "True",
    }
    held = ["network", "filesystem", "privileges", "processes", "supervisor"]
    optional = ("node", "landlock")  # They depend on the network plugin and the kernel.
    assert [guard for guard in run["status"]["guards"]["held"] if guard not in optional] == [*held, "connectionLog"]


def test_each_verdict_rule(tenant):
    run = tenant.run(
        shell("exit 3", "non-zero"),
        shell("kill -SEGV $$", "signal"),
        shell("""echo '{"status": "Failed"}'""", "says-fail"),
        shell("""printf '{\\n "status": "error"\\n}\\n'""", "says-error-on-lines"),
        shell("""echo '{"status": "SKIP"}'; exit 1""", "skip-but-non-zero"),
        shell("""echo working; echo '{"status": "SKIP"}'""", "log-then-skip"),
        shell("echo 'environment-limited: no GPU'", "deferred"),
        shell("echo begun; sleep 600", "slow", timeout="1s"),
        {"name": "missing", "command": ["no-such-program"]},
        shell("""echo '{"status": "FAIL"}'; echo done""", "mentions-fail"),
        shell("""(sleep 0.2; echo '{"status": "FAIL"}') &""", "says-fail-through-a-child"),
    )

    assert verdicts(run) == {
        "non-zero": "FAIL",
        "signal": "FAIL",
        "says-fail": "FAIL",
        "says-error-on-lines": "FAIL",
        "skip-but-non-zero": "FAIL",
        "log-then-skip": "SKIP",
        "deferred": "SKIP",
        "slow": "TIMEOUT",
        "missing": "ERROR",
        "mentions-fail": "PASS",
        "says-fail-through-a-child": "FAIL",
    }
    assert [results(run)[name]["exitCode"] for name in ("non-zero", "signal")] == [3, 139]
    assert results(run)["slow"]["stdout"] == "begun\n"
    assert "There is no program 'no-such-program'" in results(run)["missing"]["message"]
    assert outcome(run) == ("FAIL", "WitnessFailed")
    assert (conditions(run)["Stalled"], conditions(run)["Finished"]) == ("True", "True")


def test_a_run_of_skips_is_a_skip(tenant):
    run = tenant.run(shell("""echo '{"status": "skip"}'"""))

    assert outcome(run) == ("SKIP", "Skipped")
    assert condition(run)["status"] == "True"


@pytest.mark.slow
def test_a_flood_of_output_keeps_head_and_tail_and_is_judged_rightly(tenant):
    flood = "echo first; yes 0123456789abcde | head -c 104857600; "
    run = tenant.run(
        shell(flood + """echo '{"status": "FAIL"}'""", "fails"),
        shell(flood + "echo last", "passes"),
        shell(r"""printf 'caf\351 \000\377\n{"status": "SKIP"}\n'""", "not-utf-8"),
        python("import json; print(json.dumps({'status': 'FAIL', 'rows': ['x' * 99] * 99999}))", "huge-result"),
    )

    assert verdicts(run) == {"fails": "FAIL", "passes": "PASS", "not-utf-8": "SKIP", "huge-result": "ERROR"}
    passes = results(run)["passes"]
    assert passes["stdout"].startswith("first\n")
    assert passes["stdout"].endswith("last\n")
    assert "of 104857611 bytes cut" in passes["stdout"]
    assert len(passes["stdout"]) <= 32 * 1024
    assert passes["stdoutBytes"] == 104857611
    assert results(run)["not-utf-8"]["stdout"].startswith("caf\ufffd \0\ufffd\n")


@pytest.mark.slow
def test_the_most_and_loudest_witnesses_still_fit_in_status(tenant):
    loud = "head -c 40000 /dev/zero; head -c 40000 /dev/zero | tr '\\0' '<' >&2; exit 1"
    run = tenant.run(*(shell(loud, f"{index:0128}") for index in range(500)))

    assert message(run).startswith("500 FAIL.")
    assert all("bytes cut" in result["stdout"] for result in run["status"]["results"])


def test_between_witnesses_only_scratch_and_writable_paths_carry_over(tenant):
    litter = """
        for folder in /tmp /var/tmp /dev/shm /scratch /work/out; do echo x > $folder/litter; done
        mkdir -p /tmp/a/b && chmod 0 /tmp/a/b /tmp/a
        setsid sleep 600 &
    """
    look = "find /tmp /var/tmp /dev/shm /scratch /work -name litter -o -name a | sort; cat /proc/[0-9]*/comm"
    workspace = {"files": {"keep": ""}, "writablePaths": ["out"]}
    run = tenant.run(shell(litter, "litter"), shell(look, "look"), sandbox={"workspace": workspace})

    seen = results(run)["look"]["stdout"].split()
    assert seen[:2] == ["/scratch/litter", "/work/out/litter"]
    assert sorted(seen[2:]) == ["ld.so", "sh"]


@pytest.mark.parametrize("workspace", [None, {"files": {"a": "from the workspace"}}])
def test_an_image_without_python_gets_the_same_guards(tenant, cluster, workspace):
    sandbox = {"image": cluster.images.busybox, **({"workspace": workspace} if workspace else {})}
    code = "cat a; touch /x /.witnessbox/x; chmod 700 /.witnessbox/sealed; ls /.witnessbox/sealed; true"
    run = tenant.run(shell(code), python("pass", "needs-python"), sandbox=sandbox)

    assert verdicts(run) == {"check": "PASS", "needs-python": "ERROR"}
    assert set(run["status"]["guards"]["absent"]) <= {"node"}  # That one depends on the network plugin.
    assert results(run)["check"]["stdout"] == ("from the workspace" if workspace else "")
    assert results(run)["check"]["stderr"].count("Read-only file system") == 3
    assert "Permission denied" in results(run)["check"]["stderr"]
