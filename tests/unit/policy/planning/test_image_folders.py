"""writableImagePaths and workingDir."""

import pytest

from unit.support.factories import plan_of, sandbox, volume, witness_run
from witnessbox.api.names import NAMESPACE_OBJECT
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.lifecycle.quota import has_shared_quota

OPEN = {"images": ["*"], "claimNames": ["*"]}


@pytest.mark.parametrize(
    "paths",
    [
        *("/", "/.witnessbox", "/.witnessbox/lib", "//.witnessbox-image/", "/proc/1", "/dev", "/etc", "/etc/passwd"),
        *("/work", "/scratch/home", "/var", "/tmp/x", "app", "/a/../.witnessbox", "/a:b", "/data/x"),
    ],
)
def test_a_folder_that_would_cover_something_is_refused(paths):
    with pytest.raises(TerminalError, match=r"^spec\.writableImagePaths: "):
        plan_of(sandbox(writableImagePaths=paths.split(), volumes=[volume("/data", "a")]), limits=OPEN)


@pytest.mark.parametrize(("workspace", "prefix"), [(None, ""), ({"upload": {}}, ".witnessbox-image/")])
def test_a_change_names_the_images_files_apart_from_a_workspaces(workspace, prefix):
    fields = {"writableImagePaths": ["/usr/local/", "/etc/nginx", "/usr/local/volume"], "workspace": workspace}

    assert plan_of(sandbox(**fields)).staged_image_copies == [f"{prefix}etc/nginx", f"{prefix}usr/local"]
    assert plan_of(witness_run(sandbox=fields)).staged_image_copies == []


def test_a_class_that_limits_commands_keeps_the_image_from_tenants():
    limits = {"allowedCommands": ["git"]}

    assert plan_of(sandbox(), limits=limits, defaults={"writableImagePaths": ["/app"]}).image_paths == ["/app"]
    with pytest.raises(TerminalError, match="as it limits the commands"):
        plan_of(sandbox(writableImagePaths=["/usr/lib"]), limits=limits)


@pytest.mark.parametrize(("image", "expected"), [(None, (["/app"], "/app")), ("other", ([], "/scratch"))])
def test_a_classs_folders_go_with_its_image(image, expected):
    defaults = {"image": "own", "writableImagePaths": ["/app"], "workingDir": "/app"}
    plan = plan_of(sandbox(image=image), defaults=defaults, limits=OPEN)
    assert (plan.image_paths, plan.working_dir) == expected


@pytest.mark.parametrize(
    ("given", "workspace", "expected"),
    [
        (None, None, "/scratch"),
        (None, {"files": {}}, "/work"),
        ("./src/", {"files": {}}, "/work/src"),
        ("/", None, "/"),
        ("//app", {"files": {}}, "/app"),
        ("~/x", None, "/scratch/home/x"),
    ],
)
def test_the_working_folder(given, workspace, expected):
    assert plan_of(sandbox(workingDir=given, workspace=workspace)).working_dir == expected


@pytest.mark.parametrize(
    ("name", "resource", "is_shared"),
    [("team", "limits.cpu", True), ("team", "memory", True), ("team", "pods", False), (None, "limits.cpu", False)],
)
def test_only_another_quota_on_cpu_or_memory_spares_the_helper(name, resource, is_shared):
    quota = {"metadata": {"name": name or NAMESPACE_OBJECT}, "status": {"hard": {resource: "1"}}}
    assert has_shared_quota([quota]) is is_shared
