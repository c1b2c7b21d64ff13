"""Fetches a workspace's commit, with the history, refs and submodules that were asked for, and checks it out."""

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from witnessbox.sandbox.workspace import git
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.fill import Clone

_FETCHED = "refs/witnessbox/fetched"
# A change identifies files by their blob ids, so git must check out each blob's exact bytes. These attributes turn off
# line-ending conversion and all filters.
_NO_CONVERSIONS = "* -text -ident !eol !filter !working-tree-encoding\n"
_REDIRECT = re.compile(r"returned error: 30[12378]")
_REDIRECT_ADVICE = (
    "The server redirects that URL, and a redirect is not followed with a credential. Set the URL to the redirect's "
    "target, which `git ls-remote` prints."
)
_CONVERTED = (":(attr:eol=crlf)", ":(attr:ident)")
_ENCODED = ":(exclude,attr:!working-tree-encoding)"
_SUBMODULE_ADVICE = "A submodule must be on the repository's own host or on one in egress, and be served over HTTP."


@dataclass(frozen=True)
class Checkout:
    tree: str  # The path of the work tree.
    commit: str
    clone: Clone  # With the URL that served the commit.
    differences: tuple[str, ...] = ()  # From what git would give a developer, in sentences.
    # What a check has changed in the work tree.
    change: str | None = None
    trusted_commit: str | None = None
    absent_trusted_paths: tuple[str, ...] = ()


def check_out(clone: Clone, folder: str, max_bytes: int, *, for_patch: bool = False) -> Checkout:
    """Make a checkout inside `folder`. Set `for_patch` if a change will be applied to it."""
    tree, is_verbatim = os.path.join(folder, git.TREE), bool(clone.push_branch or for_patch)
    depth = [f"--depth={clone.depth}"] if clone.depth else []

    def run(*arguments: str, advice: str = "Check the URL, the refs and the Secret.") -> None:
        try:
            git.run(clone, folder, max_bytes, *arguments)
        except subprocess.CalledProcessError as error:
            advice = _REDIRECT_ADVICE if _REDIRECT.search(error.output) else advice
            message = f"{clone.ref} of {clone.url} cannot be fetched. {advice} git says: {error.output}"
            raise Failed(Cause.CLONE_FAILED, message) from None

    def fetch() -> None:
        # One fetch for all refs, because a second one could cut the history that the first has brought.
        run("fetch", "--quiet", *depth, "--no-tags", "--no-recurse-submodules", "--", clone.url, *refspecs(clone))

    os.mkdir(tree)
    run("init", "--quiet", "--template=")
    try:
        fetch()
    except Failed as refusal:
        url = clone.url.rstrip("/")
        if url.endswith(".git") or not urlsplit(url).path or not _REDIRECT.search(refusal.failure.message):
            raise
        # GitLab redirects to the same URL with .git added. That URL is built here, and not taken from the server, so
        # the credential stays with its host.
        clone = replace(clone, url=f"{url}.git")
        try:
            fetch()
        except Failed as second:
            message = f"{refusal.failure.message} Then {second.failure.message}"
            raise Failed(second.failure.cause, message) from None
    run("remote", "add", "--", "origin", clone.url)
    run("read-tree", _FETCHED)  # The attributes must be read before they are overridden.
    unconverted, pointers = _converted(clone, folder) if is_verbatim else [], _pointers(clone, folder, b"")
    if is_verbatim:
        os.makedirs(os.path.join(tree, ".git/info"), exist_ok=True)
        with open(os.path.join(tree, ".git/info/attributes"), "w") as attributes:
            attributes.write(_NO_CONVERSIONS)
    run("checkout", "--quiet", "--force", "--detach", _FETCHED)
    run("update-ref", "-d", _FETCHED)
    if clone.with_submodules:
        run("submodule", "--quiet", "update", "--init", "--recursive", "--checkout", *depth, advice=_SUBMODULE_ADVICE)
    with open(os.path.join(tree, ".git/HEAD")) as head:
        return Checkout(tree, head.read().strip(), clone, tuple(_differences(clone, folder, unconverted, pointers)))


def refspecs(clone: Clone) -> list[str]:
    """Return what to fetch, and where to put it: a branch under origin, and any other ref under its own name."""
    full = [ref if ref.startswith("refs/") else f"refs/heads/{ref}" for ref in clone.refs]
    full += ["refs/tags/*"] if clone.with_tags else []
    further = (f"+{ref}:{re.sub('^refs/heads/', 'refs/remotes/origin/', ref)}" for ref in full)
    return [f"+{clone.ref}:{_FETCHED}", *further]


def _converted(clone: Clone, folder: str) -> list[bytes]:
    """Return the files whose attributes ask for other bytes in the work tree than in the commit."""
    return sorted({*git.list_files(clone, folder, *_CONVERTED), *git.list_files(clone, folder, _ENCODED)})


def _differences(clone: Clone, folder: str, unconverted: list[bytes], pointers: list[bytes]) -> Iterator[str]:
    links = _submodules(clone, folder, b"")
    if links and not clone.with_submodules:
        yield f"Submodules are empty folders: {_some(links)}. Set submodules: true to fetch them."
    while links and clone.with_submodules:
        pointers = [*pointers, *_pointers(clone, folder, module := links.pop())]
        links += _submodules(clone, folder, module)
    if pointers:
        yield f"Git LFS is not run, so its files hold their pointers: {_some(pointers)}."
    if unconverted:
        yield (
            "A change is made on the bytes that are committed, so the attributes eol, ident and "
            f"working-tree-encoding were not applied: {_some(unconverted)}."
        )


def _pointers(clone: Clone, folder: str, module: bytes) -> list[bytes]:
    return [os.path.join(module, each) for each in git.list_files(clone, folder, ":(attr:filter=lfs)", module=module)]


def _submodules(clone: Clone, folder: str, module: bytes) -> list[bytes]:
    entries = (each.partition(b"\t") for each in git.list_files(clone, folder, "--stage", module=module))
    # In the empty folder of a submodule that was not fetched, git lists that submodule itself, as "./".
    return [os.path.join(module, path) for entry, _, path in entries if entry.startswith(b"160000 ") and path != b"./"]


def _some(paths: list[bytes]) -> str:
    first = repr(paths[0].decode(errors="replace")[:100])
    return f"{first} and {len(paths) - 1:,} more" if paths[1:] else first
