"""An image that was not made for Witnessbox: its project is root's, and it declares volumes."""

import pytest

from e2e.support.approvals import approve
from e2e.support.harness import message, outcome, results, shell
from witnessbox import SandboxViolation, WitnessboxError


@pytest.fixture
def project(cluster):
    return {"image": cluster.images.project, "writableImagePaths": ["/testbed"], "workingDir": "/testbed"}


def test_a_project_is_edited_in_place_and_diff_and_reset_cover_it(regular, cluster):
    options = ("--image", cluster.images.project, "--writable-image", "/testbed", "--writable-image", "/var/run/db")
    name = regular.cli("create", *options, "--workdir", "/testbed").stdout.strip()
    sandbox = regular.client.sandboxes.connect(name)
    try:
        script = """./test; pwd -P; cat link; stat -c '%U %a %Y' test; id -un; id -u postgres
            grep -c sandbox /etc/passwd
            chmod u+w src; echo new > src/code; echo noise > run.log; touch /run/db/socket; rm /run/db/socket"""
        result = sandbox.commands.run(["sh", "-ec", script], check=True)
        sandbox.files.write("added", "by the client")

        assert result.stdout.splitlines() == [
            *("ran", "/testbed", "old", "sandbox 555 1577836800", "sandbox", "70", "1")
        ]
        assert "filesystem" in sandbox.status.guards.held
        assert [each.path for each in sandbox.diff().files] == ["testbed/added", "testbed/src/code"]
        with pytest.raises(SandboxViolation):
            sandbox.files.write("/opt/file", "elsewhere")

        sandbox.reset()

        assert sandbox.commands.run("cat src/code; ls").stdout.split() == ["old", "link", "src", "test"]
    finally:
        sandbox.delete()


@pytest.mark.slow
def test_a_run_keeps_artifacts_there_and_may_use_the_volumes(tenant, project):
    script = "echo kept > report; cat /data/seed; echo more > /data/more; ! touch /sealed/file"

    run = tenant.run(shell(script), sandbox=project, artifacts={"paths": ["report"], "holdFor": "0s"})

    assert (outcome(run), results(run)["check"]["stdout"]) == (("PASS", "Passed"), "seeded\n"), message(run)
    assert [(each["path"], each["bytes"]) for each in run["status"]["artifacts"]] == [("/testbed/report", 5)]
    plan = tenant.record(run)["spec"]["plan"]["sandbox"]
    assert (plan["writableImagePaths"], plan["workingDir"]) == (["/testbed"], "/testbed")


@pytest.mark.slow
def test_a_volume_counts_towards_scratch_even_if_it_is_hidden(tenant, cluster):
    sandbox = {"image": cluster.images.project, "resources": {"scratchSize": "2Mi"}}
    fill = "head -c 1500000 /dev/zero | tee a b > /dev/null"
    scripts = (f"cd /data; {fill}", f"mkdir -m 300 /data/hidden; cd /data/hidden; {fill}")

    runs = [tenant.start_run(shell(script), sandbox=sandbox) for script in scripts]

    assert [outcome(tenant.ended(run)) for run in runs] == [("ERROR", "ScratchFull")] * 2


@pytest.mark.slow
def test_what_cannot_be_copied_is_refused_by_name(tenant, cluster):
    cases = {
        "/root/app": "only root, or another user of the image, may read '/root/app'",
        "/opt/private": "may read '/opt/private/key'",
        "/testbed/test": "/testbed/test is not a folder in the image",
        "/kernel/sys": "is a link to /proc/sys, which overlaps /proc",
        "/bin": "more than 1,048,576 bytes",
    }
    sandbox = {"image": cluster.images.project, "resources": {"scratchSize": "1Mi"}}
    runs = [tenant.start_run(shell("true"), sandbox={**sandbox, "writableImagePaths": [path]}) for path in cases]
    private = tenant.run(shell("true"), sandbox={**sandbox, "workingDir": "/root/app"})

    for run, said in zip(map(tenant.ended, runs), cases.values(), strict=True):
        assert outcome(run) == ("ERROR", "InvalidWorkspace"), message(run)
        assert said in message(run)
    assert "never root" in results(private)["check"]["message"]


@pytest.mark.slow
def test_an_edit_to_the_image_is_shown_beside_the_workspaces_and_never_applied(author, approver, cluster, tmp_path):
    (tmp_path / "notes").write_text("old")
    fields = {"image": cluster.images.project, "writable_image_paths": ["/testbed"], "writable_paths": ["."]}
    with author.client.sandboxes.create(upload=tmp_path, **fields) as sandbox:
        sandbox.commands.run("echo new | tee notes /testbed/added", check=True)

        change = sandbox.diff()

        assert [each.path for each in change.files] == [".witnessbox-image/testbed/added", "notes"]
        with pytest.raises(WitnessboxError, match="'/testbed/added' belongs to the image"):
            approve(approver, sandbox, change)


@pytest.mark.slow
def test_a_program_in_a_writable_folder_is_not_the_images_any_more(regular, cluster):
    fields = {"image": cluster.images.project, "writable_image_paths": ["/bin"], "allowed_commands": ["ls"]}
    with regular.client.sandboxes.create(**fields) as sandbox, pytest.raises(SandboxViolation):
        sandbox.commands.run("ls")


@pytest.mark.slow
def test_a_volume_that_would_hide_a_part_of_a_copy_must_be_listed_too(tenant, cluster):
    sandboxes = [
        {"image": cluster.images.project, "writableImagePaths": each} for each in (["/srv"], ["/srv", "/srv/cache"])
    ]

    hidden, listed = map(
        tenant.ended, [tenant.start_run(shell("touch /srv/cache/a"), sandbox=each) for each in sandboxes]
    )

    assert [outcome(hidden), outcome(listed)] == [("ERROR", "GuardAbsent"), ("PASS", "Passed")]
    assert "VOLUME /srv/cache hides a part of /srv; list it in writableImagePaths too" in message(hidden)
