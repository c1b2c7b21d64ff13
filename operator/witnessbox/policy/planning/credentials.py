"""Which of its class's credentials a sandbox gets, and what its pod and the gateways are told of them."""

from collections.abc import Iterable, Iterator

from witnessbox.api.credential import Credential, CredentialHost
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Defaults, SandboxClassSpec
from witnessbox.api.sandbox_spec import DEFAULT_PORTS
from witnessbox.policy.digests import sha256
from witnessbox.policy.errors import Requeue, TerminalError
from witnessbox.policy.network import egress
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.messages.gateway import Injection, Offer

_TLS_PORTS = [443]
_RETRY_SECONDS = 30  # A new Offer wakes the resource sooner.
# The gateway writes or drops these itself.
_RESERVED_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "upgrade", "proxy-authorization"}


def granted(request: SpecView, sandbox_class: SandboxClassSpec, offer: Offer | None) -> list[str]:
    """The sandbox's own credentials, without those that are missing here and that a witness is deferred for."""
    required = {name for each in request.witnesses if each.requires for name in each.requires.credentials or ()}
    present = {each.name for each in sandbox_class.credentials or () if not offer or _source(each) in offer.sources}
    return sorted(set(request.credentials(sandbox_class.defaults or Defaults())) - (required - present))


def check(plan: Plan) -> None:
    """Raises TerminalError for a credential that the class lacks or defines wrongly, or whose variable is taken."""
    request, defined = SpecView.of(plan.owner), _defined(plan)
    for field, names in _lists(plan):
        holders = {each.name: f"{request.field}.env" for each in plan.env}
        for name in sorted({*(plan.frozen.credentials or ()), *names}):
            if (credential := defined.get(name)) is None:
                raise TerminalError(
                    Reason.LIMIT_EXCEEDED,
                    f'{field}: class "{request.class_name}" has no credential {name}. Choose one of its credentials '
                    f"({', '.join(defined) or 'none'}), or ask an administrator to add it.",
                )
            if holder := holders.get(credential.env):
                message = f"{field}: the credential {name} sets {credential.env}, and so does {holder}. Remove one."
                raise TerminalError(Reason.INVALID_SPEC, message)
            holders[credential.env] = f"the credential {name}"
            if _injection(plan, credential, None).header in _RESERVED_HEADERS:
                message = f"{field}: {name} cannot travel in {credential.header}. Ask an administrator to correct it."
                raise TerminalError(Reason.INVALID_SPEC, message)


def require_offer(plan: Plan, offer: Offer | None) -> None:
    """Raises Requeue while the gateways cannot do what the plan needs."""
    if not needs_proxy_ca(plan):
        return
    if not (offer and offer.authorities):
        raise Requeue(
            Reason.GATEWAY_UNAVAILABLE,
            "Credentials, methods and paths need a gateway that has the proxy's CA. Wait for an upgrade to end, or "
            "ask an administrator to read the gateways' logs.",
            _RETRY_SECONDS,
        )
    for credential in all_of(plan):
        if _source(credential) not in offer.sources:
            source = credential.secret_key_ref
            raise Requeue(
                Reason.CREDENTIAL_UNAVAILABLE,
                f"The gateways have no value for the credential {credential.name}. Ask an administrator to put one "
                f"into the key {source.key} of the Secret {source.name}, and to list that in the chart's "
                "credentials.secretNames.",
                _RETRY_SECONDS,
            )


def needs_proxy_ca(plan: Plan) -> bool:
    """Whether the gateway may decrypt one of the sandbox's connections."""
    steps = (each for step in SpecView.of(plan.owner).setup for each in step.egress or ())
    rules = [*(plan.frozen.egress or ()), *(plan.owner.status.egress or ())]
    has_limits = any(each.methods or each.paths for each in rules) or any(each.methods or each.paths for each in steps)
    return has_limits or any(names for _, names in _lists(plan))


def proxy_ca(plan: Plan, offer: Offer | None) -> str | None:
    """A sandbox keeps its CA for as long as the gateways have it, because a running program reads its trust once."""
    trusted = plan.owner.status.proxy_ca
    if offer and offer.authorities and trusted not in offer.authorities and needs_proxy_ca(plan):
        return offer.authorities[-1]
    return trusted


def all_of(plan: Plan) -> list[Credential]:
    """The credentials of the sandbox and of its setup steps."""
    names = {name for _, listed in _lists(plan) for name in listed}
    return [each for each in _defined(plan).values() if each.name in names]


def injections(plan: Plan, names: Iterable[str] | None, step: int | None = None) -> list[Injection]:
    return [_injection(plan, _defined(plan)[name], step) for name in sorted(set(names or ()))]


def placeholders(plan: Plan, names: Iterable[str] | None, step: int | None = None) -> dict[str, str]:
    """The placeholders by their variables."""
    return {_defined(plan)[name].env: _placeholder(plan, name, step) for name in names or ()}


def destinations(plan: Plan, names: Iterable[str] | None) -> list[Rule]:
    return egress.destinations(rule for each in injections(plan, names) for rule in each.rules)


def _injection(plan: Plan, credential: Credential, step: int | None) -> Injection:
    def rule_of(host: CredentialHost) -> Rule:
        field = f"the hosts of the class's credential {credential.name}"
        return egress.rule_of(host, field, DEFAULT_PORTS if host.allow_plain_http else _TLS_PORTS)

    return Injection(
        name=credential.name,
        placeholder=_placeholder(plan, credential.name, step),
        source=_source(credential),
        header=(credential.header or "Authorization").lower(),
        rules=list(map(rule_of, credential.hosts)),
        plain_rules=[rule_of(each) for each in credential.hosts if each.allow_plain_http],
        ca_bundle=credential.ca_bundle or "",
    )


def _placeholder(plan: Plan, name: str, step: int | None) -> str:
    """It need not be secret, as a gateway replaces it only for this sandbox. It stays the same across a suspension."""
    return f"witnessbox-placeholder-{sha256(f'{plan.owner.metadata.uid}/{step}/{name}')[:24]}"


def _source(credential: Credential) -> str:
    return f"{credential.secret_key_ref.name}/{credential.secret_key_ref.key}"


def _defined(plan: Plan) -> dict[str, Credential]:
    return {each.name: each for each in plan.sandbox_class.credentials or ()}


def _lists(plan: Plan) -> Iterator[tuple[str, list[str]]]:
    request = SpecView.of(plan.owner)
    yield f"{request.field}.credentials", plan.frozen.credentials or []
    for index, step in enumerate(request.setup):
        yield f"spec.setup[{index}].credentials", step.credentials or []
