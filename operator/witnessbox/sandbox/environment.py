"""Builds the environment of user code. These variables are never set in the supervisor itself."""

import os

from witnessbox.sandbox.trust import trust
from witnessbox.wire.messages.core import Cause, Failed, Proxy
from witnessbox.wire.messages.job import Start
from witnessbox.wire.shared.pod_layout import POD_UID_VARIABLE, SCRATCH, USAGE_PORT, USER

_MAX_VALUE_BYTES = 128 * 1024 - 512  # The kernel's limit for one variable, less room for its name.
# The proxy passes back what a client sends it in spite of these. Never add [::1], on which httpx crashes.
_LOOPBACK = "localhost,127.0.0.1,::1,.localhost,0.0.0.0,127.0.0.0/8"


def proxy_environment(proxy: Proxy, folder: str, no_proxy: str) -> dict[str, str]:
    """The variables that make curl, git, pip and others use the proxy. An extra CA is written into `folder`."""
    env = {"http_proxy": proxy.url, "https_proxy": proxy.url, "no_proxy": no_proxy}
    env |= {name.upper(): value for name, value in env.items()}
    env["GIT_HTTP_PROXY_AUTHMETHOD"] = "basic"  # Otherwise git first tries without the credential, which is logged.
    env["NODE_USE_ENV_PROXY"] = "1"
    return env | (trust(proxy.ca_bundle, folder) if proxy.ca_bundle else {})


def image_path() -> str:
    return os.environ.get("PATH", os.defpath)


def base_environment(job: Start, pod_address: str, home: str) -> dict[str, str]:
    """The image's variables, those that a login would set, and those of the proxy."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KUBERNETES_") and name != POD_UID_VARIABLE
    }
    return {
        **inherited,
        **proxy_environment(job.proxy, SCRATCH, ",".join(filter(None, (_LOOPBACK, os.uname().nodename, pod_address)))),
        "HOME": home,
        "USER": USER,
        "LOGNAME": USER,
        "WITNESSBOX_USAGE_URL": f"http://127.0.0.1:{USAGE_PORT}/",
        "PATH": f"{image_path()}:{home}/.local/bin",
        # `pip install` can write only to HOME and to private copies, so it cannot break system packages.
        "PIP_BREAK_SYSTEM_PACKAGES": "1",
        "PIP_DISABLE_PIP_VERSION_CHECK": "1",  # The check would be audited as a blocked connection.
        # ~/.gitconfig says this too, so that it takes both another HOME and another GIT_CONFIG_COUNT to undo it.
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": "*",
    }


def given_environment(job: Start) -> dict[str, str]:
    """The resource's `env`. Values from Secrets and ConfigMaps come as files, not as container variables."""
    env = dict(job.env)
    for name, path in job.env_files.items():
        try:
            with open(path, "rb") as file:
                value = file.read(_MAX_VALUE_BYTES + 1)
        except FileNotFoundError:
            continue  # An optional key. The kubelet does not start a pod that lacks a required one.
        if b"\0" in value or len(value) > _MAX_VALUE_BYTES:
            raise Failed(
                Cause.INVALID_ENVIRONMENT,
                f"env {name}: a variable cannot hold a NUL byte or more than {_MAX_VALUE_BYTES:,} bytes. "
                "Store the value as base64, or in a volume.",
            )
        env[name] = os.fsdecode(value)
    return env
