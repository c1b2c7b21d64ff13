import base64

import pytest

from e2e.support.harness import message, outcome, results, shell, verdicts

LISTING = "find . -mindepth 1 -printf '%P %y %m\\n' | sort"


def printed(run):
    assert outcome(run) == ("PASS", "Passed"), run["status"]
    return results(run)["check"]["stdout"]


def test_files(tenant):
    files = {"notes/a.md": "é\n", "./run.sh": "#!/bin/sh\ncat notes/a.md"}
    run = tenant.run(shell(f"{LISTING}; ./run.sh"), sandbox={"workspace": {"files": files}})

    assert printed(run) == "notes d 755\nnotes/a.md f 644\nrun.sh f 755\né\n"


def test_a_config_map(tenant):
    tenant.create(
        "ConfigMap", "inputs", data={"a.txt": "text"}, binaryData={"b.bin": base64.b64encode(b"\xff").decode()}
    )
    workspace = {"configMap": {"name": "inputs"}}
    run = tenant.run(shell(f"{LISTING}; cat a.txt; od -An -tx1 b.bin"), sandbox={"workspace": workspace})

    assert printed(run) == "a.txt f 644\nb.bin f 644\ntext ff\n"


@pytest.mark.slow
def test_a_claim_is_copied_and_edits_never_reach_it(tenant, new_claim):
    claim = new_claim({"src/a.txt": "original\n", "tool": ("#!/bin/sh\n", 0o755)})
    sandbox = {
        "workspace": {"persistentVolumeClaim": claim, "writablePaths": ["src"]},
        "volumes": [{"mountPath": "/data", "persistentVolumeClaim": claim}],
    }
    code = "echo edited > src/a.txt; cat src/a.txt /data/src/a.txt; stat -c %a tool; touch /data/x tool 2>&1; true"

    assert printed(tenant.run(shell(code), sandbox=sandbox)).splitlines() == [
        "edited",
        "original",
        "755",
        "touch: cannot touch '/data/x': Read-only file system",
        "touch: cannot touch 'tool': Read-only file system",
    ]


@pytest.mark.slow
def test_a_claim_with_a_private_file_is_refused_and_not_half_copied(tenant, new_claim):
    workspace = {"persistentVolumeClaim": new_claim({"private": ("", 0o600)})}
    run = tenant.run(shell("true"), sandbox={"workspace": workspace})

    assert outcome(run) == ("ERROR", "InvalidWorkspace")
    assert "'private' could not be copied" in message(run)


def test_writable_paths_may_be_nested_new_or_everything(tenant):
    files = {"a/b/kept": "1", "a/other": "2"}
    witnesses = [shell(f"touch {path!r}", path) for path in ("a/b/kept", "new dir/x", "a/other", "top")]
    some, everything = (
        tenant.start_run(*witnesses, sandbox={"workspace": {"files": files, "writablePaths": paths}})
        for paths in (["./a/b/", "a/b/c", "new dir"], ["."])
    )

    assert list(verdicts(tenant.ended(some)).values()) == ["PASS", "PASS", "FAIL", "FAIL"]
    assert list(verdicts(tenant.ended(everything)).values()) == ["PASS", "FAIL", "PASS", "PASS"]


def test_a_writable_path_that_is_a_file_is_refused(tenant):
    run = tenant.run(shell("true"), sandbox={"workspace": {"files": {"a": ""}, "writablePaths": ["a"]}})

    assert outcome(run) == ("ERROR", "InvalidWorkspace")
    assert "writablePaths and not a folder" in message(run)


@pytest.mark.slow
def test_variables_come_from_secrets_and_config_maps(tenant):
    tenant.create("Secret", "sandbox-api", stringData={"token": "s3cret\nline"}, data={"binary": "AAE="})
    tenant.create("ConfigMap", "settings", data={"mode": "fast"})

    def from_secret(name, key, **more):
        return {"name": name, "valueFrom": {"secretKeyRef": {"name": "sandbox-api", "key": key, **more}}}

    env = [
        from_secret("TOKEN", "token"),
        from_secret("ABSENT", "absent", optional=True),
        {"name": "MODE", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "mode", "optional": False}}},
        {"name": "LITERAL", "value": "$(MODE)"},
    ]
    code = 'echo "$TOKEN|${ABSENT-unset}|$MODE|$LITERAL" | tr sl SL'  # Or the Secret would be masked.

    assert printed(tenant.run(shell(code), sandbox={"env": env})) == "S3cret\nLine|unSet|faSt|$(MODE)\n"
    binary = tenant.run(shell("true"), sandbox={"env": [from_secret("KEY", "binary")]})
    assert outcome(binary) == ("ERROR", "InvalidEnvironment")
