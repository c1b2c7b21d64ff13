"""The messages of the handshake."""

from dataclasses import field
from enum import StrEnum

from witnessbox.wire.messages.core import HINT, Message

PROTOCOL_VERSION = 1


class Role(StrEnum):
    OPERATOR = "operator"
    CLIENT = "client"  # The gateway, on behalf of someone who showed the resource's token.


class Hello(Message):
    """A listener's first message. A client, whose handshake the gateway makes, sends one to get the pod's Welcome."""

    version: int
    pod_uid: str
    nonce: str
    has_key: bool


class Credentials(Message):
    role: Role
    nonce: str
    proof: str
    key: str | None = None
    reads_capabilities: bool = field(default=False, metadata=HINT)  # An older caller refuses a Welcome over 1 KiB.


class Welcome(Message):
    proof: str
    capabilities: list[str] = field(default_factory=list, metadata=HINT)
