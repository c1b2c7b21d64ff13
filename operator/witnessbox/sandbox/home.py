"""Makes the home folder, with the settings that a developer's own would have. User code may change all of them."""

import os
import shlex

from witnessbox.sandbox.environment import image_path
from witnessbox.wire.shared.pod_layout import HOME, USER

# git distrusts a repository that is someone else's, as one in the image is. Here there is nobody else.
_GIT_CONFIG = f"""[user]
\tname = Sandbox
\temail = {USER}@witnessbox.invalid
[core]
\tpager = cat
[safe]
\tdirectory = *
"""


def make_home() -> None:
    files = {
        ".gitconfig": _GIT_CONFIG,
        # The check for updates would be audited as a blocked connection.
        ".npmrc": f"prefix={HOME}/.local\nupdate-notifier=false\n",
        # In a login shell, /etc/profile has replaced PATH by now.
        ".profile": f'export PATH="$PATH":{shlex.quote(image_path())}:"$HOME/.local/bin"\n',
    }
    os.makedirs(HOME, exist_ok=True)
    for name, text in files.items():
        with open(f"{HOME}/{name}", "wb") as file:
            file.write(os.fsencode(text))
