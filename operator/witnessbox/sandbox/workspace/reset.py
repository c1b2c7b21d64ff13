"""Copies folders into the baseline, and restores them from it, whatever user code has done to them."""

import os
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress

from witnessbox.changes.nofollow import CHUNK_BYTES, closing_fd, create_file, lstat_or_none, open_file, opened_folder
from witnessbox.changes.patch import MAX_PATH_DEPTH
from witnessbox.sandbox.workspace.diff_scan import is_same
from witnessbox.sandbox.workspace.folder_rules import IGNORE_FILES, FolderRules
from witnessbox.sandbox.workspace.limits import Deadline, attribute_errors_to

_DEFAULT_FOLDER_MODE = 0o755


def copy_folder(source: int, copy: int, path: str, skipped: Collection[str] = ()) -> dict[str, int]:
    """Copy the contents of the open folder `source` into the open folder `copy`, but for the `skipped` paths.

    The copied folders do not get the modes of the originals, because the baseline must stay writable. Return the modes
    that are not the default, by path, so that a reset can restore them.
    """
    modes = {}
    for name in os.listdir(source):
        with attribute_errors_to(inner := os.path.join(path, name)):
            if inner in skipped:
                continue
            details = os.lstat(name, dir_fd=source)
            if not stat.S_ISDIR(details.st_mode):
                _copy_file(source, copy, name, details)
                continue
            if stat.S_IMODE(details.st_mode) != _DEFAULT_FOLDER_MODE:
                modes[inner] = stat.S_IMODE(details.st_mode)
            with suppress(FileExistsError):  # It is on the way to a skipped folder.
                os.mkdir(name, dir_fd=copy)
            with opened_folder(source, name) as inner_source, opened_folder(copy, name) as inner_copy:
                modes |= copy_folder(inner_source, inner_copy, inner, skipped)
    return modes


