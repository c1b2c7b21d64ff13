"""Checks what a tenant asks for against what the class allows."""

import ipaddress
import json
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from pydantic.alias_generators import to_camel

from witnessbox.api import names
from witnessbox.api.base import amount, seconds
from witnessbox.api.owner import Owner
from witnessbox.api.reasons import Reason
from witnessbox.api.sandbox_class import Limits, SandboxClass
from witnessbox.api.sandbox_spec import Resources, SandboxContents
from witnessbox.policy.errors import TerminalError
from witnessbox.policy.network import egress, hosts
from witnessbox.policy.network.label_selectors import selects
from witnessbox.policy.planning import allowed_commands
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.wire.messages.core import Rule
from witnessbox.wire.shared.text_size import stored_size

DEFAULT_MAX_TTL = "24h"
# etcd stores at most 1.5 MiB for one object, and the status with its results must fit too.
MAX_SPEC_BYTES = 512 * 1024


def check_allowed(
    request: SpecView, sandbox_class: SandboxClass, labels: Mapping[str, str], default_image: str
) -> None:
    """Raises TerminalError if the namespace, which has `labels`, may not use the class, or the spec exceeds a limit."""
    name, selector = sandbox_class.metadata.name, sandbox_class.spec.namespace_selector
    if selector and not selects(selector, labels):
        raise TerminalError(
            Reason.CLASS_NOT_ALLOWED,
            f'{request.field}.sandboxClassName: class "{name}" is only for namespaces that match '
            f"{json.dumps(selector.to_json())}. Choose another class, or ask an administrator to label the namespace.",
        )
    limits = sandbox_class.spec.limits or Limits()
    for listed in limits.private_ranges or ():
        try:
            ipaddress.ip_network(listed)
        except ValueError as error:
            message = f'limits.privateRanges of class "{name}": {error}. Ask an administrator to correct it.'
            raise TerminalError(Reason.INVALID_SPEC, message) from error
    for field, wanted, limit in _excesses(request, limits, default_image):
        raise TerminalError(
            Reason.LIMIT_EXCEEDED,
            f'{field}: class "{name}" does not allow {wanted}. Stay within its {limit}, or ask an administrator to '
            "change that.",
        )


def check_requester(owner: Owner, sandbox_class: SandboxClass) -> None:
    """Raises TerminalError if the class insists on a verified requester, and the owner has none."""
    if not sandbox_class.spec.require_requester or owner.status.requester:
        return
    way_out = (
        "The admission policy was changed or missing, and so did not verify it. Try again, or run `witnessbox doctor`."
        if names.REQUESTER_ANNOTATION in owner.metadata.annotations
        else "Create it anew with the command line or the SDK, or with your name from `kubectl auth whoami` there."
    )
    raise TerminalError(
        Reason.REQUESTER_REQUIRED,
        f'metadata.annotations: class "{sandbox_class.metadata.name}" needs {names.REQUESTER_ANNOTATION}. {way_out}',
    )


def check_size(spec: Mapping[str, object]) -> None:
    """Raises TerminalError if the spec is so large that the results might not fit into the same object."""
    if stored_size(spec) > MAX_SPEC_BYTES:
        raise TerminalError(
            Reason.INVALID_SPEC,
            f"spec: it is larger than {MAX_SPEC_BYTES // 1024} KiB, which leaves no room for results. "
            "Move files and code to a ConfigMap, a claim or an upload.",
        )


def _excesses(request: SpecView, limits: Limits, default_image: str) -> Iterator[tuple[str, str, str]]:
    """For each limit that is exceeded, yields the field, what it asks for, and the limit."""
    contents, longest = request.contents, limits.ttl or DEFAULT_MAX_TTL
    if contents.image not in (None, default_image) and not _listed(contents.image or "", limits.images):
        field = f"{request.field}.{'image or fromSnapshot' if request.from_snapshot else 'image'}"
        yield field, f"the image {contents.image}", _list_limit("images", limits.images)
    if request.lifetime and seconds(request.lifetime) > seconds(longest):
        yield request.lifetime_field, request.lifetime, f"limits.ttl of {longest}"
    if request.hold and seconds(request.hold) > seconds(longest):
        yield "spec.artifacts.holdFor", request.hold, f"limits.ttl of {longest}"
    for resource, most in limits.resources or Resources():
        wanted = getattr(contents.resources, resource, None)
        if wanted is not None and most is not None and amount(wanted) > amount(most):
            field = f"resources.{to_camel(resource)}"
            yield f"{request.field}.{field}", str(wanted), f"limits.{field} of {most}"
    for index, variable in enumerate(contents.env or ()):
        secret = variable.value_from and variable.value_from.secret_key_ref
        if secret and not _listed(secret.name, limits.secret_names):
            limit = _list_limit("secretNames", limits.secret_names)
            yield f"{request.field}.env[{index}]", f"the Secret {secret.name}", limit
    git = contents.workspace and contents.workspace.git
    if git and git.secret_name and not _listed(git.secret_name, limits.secret_names):
        limit = _list_limit("secretNames", limits.secret_names)
        yield f"{request.field}.workspace.git", f"the Secret {git.secret_name}", limit
    ceiling = egress.rules_of(limits.egress, "the class's limits.egress")
    for field, rule in _egress_rules(request):
        if port := egress.beyond(rule, ceiling):
            requests = "all those requests to " if hosts.allows(ceiling, rule.host, port) else ""
            yield field, f"{requests}{rule.host} on port {port}", f"limits.egress ({egress.describe(ceiling)})"
    for index, entry in enumerate(contents.allowed_commands or ()):
        if not allowed_commands.covers(limits.allowed_commands, entry):
            limit = f"limits.allowedCommands ({allowed_commands.describe(limits.allowed_commands)})"
            yield f"{request.field}.allowedCommands[{index}]", f"the command {entry}", limit
    if contents.writable_image_paths and limits.allowed_commands is not None:
        # A client could replace a library of an allowed program.
        wanted = "writable folders in the image, as it limits the commands"
        yield f"{request.field}.writableImagePaths", wanted, "defaults.writableImagePaths"
    for field, claim in _claims(contents):
        if not _listed(claim, limits.claim_names):
            yield f"{request.field}.{field}", f"the claim {claim}", _list_limit("claimNames", limits.claim_names)


def _egress_rules(request: SpecView) -> Iterator[tuple[str, Rule]]:
    lists = {f"{request.field}.egress": request.contents.egress}
    lists |= {f"spec.setup[{index}].egress": step.egress for index, step in enumerate(request.setup)}
    for field, listed in lists.items():
        for index, rule in enumerate(egress.rules_of(listed, field)):
            yield f"{field}[{index}]", rule
    if git := request.contents.workspace and request.contents.workspace.git:
        field = f"{request.field}.workspace.git.url"
        yield field, egress.git_rule(git, field)


def _claims(contents: SandboxContents) -> Iterator[tuple[str, str]]:
    if contents.workspace and contents.workspace.persistent_volume_claim:
        yield "workspace", contents.workspace.persistent_volume_claim.claim_name
    for index, volume in enumerate(contents.volumes or ()):
        yield f"volumes[{index}]", volume.persistent_volume_claim.claim_name


def _listed(name: str, patterns: list[str] | None) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns or ())


def _list_limit(name: str, patterns: list[str] | None) -> str:
    return f"limits.{name} ({', '.join(patterns or ['none'])})"
