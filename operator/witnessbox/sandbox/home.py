"""Makes the home folder, with the settings that a developer's own would have. User code may change all of them."""

import os
import shlex
from contextlib import suppress

from witnessbox.sandbox.environment import image_path
from witnessbox.wire.messages.job import Start
from witnessbox.wire.shared.pod_layout import HOME, SCRATCH, USER, contains

# git distrusts a repository that is someone else's, as one in the image is. Here there is nobody else.
_GIT_CONFIG = f"""[user]
\tname = Sandbox
\temail = {USER}@witnessbox.invalid
[core]
\tpager = cat
[safe]
\tdirectory = *
"""
_PROFILE = """# /etc/profile has replaced PATH. Put back what it dropped, and leave what it added.
for folder in {folders}; do
    case ":$PATH:" in *":$folder:"*) ;; *) PATH="$folder:$PATH" ;; esac
done
unset folder
export PATH="$PATH:$HOME/.local/bin"
"""


def make_home(job: Start) -> None:
    """Another HOME in `env` gets the files too, if it is in /scratch. Elsewhere they could end up in a change."""
    folders = filter(None, reversed(job.env.get("PATH", image_path()).split(":")))
    files = {
        ".gitconfig": _GIT_CONFIG,
        # The check for updates would be audited as a blocked connection.
        ".npmrc": "prefix=${HOME}/.local\nupdate-notifier=false\n",
        ".profile": _PROFILE.format(folders=shlex.join(folders)),
    }
    _write(HOME, files)
    if contains(SCRATCH, given := os.path.normpath(job.env.get("HOME", "/"))):
        with suppress(OSError, ValueError):  # It is not a usable path, and programs will say so.
            _write(given, files)


def _write(home: str, files: dict[str, str]) -> None:
    os.makedirs(home, exist_ok=True)
    for name, text in files.items():
        with open(f"{home}/{name}", "wb") as file:
            file.write(os.fsencode(text))
