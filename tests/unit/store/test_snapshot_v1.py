"""snapshot-v1 is what a real installation stored for one snapshot. Never change it: every version must read it."""

import asyncio
from pathlib import Path

from witnessbox.policy.snapshots.manifest import SnapshotManifest
from witnessbox.sandbox.snapshot.restore import restore
from witnessbox.store.encoding import decode
from witnessbox.wire.messages.snapshot import Tree

OBJECTS = {
    each.name: decode(each.read_bytes(), each.name) for each in Path(__file__).with_name("snapshot-v1").iterdir()
}


def test_its_trees_open(tmp_path):
    (manifest,) = (SnapshotManifest.model_validate_json(each) for each in OBJECTS.values() if each.startswith(b'{"'))
    for name, tree in manifest.trees.items():
        packs = asyncio.Queue()
        for digest in tree.packs:
            packs.put_nowait(OBJECTS[digest])
        (tmp_path / name).mkdir()
        asyncio.run(restore(Tree(name, str(tmp_path / name)), packs.get))

    scratch = tmp_path / "scratch"
    assert (manifest.origin.sandbox_name, manifest.origin.workspace.writable_paths) == ("sample", ["."])
    assert (tmp_path / "work/notes").read_text() == "edited\n"
    assert [each.read_text() for each in (tmp_path / "baseline").rglob("notes")] == ["original\n"]
    assert (scratch / "link").readlink() == Path("tool")
    assert (scratch / "twin").samefile(scratch / "tool")
    assert ((scratch / "tool").stat().st_mode, (scratch / "tool").stat().st_mtime) == (0o100750, 1e9)
    assert (scratch / "sparse").read_bytes() == bytes(2**21) + b"end\n"
    assert (scratch / "pipe").is_fifo()
    assert list((scratch / "empty").iterdir()) == []
