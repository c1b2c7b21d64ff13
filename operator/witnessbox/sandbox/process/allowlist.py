"""Checks a command against the sandbox's allowedCommands."""

import os
from collections.abc import Mapping, Sequence

from witnessbox.sandbox.process import executables
from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.shared.pod_layout import WORK, contains

_LOADER_VARIABLES = ("LD_PRELOAD", "LD_AUDIT", "LD_LIBRARY_PATH")


class Allowlist:
    """The entries of allowedCommands. Each is a program, and optionally the first arguments that it must have.

    A name without a slash means the program of that name in the image. It is looked up in `image_path`, the image's own
    PATH, and never in a PATH that user code has set.
    """

    def __init__(self, entries: Sequence[str], image_path: str, workdir: str, writable: Sequence[str]) -> None:
        self._entries = [entry.split() for entry in entries if entry.split()]
        self._workdir = workdir
        self._user_folders = [WORK, *writable]
        self._folders = [folder for folder in image_path.split(":") if self._is_in_image(folder)]

    def admit(self, argv: Sequence[str], found: str | None, own_env: Mapping[str, str]) -> str | None:
        """Return the path to execute for this command, or raise Failed if the command is not allowed.

        `found` is where the command's own PATH leads, and must be the listed program. The result is the path from the
        allowlist, because user code could redirect a link in `found` after this check. It is None if `found` is.

        `own_env` has the variables that do not come from the image.
        """
        matching = [
            words
            for words in self._entries
            if os.path.basename(words[0]) == os.path.basename(argv[0]) and words[1:] == list(argv[1 : len(words)])
        ]
        if not matching:
            listed = ", ".join(map(" ".join, self._entries)) or "none"
            raise _denial(f"{' '.join(argv)!r:.100} does not begin with any of allowedCommands ({listed:.200}).")
        if name := next((name for name in _LOADER_VARIABLES if name in own_env), None):
            problem = f"{name} would put other code into a program of allowedCommands."
            raise Failed(Cause.COMMAND_DENIED, f"{problem} Leave it out of env, or set it in the image.")
        if found is None:
            return None
        for words in matching:
            if (path := self._find(words[0])) and _resolve_parent(path) == _resolve_parent(found):
                return path
        raise _denial(
            f"{argv[0]!r:.100} is {found!r:.100} here, which is not the program that allowedCommands means. "
            "A program from outside the image must be listed by its path."
        )

    def executables(self) -> set[str]:
        """Return the files that Landlock must allow to execute: the listed programs, their interpreters and their
        private helpers."""
        listed = {path for words in self._entries if (path := self._find(words[0]))}
        allowed = {each for path in listed for each in executables.with_interpreters(path, self._folders)}
        folders = (each for path in listed if self._is_in_image(path) for each in executables.helper_folders(path))
        return allowed.union(*map(executables.files_in, filter(self._is_in_image, folders)))

    def _find(self, word: str) -> str | None:
        return executables.find(word, self._folders, self._workdir)

    def _is_in_image(self, path: str) -> bool:
        """Return whether a path belongs to the image, so that user code cannot change it.

        It checks the path as written as well as the resolved path. A link that user code owns could point into the
        image now, and elsewhere later.
        """
        forms = (os.path.normpath(path), os.path.realpath(path))
        return path.startswith("/") and not any(contains(each, form) for form in forms for each in self._user_folders)


def _resolve_parent(path: str) -> str:
    """Resolve the links in a path's folders, but not in its last name.

    BusyBox and Python's virtual environments use the name of the link to decide which program to be.
    """
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _denial(problem: str) -> Failed:
    return Failed(Cause.COMMAND_DENIED, f"{problem} Run a listed command, or use a sandbox that allows this one.")
