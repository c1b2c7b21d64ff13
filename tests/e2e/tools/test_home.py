"""What ordinary tools expect of the account, the folders and the default image."""

import pytest

from e2e.support.harness import message, outcome, results, shell
from witnessbox import SandboxViolation, WitnessboxError

UNPACK = """
mkdir -p /tmp/x && echo unpacked > /tmp/x/file && tar -C /tmp/x -cf /tmp/x.tar .
for folder in "$@"; do tar -C "$folder" -xf /tmp/x.tar && cp -a /tmp/x/. "$folder" && cat "$folder/file" || exit; done
"""
WHEEL = {
    "hello.py": "def main():\n    print('from pip')\n",
    "hello-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: hello\nVersion: 1\n",
    "hello-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    "hello-1.dist-info/RECORD": "",
    "hello-1.dist-info/entry_points.txt": "[console_scripts]\nhello-pip = hello:main\n",
}
FILES = {
    **{f"wheel/{name}": text for name, text in WHEEL.items()},
    "package/package.json": '{"name": "hello", "version": "1.0.0", "bin": {"hello-npm": "cli.js"}}',
    "package/cli.js": "#!/usr/bin/env node\nconsole.log('from npm')",
}


@pytest.fixture(scope="module")
def sandbox(regular):
    with regular.client.sandboxes.create(files=FILES, writable_paths=["."]) as made:
        yield made


def output(sandbox, script, *arguments, **options):
    result = sandbox.commands.run(["bash", "-ec", script, "bash", *arguments], **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_the_account_has_names_and_the_images_own_stay(sandbox):
    script = "whoami; id -gn; id -un 0; getent passwd $(id -u) | cut -d: -f6-; ssh-keygen -qt ed25519 -N '' -f ~/key"

    assert output(sandbox, script).split() == ["sandbox", "sandbox", "root", "/scratch/home:/bin/bash"]
    assert "Read-only" in sandbox.commands.run("echo >> /etc/passwd").stderr


def test_the_default_image_has_the_usual_tools(sandbox):
    programs = ["python", "npm", "ps", "less", "patch", "make", "jq", "rg", "unzip", "xz", "ssh"]
    script = """command -v "$@" | wc -l; TZ=Asia/Tokyo date +%z; locale charmap
        python -m venv /tmp/v; /tmp/v/bin/pip --version | grep -c /tmp/v"""

    assert output(sandbox, script, *programs).split() == [str(len(programs)), "+0900", "UTF-8", "1"]


def test_what_pip_and_npm_install_is_on_the_path_of_a_login_shell_too(sandbox):
    script = """cd wheel; python -m zipfile -c /tmp/hello-1-py3-none-any.whl *; pip install -q /tmp/hello-1*.whl
        npm install --global --offline --silent /work/package; hello-pip; hello-npm; bash -lc 'hello-pip; hello-npm'"""

    assert output(sandbox, script) == "from pip\nfrom npm\n" * 2


@pytest.mark.slow
def test_another_home_and_path_in_env_hold_in_a_login_shell(tenant):
    env = [{"name": "HOME", "value": "/scratch/me"}, {"name": "PATH", "value": "/scratch/venv/bin:/usr/bin:/bin"}]
    script = "python -m venv --without-pip venv; bash -lc 'command -v python; npm prefix -g; git config user.name'"

    run = tenant.run(shell(script), sandbox={"env": env})

    assert results(run)["check"]["stdout"].split() == ["/scratch/venv/bin/python", "/scratch/me/.local", "Sandbox"]


def test_temporary_files_have_room_on_disk_and_count_towards_scratch(sandbox, tenant):
    full = tenant.start_run(
        shell("head -c 3M /dev/zero | tee /tmp/a /var/tmp/b >/dev/null"), sandbox={"resources": {"scratchSize": "4Mi"}}
    )

    assert output(sandbox, "head -c 100M /dev/zero > /tmp/large; rm /tmp/large; stat -c %a /tmp") == "1777\n"
    assert outcome(tenant.ended(full)) == ("ERROR", "ScratchFull")


def test_user_code_owns_the_folders_that_it_may_write_to(sandbox, tenant):
    workspace = {"files": {"$(HOME)/a": ""}, "writablePaths": ["$(HOME)", "deep/out"]}
    bare = tenant.start_run({"name": "check", "command": ["sh", "-c", UNPACK, "sh", "/scratch"]})
    parts = {"name": "check", "command": ["sh", "-c", f"{UNPACK} ! touch deep/x", "sh", "deep/out", "/work/$(HOME)"]}
    run = tenant.run(parts, sandbox={"workspace": workspace})

    assert output(sandbox, UNPACK, "/work", "/scratch") == "unpacked\n" * 2
    assert (outcome(run), results(run)["check"]["stdout"]) == (("PASS", "Passed"), "unpacked\n" * 2)
    assert results(tenant.ended(bare))["check"]["stdout"] == "unpacked\n"


@pytest.mark.slow
def test_taking_away_the_rights_to_its_own_folders_breaks_neither_a_reset_nor_the_next_step(sandbox, tenant):
    run = tenant.start_run(shell("chmod 0 /tmp", "first"), shell("touch /tmp/file", "second"))
    output(sandbox, "chmod 0 /work")

    sandbox.reset()

    assert output(sandbox, "stat -c %a /work") == "755\n"
    assert outcome(tenant.ended(run)) == ("PASS", "Passed")


def test_git_has_an_identity_and_no_pager_whatever_the_caller_sets(sandbox):
    own = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "color.ui", "GIT_CONFIG_VALUE_0": "never"}
    output(sandbox, "git init -q; git add -A; seq 500 | git commit -qF -", env=own)

    log = sandbox.commands.run("git log --format=%an%n%B", tty=True, env=own, timeout=60)

    assert (log.exit_code, log.stdout.split()[0], log.stdout.split()[-1]) == (0, "Sandbox", "500")


