"""A class's credential: a secret that user code can use with certain hosts, and never sees."""

from pydantic import ConfigDict, Field

from witnessbox.api.base import Model, ObjectName, rules
from witnessbox.api.patterns import HEADER, KEY, VARIABLE
from witnessbox.api.sandbox_spec import CredentialName, EgressRule, Port


class CredentialSource(Model):
    name: ObjectName
    """Name of a Secret in the release's namespace. The chart's credentials.secretNames must list it."""
    key: str = Field(max_length=253, pattern=KEY)
    """The key that holds the value, which is from 8 to 8,192 printable ASCII characters."""


class CredentialHost(EgressRule):
    model_config = ConfigDict(
        json_schema_extra=rules(("!self.host.contains('*')", "a credential's host cannot have a wildcard; list each"))
    )

    host: str = Field(min_length=1, max_length=253)
    """A host name or an IP address, without a wildcard. It need not be in limits.egress."""
    ports: list[Port] | None = Field(None, min_length=1, max_length=16)
    """TCP ports. Default: 443, and with allowPlainHTTP also 80."""
    allow_plain_http: bool | None = Field(None, alias="allowPlainHTTP")
    """Lets the value travel to this host unencrypted. Default: false."""


class Credential(Model):
    name: CredentialName
    """The name by which a sandbox or a setup step asks for it. Unique in the list."""
    secret_key_ref: CredentialSource
    """Where the gateways read the value."""
    env: str = Field(max_length=253, pattern=VARIABLE)
    """The variable in which user code finds the placeholder."""
    hosts: list[CredentialHost] = Field(min_length=1, max_length=16)
    """The requests that get the value. A sandbox that has the credential may make them."""
    header: str | None = Field(None, max_length=64, pattern=HEADER)
    """The one header in which the placeholder is replaced, also inside Basic authentication. Default: Authorization."""
    ca_bundle: str | None = Field(None, max_length=16384)
    """PEM certificates against which its hosts are verified, in place of the usual ones. Default: the public
    authorities and the chart's egress.caBundle."""
