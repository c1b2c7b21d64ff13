"""Helpers for tests of changes.

They describe a tree of files as a dictionary, make the patch between two trees, and run code in a child process that
crashes or has another uid.
"""

import io
import os
import pickle
import shutil
import stat
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from witnessbox.changes.patch import parse
from witnessbox.sandbox.workspace.staging import Staging
from witnessbox.wire.messages.core import Failed

CRASHED = 77
needs_root = pytest.mark.skipif(os.getuid() != 0, reason="Only root can become other users.")


@dataclass(frozen=True)
class Script:
    content: bytes


def plant(root, tree):
    """Create a tree of files from a dictionary.

    A value is bytes for a file, a Script for an executable file, a str for a link's target, or None for a folder.
    """
    root.mkdir(parents=True, exist_ok=True)
    for name, entry in tree.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if entry is None:
            path.mkdir(exist_ok=True)
        elif isinstance(entry, str):
            path.symlink_to(entry)
        else:
            path.write_bytes(entry.content if isinstance(entry, Script) else entry)
            path.chmod(0o755 if isinstance(entry, Script) else 0o644)
    return root


def tree_of(root):
    """Read a tree, as the reverse of `plant`. A folder is listed only if it is empty."""
    tree = {}
    for path in root.rglob("*"):
        name, mode = str(path.relative_to(root)), path.lstat().st_mode
        if stat.S_ISLNK(mode):
            tree[name] = os.readlink(path)
        elif stat.S_ISREG(mode):
            tree[name] = Script(path.read_bytes()) if mode & stat.S_IXUSR else path.read_bytes()
        elif not stat.S_ISDIR(mode) or not any(path.iterdir()):
            tree[name] = None
    return tree


def replant(root, tree):
    shutil.rmtree(root, ignore_errors=True)
    return plant(root, tree)


@contextmanager
def open_folder():
    """Yield a temporary folder that every uid can use, unlike pytest's tmp_path."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


def staged(folder, tree, writable=(".",)):
    work = plant(folder / "work", tree)
    staging = Staging(str(work), str(plant(folder / "private", {})), list(writable))
    staging.save_baseline()
    return work, staging


def frozen(staging):
    staging.freeze(output := io.BytesIO())
    return output.getvalue()


def patch_between(old, new):
    with open_folder() as folder:
        work, staging = staged(folder, old)
        replant(work, new)
        return frozen(staging)


def changes_between(old, new):
    return parse(patch_between(old, new))


def git(folder, *arguments, given=b""):
    env = {"PATH": os.defpath, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CEILING_DIRECTORIES": str(folder.parent)}
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *arguments]
    result = subprocess.run(command, cwd=folder, env=env, input=given, capture_output=True)
    assert not result.returncode, result.stderr
    return os.fsdecode(result.stdout).strip()


@contextmanager
def refused(cause, words=None):
    with pytest.raises(Failed, match=words) as caught:
        yield caught
    assert caught.value.failure.cause is cause, caught.value


def in_child(action, uid=None):
    """Run the action in a child process, and return its result or raise its error. Return CRASHED if it died."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            if uid and os.getuid() == 0:
                os.setgroups([])
                os.setgid(uid)
                os.setuid(uid)
            os.write(writer, pickle.dumps((action(), None)))
        except Failed as error:
            os.write(writer, pickle.dumps((None, (Failed, error.failure.cause, str(error)))))
        except BaseException as error:
            os.write(writer, pickle.dumps((None, (AssertionError, repr(error)))))
        finally:
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as answer:
        result, error = pickle.loads(answer.read() or pickle.dumps((CRASHED, None)))
    os.waitpid(child, 0)
    if error:
        raise error[0](*error[1:])
    return result


WRITES = {"mkdir", "rmdir", "rename", "unlink", "symlink", "fchmod", "fsync", "flush", "create_file", "move"}


def interrupted(action, number, interruption, calls=WRITES):
    """Run the action, and call `interruption` just before its write with this index, counted from 0.

    Return whether the action made that many writes.
    """
    left = number

    def watch(frame, event, function):
        nonlocal left
        name = frame.f_code.co_name if event == "call" else function.__name__ if event == "c_call" else None
        if name in calls and (left := left - 1) == -1:
            interruption()

    sys.setprofile(watch)
    try:
        action()
    finally:
        sys.setprofile(None)
    return left < 0


def crashes(action, number, uid=None):
    """Run the action in a child that exits before its write with this index. Return whether it got that far."""
    return in_child(lambda: interrupted(action, number, lambda: os._exit(CRASHED)), uid) == CRASHED
