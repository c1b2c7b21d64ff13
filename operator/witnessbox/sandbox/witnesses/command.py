"""Computes the digest that identifies a witness, and the command that runs it."""

import hashlib
import json
import os

from witnessbox.wire.messages.core import Cause, Failed
from witnessbox.wire.messages.job import Witness
from witnessbox.wire.shared.pod_layout import TMP_FOLDERS

# Each language's interpreter, and the extension of its script files.
LANGUAGES = {"python": ("python3", ".py"), "node": ("node", ".js"), "bash": ("bash", ".sh"), "shell": ("sh", ".sh")}
# Users pin these digests in their gates, so never change this list or its order.
_DIGEST_FIELDS = ("name", "capsule", "command", "language", "code", "entrypoint", "args", "env", "stdin", "workdir")


def digest_of(witness: Witness) -> str:
    """Return the SHA-256 of the fields that determine what the witness does."""
    # Include the JUnit path if there is one, because a report can turn a PASS into a SKIP.
    identity = [*(getattr(witness, name) for name in _DIGEST_FIELDS), *filter(None, [witness.junit])]
    if witness.is_background:  # Such a step passes without exiting.
        identity.append({"background": True, "readyPort": witness.ready_port})
    return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()


def command_of(witness: Witness) -> list[str]:
    """Return the arguments that run the witness. For a script, first write its code to a temporary file."""
    if witness.defect:
        raise Failed(Cause.CANNOT_START, witness.defect)
    if witness.command and not witness.command[0]:
        raise Failed(Cause.CANNOT_START, "Its command begins with an empty word. Put the program's name first.")
    return witness.command or _script_command(witness)


def _script_command(witness: Witness) -> list[str]:
    if witness.language not in LANGUAGES:
        stated = f"Its language {witness.language!r:.40} is unknown" if witness.language else "It has no language"
        raise Failed(Cause.CANNOT_START, f"{stated}. Use one of: {', '.join(LANGUAGES)}.")
    if not witness.code:
        raise Failed(Cause.CANNOT_START, "It has no code. Give it `code` or `code_ref`.")
    interpreter, extension = LANGUAGES[witness.language]
    path = f"{TMP_FOLDERS[0]}/witness-{os.urandom(4).hex()}{extension}"
    with open(path, "xb") as script:
        # Remove the byte order mark and the CRLF line endings of Windows editors, which break shells.
        script.write(witness.code.removeprefix("\ufeff").replace("\r\n", "\n").encode())
    return [witness.entrypoint or interpreter, path, *witness.args]
