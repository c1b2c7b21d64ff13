"""The proxy's possible decisions about a request, and the HTTP responses that report them."""

from enum import StrEnum
from http import HTTPStatus

from witnessbox.wire.messages.core import Action
from witnessbox.wire.shared.event_buffer import RequestFacts


class Decision(StrEnum):
    """Why a request was allowed or blocked. The value is the reason in its audit event."""

    RULE_MATCHED = "RuleMatched"
    CREDENTIAL_USED = "CredentialUsed"
    ECHO = "Echo"
    OWN_SERVER = "OwnServer"
    NAME_NOT_RESOLVED = "NameNotResolved"
    UNREACHABLE = "Unreachable"

    HOST_NOT_ALLOWED = "HostNotAllowed"
    PORT_NOT_ALLOWED = "PortNotAllowed"
    REQUEST_NOT_ALLOWED = "RequestNotAllowed"
    HOST_HEADER_MISMATCH = "HostHeaderMismatch"
    CERTIFICATE_NOT_TRUSTED = "CertificateNotTrusted"
    CREDENTIAL_UNAVAILABLE = "CredentialUnavailable"
    ANSWER_UNREADABLE = "AnswerUnreadable"
    ADDRESS_NOT_ALLOWED = "AddressNotAllowed"
    ADDRESS_UNKNOWN = "AddressUnknown"
    CLUSTER_ADDRESSES_UNKNOWN = "ClusterAddressesUnknown"
    UPSTREAM_REFUSED = "UpstreamRefused"
    SERVER_NAME_MISMATCH = "ServerNameMismatch"
    SERVER_NAME_MISSING = "ServerNameMissing"
    INVALID_TLS = "InvalidTLS"
    REVOKED = "Revoked"
    NO_CREDENTIAL = "NoCredential"
    UNKNOWN_SANDBOX = "UnknownSandbox"
    SANDBOX_ENDED = "SandboxEnded"
    INVALID_HOST = "InvalidHost"
    MALFORMED_REQUEST = "MalformedRequest"
    REQUEST_TOO_LARGE = "RequestTooLarge"
    REQUEST_TIMEOUT = "RequestTimeout"
    TOO_MANY_CONNECTIONS = "TooManyConnections"
    GATEWAY_BUSY = "GatewayBusy"
    INTERNAL_ERROR = "InternalError"

    @property
    def action(self) -> Action:
        return Action.ALLOWED if self in _ALLOWED else Action.BLOCKED


# A request to an allowed host that is down counts as ALLOWED, because the proxy did not block it.
_ALLOWED = {
    Decision.RULE_MATCHED,
    Decision.CREDENTIAL_USED,
    Decision.ECHO,
    Decision.OWN_SERVER,
    Decision.NAME_NOT_RESOLVED,
    Decision.UNREACHABLE,
}
_STATUS = {
    Decision.NAME_NOT_RESOLVED: HTTPStatus.BAD_GATEWAY,
    Decision.UNREACHABLE: HTTPStatus.BAD_GATEWAY,
    Decision.UPSTREAM_REFUSED: HTTPStatus.BAD_GATEWAY,
    Decision.CERTIFICATE_NOT_TRUSTED: HTTPStatus.BAD_GATEWAY,
    Decision.ANSWER_UNREADABLE: HTTPStatus.BAD_GATEWAY,
    Decision.CREDENTIAL_UNAVAILABLE: HTTPStatus.SERVICE_UNAVAILABLE,
    Decision.NO_CREDENTIAL: HTTPStatus.PROXY_AUTHENTICATION_REQUIRED,
    Decision.UNKNOWN_SANDBOX: HTTPStatus.SERVICE_UNAVAILABLE,
    Decision.CLUSTER_ADDRESSES_UNKNOWN: HTTPStatus.SERVICE_UNAVAILABLE,
    Decision.MALFORMED_REQUEST: HTTPStatus.BAD_REQUEST,
    Decision.REQUEST_TOO_LARGE: HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE,
    Decision.REQUEST_TIMEOUT: HTTPStatus.REQUEST_TIMEOUT,
    Decision.TOO_MANY_CONNECTIONS: HTTPStatus.TOO_MANY_REQUESTS,
    Decision.GATEWAY_BUSY: HTTPStatus.TOO_MANY_REQUESTS,
    Decision.INTERNAL_ERROR: HTTPStatus.INTERNAL_SERVER_ERROR,
}


class Refusal(Exception):
    """The proxy will not or cannot serve a request. The message goes to the client, and is never logged."""

    def __init__(
        self, decision: Decision, message: str = "", *, subject: str | None = None, request: RequestFacts | None = None
    ) -> None:
        super().__init__(message)
        self.decision = decision
        self.subject = subject
        self.request = request

    def response(self) -> bytes:
        return response(_STATUS.get(self.decision, HTTPStatus.FORBIDDEN), f"{self} ({self.decision})")


def response(status: HTTPStatus, text: str) -> bytes:
    body = f"Witnessbox: {text}\n".encode()
    lines = [
        f"HTTP/1.1 {status.value} {status.phrase}",
        "Content-Type: text/plain; charset=utf-8",
        f"Content-Length: {len(body)}",
        "Connection: close",
    ]
    if status is HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
        lines.append('Proxy-Authenticate: Basic realm="witnessbox"')
    return "\r\n".join([*lines, "", ""]).encode() + body
