"""Brings a commit that was pushed into the workspace's own repository, so that `git status` there is clean again.

User code may have written anything into that repository, such as a hook. So git is never run in it. Its files are
replaced one by one, and no link is followed.
"""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from typing import IO

from witnessbox.changes.nofollow import closing_fd, create_file, open_file, opened_folder, opened_parent, read_up_to
from witnessbox.changes.patch import folders_above
from witnessbox.sandbox.workspace.git_push import GitPusher
from witnessbox.wire.messages.core import Failed

_ON_A_BRANCH = re.compile(r"ref: (refs/heads(/[^./\0][^/\0]*)+)")
_MAX_REF_BYTES = 1024


def move_head(pusher: GitPusher, old: str, repositories: Iterable[str], private: str) -> None:
    """Do what a fetch and `git reset --mixed` would, in each work tree. `old` is the commit before the push.

    A HEAD that user code has moved stays where it is. Errors are ignored, as the change has been pushed already, and
    user code may have damaged the repository.
    """
    with suppress(OSError, Failed), tempfile.TemporaryDirectory(dir=private) as exported:
        pusher.export_head(old, exported)
        for top in repositories:
            with (
                suppress(OSError),
                closing_fd(os.open(top, os.O_RDONLY | os.O_DIRECTORY)) as work,
                opened_folder(work, ".git") as git,
            ):
                _update(git, exported, old, pusher)


def _update(git: int, exported: str, old: str, pusher: GitPusher) -> None:
    # In reverse, because git uses a pack as soon as it sees the .idx.
    for name in sorted(set(os.listdir(exported)) - {"index"}, reverse=True):
        with open(f"{exported}/{name}", "rb") as content:
            _replace(git, f"objects/pack/{name}", content)
    new = f"{pusher.head}\n".encode()
    _replace(git, pusher.tracking_ref, io.BytesIO(new))
    ref = branch[1] if (branch := _ON_A_BRANCH.fullmatch(_read(git, "HEAD"))) else "HEAD"
    if _read(git, ref) == old:
        with open(f"{exported}/index", "rb") as index:
            _replace(git, "index", index)
        _replace(git, ref, io.BytesIO(new))


def _read(git: int, path: str) -> str:
    with opened_parent(git, path) as place, open_file(*place) as file:
        return os.fsdecode(read_up_to(file, _MAX_REF_BYTES)).strip()


def _replace(git: int, path: str, content: IO[bytes]) -> None:
    for above in folders_above(path):
        with suppress(FileExistsError), opened_parent(git, above) as (parent, name):
            os.mkdir(name, dir_fd=parent)
    with opened_parent(git, path) as (folder, name):
        with create_file(folder, draft := f".tmp-{os.urandom(8).hex()}") as file:
            shutil.copyfileobj(content, file)
        os.rename(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
