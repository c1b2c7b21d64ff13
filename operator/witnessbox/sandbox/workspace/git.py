"""Runs git with the proxy and the credential. This is in the sidecar, so user code never sees that credential."""

import base64
import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from typing import IO
from urllib.parse import urlsplit

from witnessbox.sandbox.directories import disk_usage
from witnessbox.sandbox.environment import proxy_environment
from witnessbox.sandbox.workspace.writer import refuse
from witnessbox.wire.messages.fill import Clone
from witnessbox.wire.shared.pod_layout import GIT_CREDENTIAL

TREE = "tree"  # The name of the folder that holds the checkout.

_USAGE_INTERVAL_SECONDS = 0.25
_SSH_FORMS = ("git@{}:", "ssh://git@{}/")  # How .gitmodules often names a repository on the same server.
# Flaws that old tools left in many well-known repositories, and that git accepts by default. They affect no path.
_HARMLESS_FLAWS = (
    *("zeroPaddedFilemode", "badFilemode", "badTimezone", "badDate", "badDateOverflow", "zeroPaddedDate", "badEmail"),
    *("missingEmail", "badName", "missingNameBeforeEmail", "missingSpaceBeforeDate", "missingSpaceBeforeEmail"),
    *("multipleAuthors", "badTagName", "missingTaggerEntry"),
)


def run(clone: Clone, folder: str, max_bytes: int, *arguments: str) -> str:
    """Run git in the checkout inside `folder`, and return the end of its output. Raise CalledProcessError with that."""
    with tempfile.TemporaryFile(dir=folder) as output:
        command, env = ["git", "-C", os.path.join(folder, TREE), *arguments], git_environment(clone, folder)
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
        _wait_within_disk_limit(process, folder, max_bytes)
        text = redacted_tail(output, clone)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, "git", text)
    return text


def list_files(clone: Clone, folder: str, *arguments: str, module: bytes = b"") -> list[bytes]:
    """Return the entries that `git ls-files` prints with these arguments, in the checkout or in a submodule of it."""
    command = ["git", "-C", os.path.join(folder, TREE, os.fsdecode(module)), "ls-files", "-z", *arguments]
    listing = subprocess.run(command, env=git_environment(clone, folder), capture_output=True, check=True).stdout
    return listing.split(b"\0")[:-1]


def git_environment(clone: Clone, folder: str) -> dict[str, str]:
    """Return the environment for a git command, with the proxy and the credential."""
    # The settings go in the environment, so that the credential is never written into the repository.
    settings = {"init.defaultBranch": "main", "pack.threads": "1", "transfer.fsckObjects": "true", "gc.auto": "0"}
    settings |= {f"fetch.fsck.{flaw}": "ignore" for flaw in _HARMLESS_FLAWS}
    settings["core.hooksPath"] = os.devnull  # Bugs in git have let a submodule plant a hook.
    url = urlsplit(clone.url)
    server = f"{url.scheme}://{url.netloc}/"
    pairs = [(f"url.{server}.insteadOf", form.format(url.hostname)) for form in _SSH_FORMS if clone.with_submodules]
    if header := _authorization_header():
        settings[f"http.{server if clone.with_submodules else clone.url}.extraHeader"] = header
        settings["http.followRedirects"] = "false"  # Git would send the credential on to the redirect's target.
    pairs += settings.items()
    return {
        # With no exception for loopback, a redirect can lead only where the proxy allows.
        **proxy_environment(clone.proxy, folder, no_proxy=""),
        "PATH": os.defpath,
        "HOME": folder,
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_NO_REPLACE_OBJECTS": "1",  # A fetched refs/replace/ could put other files under the commit's id.
        "GIT_ALLOW_PROTOCOL": "http:https",
        "GIT_CONFIG_COUNT": str(len(pairs)),
        **{f"GIT_CONFIG_KEY_{index}": key for index, (key, _) in enumerate(pairs)},
        **{f"GIT_CONFIG_VALUE_{index}": value for index, (_, value) in enumerate(pairs)},
    }


def redacted_tail(output: IO[bytes], clone: Clone) -> str:
    """Return the end of git's output for an error message. Hide the credentials, which a server may echo."""
    output.seek(max(0, output.seek(0, os.SEEK_END) - 2**16))
    text = output.read().decode(errors="replace")
    secrets = [(_authorization_header() or "").rpartition(" ")[2], os.fsdecode(_password())]
    secrets += [urlsplit(url).password or "" for url in (clone.url, clone.proxy.url)]
    for secret in filter(None, secrets):
        text = text.replace(secret, "***")
    return " ".join(text.split())[-500:]


def _wait_within_disk_limit(process: subprocess.Popen[bytes], folder: str, max_bytes: int) -> None:
    """Wait for git to exit. Kill it, and raise Failed, if `folder` grows beyond `max_bytes`."""
    while process.returncode is None:
        with suppress(subprocess.TimeoutExpired):
            process.wait(_USAGE_INTERVAL_SECONDS)
        if process.returncode is None and sum(disk_usage([folder])) > max_bytes:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            refuse(f"The repository takes more than {max_bytes:,} bytes of disk. Raise resources.scratchSize.")


def _authorization_header() -> str | None:
    """Return the HTTP header with the credential from the mounted Secret, or None if there is no Secret."""
    if not os.path.isdir(GIT_CREDENTIAL):
        return None
    if not (password := _password()):
        refuse("The Secret of workspace.git needs the keys `username` and `password`, or the key `token`.")
    return (
        f"Authorization: Basic {base64.b64encode((_read_secret_key('username') or b'git') + b':' + password).decode()}"
    )


def _password() -> bytes:
    return _read_secret_key("password") or _read_secret_key("token")


def _read_secret_key(name: str) -> bytes:
    with suppress(FileNotFoundError), open(os.path.join(GIT_CREDENTIAL, name), "rb") as file:
        return file.read().strip()  # `echo` and editors add a newline.
    return b""
