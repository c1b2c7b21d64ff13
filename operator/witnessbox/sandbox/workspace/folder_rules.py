"""Collects the ignore rules that apply in each folder of a workspace, on the way down."""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace

from witnessbox.changes.ignore import OWN_IGNORE_FILE, IgnoreRules
from witnessbox.changes.nofollow import (
    BlockedPathError,
    lstat_or_none,
    open_file,
    opened_folder,
    opened_parent,
    read_up_to,
)
from witnessbox.changes.patch import folders_above
from witnessbox.sandbox.workspace.limits import attribute_errors_to
from witnessbox.wire.messages.core import Cause, Failed

IGNORE_FILES = (".gitignore", OWN_IGNORE_FILE)
_EXCLUDE_FILE = ".git/info/exclude"
_MAX_IGNORE_BYTES = 2**17  # The total for all the ignore files that apply in one folder.


@dataclass(frozen=True)
class FolderRules:
    """A folder's path in the workspace, and the ignore rules that apply in it."""

    path: str = ""
    rules: IgnoreRules = field(default_factory=IgnoreRules)
    rule_bytes: int = 0
    is_ignored: bool = False

    @classmethod
    def of_repository(cls, top: int) -> "FolderRules":
        """Return the rules that apply before any folder's own. `top` is the open top folder of the workspace."""
        return cls()._with_files(top, (_EXCLUDE_FILE,))

    def down_to(self, work: int, root: str) -> "FolderRules":
        """From the top of the workspace, return the rules that the folders above `root` give it."""
        rules = self
        for path in (*folders_above(root), root) if root else ():
            with opened_folder(work, rules.path) as parent:
                rules = rules.with_ignore_files(parent).for_subfolder(os.path.basename(path))
        return rules

    def ignores(self, name: str, is_folder: bool) -> bool:
        return self.is_ignored or self.rules.ignores(f"/{os.path.join(self.path, name)}", is_folder)

    def for_subfolder(self, name: str) -> "FolderRules":
        return replace(self, path=os.path.join(self.path, name), is_ignored=self.ignores(name, is_folder=True))

    def with_ignore_files(self, folder: int) -> "FolderRules":
        """Return these rules plus those of the ignore files in the open folder."""
        if self.is_ignored:
            return self
        rules = self
        if self.path and lstat_or_none(folder, ".git"):
            rules = replace(self, rules=self.rules.in_own_repository())._with_files(folder, (_EXCLUDE_FILE,))
        return rules._with_files(folder, IGNORE_FILES)

    def _with_files(self, folder: int, files: tuple[str, ...]) -> "FolderRules":
        contents = [self._read(folder, file) for file in files]
        if (size := self.rule_bytes + sum(map(len, contents))) > _MAX_IGNORE_BYTES:
            raise Failed(
                Cause.CHANGE_TOO_LARGE,
                f"The ignore files for {self.path or '.'!r:.200} have more than {_MAX_IGNORE_BYTES:,} bytes. "
                f"Shorten .gitignore, {OWN_IGNORE_FILE} or .git/info/exclude.",
            )
        return replace(self, rules=self.rules.with_contents(f"/{self.path}", *contents), rule_bytes=size)

    def _read(self, folder: int, file: str) -> bytes:
        with (
            attribute_errors_to(os.path.join(self.path, file)),
            suppress(FileNotFoundError, BlockedPathError),
            opened_parent(folder, file) as place,
            open_file(*place) as content,
        ):
            return read_up_to(content, _MAX_IGNORE_BYTES)
        return b""
