"""Files into and out of a live sandbox."""

import filecmp
import io
import os
import subprocess
import sys

import pytest

from e2e.support.harness import until
from e2e.support.people import recorded
from witnessbox import FileError, NotFound, SandboxViolation

MIB = 2**20
# Prints by how much each large copy raised the peak memory of a client that has made a small one.
COPIER = """
import re, sys, witnessbox
kubeconfig, name, source, copy = sys.argv[1:]
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
files = witnessbox.Client(kubeconfig=kubeconfig).sandboxes.connect(name).files
files.write("/scratch/large", "small")
before = peak()
files.upload(source, "/scratch/large")
files.download("/scratch/large", copy)
print(peak() - before)
files.read("/scratch/large", text=False)
print(peak() - before)
"""
# Exchanges a folder and a link to one, without a moment in which the name is missing.
SWAPPER = """
import ctypes, os
os.mkdir("/scratch/swapped")
os.symlink("/dev/mqueue", "/scratch/other")
print("swapping", flush=True)
libc = ctypes.CDLL(None)
while True:
    libc.renameat2(-100, b"/scratch/swapped", -100, b"/scratch/other", 2)
"""


@pytest.fixture(scope="module")
def sandbox(regular):
    workspace = {"files": {"given.txt": "given"}, "writable_paths": ["out"]}
    with regular.client.sandboxes.create(**workspace, resources={"scratch_size": "80Mi", "tmp_size": "1Mi"}) as made:
        yield made


def test_files_are_written_read_listed_and_removed(sandbox):
    files = sandbox.files
    files.write("out/a/b/é.txt", "é\n")
    files.write("out/a/run", b"#!/bin/sh\necho old", mode=0o755)
    files.write("out/a/run", io.BytesIO(b"#!/bin/sh\necho new"))
    files.write("out/a/raw", b"\xff")

    assert (files.read("given.txt"), files.read("/work/out/a/b/é.txt")) == ("given", "é\n")
    assert sandbox.commands.run(["out/a/run"]).stdout == "new\n"
    assert [(each.name, each.kind) for each in files.list("out/a")] == [
        ("b", "folder"),
        ("raw", "file"),
        ("run", "file"),
    ]
    assert files.read("out/a/raw", text=False) == b"\xff"
    files.remove("out/a/raw")
    assert (files.exists("out/a/raw"), files.exists("out/a/run")) == (False, True)
    files.remove("out/a", recursive=True)
    assert not files.exists("out/a")


def test_each_mistake_has_its_error_and_leaves_the_line_usable(sandbox, tmp_path):
    files = sandbox.files
    sandbox.commands.run("mkdir -p /tmp/m/full && cd /tmp/m && printf '\\377' > full/raw && mkfifo pipe && ln -s o o")
    for error, words, mistake in [
        (NotFound, "missing", lambda: files.read("missing")),
        (NotFound, "missing", lambda: files.remove("out/missing")),
        (NotFound, "on this machine", lambda: files.upload(tmp_path / "missing", "out/x")),
        (FileError, "text=False", lambda: files.read("/tmp/m/full/raw")),
        (FileError, "not a file", lambda: files.read("/tmp/m/full")),
        (FileError, "not a file", lambda: files.read("/tmp/m/pipe")),
        (FileError, "not a file", lambda: files.read("/dev/zero")),
        (FileError, "not a file", lambda: files.append_jsonl("/tmp/m/pipe", {})),
        (FileError, "symbolic links", lambda: files.read("/tmp/m/o")),
        (FileError, "not a folder", lambda: files.list("given.txt")),
        (FileError, "not empty", lambda: files.remove("/tmp/m/full")),
        (FileError, "Is a directory", lambda: files.write("/tmp/m/full", "")),
        (FileError, "Not a directory", lambda: files.write("/tmp/m/full/raw/below", "")),
        (FileError, "NUL", lambda: files.write("out/\0", "")),
        (SandboxViolation, "is not in /scratch, /work/out", lambda: files.remove("given.txt")),
    ]:
        with pytest.raises(error, match=words):
            mistake()
        assert files.read("given.txt") == "given"
    assert sandbox.commands.run("ls -A /tmp/m/full").stdout == "raw\n"


