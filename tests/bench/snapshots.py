"""Snapshots, resumes and forks of a virtual environment, beside tar with zstd on this machine."""

import itertools
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bench import workloads
from bench.figures import Figure, in_ms
from bench.memory import peak_in, peak_of
from e2e.support.harness import SYSTEM, Kube
from e2e.support.pools import Pool
from e2e.support.servers import Server
from e2e.support.sessions import stored, swept

_FILES, _BYTES = 10_000, 200 * 2**20
_ROUNDS, _FORKS = 3, 8
_FLAT = 1.25
_SANDBOX = {"files": {}, "writable_paths": ["."]}


def snapshots(person, _rounds):
    tenant, times = person.tenant, {name: [] for name in ("tar", "untar", "first", "again", "resume", "one", "many")}
    with tempfile.TemporaryDirectory() as name, Pool.open(tenant, entry={"writablePaths": ["."]}) as pool:
        folder, growth = _make_venv(Path(name)), []
        for _ in range(_ROUNDS):
            times["tar"].append(_timed(_tar, folder, "--create", "venv"))
            (folder / "out").mkdir()
            times["untar"].append(_timed(_tar, folder, "--extract", "--directory=out"))
            shutil.rmtree(folder / "out")
            sandbox = _filled(person, folder, sandbox_class_name=pool.name)
            pool.full()
            times["first"].append(_timed(sandbox.snapshot))
            first = _stored_bytes(tenant)
            sandbox.commands.run("echo '# edited' >> venv/bin/activate", check=True)
            times["again"].append(_timed(sandbox.snapshot))
            growth.append(100 * (_stored_bytes(tenant) - first) / first)
            sandbox.suspend()
            times["resume"].append(_timed(sandbox.resume))
            assert sandbox.status.start.mode == "Warm"
            _clear(tenant)
        pool.resize(_FORKS)
        sandbox = _filled(person, folder, sandbox_class_name=pool.name)
        sandbox.snapshot()  # So that the forks' own snapshots have nothing to store.
        for kind, count in [("one", 1), ("many", _FORKS)] * 2:
            pool.full()
            forks = []
            times[kind].append(_timed(lambda forks=forks, count=count: forks.extend(sandbox.fork(count))))
            assert {each.status.start.mode for each in forks} == {"Warm"}
            for each in forks:
                each.delete(wait=60)
        _clear(tenant)
        pool.resize(0)
        usual, tenfold = (_peaks(person, folder, copies) for copies in (1, 10))

    def figure(title, ours, theirs, at_most):
        return Figure(title, "ms", in_ms(times[ours]), in_ms(times[theirs]), at_most)

    return [
        figure("Snapshot of 200 MiB in 10,000 files, beside tar with zstd", "first", "tar", 3),
        figure("Again after one file changed, beside the first", "again", "first", 0.2),
        Figure("Bytes that the second adds to the store", "%", growth, None, 2),
        figure("Resume from a warm pool, beside unpacking that archive", "resume", "untar", 3),
        figure("Eight forks, beside one", "many", "one", 6),
        *(
            Figure(f"Peak memory of the {name} at ten times the size", "MiB", [tenfold[name]], [usual[name]], _FLAT)
            for name in usual
        ),
    ]


def _make_venv(folder):
    """Takes the real files of the tests' own environment, without the largest, and repeats some to reach the count."""
    found = sorted(
        (each for each in Path(sys.prefix).rglob("*") if each.is_file()), key=lambda each: each.stat().st_size
    )
    chosen = [(each, each.relative_to(sys.prefix)) for each in found if not each.is_symlink()]
    chosen = [(each, Path("again", path)) for each, path in chosen[: max(0, _FILES + 100 - len(chosen))]] + chosen
    sizes = itertools.accumulate(each.stat().st_size for each, _ in chosen)
    for (source, path), total in zip(chosen, sizes, strict=True):
        (target := folder / "venv" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(source, target)
        if total >= _BYTES:
            break
    files = [each for each in (folder / "venv").rglob("*") if each.is_file()]
    print(f"The environment has {len(files):,} files and {sum(each.stat().st_size for each in files) / 2**20:.0f} MiB.")
    subprocess.run(["tar", "--create", "--file=plain.tar", "venv"], cwd=folder, check=True)
    return folder


def _tar(folder, *arguments):
    subprocess.run(["tar", "--zstd", "--file=venv.tar.zst", *arguments], cwd=folder, check=True)


def _filled(person, folder, copies=1, **fields):
    sandbox = person.client.sandboxes.create(**_SANDBOX, **fields)
    with (folder / "plain.tar").open("rb") as archive:
        sandbox.commands.run(["tar", "--extract"], stdin=archive, check=True)
    sandbox.commands.run(f"for n in $(seq 2 {copies}); do cp -a venv venv$n; done; sync -f .", check=True)
    return sandbox


def _peaks(person, folder, copies):
    """Returns the peak of each process that a suspension and a resume involve."""
    tenant = person.tenant
    servers = [Server(Kube(tenant.cluster, SYSTEM), each) for each in ("operator", "gateway", "store")]
    sandbox = _filled(person, folder, copies, resources={"scratchSize": "3Gi"})
    for server in servers:
        server.replace()  # A peak is for the life of a process.

    def sidecar():
        command = ("exec", sandbox.refresh().pod_name, "--container=workspace", "--", "cat", "/proc/1/status")
        return peak_in(tenant.kubectl(*command).stdout)

    sandbox.snapshot()
    saving = sidecar()
    sandbox.suspend()
    sandbox.resume()
    peaks = {"sidecar": max(saving, sidecar()), **{each.component: peak_of(each) for each in servers}}
    _clear(tenant)
    return peaks


def _timed(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def _stored_bytes(tenant):
    return sum(each.stat().st_size for each in stored(tenant))


def _clear(tenant):
    workloads.clear(tenant, "Sandbox")
    tenant.delete("SandboxSnapshot")
    swept(tenant)
