import pytest

from unit.support.factories import NOW, plan_of, witness_run
from witnessbox.api.scope import Scope
from witnessbox.policy.lifecycle import result_scope, transitions
from witnessbox.policy.lifecycle.pod_requests import confine
from witnessbox.policy.lifecycle.proof import Proof
from witnessbox.wire.messages.core import Guard
from witnessbox.wire.messages.proof import Observation
from witnessbox.wire.shared.supervisor_breaches import OUTPUT, SIGNALS


def scope_of(kernel="6.1", breaches=(), **class_spec):
    run = witness_run()
    plan = plan_of(run, **class_spec)
    where = {"cluster": "c", "disposable": False, "kubernetesVersion": "1", "sandboxClassName": "default"}
    transitions.set_plan(run, plan.frozen)
    transitions.set_scope(run, Scope.model_validate({**where, "nodeKernel": "6.1"}))
    transitions.observe_guards(run, [Observation(Guard.SUPERVISOR, list(breaches))], NOW, proven=True)
    transitions.observe_pod(run, Proof(confine(plan, ""), [], None, NOW, kernel))
    transitions.run(run, plan, "pod-uid", NOW)
    result_scope.complete(run)
    return run.status.scope


def mentions(scope, words):
    return any(words in each for each in scope.not_claimed)


@pytest.mark.parametrize(
    ("kernel", "runtime_class", "words"),
    [
        ("6.1", None, "the node's kernel, which the pod shares"),
        ("6.1", "alias", "the node's kernel, which the pod may share"),
        (None, "unreported", "the node's kernel, which the pod may share"),
        ("4.4.0", "gvisor", "the runtime that gives the pod its own kernel"),
        ("4.4.0", None, "the runtime that gives the pod its own kernel"),
    ],
)
def test_only_a_kernel_that_was_seen_counts_as_the_pods_own(kernel, runtime_class, words):
    assert scope_of(kernel, runtimeClassName=runtime_class).not_claimed[0] == f"safety from an exploit of {words}"


def test_a_report_names_both_kernels_if_they_differ():
    assert [dict(scope_of(kernel).facts())["Kernel"] for kernel in ("6.1", "4.4.0")] == [
        "6.1",
        "4.4.0 (the node has 6.1)",
    ]


@pytest.mark.parametrize(("required", "is_unclaimed"), [(None, False), (True, False), (False, True)])
def test_waived_seccomp_is_not_claimed(required, is_unclaimed):
    assert mentions(scope_of(requireSeccomp=required), "seccomp") is is_unclaimed


@pytest.mark.parametrize(
    ("breaches", "can_stop", "can_control"),
    [
        ([], False, False),
        ([SIGNALS, OUTPUT], True, False),
        ([SIGNALS, "user code can trace the supervisor"], True, True),
        (["the check was killed"], True, True),
    ],
)
def test_the_scope_follows_what_user_code_could_do_to_the_supervisor(breaches, can_stop, can_control):
    scope = scope_of(breaches=breaches)

    assert (mentions(scope, "stop the supervisor"), mentions(scope, "control the supervisor")) == (
        can_stop,
        can_control,
    )
