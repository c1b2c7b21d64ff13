"""Turns a plan into what the pod and the gateways are told. A tenant's text travels this way, never in a pod's spec."""

from dataclasses import replace

from witnessbox.api.base import amount, seconds
from witnessbox.api.sandbox_spec import GitSource, Workspace
from witnessbox.policy.lifecycle.proof import needs_network_guard
from witnessbox.policy.lifecycle.workload import workload_of
from witnessbox.policy.network import egress
from witnessbox.policy.planning import credentials
from witnessbox.policy.planning.plan import Plan
from witnessbox.policy.planning.spec_view import SpecView
from witnessbox.policy.snapshots.contents import snapshot_to_open
from witnessbox.wire.messages.core import Proxy, ProxyScope, Rule
from witnessbox.wire.messages.fill import Clone, Fill, Source, Trusted
from witnessbox.wire.messages.gateway import Injection
from witnessbox.wire.messages.job import Allow, Start
from witnessbox.wire.messages.proof import Confine
from witnessbox.wire.shared import pod_layout

_WATCH_INTERVAL = "3s"


def confine(plan: Plan, address: str) -> Confine:
    return Confine(
        uid=plan.frozen.uid,
        pids=plan.frozen.resources.pids or 0,
        scratch_bytes=plan.scratch_bytes,
        file_bytes=max(plan.scratch_bytes, plan.tmp_bytes),
        writable_paths=plan.writable_paths,
        address=address,
        waives_seccomp=plan.sandbox_class.require_seccomp is False,
        image_paths=plan.image_paths,
        is_tmp_on_disk=bool(plan.frozen.tmp_on_disk),
        memory_bytes=plan.memory_bytes,
        millicores=plan.millicores,
    )


def allow(plan: Plan) -> Allow:
    status = plan.owner.status
    hosts = egress.destinations(egress.rules_in(status.egress)) + credentials.destinations(plan, status.credentials)
    return Allow(plan.owner.metadata.generation, status.allowed_commands, hosts, status.proxy_ca or "")


def is_allowed_as_in_status(sent: Allow | None, plan: Plan) -> bool:
    return sent is not None and sent == replace(allow(plan), generation=sent.generation)


def needs_files(plan: Plan) -> bool:
    """Whether the present instance must get its files before it starts. After a restart they are in place."""
    return bool(snapshot_to_open(plan) or (plan.needs_filling and not plan.inherits_files))


def fill(plan: Plan, proxy: Proxy) -> Fill | None:
    if not plan.needs_filling:
        return None
    workspace = plan.workspace or Workspace(files={})
    source, files = Source(workspace.source or ""), {} if plan.inherits_files else workspace.files or {}
    clone = _clone(workspace.git, proxy) if workspace.git else None
    order = Fill(source, plan.scratch_bytes, files, clone, plan.staged_paths, plan.writable_paths)
    order.image_copies, order.folder = plan.staged_image_copies, plan.work_in_sidecar
    order.is_restored = plan.inherits_files
    if (check := SpecView.of(plan.owner).check) and check.trusted_paths:
        order.trusted = Trusted(check.trusted_ref, check.trusted_paths)
    return order


def _clone(git: GitSource, proxy: Proxy) -> Clone:
    depth, refs = 1 if git.depth is None else git.depth, git.refs or []
    return Clone(git.url, git.ref or "HEAD", proxy, git.push_branch, depth, bool(git.tags), refs, bool(git.submodules))


def must_close_egress(plan: Plan) -> bool:
    """Tells whether a setup step that has passed had egress of its own, which what follows must not have."""
    passed = SpecView.of(plan.owner).setup[: workload_of(plan.owner).setup_steps_passed]
    return any(step.egress or step.credentials for step in passed)


def egress_now(plan: Plan) -> dict[str, list[Rule]]:
    """Returns the rules for the gateways, by scope.

    The sidecar may reach its repository before user code starts, and after that only to push an approved change.
    """
    granted: dict[str, list[Rule]] = {}
    workload = workload_of(plan.owner)
    git, is_filling = plan.workspace and plan.workspace.git, plan.owner.status.pod_uid is None
    if is_filling and plan.inherits_files:
        return granted
    if git and (is_filling or (git.push_branch and workload.applying)):
        granted[ProxyScope.WORKSPACE] = [egress.git_rule(git, "workspace.git.url")]
    rules = egress.rules_in(plan.owner.status.egress)
    if is_filling:
        if git and git.submodules:  # The sidecar does not trust the proxy's CA.
            granted[ProxyScope.WORKSPACE] += [each for each in rules if not each.limits_requests]
        return granted
    if (index := workload.open_step) is not None:
        rules += egress.rules_of(SpecView.of(plan.owner).setup[index].egress, "spec.setup")
    return {**granted, ProxyScope.SANDBOX: rules}


def injections_now(plan: Plan) -> list[Injection]:
    """Returns the credentials that the gateways are to put into user code's requests."""
    status, index = plan.owner.status, workload_of(plan.owner).open_step
    if status.pod_uid is None:
        return []
    of_step = None if index is None else SpecView.of(plan.owner).setup[index].credentials
    return credentials.injections(plan, status.credentials) + credentials.injections(plan, of_step, index)


def start(plan: Plan, proxy: Proxy, cleared_steps: int) -> Start:
    given = {variable.name: variable.value or "" for variable in plan.env if not variable.value_from}
    names = plan.frozen.credentials or []
    message = Start(
        is_run=False,
        workdir=plan.working_dir,
        proxy=proxy,
        env=given | credentials.placeholders(plan, names),
        env_files={
            variable.name: f"{pod_layout.ENV_FILES}/{index}"
            for index, variable in enumerate(plan.env)
            if variable.value_from
        },
        witnesses=[],
        capsules=None,
        cleared_stages=cleared_steps,
        egress=egress.destinations(egress.rules_in(plan.frozen.egress)) + credentials.destinations(plan, names),
        credentials=names,
        devices=[name for name, count in (plan.sandbox_class.extended_resources or {}).items() if amount(count)],
        secret_names=[each.name for each in plan.env if each.value_from and each.value_from.secret_key_ref],
        records_command_lines=bool(plan.sandbox_class.record_command_lines),
    )
    if plan.inherits_files:
        message.source_bytes = plan.frozen.source_bytes or 0
    if needs_network_guard(plan):
        message.watch_interval = seconds(plan.sandbox_class.isolation_watch_interval or _WATCH_INTERVAL)
    workload_of(plan.owner).add_job(message, plan)
    return message
