"""The environment of user code. None of it is ever the supervisor's own."""

import os

from witnessbox.wire.layout import HOME, POD_UID_VARIABLE, WORK
from witnessbox.wire.messages import Cause, Failed, Start

_MAX_VALUE_BYTES = 128 * 1024 - 512  # The kernel's limit for one variable, less room for its name.
_LOOPBACK = "localhost,127.0.0.1,::1"


def base_environment(job: Start) -> dict[str, str]:
    """The image's variables, and what a uid with no passwd entry and a pod with no network need."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("KUBERNETES_") and name != POD_UID_VARIABLE
    }
    proxies = {"http_proxy": job.proxy_url, "https_proxy": job.proxy_url, "no_proxy": _LOOPBACK}
    return {
        **inherited,
        **proxies,
        **{name.upper(): value for name, value in proxies.items()},
        "HOME": HOME,
        "USER": "sandbox",
        # Root owns /work, and git distrusts a repository that is someone else's.
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": WORK,
    }


def given_environment(job: Start) -> dict[str, str]:
    """The resource's `env`. Values from Secrets and ConfigMaps come as files, to keep them off the container."""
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
