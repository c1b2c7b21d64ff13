"""The project as users install it: outside the checkout, with no more than the dependencies that it declares."""

import ast
import os
import subprocess
import sys
import sysconfig
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from e2e.support.harness import ROOT
from witnessbox import __version__

SERVERS = ("controller", "gateway", "store", "serving")
# An import contract keeps the client away from these.
ONLY_FOR_SERVERS = {"witnessbox/policy/lifecycle/quota.py", "witnessbox/policy/checks/schedule.py"}
IMPORT_ALL = """
import importlib, pkgutil, sys
for name in sys.argv[1:]:
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, name + "."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
"""


def needed_by(distribution, extras=()):
    declared = map(Requirement, distribution.requires or ())
    return [
        each
        for each in declared
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras))
    ]


def lend(requirements, folder):
    """Links these packages, and those that they need, from the tests' own environment. Nothing is downloaded."""
    for requirement in requirements:
        found = metadata.distribution(requirement.name)
        assert found.version in requirement.specifier, f"{requirement} is not met by {found.version}"
        for top in {file.parts[0] for file in found.files} - {"..", "__pycache__"}:
            if not (folder / top).exists():
                (folder / top).symlink_to(found.locate_file(top))
        lend(needed_by(found, requirement.extras), folder)


class Installation:
    def __init__(self, source, folder):
        self.home, self.bin = folder / "home", folder / "venv/bin"
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        self.home.mkdir()
        (tools := folder / "tools").mkdir()
        venv.create(folder / "venv", symlinks=True)
        lend([Requirement("pip"), Requirement("hatchling")], tools)
        options = ("--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir")
        installed = self.run("python", "-m", "pip", "install", *options, source, PYTHONPATH=str(tools))
        assert installed.returncode == 0, installed.stdout + installed.stderr
        (self.distribution,) = metadata.distributions(name="witnessbox", path=[str(self.site)])
        lend(needed_by(self.distribution), self.site)

    def run(self, *command, path=(), **env):
        folders = os.pathsep.join(map(str, (self.bin, *path, "/usr/bin", "/bin")))
        env = {"PATH": folders, "HOME": str(self.home), **env}
        return subprocess.run(command, cwd=self.home, env=env, capture_output=True, text=True, timeout=240)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    subprocess.run([sys.executable, ROOT / "tools/package.py", f"v{__version__}", "example.org/a", folder], check=True)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def from_wheel(wheel, tmp_path_factory):
    return Installation(wheel, tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def from_git(tmp_path):
    """The files of HEAD, in a repository of their own.

    Never the checkout's URL: pip asks for a partial clone, and if the checkout is shallow, as in CI, git 2.39 starts
    fetches without end.
    """
    repository = tmp_path / "repository"
    repository.mkdir()
    committed = subprocess.check_output(["git", "archive", "HEAD"], cwd=ROOT)
    subprocess.run(["tar", "-x"], input=committed, cwd=repository, check=True)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in (["init"], ["add", "--force", "."], ["commit", "--message=Copy"]):
        subprocess.run([*git, *command], cwd=repository, env={"PATH": os.environ["PATH"]}, check=True)
    return Installation(f"git+{repository.as_uri()}", tmp_path)


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
@pytest.mark.slow
def test_an_installed_copy_runs_a_witness_and_is_a_kubectl_plugin(request, source, author):
    installed = request.getfixturevalue(source)
    access = {"KUBECONFIG": str(author.kubeconfig), "path": [author.tenant.cluster.bin]}
    (installed.home / "project").mkdir()
    (installed.home / "project/greeting").write_text("hello from outside\n")

    script = "cat greeting; touch greeting"
    ran = installed.run("witnessbox", "run", "--upload", "project", "--", "sh", "-c", script, **access)
    (run,) = author.tenant.list("WitnessRun")
    shown = installed.run("kubectl", "witnessbox", "audit", "show", run["metadata"]["name"], **access)

    assert (ran.returncode, run["status"]["verdict"]) == (1, "FAIL"), ran.stderr
    assert "hello from outside" in ran.stdout + ran.stderr
    assert "Read-only file system" in ran.stdout + ran.stderr
    assert (shown.returncode, "FAIL" in shown.stdout) == (0, True), shown.stderr
    imported = installed.run("python", "-c", "import witnessbox; print(witnessbox.__file__)").stdout.strip()
    assert Path(imported).resolve() == (installed.site / "witnessbox/__init__.py").resolve()
    assert Path(imported).with_name("py.typed").is_file()


def test_the_client_imports_with_the_declared_dependencies_and_the_servers_do_not(from_wheel):
    client = from_wheel.run("python", "-c", IMPORT_ALL, "witnessbox.cli", "witnessbox.client", "witnessbox.checkup")
    server = from_wheel.run("python", "-c", "import witnessbox.controller.kopf_handlers")

    assert (client.returncode, client.stderr) == (0, "")
    assert "ModuleNotFoundError" in server.stderr


def test_each_import_is_declared_and_each_dependency_imported(wheel, from_wheel):
    """Also those inside functions, and those that only arrive with another package."""
    owners = {**metadata.packages_distributions(), "pydantic_ai": ["pydantic-ai-slim"]}
    client, servers, adapters = set(), set(), set()
    with zipfile.ZipFile(wheel) as archive:
        for name in (name for name in archive.namelist() if name.endswith(".py")):
            tops = imports_of(archive.read(name)) - sys.stdlib_module_names - {"witnessbox"}
            used = {canonicalize_name(owners.get(top, [top])[0]) for top in tops}
            is_server, is_adapter = name.split("/")[1] in SERVERS, name.split("/")[1] in ("integrations", "mcp")
            (servers if is_server or name in ONLY_FOR_SERVERS else adapters if is_adapter else client).update(used)

    def declared(*extras):
        return {canonicalize_name(each.name) for each in needed_by(from_wheel.distribution, extras)}

    assert client == declared()
    assert client | servers == declared("server")
    assert client | adapters == declared("deepagents", "inspect", "mcp", "pydantic-ai")


def test_without_its_extra_the_mcp_server_says_what_to_install(from_wheel):
    served = from_wheel.run("witnessbox", "mcp")
    assert (served.returncode, "Install witnessbox[mcp]" in served.stderr) == (2, True)


def imports_of(source):
    nodes = list(ast.walk(ast.parse(source)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and not node.level]
    return {name.partition(".")[0] for name in names}