class BaselineRestorer:
    """Makes a folder of /work equal to the baseline again. It rewrites only the entries that differ."""

    def __init__(self, folder_modes: Mapping[str, int], deadline: Deadline) -> None:
        self._folder_modes = folder_modes
        self._deadline = deadline

    def restore(self, baseline: int, copy: int, path: str, keep: FolderRules | None) -> None:
        """Restore the contents of `copy`. The folder itself is not changed, because it may be a mount point.

        With `keep`, new entries stay if they are ignored. The ignore files are restored first, so that an edit to one
        cannot keep a file that the next diff would show.
        """
        names = set(os.listdir(baseline))
        self._restore_entries(baseline, copy, names & {*IGNORE_FILES}, path, None)
        keep = self._remove_new(copy, names, path, keep)
        self._restore_entries(baseline, copy, names - {*IGNORE_FILES}, path, keep)

    def _restore_entries(self, baseline: int, copy: int, names: set[str], path: str, keep: FolderRules | None) -> None:
        for name in names:
            with attribute_errors_to(inner := os.path.join(path, name)):
                self._restore_entry(baseline, copy, name, inner, _rules_inside(keep, name))

    def _remove_new(self, folder: int, old: set[str], path: str, keep: FolderRules | None) -> FolderRules | None:
        """Remove the entries that are not in `old` and not to be kept. Return `keep` with the folder's own rules."""
        keep = keep and self._with_lasting_ignore_files(folder, old, keep)
        with os.scandir(folder) as entries:
            for entry in entries:
                self._deadline.check()
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name in old or (keep and keep.ignores(entry.name, is_folder)):
                    continue
                with attribute_errors_to(inner := os.path.join(path, entry.name)):
                    if is_folder and (inside := _rules_inside(keep, entry.name)):
                        with _opened_with_full_access(folder, entry.name) as new:
                            self._remove_new(new, set(), inner, inside)
                            if os.listdir(new):
                                continue
                    self._remove(folder, entry.name)
        return keep

    def _with_lasting_ignore_files(self, folder: int, old: set[str], above: FolderRules) -> FolderRules:
        """Return a folder's rules, after removing each new ignore file that is not itself ignored.

        One that ignores itself stays and counts, as those do that pytest and venv put into their folders.
        """
        new = [name for name in IGNORE_FILES if name not in old and lstat_or_none(folder, name)]
        while True:
            rules = above.with_ignore_files(folder)
            if (unwanted := next((name for name in new if not rules.ignores(name, is_folder=False)), None)) is None:
                return rules
            new.remove(unwanted)
            self._remove(folder, unwanted)

    def _restore_entry(self, baseline: int, copy: int, name: str, path: str, keep: FolderRules | None) -> None:
        self._deadline.check()
        wanted, found = os.lstat(name, dir_fd=baseline), lstat_or_none(copy, name)
        if not stat.S_ISDIR(wanted.st_mode):
            has_same_metadata = found and found.st_mode == wanted.st_mode and found.st_nlink == 1
            if not (found and has_same_metadata and is_same(baseline, copy, name, wanted, found)):
                # Replace the file rather than write into it, because it may be a hard link to another file.
                self._remove(copy, name)
                _copy_file(baseline, copy, name, wanted)
            return
        if not found or not stat.S_ISDIR(found.st_mode):
            self._remove(copy, name)
            os.mkdir(name, dir_fd=copy)
        with opened_folder(baseline, name) as inner_baseline, _opened_with_full_access(copy, name) as inner_copy:
            self.restore(inner_baseline, inner_copy, path, keep)
            if stat.S_IMODE(os.fstat(inner_copy).st_mode) != (
                mode := self._folder_modes.get(path, _DEFAULT_FOLDER_MODE)
            ):
                os.fchmod(inner_copy, mode)

    def _remove(self, parent: int, name: str) -> None:
        """Remove a file, or a folder with all its contents.

        It does not recurse, so that a tree of any depth can be removed. Instead it moves nested folders up, one level
        in each pass.
        """
        if self._unlink(parent, name):
            return
        with _opened_with_full_access(parent, name) as top:
            while self._remove_level(top):
                pass
        os.rmdir(name, dir_fd=parent)

    def _remove_level(self, top: int) -> bool:
        """Remove the entries of `top`, and move their subfolders up into `top`. Return False if it was empty."""
        found = False
        with os.scandir(top) as entries:
            for entry in entries:
                found = True
                if self._unlink(top, entry.name):
                    continue
                with _opened_with_full_access(top, entry.name) as folder, os.scandir(folder) as children:
                    for child in children:
                        if not self._unlink(folder, child.name):
                            # To move a folder, the kernel needs write access to it, as its ".." entry changes.
                            with _opened_with_full_access(folder, child.name):
                                os.rename(child.name, os.urandom(16).hex(), src_dir_fd=folder, dst_dir_fd=top)
                os.rmdir(entry.name, dir_fd=top)
        return found

    def _unlink(self, folder: int, name: str) -> bool:
        """Remove an entry unless it is a folder. Return whether the entry is gone."""
        self._deadline.check()
        try:
            with suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
        except IsADirectoryError:
            return False
        return True


def _rules_inside(keep: FolderRules | None, name: str) -> FolderRules | None:
    """Return the rules for a subfolder. Nothing is kept in the source's .git, or deeper than a diff looks."""
    if keep is None or name == ".git" or keep.path.count("/") >= MAX_PATH_DEPTH:
        return None
    return keep.for_subfolder(name)


@contextmanager
def _opened_with_full_access(parent: int, name: str) -> Iterator[int]:
    """Open a folder, after giving its owner back any permission that user code took away."""
    # chmod by name would follow a link. A folder with mode 000 opens only with O_PATH, and fchmod refuses such a
    # descriptor. So chmod the descriptor's path in /proc.
    with closing_fd(os.open(name, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)) as handle:
        if (mode := stat.S_IMODE(os.fstat(handle).st_mode)) & stat.S_IRWXU != stat.S_IRWXU:
            os.chmod(f"/proc/self/fd/{handle}", mode | stat.S_IRWXU)
        with opened_folder(handle, ".") as folder:
            yield folder


def _copy_file(source: int, copy: int, name: str, details: os.stat_result) -> None:
    if stat.S_ISLNK(details.st_mode):
        os.symlink(os.readlink(name, dir_fd=source), name, dir_fd=copy)
    elif stat.S_ISREG(details.st_mode):
        with open_file(source, name) as content, create_file(copy, name) as file:
            while chunk := content.read(CHUNK_BYTES):
                file.write(chunk)
            file.flush()
            os.fchmod(file.fileno(), details.st_mode & 0o777 | stat.S_IRUSR)
            os.utime(file.fileno(), ns=(details.st_atime_ns, details.st_mtime_ns))