def test_a_folder_makes_the_round_trip_and_links_that_lead_out_stay_behind(sandbox, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "deep/empty").mkdir(parents=True)
    (source / "deep/tool").write_bytes(b"\0\xff")
    (source / "deep/tool").chmod(0o755)
    (source / os.fsdecode(b"odd \xff\n")).write_text("")
    (source / "deep/inside").symlink_to("../deep/tool")
    (source / "outside").symlink_to("/etc/passwd")

    sandbox.files.upload(source, "out/tree")
    sandbox.commands.run("mkfifo out/tree/pipe", check=True)
    left_out = sandbox.files.download("out/tree", copy)

    assert sandbox.commands.run("readlink out/tree/outside").stdout == "/etc/passwd\n"
    assert left_out == ["outside", "pipe"]
    (source / "outside").unlink()
    assert subprocess.run(["diff", "-r", "--no-dereference", source, copy]).returncode == 0
    assert os.access(copy / "deep/tool", os.X_OK)


@pytest.mark.slow
def test_a_large_file_goes_both_ways_in_flat_memory(sandbox, regular, tmp_path):
    def supervisors_peak():
        return int(sandbox.commands.run("grep VmHWM /proc/1/status").stdout.split()[1]) * 1024

    (source := tmp_path / "source").write_bytes(os.urandom(MIB + 1) * 64)
    before, arguments = supervisors_peak(), [regular.kubeconfig, sandbox.name, source, tmp_path / "copy"]
    streamed, held = map(int, subprocess.check_output([sys.executable, "-c", COPIER, *arguments]).split())
    sandbox.files.remove("/scratch/large")

    assert filecmp.cmp(source, tmp_path / "copy", shallow=False)
    assert streamed < 16 * MIB < 56 * MIB < held  # Reading it whole shows that the measure can rise.
    assert supervisors_peak() - before < 16 * MIB


@pytest.mark.parametrize(("path", "words"), [("/scratch/kept", "scratchSize"), ("/var/tmp/kept", "No space left")])
def test_an_upload_that_does_not_fit_is_refused_and_the_sandbox_lives(sandbox, path, words):
    sandbox.files.write(path, "old")

    with pytest.raises(FileError, match=words), open("/dev/zero", "rb") as endless:
        sandbox.files.write(path, endless)

    assert sandbox.files.read(path) == "old"
    assert not [each for each in sandbox.files.list(os.path.dirname(path)) if each.name.startswith(".witnessbox")]
    sandbox.files.write(path, "new")
    assert sandbox.commands.run(["cat", path]).stdout == "new"


def test_the_supervisor_does_not_read_itself_out(sandbox):
    sandbox.commands.run("ln -s /proc/self/environ /tmp/environ", check=True)

    for path in ("/proc/1/environ", "/proc/self/mem", "/tmp/../proc/1/maps", "/dev/stdout", "/tmp/environ"):
        with pytest.raises(SandboxViolation, match="is the kernel's"):
            sandbox.files.read(path)

    recorded(sandbox, "DENIED", "PathNotAllowed", "/tmp/environ")


# In the two tests below, links lead to /dev/mqueue: the kernel lets the supervisor create files there, and so only
# its own check keeps it out.


def test_a_link_that_is_swapped_in_during_a_write_is_refused(sandbox):
    class Swapping(io.BytesIO):
        def read(self, size):
            if self.tell():
                until(lambda: sandbox.files.list("/scratch/during"), "the write to begin")
                sandbox.commands.run("cd /scratch && mv during moved && ln -s /dev/mqueue during", check=True)
            return super().read(size)

    sandbox.commands.run("mkdir /scratch/during", check=True)

    with pytest.raises(SandboxViolation, match="leads to '/dev/mqueue/file'"):
        sandbox.files.write("/scratch/during/file", Swapping(b"text"))

    assert sandbox.commands.run("find /dev/mqueue /scratch/moved -mindepth 1", check=True).stdout == ""


@pytest.mark.slow
def test_no_write_gets_out_while_a_folder_and_a_link_keep_changing_places(sandbox):
    swapper = sandbox.commands.run(["python3", "-c", SWAPPER], background=True)
    next(swapper.output())
    outcomes = []

    def has_met_both_often():
        for write, content in [(sandbox.files.write, ""), (sandbox.files.append_jsonl, {})] * 10:
            try:
                write("/scratch/swapped/file", content)
                outcomes.append("written")
            except SandboxViolation:
                outcomes.append("refused")
        return min(outcomes.count("written"), outcomes.count("refused")) >= 20

    try:
        until(has_met_both_often, "both outcomes")
    finally:
        swapper.kill()
    assert sandbox.files.list("/dev/mqueue") == []
