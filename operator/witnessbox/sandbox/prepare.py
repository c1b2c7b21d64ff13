"""Makes the folders and the account files that the sandbox's container mounts, so that they belong to the pod's uid.

It runs once, in a helper that has the sandbox's image, before the kubelet creates that container. Every pod waits for
it, so it imports little.
"""

import json
import os
import stat
import sys

from witnessbox.wire.shared import pod_layout
from witnessbox.wire.shared.pod_layout import HOME, IMAGE_VOLUME, SCRATCH_VOLUME, USER, WORK_TREE, WORK_VOLUME

_REFUSAL = f"{SCRATCH_VOLUME}/refusal"


def prepare(order: str) -> None:
    """`order` is a JSON object with the arguments of `_prepare`."""
    os.umask(0o022)
    # The kubelet starts a helper again that has failed, and the operator may see only how the last attempt ended.
    if not os.path.exists(_REFUSAL):
        if not (problem := _prepare(**json.loads(order))):
            return
        with open(_REFUSAL, "w", errors="backslashreplace") as kept:
            kept.write(problem)
    with open(_REFUSAL, "rb") as refusal, open(pod_layout.PREPARE_LOG, "wb") as log:
        log.write(refusal.read())
    sys.exit(pod_layout.PREPARE_REFUSED)


def _prepare(work_folders: list[str], image_copies: dict[str, str], max_bytes: int) -> str | None:
    """Return the problem, if there is one that the user can correct."""
    os.mkdir(_in_scratch_volume(pod_layout.SCRATCH))
    for folder in map(_in_scratch_volume, pod_layout.TMP_FOLDERS):
        os.mkdir(folder)
        os.chmod(folder, 0o777 | stat.S_ISVTX)
    _write_accounts()
    for folder in work_folders:
        os.makedirs(os.path.join(WORK_VOLUME, WORK_TREE, folder).removesuffix("/."), exist_ok=True)
    if not image_copies:
        return None
    from witnessbox.sandbox.image_copy import copy_folders

    return copy_folders({folder: f"{IMAGE_VOLUME}/{copy}" for folder, copy in image_copies.items()}, max_bytes)


def with_account(listing: bytes, entry: str) -> bytes:
    """Return a passwd or group file that has this entry in place of any with the same name or number."""
    name, _, number = entry.encode().split(b":")[:3]
    rows = (line.split(b":") for line in listing.splitlines() if line)
    kept = [b":".join(row) for row in rows if row[0] != name and row[2:3] != [number]]
    return b"\n".join([*kept, entry.encode(), b""])


def _write_accounts() -> None:
    shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
    entries = f"{USER}:x:{os.getuid()}:{os.getgid()}:Sandbox:{HOME}:{shell}", f"{USER}:x:{os.getgid()}:"
    for path, entry in zip(pod_layout.ACCOUNT_FILES, entries, strict=True):
        with open(path if os.access(path, os.R_OK) else os.devnull, "rb") as image_file:
            listing = image_file.read()
        with open(_in_scratch_volume(path), "xb") as file:
            file.write(with_account(listing, entry))


def _in_scratch_volume(path: str) -> str:
    return f"{SCRATCH_VOLUME}/{pod_layout.flat_name(path)}"
