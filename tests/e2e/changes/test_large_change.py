"""A patch that fits no ConfigMap goes through the store."""

import hashlib

import pytest

from e2e.checks.conftest import Project
from e2e.support.approvals import approve
from e2e.support.egress_site import site_fixture  # noqa: F401
from e2e.support.harness import shell
from e2e.support.sessions import stored, swept
from witnessbox import InputRefused

pytestmark = pytest.mark.slow


def generate(sandbox, files):
    """Each file has 9 MiB of text that does not compress well."""
    script = f"for n in $(seq {files}); do head -c 7000000 /dev/urandom | base64 > big$n; done; cat big* | sha256sum"
    return sandbox.commands.run(script, check=True).stdout.split()[0]


def test_a_patch_of_nearly_100_mib_is_approved_while_suspended_and_applied(tenant, author, approver, cluster, tmp_path):
    (tmp_path / "note").write_text("old\n")
    sandbox = author.client.sandboxes.create(upload=tmp_path, writable_paths=["."])
    generate(sandbox, 11)
    with pytest.raises(InputRefused, match="more than 104,857,600 bytes"):
        sandbox.diff()
    sandbox.files.remove("big11")
    digest = generate(sandbox, 10)

    change = sandbox.diff()
    sandbox.suspend()

    assert len(change.patch) == sandbox.status.change.stored_bytes > 90 * 2**20
    assert "in the store" in tenant.get("ConfigMap", sandbox.status.change.config_map)["data"]["README"]
    approve(approver, sandbox, change)
    sandbox.apply(tmp_path)
    assert hashlib.sha256(b"".join(each.read_bytes() for each in sorted(tmp_path.glob("big*")))).hexdigest() == digest
    if not cluster.is_kind:
        assert stored(tenant, "changes")
        sandbox.delete(wait=60)
        swept(tenant, "changes")


def test_a_large_patch_passes_its_required_check_and_is_pushed_from_a_suspended_sandbox(
    tenant, author, approver, site, new_class
):
    project = Project(tenant, site)
    limits = tenant.admin.get("SandboxClass", site.home.namespace)["spec"]["limits"]
    class_name, git = (
        new_class(limits=limits, approvers={"requiredChecks": ["pr"]}),
        {**project.git, "pushBranch": "big"},
    )
    sandbox = author.client.sandboxes.create(sandbox_class_name=class_name, git=git, writable_paths=["."])
    digest = generate(sandbox, 1)
    project.check(template={"witnesses": [shell(f"sha256sum big1 | grep {digest}")]})
    change = sandbox.diff()
    sandbox.suspend()

    approve(approver, sandbox, change)

    assert project.repository.sh("git show big:big1 | sha256sum").split()[0] == digest