def test_git_may_start_its_own_helpers_and_nothing_else(regular):
    fields = {"files": {"a": "old"}, "writable_paths": ["."], "allowed_commands": ["git"]}
    with regular.client.sandboxes.create(**fields) as sandbox:
        for line in ("git init", "git add a", "git commit -m first"):
            sandbox.commands.run(line, check=True)
        sandbox.files.write("a", "new")

        sandbox.commands.run("git stash", check=True)

        assert sandbox.files.read("a") == "old"
        assert "Permission denied" in sandbox.commands.run(["git", "-c", "alias.x=!id", "x"]).stderr
        with pytest.raises(SandboxViolation):
            sandbox.commands.run("/usr/lib/git-core/git-shell")


def test_a_command_line_with_a_word_of_a_megabyte_is_answered(sandbox):
    with pytest.raises(WitnessboxError, match="Argument list too long"):
        sandbox.commands.run("echo " + "x" * 10**6, timeout=30)
    assert output(sandbox, "echo alive") == "alive\n"


@pytest.mark.slow
def test_what_needs_root_is_explained(tenant):
    write = shell("touch /opt/file", "write")
    run = tenant.run(
        {"name": "sudo", "command": ["sudo", "id"]}, shell("apt-get update && apt-get install x", "apt"), write
    )

    said = {name: each["message"] for name, each in results(run).items()}
    assert "never root" in said["sudo"]
    assert "never root" in said["apt"]
    assert "writableImagePaths" in said["write"]


@pytest.mark.slow
def test_a_namespace_whose_quota_fits_the_sandbox_alone_needs_no_room_for_a_helper(tenant):
    quota = tenant.create("ResourceQuota", spec={"hard": {"limits.cpu": "1", "limits.memory": "512Mi"}})
    tenant.wait(quota, lambda found: found["status"].get("used"))

    run = tenant.run(shell("whoami; stat -c %U /scratch"))

    assert results(run)["check"]["stdout"] == "sandbox\nsandbox\n", message(run)


@pytest.mark.slow
def test_a_class_without_sub_path_mounts_does_without_the_names(tenant, new_class):
    sandbox = {"sandboxClassName": new_class(subPathMounts=False), "workspace": {"files": {}, "writablePaths": ["."]}}
    refused = tenant.start_run(shell("true"), sandbox={**sandbox, "writableImagePaths": ["/opt"]})

    run = tenant.run(shell("! whoami; git init -q; git commit -qm a --allow-empty; stat -c %u ."), sandbox=sandbox)

    assert (outcome(run), results(run)["check"]["stdout"]) == (("PASS", "Passed"), "0\n")
    assert "subPathMounts: true" in message(tenant.ended(refused))
