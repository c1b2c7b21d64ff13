"""Turns a plan into what the pod is told. A tenant's text travels this way, and never in the pod's spec."""

from witnessbox.api.base import seconds
from witnessbox.api.sandbox import Sandbox
from witnessbox.api.witness_run import Capsules, InlineWitness
from witnessbox.policy.plan import Plan
from witnessbox.wire import layout
from witnessbox.wire.messages import CapsuleQuery, Confine, Fill, Source, Start, Witness


def confine(plan: Plan) -> Confine:
    return Confine(
        uid=plan.frozen.uid,
        pids=plan.frozen.resources.pids or 0,
        scratch_bytes=plan.scratch_bytes,
        file_bytes=max(plan.scratch_bytes, plan.tmp_bytes),
        writable_paths=plan.writable_paths,
    )


def fill(plan: Plan) -> Fill | None:
    if plan.workspace is None:
        return None
    source = next(source for source in Source if source in plan.workspace.to_json())
    return Fill(source, plan.scratch_bytes, plan.workspace.files or {})


def start(plan: Plan, proxy_url: str) -> Start:
    owner = plan.owner
    if isinstance(owner, Sandbox):
        witnesses, capsules = [Witness("command", command=plan.command)] if plan.command else [], None
    else:
        witnesses = [_witness(inline) for inline in owner.spec.witnesses or ()]
        capsules = _query(owner.spec.capsules) if owner.spec.capsules else None
    return Start(
        is_run=not isinstance(owner, Sandbox),
        workdir=layout.WORK if plan.workspace else layout.SCRATCH,
        proxy_url=proxy_url,
        env={variable.name: variable.value or "" for variable in plan.env if not variable.value_from},
        env_files={
            variable.name: f"{layout.ENV_FILES}/{index}"
            for index, variable in enumerate(plan.env)
            if variable.value_from
        },
        witnesses=witnesses,
        capsules=capsules,
    )


def _witness(inline: InlineWitness) -> Witness:
    timeout = seconds(inline.timeout) if inline.timeout else None
    return Witness(inline.name, command=inline.command, language=inline.language, code=inline.code, timeout=timeout)


def _query(capsules: Capsules) -> CapsuleQuery:
    return CapsuleQuery(capsules.path, capsules.ids or [], capsules.files or [], capsules.witness_names or [])
