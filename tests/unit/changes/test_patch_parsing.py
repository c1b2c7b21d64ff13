"""The patch parser accepts only what Witnessbox writes, and forbidden paths and links are rejected."""

import gzip
import hashlib
import random
import subprocess
import sys
import zlib
from contextlib import suppress
from dataclasses import replace

import pytest

from unit.support.change_rig import Script, changes_between, patch_between, refused
from witnessbox.changes import hunks
from witnessbox.changes.patch import (
    FILE,
    LINK,
    MAX_FILE_BYTES,
    MAX_FILES,
    MAX_PACKED_BYTES,
    MAX_UNPACKED_BYTES,
    FileChange,
    blob_id,
    digest_of,
    pack,
    parse,
    render,
    unpack,
)
from witnessbox.changes.paths import objection
from witnessbox.wire.messages.core import Cause, Failed

OLD = {"binary": b"\0a", "gone": b"1\n2\n", "kind": b"x", "link": "a", "mode": b"m\n", "text": b"1\n2\n3"}
NEW = {"binary": b"\0bc", "kind": "x", "link": "b", "mode": Script(b"m\n"), "n\ne w": b"", "text": b"1\n+\n-\n3"}


def creation(path, content=b"x\n", mode=FILE):
    return FileChange(path, "create", None, mode, None, blob_id(content), hunks=hunks.replace_all(b"", content))


def zeros(path, size, announced):
    change = replace(creation(path, b""), new_id=blob_id(bytes(size)))
    return render(replace(change, is_binary=True, new_size=announced, deflated=zlib.compress(bytes(size), 1)))


def test_each_file_is_summed_up():
    assert [
        (each.path, each.action, each.added, each.removed, each.new_size) for each in changes_between(OLD, NEW)
    ] == [
        ("binary", "modify", 0, 0, 3),
        ("gone", "delete", 0, 2, None),
        ("kind", "delete", 0, 1, None),
        ("kind", "create", 1, 0, None),
        ("link", "modify", 1, 1, None),
        ("mode", "modify", 0, 0, None),
        ("n\ne w", "create", 0, 0, None),
        ("text", "modify", 2, 1, None),
    ]
    assert parse(b"") == []


def test_a_mutated_patch_is_refused_or_means_what_it_says():
    patch, dice = patch_between(OLD, NEW), random.Random(0)
    splits = [patch.splitlines(keepends=True), [bytes([byte]) for byte in patch]]
    for _ in range(2000):
        pieces = dice.choice(splits).copy()
        for _ in range(dice.randint(1, 2)):
            start = dice.randrange(len(pieces))
            pieces[start : start + dice.randrange(3)] = dice.choices([*pieces, b"\0", b"\xff"], k=dice.randrange(2))
        with suppress(Failed):
            changes = parse(mutated := b"".join(pieces))
            assert b"".join(map(render, changes)) == mutated
            for change in changes:
                objection(change)
                old = OLD.get(change.path)
                new = change.new_bytes(old if isinstance(old, bytes) else b"")
                assert change.new_id in (None, blob_id(new))


@pytest.mark.parametrize(
    "patch",
    [
        b"Subject: hello\n" + render(creation("a")),
        render(creation("a")) + b"+unannounced\n",
        render(creation("a"))[:-1],
        render(creation("a")).replace(b"+x", b"+y"),
        render(creation("a")).replace(b"+++ b/a", b"+++ b/other"),
        render(creation("a")).replace(b"a/a b/a", b"a/b b/a"),
        render(creation("a")).replace(b"100644", b"160000"),
        render(creation("a")) * 2,
        render(creation("b")) + render(creation("a")),
        render(creation("a", mode=LINK)) + render(creation("a/b")),
        render(creation("a/" * 100 + "a")),
        render(
            FileChange("a", "delete", FILE, None, blob_id(b"real\n"), None, hunks=hunks.replace_all(b"shown\n", b""))
        ),
        render(FileChange("a", "modify", FILE, FILE, blob_id(b"1"), blob_id(b"2"))),
        render(FileChange("a", "modify", FILE, LINK, blob_id(b"/etc"), blob_id(b"/etc"))),
        b"diff --git a/a b/b\nsimilarity index 100%\nrename from a\nrename to b\n",
    ],
    ids=lambda _: "",
)
def test_other_dialects_and_false_headers_are_refused(patch):
    with refused(Cause.INVALID_CHANGE):
        parse(patch)


def test_bombs_are_refused():
    with refused(Cause.INVALID_CHANGE, "more than 10 bytes"):
        parse(zeros("a", 2**20, announced=10))
    with refused(Cause.INVALID_CHANGE, "more than"):
        parse(zeros("a", 1, announced=MAX_FILE_BYTES + 1))
    with refused(Cause.INVALID_CHANGE, "new bytes"):
        part = zeros("NAME", MAX_FILE_BYTES, MAX_FILE_BYTES)
        parse(b"".join(part.replace(b"/NAME", b"/%d" % number) for number in range(9)))
    with refused(Cause.INVALID_CHANGE, "files"):
        parse(b"".join(render(creation(f"{number:05}", b"")) for number in range(MAX_FILES + 1)))
    with refused(Cause.INVALID_CHANGE, "more than"):
        unpack(gzip.compress(bytes(MAX_UNPACKED_BYTES + 1), 1))


def test_packing_is_plain_gzip_without_a_time():
    packed = pack(b"patch")
    assert (gzip.decompress(packed), packed[4:8]) == (b"patch", bytes(4))
    assert digest_of(b"patch") == hashlib.sha256(b"patch").hexdigest()
    for damaged in (b"", packed[:-1], packed * 2, packed[:-5] + bytes(5)):
        with refused(Cause.INVALID_CHANGE):
            unpack(damaged)
    assert pack(random.Random(0).randbytes(MAX_PACKED_BYTES)) == pack(bytes(MAX_UNPACKED_BYTES + 1)) == b""


@pytest.mark.parametrize(
    "path",
    [
        *("/etc/passwd", "../a", "a/../b", "a//b", "a/", "./a", "", "a\0", "a\\..\\..\\b", "\\a"),
        *(".git", "a/.git/config", ".GiT/x", ".git. ./x", "GIT~1/x", ".git::$INDEX_ALLOCATION/x", "a\\.git\\x"),
        *(".g\u200cit/x", "\ufeff.git/x", ".witnessbox-apply/plan", "a/.Witnessbox-Apply"),
    ],
    ids=ascii,
)
def test_a_forbidden_path_parses_but_may_not_be_applied(path):
    assert objection(*parse(render(creation(path))))


@pytest.mark.parametrize("path", [".gitignore", ".github/x", "a.git", "git", "a..b", "...", "a\\b", "a:b"])
def test_a_path_that_only_resembles_a_forbidden_one_is_allowed(path):
    assert objection(creation(path)) is None


def test_a_link_must_stay_inside():
    allowed = ["x", "../x", "../../x/y", "./x/", "../..", "."]
    forbidden = ["/etc", "../../..", "x/../y", "../../.git/config", "x/.GIT", "..\\..\\..\\x", "", "a\0"]
    assert [each for each in allowed + forbidden if objection(creation("a/b/link", each.encode(), LINK))] == forbidden
    assert objection(*changes_between({"link": "x"}, {"link": "/etc"}))
    assert objection(*changes_between({"link": "/etc"}, {})) is None


def test_reading_a_patch_needs_nothing_of_unix():
    script = "import sys; sys.modules.update(fcntl=None, ctypes=None); import witnessbox.changes.paths"
    subprocess.run([sys.executable, "-c", script], check=True)
