"""What a git workspace can ask for, and what it says of the rest."""

import pytest

from e2e.support.approvals import approve
from e2e.support.egress_site import PASSWORD, Repository, printed, site_fixture  # noqa: F401
from e2e.support.harness import message, outcome, shell

ATTRIBUTES = r"printf '*.bat text eol=crlf\n*.bin filter=lfs\n' > .gitattributes; echo a > run.bat; echo b > model.bin"


def add_submodule(repository, path, url, commit):
    setting = f"git config -f .gitmodules submodule.{path}"
    link = f"git update-index --add --cacheinfo 160000,{commit},{path}"
    repository.sh(f"{setting}.path {path}; {setting}.url {url}; git add .gitmodules; {link}")


@pytest.fixture(scope="module")
def repository(site):
    """Its submodules are private too. One is named relative to it, and one as people clone it, by ssh."""
    library = Repository(site, "echo shared > code; echo 'code filter=lfs' > .gitattributes")
    name, commit = library.url.rpartition("/")[2], library.sh("git rev-parse HEAD")
    library.sh("git commit -qm later --allow-empty")
    made = Repository(site, ATTRIBUTES)
    made.sh("git tag -am v1 v1; git commit -qm second --allow-empty; git checkout -qb topic")
    for path, url in (("near", f"../{name}"), ("far", f"git@{site.host}:{name}")):
        add_submodule(made, path, url, commit)
    made.sh("git commit -qm third; git tag @scope/pkg@1.2.3")
    return made


@pytest.fixture
def workspace(tenant, site, repository):
    tenant.create("Secret", "sandbox-git", stringData={"username": "git", "password": PASSWORD})
    return lambda **git: site.sandbox(workspace={"git": {"url": repository.url, "secretName": "sandbox-git", **git}})


def test_history_tags_branches_and_submodules_come_on_request(tenant, workspace):
    script = "git describe | cut -d- -f1,2; git diff --name-only origin/main...; cat near/code far/code; git status -s"
    asked = workspace(ref="topic", depth=0, tags=True, refs=["main"], submodules=True)
    plain = tenant.start_run(
        shell("git rev-list --count --all; wc -c < run.bat; ls near"), sandbox=workspace(ref="@scope/pkg@1.2.3")
    )

    run, plain = tenant.run(shell(script), sandbox=asked), tenant.ended(plain)

    assert printed(run) == ["v1-2", ".gitmodules", "far", "near", "shared", "shared"]
    assert run["status"]["workspace"]["differences"] == [
        "Git LFS is not run, so its files hold their pointers: 'model.bin' and 2 more."
    ]
    assert printed(plain) == ["1", "3"]
    assert "Submodules are empty folders: 'far' and 1 more" in plain["status"]["workspace"]["differences"][0]


@pytest.mark.slow
def test_a_missing_branch_or_a_submodule_on_a_host_that_is_not_allowed_fails_the_clone(tenant, site, workspace):
    stray = Repository(site, "echo > file")
    add_submodule(stray, "a", f"http://other.{site.domain}/public.git", site.state()["commits"]["first"])
    stray.sh("git commit -qm second")
    elsewhere = workspace(url=stray.url, submodules=True)
    specs = workspace(refs=["missing"]), elsewhere, {**elsewhere, "egress": [{"host": f"other.{site.domain}"}]}

    runs = [tenant.start_run(shell("cat a/version"), sandbox=spec) for spec in specs]
    missing, denied, allowed = map(tenant.ended, runs)

    assert outcome(missing) == outcome(denied) == ("ERROR", "CloneFailed")
    assert "refs/heads/missing" in message(missing)
    assert "on one in egress" in message(denied)
    assert printed(allowed) == ["first"]


def test_head_moves_on_after_an_approval(author, approver, site, repository, workspace):
    git = {"url": repository.url, "ref": "main", "secret_name": "sandbox-git", "push_branch": "agent/moved"}
    with author.client.sandboxes.create(sandbox_class_name=site.home.namespace, git=git, writable_paths=["."]) as box:
        assert "were not applied: 'run.bat'" in box.status.workspace.differences[-1]
        box.commands.run(
            "git config core.fsmonitor 'touch /.witnessbox-work/tree/hooked'; echo new > added", check=True
        )

        approve(approver, box, box.diff())

        pushed = repository.sh("git rev-parse agent/moved")
        look = "git -c core.fsmonitor= status -s; git rev-parse HEAD origin/agent/moved; git show HEAD:added"
        assert box.commands.run(look).stdout.split() == [pushed, pushed, "new"]
        box.reset()
        assert box.commands.run(look).stdout.split() == [pushed, pushed, "new"]
