"""Checks and normalises the paths in a spec. Each function raises TerminalError, naming `field`, for a bad one."""

import posixpath
from collections.abc import Collection

from witnessbox.api.reasons import Reason
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.quoting import quoted
from witnessbox.wire.shared import pod_layout

# /etc is here because the dynamic loader obeys /etc/ld.so.preload, also when it starts the supervisor.
_SYSTEM_FOLDERS = ("/bin", "/etc", "/lib", "/lib32", "/lib64", "/run", "/sbin", "/usr", "/var/run", "/var/lock")


def workspace_path(path: str, field: str) -> str:
    """Normalises a relative path, which must stay inside the workspace."""
    parts = _parts(path, field)
    if path.startswith("/"):
        raise TerminalError(
            Reason.INVALID_SPEC, f"{field}: {quoted(path)} is absolute. Write it relative to {pod_layout.WORK}."
        )
    return "/".join(parts) or "."


def outermost(paths: list[str], field: str) -> list[str]:
    """Normalises paths in the workspace, and leaves out those that lie inside another."""
    folders = {workspace_path(path, field) for path in paths}
    if "." in folders:
        return ["."]
    return sorted(pod_layout.without_nested(folders))


def working_dir(path: str | None, default: str, field: str) -> str:
    """Returns the absolute path of the folder in which commands start. It may begin with ~, for the home folder."""
    first, *rest = _parts(path or ".", field) or ["."]
    start = "/" if path and path.startswith("/") else default
    return posixpath.normpath(posixpath.join(start, pod_layout.HOME if first == "~" else first, *rest))


def volume_mounts(paths: list[str], field: str) -> list[str]:
    """Normalises the mount paths of volumes. Their contents are a tenant's, so they may replace no system folder."""
    return _mount_points(paths, field, _SYSTEM_FOLDERS)


def image_folders(paths: list[str], field: str, volumes: Collection[str]) -> list[str]:
    """Normalises writableImagePaths, which must not overlap the mount paths of `volumes`."""
    # One may lie inside another, as that is the way to cover a VOLUME of the image there.
    return sorted({_mount_points([path], field, volumes)[0] for path in paths})


def _mount_points(paths: list[str], field: str, excluded: Collection[str]) -> list[str]:
    """Normalises mount paths, which must not overlap each other, an excluded folder or a folder of the sandbox."""
    mounts: list[str] = []
    for path in paths:
        mount = "/" + "/".join(_parts(path, field))
        if not path.startswith("/") or ":" in path:
            raise TerminalError(
                Reason.INVALID_SPEC, f"{field}: {quoted(path)} must be an absolute path without ':', such as /data."
            )
        if taken := pod_layout.first_overlap(mount, (*excluded, *pod_layout.RESERVED_FOLDERS, *mounts)):
            raise TerminalError(
                Reason.INVALID_SPEC, f"{field}: {quoted(path)} overlaps {taken}. Choose another, such as /data."
            )
        mounts.append(mount)
    return mounts


def _parts(path: str, field: str) -> list[str]:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or not path.isprintable():
        raise TerminalError(
            Reason.INVALID_SPEC, f"{field}: {quoted(path)} has '..' or a control character. Write it without."
        )
    return parts
