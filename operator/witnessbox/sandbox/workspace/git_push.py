"""Commits an approved change and pushes it.

The commit is built from the patch with git's plumbing commands. No work tree is used, so nothing that user code wrote,
other than the patch, can get into it.
"""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from witnessbox.changes.patch import FileChange
from witnessbox.changes.paths import check_paths_allowed
from witnessbox.changes.plan import target_changed
from witnessbox.sandbox.workspace.git import TREE, git_environment, redacted_tail
from witnessbox.wire.messages.core import Cause, Failed, Proxy
from witnessbox.wire.messages.fill import Clone

_COMMAND_SECONDS = 180
_LS_REMOTE_SECONDS = 30
_ABSENT = b"000000", b"0" * 40
_SUBMODULE = b"160000"
_EMAIL = re.compile(r"[\w.+-]+@[\w.-]+")
_NO_EMAIL = "noreply@witnessbox.invalid"

_TreeEntry = tuple[bytes, bytes]  # A mode and an object id, as git prints them.


class GitPusher:
    """Pushes one commit for each approved change. `folder` was given to `check_out`, which returned the rest."""

    def __init__(self, clone: Clone, folder: str, commit: str, trees_sent: Mapping[str, str] | None = None) -> None:
        self._clone = clone
        self._folder = folder
        self._ref = f"refs/heads/{clone.push_branch}"
        self._head = commit
        self._head_entries: dict[bytes, tuple[_TreeEntry, _TreeEntry]] | None = None
        # The tree of each commit that was sent. A push that seemed to fail may have arrived, and a retry must recognise
        # it.
        self.trees_sent = dict(trees_sent or {})
        self._env: dict[str, str] = {}

    @property
    def head(self) -> str:
        return self._head

    @property
    def tracking_ref(self) -> str:
        return f"refs/remotes/origin/{self._clone.push_branch}"

    def use_proxy(self, proxy: Proxy) -> None:
        self._clone = replace(self._clone, proxy=proxy)

    def push(self, changes: Sequence[FileChange], message: str, author: str, committer: str) -> str:
        """Commit the changes, push them, and return the commit's id. Repeating the call makes no second commit."""
        check_paths_allowed(changes)
        if not changes or (entries := _tree_entries(changes)) == self._head_entries:
            return self._head
        self._env = {
            **git_environment(self._clone, self._folder),  # Read again each time, as the Secret may be rotated.
            **_identity_env("AUTHOR", author),
            **_identity_env("COMMITTER", committer),
            "GIT_DIR": os.path.join(self._folder, TREE, ".git"),
        }
        self._git("check-ref-format", self._ref)
        tree = self._write_tree(changes, entries)
        tip = self._remote_tip()
        if self.trees_sent.get(tip) != tree:
            self._check_lease(tip)
            text = message.replace("\0", "").strip().encode(errors="replace") + b"\n"
            commit = self._git("commit-tree", "-p", self._head, tree, input_bytes=text).decode().strip()
            self.trees_sent[commit] = tree
            tip = self._push_commit(commit, tip)
        self._head, self._head_entries, self.trees_sent = tip, entries, {}
        return tip

    def export_head(self, since: str, folder: str) -> None:
        """Write into `folder` the index of the latest commit, and a pack of what that has beyond the commit `since`."""
        self._git("read-tree", f"--index-output={folder}/index", self._head)
        self._git(
            "pack-objects", "--quiet", "--revs", f"{folder}/pack", input_bytes=f"{self._head}\n^{since}\n".encode()
        )

    def _write_tree(self, changes: Sequence[FileChange], entries: dict[bytes, tuple[_TreeEntry, _TreeEntry]]) -> str:
        """Write the tree of the current commit with the changes applied, and return its id."""
        # Sorting puts the deletions (mode 000000) first, so that a file can replace a folder.
        updates = sorted(b"%s %s\t%s\0" % (*new, path) for path, (_, new) in entries.items())
        self._git("read-tree", self._head)
        self._git("update-index", "-z", "--index-info", input_bytes=b"".join(updates))
        tree = self._git("write-tree", "--missing-ok").decode().strip()
        self._check_differences(tree, entries)
        for change in changes:
            if change.new_mode:
                old = self._git("cat-file", "blob", str(change.old_id)) if change.needs_old_bytes else b""
                self._git("hash-object", "-w", "--no-filters", "--stdin", input_bytes=change.new_bytes(old))
        return tree

    def _check_differences(self, tree: str, expected: dict[bytes, tuple[_TreeEntry, _TreeEntry]]) -> None:
        """Raise Failed unless `tree` differs from the current commit in exactly the expected entries.

        Git gives no error when it drops an entry that is in the way of a new one, or skips a path that it considers
        invalid.
        """
        fields = self._git("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", self._head, tree)
        found = {
            path: ((old_mode, old_id), (new_mode, new_id))
            for old_mode, new_mode, old_id, new_id, path in re.findall(
                rb":(\d+) (\d+) (\w+) (\w+) \w+\0([^\0]+)", fields
            )
        }
        for path, (old, _) in found.items():
            if old[0] == _SUBMODULE or path not in expected:
                kind = "submodule" if old[0] == _SUBMODULE else "file"
                raise _not_allowed(f"The change would replace the {kind} {os.fsdecode(path)!r:.200}. Leave it alone")
        for path, (old, new) in expected.items():
            if path not in found and old == _ABSENT:
                raise _not_allowed(f"git takes no new file {os.fsdecode(path)!r:.200}. Take it out of the change")
            if found.get(path) != (old, new):
                raise target_changed(os.fsdecode(path), f"differs in commit {self._head:.12}")

    def _push_commit(self, commit: str, tip: str) -> str:
        """Push the commit if the remote branch is still at `tip`. Return the branch's new tip."""
        lease = f"--force-with-lease={self._ref}:{tip}"
        try:
            self._git("push", "--quiet", "--no-verify", lease, "--", self._clone.url, f"{commit}:{self._ref}")
        except Failed:
            # The push may have arrived, with only its reply lost. If this check fails too, report the error of the
            # push, which says more.
            with suppress(Failed):
                tip = self._remote_tip()
            if self.trees_sent.get(tip) == self.trees_sent[commit]:
                return tip
            self._check_lease(tip)
            raise
        return commit

    def _remote_tip(self) -> str:
        """Return the commit of the remote branch, or an empty string if the branch does not exist."""
        listing = self._git("ls-remote", "--heads", "--", self._clone.url, self._ref, seconds=_LS_REMOTE_SECONDS)
        tips = (line.partition("\t") for line in listing.decode(errors="replace").split("\n"))
        return next((commit for commit, _, ref in tips if ref == self._ref), "")

    def _check_lease(self, tip: str) -> None:
        """Raise Failed if the branch exists and is not at the commit that the change was made on."""
        if tip not in ("", self._head):
            raise Failed(
                Cause.TARGET_CHANGED,
                f"The branch {self._clone.push_branch} is at {tip:.12}, and the change was made on {self._head:.12}. "
                "Make it again in a new sandbox whose ref is that branch, or choose another pushBranch.",
            )

    def _git(self, *arguments: str, input_bytes: bytes = b"", seconds: float = _COMMAND_SECONDS) -> bytes:
        """Run a git command and return its standard output. Raise Failed if it fails or times out."""
        with tempfile.TemporaryFile(dir=self._folder) as errors:
            process = subprocess.Popen(
                ["git", *arguments],
                cwd=self._folder,
                env=self._env,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            try:
                output, _ = process.communicate(input_bytes, seconds)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
                problem = f"git {arguments[0]} did not finish in {seconds} s."
            else:
                if not process.returncode:
                    return output
                problem = f"git says: {redacted_tail(errors, self._clone) or f'{arguments[0]} failed.'}"
        raise Failed(
            Cause.APPLY_FAILED,
            f"The change cannot be pushed to {self._clone.push_branch}. Check the branch's name, that the Secret may "
            f"write to it, and that the server is up. {problem}",
        )


def _tree_entries(changes: Sequence[FileChange]) -> dict[bytes, tuple[_TreeEntry, _TreeEntry]]:
    """Return the old and the new tree entry of each changed path."""
    old = {each.path: (b"%o" % each.old_mode, str(each.old_id).encode()) for each in changes if each.old_mode}
    new = {each.path: (b"%o" % each.new_mode, str(each.new_id).encode()) for each in changes if each.new_mode}
    return {os.fsencode(path): (old.get(path, _ABSENT), new.get(path, _ABSENT)) for path in old | new}


def _identity_env(role: str, user: str) -> dict[str, str]:
    """Return the variables that make a Kubernetes user the commit's AUTHOR or COMMITTER."""
    name = "".join(each if each.isprintable() and each not in "<>" else " " for each in user[:256])
    # Git refuses a name that is only punctuation.
    name = " ".join(name.split()) if any(map(str.isalnum, name)) else "unknown"
    return {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": name if _EMAIL.fullmatch(name) else _NO_EMAIL}


def _not_allowed(problem: str) -> Failed:
    return Failed(Cause.PATH_NOT_ALLOWED, f"{problem}, and run `diff` again.")
