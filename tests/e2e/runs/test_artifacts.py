import hashlib
import json
import subprocess

import pytest

from e2e.support.harness import message, outcome, shell
from witnessbox import InputRefused
from witnessbox.client.sandboxes.files import AsyncFiles
from witnessbox.client.sync.portal import block_on
from witnessbox.client.transport.tunnel import TunnelPool

WRITE = """
mkdir -p /scratch/out/deep && cd /scratch/out
head -c 3000000 /dev/urandom > deep/blob; echo a > 'deep.x'; echo b > "$(printf 'odd \\n\\377')"; ln -s /etc/passwd link
echo report > /scratch/report.txt; echo private > /scratch/other
"""
RECOMPUTE = "find . -type f -print0 | LC_ALL=C sort -z | xargs -0 -r sha256sum --zero | sha256sum"


def test_artifacts_of_a_failed_run_arrive_with_the_digests_of_its_record(tenant, author, tmp_path):
    paths = [word for path in ("out", "/scratch/report.txt", "missing") for word in ("--artifact", path)]
    arguments = ["--no-workspace", *paths, "--artifacts", str(tmp_path), "-o", "json"]

    finished = author.cli("run", *arguments, "--", "sh", "-c", f"{WRITE}exit 1")

    run = json.loads(finished.stdout)
    assert (finished.returncode, tenant.sandbox_pods()) == (1, [])
    record = tenant.record(run)
    folder, file, missing = record["spec"]["artifacts"]
    recomputed = subprocess.check_output(RECOMPUTE, shell=True, cwd=tmp_path / "out", text=True)
    assert (folder["digest"], folder["files"], folder["bytes"]) == (recomputed[:64], 3, 3_000_004)
    assert file["digest"] == hashlib.sha256((tmp_path / "report.txt").read_bytes()).hexdigest()
    assert ("digest" in missing, "No such file" in missing["problem"]) == (False, True)
    assert sorted(each.name for each in tmp_path.iterdir()) == ["out", "report.txt"]
    assert not (tmp_path / "out/link").is_symlink()
    assert run["status"]["digest"] == record["status"]["digest"]


def test_the_pod_waits_for_a_fetch_and_gives_out_nothing_else(tenant, author, tmp_path):
    made = author.client.runs.create(witnesses=[shell(WRITE)], artifacts={"paths": ["report.txt"], "hold_for": "1h"})
    assert (made.wait().verdict, made.status.digest, len(tenant.sandbox_pods())) == ("PASS", None, 1)

    later = author.client.runs.connect(made.name)
    with pytest.raises(InputRefused, match="no other file"):
        block_on(AsyncFiles(TunnelPool(later._inner._handle)).read("/scratch/other"))
    (tmp_path / "report.txt").symlink_to("elsewhere")
    with pytest.raises(InputRefused, match="is a link"):
        later.download_artifacts(tmp_path)
    (tmp_path / "report.txt").unlink()
    later.download_artifacts(tmp_path)

    assert (tmp_path / "report.txt").read_text() == "report\n"
    assert (bool(later.status.digest), tenant.sandbox_pods()) == (True, [])


@pytest.mark.slow
def test_the_pod_goes_when_the_hold_ends_or_the_run_is_deleted(tenant, author, tmp_path):
    brief, long = (
        tenant.start_run(shell(WRITE), artifacts={"paths": ["out"], "holdFor": hold}) for hold in ("1s", "1h")
    )

    assert tenant.retired(brief)["status"]["artifacts"][0]["files"] == 3
    assert "artifactsHeldUntil" in tenant.ended(long)["status"]
    tenant.delete("WitnessRun", long["metadata"]["name"])
    tenant.wait_gone(long)

    assert tenant.sandbox_pods() == []
    author.client.runs.connect(brief["metadata"]["name"]).download_artifacts(tmp_path)  # From the store.
    assert (tmp_path / "out/deep.x").read_text() == "a\n"


def test_a_path_that_no_witness_could_leave_anything_in_is_refused(tenant):
    run = tenant.run(shell("true"), artifacts={"paths": ["/tmp/out"]})

    assert (outcome(run), "Write it to /scratch" in message(run)) == (("ERROR", "InvalidSpec"), True)
