"""Three real projects' own test suites give the same outcomes in a sandbox as on this machine."""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

from cluster import paths
from cluster.node.machine import install_packages

# Some of their tests wait for fixed times, so nothing else may run beside them.
pytestmark = [pytest.mark.slow, pytest.mark.disruptive]

PYTHON = """python3 -m venv venv; . venv/bin/activate; pip install -q --no-index --find-links wheels pytest flit_core
tar -xf {0}-*.tar.gz; cd {0}-*/; {1} --junitxml=../report"""
SCRIPTS = {
    # Two cases of its pager's test race with the pager, and fail now and then on any machine.
    "click": PYTHON.format(
        "click", "pip install -q --no-index --no-build-isolation .; pytest -q -k 'not (test5- or test6-)'"
    ),
    # With that variable, it skips the tests that call real hosts. Those of timeouts fail on a busy machine.
    "tornado": PYTHON.format(
        "tornado", "NO_NETWORK=1 ASYNC_TEST_TIMEOUT=60 python -m pytest -q -k 'not timeout' tornado/test/*_test.py"
    ),
    "qs": "tar -xf qs-*.tgz; cd package; npm run --silent tests-only > ../report",
}
SOURCES = ("click==8.2.1", "tornado==6.5.1")
WHEELS = ("pytest==8.3.5", "flit_core==3.12.0")
NODE_SOURCE = "qs@6.11.2"
NODE_TOOLS = (
    *("tape@5.9.0", "nyc@10.3.2", "side-channel@1.1.0", "for-each@0.3.5", "has-symbols@1.1.0", "iconv-lite@0.5.2"),
    *("safer-buffer@2.1.2", "mock-property@1.1.0", "has-override-mistake@1.0.1", "has-property-descriptors@1.0.2"),
)
# The machine's run is not root, and has its own /tmp and no network but loopback, named as on a laptop.
ON_THE_MACHINE = r"""ip link set lo up; printf '127.0.0.1 localhost\n::1 localhost\n' > ~/hosts
mount --bind ~/hosts /etc/hosts; mount -t tmpfs tmp /tmp
exec setpriv --reuid=nobody --regid=nogroup --clear-groups bash -ec "$0" """
# docs/guides/tools.md names these: in a sandbox, any user may bind a port below 1024.
DIFFERENT = {"tornado": {"tornado.test.tcpclient_test.TCPClientTest.test_source_port_fail"}}


@pytest.fixture(scope="module")
def downloads():
    install_packages("python3-venv", "less", "iproute2")
    if not (folder := paths.CACHE / "projects").exists():
        draft = Path(tempfile.mkdtemp(dir=paths.CACHE))
        pip = [sys.executable, "-m", "pip", "download", "--quiet"]
        for command in (
            [*pip, "--no-deps", "--no-binary", "click,tornado", *SOURCES],
            [*pip, "--dest", "wheels", *WHEELS],
            ["npm", "pack", "--silent", NODE_SOURCE],
            ["npm", "install", "--silent", "--prefix", ".", "--ignore-scripts", "--no-package-lock", *NODE_TOOLS],
        ):
            subprocess.run(command, cwd=draft, check=True)
        (draft / ".witnessboxignore").write_text("!*")  # Some packages ship a .gitignore that lists their own code.
        draft.rename(folder)
    return folder


def outcomes(report):
    """Counts each pair of a test's name and its outcome, in a JUnit or a TAP report."""
    if report.startswith("<"):
        cases = ElementTree.fromstring(report).iter("testcase")
        return Counter((f"{each.get('classname')}.{each.get('name')}", *(part.tag for part in each)) for each in cases)
    found, heading = Counter(), ""
    for line in report.splitlines():
        heading = line if line.startswith("# ") else heading
        if result := re.match(r"(ok|not ok) \d+.*?(# SKIP|$)", line):
            found[heading, *result.groups()] += 1
    return found


def run_on_the_machine(downloads, script):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as home:
        work = shutil.copytree(downloads, f"{home}/work", symlinks=True)
        subprocess.run(["chown", "-R", "nobody", home], check=True)
        node = os.path.dirname(shutil.which("node"))
        env = {"PATH": f"/usr/sbin:/usr/bin:/sbin:/bin:{node}", "HOME": home, "LANG": "C.UTF-8"}
        command = ["unshare", "--net", "--mount", "sh", "-ec", ON_THE_MACHINE, script]
        finished = subprocess.run(command, cwd=work, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        assert Path(work, "report").exists(), finished.stdout + finished.stderr
        return outcomes(Path(work, "report").read_text())


@pytest.mark.parametrize("project", SCRIPTS)
def test_every_test_has_the_same_outcome(project, downloads, author):
    with author.client.sandboxes.create(upload=downloads, writable_paths=["."]) as sandbox:
        result = sandbox.commands.run(["bash", "-ec", SCRIPTS[project]], merge_stderr=True)
        assert sandbox.files.exists("report"), result.stdout
        inside = outcomes(sandbox.files.read("report"))
        assert {"network", "filesystem", "landlock", "connectionLog"} < set(sandbox.status.guards.held)

    outside = run_on_the_machine(downloads, SCRIPTS[project])

    print(project, inside.total(), Counter(key[1:] for key in inside.elements()))
    different = {name for name, *_ in (inside - outside) + (outside - inside)}
    assert (different, inside.total() > 300) == (DIFFERENT.get(project, set()), True), result.stdout[-3000:]
