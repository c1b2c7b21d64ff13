"""Recognises the errors of programs that expect to be root, and says what to do instead."""

import re

NEVER_ROOT = "A sandbox is never root, so install system packages when you build the image."
ROOT_PROGRAMS = ("sudo", "su", "doas")

_HINTS = (
    (
        r"are you root\?|requires superuser privilege|superuser privileges|must be (run as )?root|need to be root"
        r"|\b(sudo|doas): |\bsu: (Authentication failure|must be suid)|/var/lib/(apt|dpkg)/|Unable to lock database",
        NEVER_ROOT,
    ),
    (
        r"Read-only file system|EROFS",
        "It wrote to a read-only folder. List that in writableImagePaths, or in workspace.writablePaths.",
    ),
)


def root_hint(stderr: str) -> str:
    """Return advice for a program that failed with this error output, or an empty string."""
    return next((hint for sign, hint in _HINTS if re.search(sign, stderr[-2000:])), "")
