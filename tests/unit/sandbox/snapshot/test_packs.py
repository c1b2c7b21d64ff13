"""A tree becomes packs and comes back exactly, and no pack can write outside its tree."""

import asyncio
import hashlib
import itertools
import os
import random
import stat
from contextlib import suppress

import pytest

from unit.support.change_rig import in_child, open_folder, plant, tree_of
from witnessbox.sandbox.snapshot import capture, rows
from witnessbox.sandbox.snapshot.capture import Packer
from witnessbox.sandbox.snapshot.restore import restore
from witnessbox.sandbox.snapshot.rows import Row
from witnessbox.wire.messages.snapshot import Capture, Tree
from witnessbox.wire.transport.codec import MAX_FRAME_BYTES, encode

NAMES = ["a", "b", "with space", "new\nline", "\udcff\udcfe", "é", "-", "x" * 255, ".git", "..."]
MODES = [0, 0o400, 0o500, 0o644, 0o755, 0o777, 0o1777, 0o4755, 0o200]
MI = 2**20


def packs_of(folder, packer=None, mapped=(), **options):
    request = Capture([Tree("t", str(folder))], None if mapped is None else list(mapped), **options)
    return list((packer or Packer()).packs(request))


def unpack(contents, folder, mounts=()):
    pending = iter(contents)

    async def next_pack():
        if (pack := next(pending, None)) is None:
            raise EOFError
        return pack

    folder.mkdir(exist_ok=True)
    asyncio.run(restore(Tree("t", str(folder), list(mounts)), next_pack))


def grow(rng, top):
    """Makes a random tree. Modes and times are set last, and innermost first."""
    folders, files, made = [top], [], [top]
    for _ in range(rng.randrange(40)):
        if os.path.lexists(path := rng.choice(folders) / rng.choice(NAMES)):
            continue
        made.append(path)
        match rng.choice(["folder", "folder", "file", "file", "sparse", "link", "hard link", "pipe"]):
            case "folder":
                path.mkdir()
                folders.append(path)
            case "link":
                path.symlink_to(rng.choice(["/etc/passwd", "..", *NAMES]))
            case "pipe":
                os.mkfifo(path)
            case "hard link" if files:
                os.link(rng.choice(files), path)
            case kind:
                with path.open("wb") as file:
                    for _ in range(rng.randrange(3)):
                        file.seek(rng.choice([0, 3 * MI + 5]) * (kind == "sparse"), os.SEEK_CUR)
                        file.write(rng.randbytes(rng.choice([1, 100, 4096, 4096, 9000, MI, MI + 1])))
                    file.truncate(file.tell() + rng.choice([0, 2 * MI]) * (kind == "sparse"))
                files.append(path)
    for path in reversed(made):
        os.utime(path, ns=(0, rng.randrange(-(10**17), 4 * 10**18)), follow_symlinks=False)
        if not path.is_symlink():
            path.chmod(rng.choice(MODES))


