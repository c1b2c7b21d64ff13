"""The gateway's configuration."""

import ssl
from pathlib import Path
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    HttpUrl,
    IPvAnyNetwork,
    NonNegativeInt,
    PositiveInt,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import SettingsConfigDict

from witnessbox.api import names
from witnessbox.api.base import Duration, Quantity, amount, seconds
from witnessbox.policy.network.hosts import normalise_pattern
from witnessbox.serving.process import ServerSettings

_MIN_DEFAULT_CONNECTIONS = 768  # One namespace's half of these, all stalled, fits into the default 1Gi.
_DEFAULT_BUSY_SANDBOXES = 6
_SOCKET_BUFFER_BYTES = range(128 * 2**10, 2**30 + 1)


class GatewaySettings(ServerSettings):
    # Errors do not show the input, which may be a password.
    model_config = SettingsConfigDict(env_ignore_empty=True, hide_input_in_errors=True)

    api_port: PositiveInt = names.GATEWAY_API_PORT
    pod_ips: str = ""  # With commas between them, as the downward API gives them.
    upstream_proxy: HttpUrl | None = None
    upstream_username: str | None = None
    upstream_password: SecretStr = SecretStr("")
    no_proxy: tuple[Annotated[str, AfterValidator(normalise_pattern)], ...] = ()
    ca_file: Path | None = None
    credential_secrets: tuple[str, ...] = ()
    ca_secret: str = ""  # Empty means that the gateways make the proxy's CA.
    denied_ranges: tuple[IPvAnyNetwork, ...] = ()
    cluster_ranges: tuple[IPvAnyNetwork, ...] = ()
    may_list_services: bool = True
    max_connections_per_sandbox: PositiveInt = 128
    max_connections: NonNegativeInt = 0
    socket_buffer_size: Quantity = "512Ki"
    idle_timeout: Duration = "5m"

    @property
    def pod_addresses(self) -> list[str]:
        return self.pod_ips.split(",") if self.pod_ips else []

    @property
    def connection_limit(self) -> int:
        """The default grows with the limit for each sandbox, so that raising that one alone has its effect."""
        default = max(_DEFAULT_BUSY_SANDBOXES * self.max_connections_per_sandbox, _MIN_DEFAULT_CONNECTIONS)
        return self.max_connections or default

    @property
    def socket_buffer_bytes(self) -> int:
        return int(amount(self.socket_buffer_size))

    def tls_context(self) -> ssl.SSLContext:
        """Returns a context that trusts the system's certificate authorities and the chart's egress.caBundle."""
        context = ssl.create_default_context()
        if self.ca_file and self.ca_file.read_bytes().strip():
            context.load_verify_locations(self.ca_file)
        return context

    @field_validator("upstream_proxy")
    @classmethod
    def _has_only_host_and_port(cls, url: HttpUrl | None) -> HttpUrl | None:
        if url and (url.username or url.password):
            raise ValueError("put the credential in the Secret that egress.upstreamProxySecret names, not in the URL")
        if url and (url.path not in (None, "/") or url.query or url.fragment):
            raise ValueError("write http://HOST:PORT or https://HOST:PORT, with no path")
        return url

    @field_validator("idle_timeout")
    @classmethod
    def _is_positive(cls, duration: str) -> str:
        if not seconds(duration):
            raise ValueError("must be longer than zero")
        return duration

    @field_validator("socket_buffer_size")
    @classmethod
    def _is_a_usable_size(cls, size: int | str) -> int | str:
        if int(amount(size)) not in _SOCKET_BUFFER_BYTES:
            raise ValueError("must be from 128Ki to 1Gi")
        return size

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.upstream_username and not self.upstream_proxy:
            raise ValueError("egress.upstreamProxySecret needs egress.upstreamProxy")
        try:
            self.tls_context()
        except OSError as error:
            raise ValueError(f"egress.caBundle must be certificates in PEM form: {error}") from error
        return self
