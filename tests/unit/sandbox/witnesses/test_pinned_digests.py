"""The digests of witnesses and workspaces. Users pin them, so they must not change between versions."""

import io
from dataclasses import replace

import pytest

from witnessbox.sandbox.witnesses.command import digest_of
from witnessbox.sandbox.workspace.writer import WorkspaceWriter
from witnessbox.wire.messages.job import Witness

WITNESS = Witness("a", "c", language="python", code="print(1)", args=["-v"], env={"B": "2", "A": "1"})
WITNESS_DIGEST = "3b6d3bc4fc9d08c472284b83af5b777ea3ae2c82749e48635c4f53d629598f27"
FILE, LINK = ("a/b", b"x", 0o644), ("link", "a/b", None)
TREE_DIGEST = "e78852183697697d709e425691386ee91d5c004a03fab0206143f1468771093d"


def test_a_witnesss_digest_never_changes():
    assert digest_of(WITNESS) == digest_of(replace(WITNESS, timeout=5, wishes="More.")) == WITNESS_DIGEST


def test_all_that_a_witness_runs_is_in_its_digest():
    changes = dict.fromkeys(("name", "capsule", "language", "code", "entrypoint", "stdin", "workdir"), "x")
    changes |= {"command": ["x"], "args": ["x"], "env": {"A": "x"}}
    assert len({WITNESS_DIGEST, *(digest_of(replace(WITNESS, **{key: changes[key]})) for key in changes)}) == 11


@pytest.mark.parametrize(
    ("entries", "is_same"),
    [
        ([FILE, LINK], True),
        ([LINK, ("./a//b", b"x", 0o600)], True),
        ([FILE, LINK, (".git/HEAD", b"y", 0o644)], True),
        ([FILE, LINK, (".gitignore", b"", 0o644)], False),
        ([("a/b", b"y", 0o644), LINK], False),
        ([("a/c", b"x", 0o644), LINK], False),
        ([("a/b", b"x", 0o755), LINK], False),
        ([FILE, ("link", "a/c", None)], False),
        ([FILE, ("link", b"a/b", 0o644)], False),
    ],
)
def test_a_workspaces_digest_is_of_what_git_would_see(tmp_path, entries, is_same):
    tree = WorkspaceWriter(str(tmp_path), 2**20)
    for name, content, mode in entries:
        if mode is None:
            tree.add_link(name, content)
        else:
            tree.add_file(name, io.BytesIO(content), len(content), mode)
    assert (tree.finish() == TREE_DIGEST) == is_same