def describe(path, name=".", inodes=None):
    """Opens up what it must read, so it can be used only once on a tree."""
    inodes, details = {} if inodes is None else inodes, path.lstat()
    if details.st_ino in inodes:
        return {name: inodes[details.st_ino]}
    inodes[details.st_ino] = name
    found = {name: [details.st_mode, details.st_mtime_ns, details.st_nlink]}
    if stat.S_ISLNK(details.st_mode):
        found[name].append(os.readlink(path))
    elif stat.S_ISREG(details.st_mode):
        path.chmod(0o600)
        found[name] += [hashlib.sha1(path.read_bytes()).hexdigest(), details.st_blocks * 512 // 2**16]
    elif stat.S_ISDIR(details.st_mode):
        path.chmod(0o700)
        for each in sorted(os.listdir(path)):
            found |= describe(path / each, f"{name}/{each}", inodes)
    return found


@pytest.mark.parametrize("seed", range(30))
def test_any_tree_comes_back_exactly(seed):
    def scenario():
        for name, its_seed in (("source", seed), ("copy", seed + 1000)):  # The copy replaces what was there.
            (folder / name).mkdir()
            grow(random.Random(its_seed), folder / name)
        unpack([each.data for each in packs_of(folder / "source")], folder / "copy")
        return describe(folder / "source"), describe(folder / "copy")

    with open_folder() as folder:
        source, copy = in_child(scenario, uid=1234 if os.getuid() == 0 else None)  # Root could read anything.

    assert copy == source


def test_a_change_to_one_file_changes_few_packs_and_reads_no_other(tmp_path, monkeypatch):
    monkeypatch.setattr(capture, "_CLOCK_TICK_NS", 0)
    rng, packer = random.Random(0), Packer()
    plant(tmp_path, {f"{number % 20}/{number}": rng.randbytes(40_000) for number in range(600)})
    first = {each.digest for each in packs_of(tmp_path, packer)}
    plant(tmp_path, {"7/new": b"more"})

    second = packs_of(tmp_path, packer)

    assert len(first) > 20
    assert len({each.digest for each in second} - first) <= 3
    assert sum(len(each.data) for each in second) < 3 * MI
    assert [each.digest for each in second] == [each.digest for each in packs_of(tmp_path)]
    assert all(each.data for each in packs_of(tmp_path, packer, skips_unchanged=False))


@pytest.mark.parametrize(
    ("doubt", "is_read_again"), [(None, False), ("mapped", True), ("unknown", True), ("fresh", True)]
)
def test_a_file_whose_time_may_miss_a_write_is_read_again(tmp_path, monkeypatch, doubt, is_read_again):
    monkeypatch.setattr(capture, "_CLOCK_TICK_NS", 10**12 if doubt == "fresh" else -(10**9))
    file, packer = plant(tmp_path, {"a": b"content"}) / "a", Packer()
    packs_of(tmp_path, packer, {"mapped": [file.stat().st_ino], "unknown": None}.get(doubt, ()))

    assert bool(packs_of(tmp_path, packer)[1].data) == is_read_again


def test_a_copy_with_other_times_shares_the_contents(tmp_path):
    files = {"a": b"1" * 5000, "b/c": b"2"}
    one, other = (packs_of(plant(tmp_path / name, files)) for name in ("one", "other"))
    assert [each.digest for each in one[1:]] == [each.digest for each in other[1:]]


def test_the_longest_names_and_links_fit_a_frame(tmp_path):
    for number in range(300):
        (tmp_path / (str(number) + "\udcff" * 250)).symlink_to("\udcff" * 4000)
    assert max(len(encode(each)) for each in packs_of(tmp_path)) < MAX_FRAME_BYTES


def test_too_deep_a_tree_is_refused(tmp_path):
    (tmp_path / "/".join("d" * (rows.MAX_DEPTH + 1))).mkdir(parents=True)
    with pytest.raises(OSError, match="more than 256 folders deep"):
        packs_of(tmp_path)


@pytest.mark.parametrize("victim", ["folder", "folder/file"])
def test_a_link_that_is_swapped_in_after_the_listing_is_not_followed(tmp_path, victim):
    outside, tree = (plant(tmp_path / name, {"folder/file": name.encode()[:4]}) for name in ("outside", "tree"))
    packs = Packer().packs(Capture([Tree("t", str(tree))]))
    next(packs)
    (tree / victim).rename(tree / "aside")
    (tree / victim).symlink_to(outside / victim)

    with pytest.raises(OSError, match=r"Not a directory|symbolic links"):
        next(packs)


def test_mounted_folders_keep_their_identity(tmp_path):
    source = plant(tmp_path / "source", {"a/mount/new": b"1"})
    copy = plant(tmp_path / "copy", {"a/mount/old": b"2", "a/old": b"3", "other/mount": None})
    inode = (copy / "a/mount").stat().st_ino
    held = os.open(copy / "a/mount", os.O_RDONLY)  # So that a new folder could not get the same inode.

    unpack([each.data for each in packs_of(source)], copy, ["a/mount", "other/mount"])

    os.close(held)
    assert (tree_of(copy), (copy / "a/mount").stat().st_ino) == ({"a/mount/new": b"1", "other/mount": None}, inode)


@pytest.mark.parametrize("seed", range(10))
def test_no_listing_reaches_outside_its_tree(tmp_path, seed):
    rng, outside = random.Random(seed), plant(tmp_path / "outside", {"secret": b"kept"})
    names = ["a", "b", "secret", "..", ".", "", "a/secret", "../outside/new", str(outside / "new")]
    targets = [str(outside), str(outside / "secret"), "../outside/secret", "a/secret", "b", "a", ".."]
    kinds = [rows.FOLDER, rows.FILE, rows.LINK, rows.LINK, rows.HARD_LINK, rows.PIPE, rows.DATA, "other"]
    before = describe(outside)["./secret"][1:], os.stat(outside / "secret").st_mode

    for _ in range(150):
        listing = [Row(rows.FOLDER, mode=0o755), Row(rows.LINK, 1, "a", target=rng.choice(targets))]
        for kind in rng.choices(kinds, k=2):
            listing.append(Row(kind, rng.randrange(3), rng.choice(names), 0o777, 1, 4, 0, rng.choice(targets)))
        with suppress(OSError, ValueError, EOFError):
            unpack(itertools.chain([rows.encode([*listing, Row(rows.END)])], [b"evil"] * 2), tmp_path / "tree")

        assert (os.listdir(outside), sorted(os.listdir(tmp_path))) == (["secret"], ["outside", "tree"])
        assert os.stat(outside / "secret").st_mode == before[1]
        assert describe(outside)["./secret"][1:] == before[0]
