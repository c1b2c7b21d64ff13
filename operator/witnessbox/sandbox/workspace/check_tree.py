"""Builds the files that a check runs on: the commit under test, then any approved patch, then the trusted paths."""

import os
import stat
import subprocess
from dataclasses import dataclass, replace

from witnessbox.changes import patch, transaction
from witnessbox.changes.paths import check_paths_allowed
from witnessbox.sandbox.directories import remove
from witnessbox.sandbox.workspace import checkout, git
from witnessbox.sandbox.workspace.checkout import Checkout
from witnessbox.sandbox.workspace.writer import refuse
from witnessbox.wire.messages.fill import Clone, Trusted

_IDENTITY = ("-c", "user.name=Witnessbox", "-c", "user.email=noreply@witnessbox.invalid")


def check_out(clone: Clone, trusted: Trusted | None, text: patch.Text, folder: str, max_bytes: int) -> Checkout:
    """As `checkout.check_out`, with the patch and the trusted paths in place."""
    source, absent, kept = None, tuple[str, ...](), dict[str, str]()
    if trusted:
        # The trusted ref has a checkout of its own, so that no .gitattributes of the other commit can alter its files.
        source = checkout.check_out(replace(clone, ref=trusted.ref), folder, max_bytes)
        places = {path: _place_of(path, source.tree, trusted.ref) for path in trusted.paths}
        absent = tuple(path for path, place in places.items() if not os.path.lexists(place))
        if not text and clone.ref in (trusted.ref, source.commit):
            return replace(source, trusted_commit=source.commit, absent_trusted_paths=absent)
        for number, path in enumerate(places.keys() - absent):
            kept[path] = os.path.join(folder, f"trusted-{number}")
            os.rename(places[path], kept[path])
        remove(source.tree)
    tested = checkout.check_out(clone, folder, max_bytes, for_patch=bool(text))
    if not (trusted or text):
        return tested
    tree = _WorkTree(tested, folder, max_bytes)
    change = tree.apply(text) if text else None
    if trusted:
        tree.put_in_place(trusted.paths, kept)
    tree.commit()
    return replace(tested, change=change, trusted_commit=source.commit if source else None, absent_trusted_paths=absent)


@dataclass(frozen=True)
class _WorkTree:
    """Edits the checkout and its index together, as checks also find files with `git ls-files` or `git archive`."""

    checkout: Checkout
    folder: str
    max_bytes: int

    def apply(self, text: patch.Text) -> str:
        """Apply a patch, and return its digest."""
        check_paths_allowed(changes := patch.parse(text))
        # It is applied from the folder above, so that no file of the repository can be mistaken for the journal.
        transaction.apply(self.folder, [replace(each, path=f"{git.TREE}/{each.path}") for each in changes])
        self._stage([each.path for each in changes if each.old_mode], [each.path for each in changes if each.new_mode])
        return patch.digest_of(text)

    def put_in_place(self, paths: list[str], kept: dict[str, str]) -> None:
        """Remove the paths, and move in those for which `kept` names a replacement."""
        for path in paths:
            remove(place := _place_of(path, self.checkout.tree, self.checkout.clone.ref))
            if path in kept:
                os.makedirs(os.path.dirname(place), exist_ok=True)
                os.rename(kept[path], place)
        self._stage(paths, list(kept))

    def commit(self) -> None:
        """Make a local commit on top of the one under test, unless nothing differs from that."""
        if self._git("write-tree") != self._git("rev-parse", "HEAD^{tree}"):
            self._git(*_IDENTITY, "commit", "--quiet", "--message=The files that the check runs on")

    def _stage(self, removed: list[str], added: list[str]) -> None:
        listing = os.path.join(self.folder, "paths")
        for command, paths in ((("rm", "-rqf", "--cached", "--ignore-unmatch"), removed), (("add", "-f"), added)):
            if paths:
                with open(listing, "wb") as file:
                    file.write(b"\0".join(map(patch.path_bytes, paths)))
                self._git("--literal-pathspecs", *command, f"--pathspec-from-file={listing}", "--pathspec-file-nul")

    def _git(self, *arguments: str) -> str:
        try:
            return git.run(self.checkout.clone, self.folder, self.max_bytes, *arguments)
        except subprocess.CalledProcessError as error:
            refuse(f"The patch or a trusted path does not fit into the commit. git says: {error.output}")


def _place_of(path: str, tree: str, ref: str) -> str:
    """Return the path inside the tree. Refuse one behind a link, as that could make it stand for any other file."""
    for above in patch.folders_above(path):
        if os.path.lexists(place := os.path.join(tree, above)) and not stat.S_ISDIR(os.lstat(place).st_mode):
            refuse(f"{above!r:.200} is a link or a file in {ref}, and a trusted path lies below it. Make it a folder.")
    return os.path.join(tree, path)
