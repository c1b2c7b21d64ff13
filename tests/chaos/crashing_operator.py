"""Runs in the operator's pod, in place of its command: each life of the operator ends right after one new step.

A step is a write to the API server, or a message that changes a pod or a gateway. Every life repeats the messages of
those before it, so only a message's first sending counts.
"""

import asyncio
import contextvars
import dataclasses
import gc
import json
import os
import signal
import sys

from witnessbox.api.base import Model
from witnessbox.api.names import CONTROL_PORT, FINALIZER, PUBLIC_KEYS_CONFIG_MAP
from witnessbox.controller.__main__ import main
from witnessbox.controller.workload.reconciler import Reconciler
from witnessbox.kube.api import Api
from witnessbox.wire.transport.channel import Channel

CRASHED = 77
# Every life writes the last two as it starts.
NO_STEPS = ("/leases", "/events", "/sandboxclasses", "/clusterstoretokens", f"/{PUBLIC_KEYS_CONFIG_MAP}")
CHANGING = ("Confine", "ProbeNetwork", "Fill", "Grant", "Start", "Collect", "Release", "Freeze", "Apply")
CHANGING += ("Pause", "Capture", "Restore", "Unpause")
# The latest of these in an object names the write.
MILESTONES = ("digest", "closedAt", "end", "finishedAt", "approvals", "change", "podUID", "podIP", "podName", "plan")

subject = contextvars.ContextVar("subject", default="")


def name_write(method, path, answer):
    kind = answer["kind"]
    if kind in ("Sandbox", "WitnessRun") and not path.endswith("/status"):
        return "add finalizer" if FINALIZER in answer["metadata"].get("finalizers", ()) else "release finalizer"
    if method != "PUT" and not path.endswith("/status"):
        return f"{'create' if method == 'POST' else 'delete'} {kind}"
    fields = {**(answer["spec"] if kind == "AuditRecord" else {}), **answer.get("status", {})}
    if suspension := fields.get("suspension"):
        return f"status {suspension['stage']}"
    milestone = next((each for each in MILESTONES if fields.get(each)), fields.get("phase"))
    return f"{'status' if kind in ('Sandbox', 'WitnessRun') else kind} {milestone}"


def live(sent_before, last_words):
    request, send, receive, reconcile = Api._request, Channel.send, Channel.receive, Reconciler.reconcile
    one_at_a_time = asyncio.Lock()  # Or a write could succeed unreported, as another step ends the life.

    def crash(step, message=""):
        os.write(1, json.dumps({"subject": subject.get(), "crashedAfter": step}).encode() + b"\n")
        os.write(last_words, message.encode())
        os._exit(CRASHED)

    async def reconcile_by_name(self, ref):
        subject.set(ref.name)
        return await reconcile(self, ref)

    async def request_and_crash(self, method, path, body=None, **options):
        if method == "GET" or "dryRun" in (options.get("params") or {}) or any(each in path for each in NO_STEPS):
            return await request(self, method, path, body, **options)
        async with one_at_a_time:
            return crash(name_write(method, path, await request(self, method, path, body, **options)))

    async def send_and_remember(self, message):
        if type(message).__name__ in CHANGING:  # Not the pieces that follow a Restore.
            self.asked = message
        await send(self, message)

    async def receive_and_crash(self, *arguments):
        answer, asked = await receive(self, *arguments), getattr(self, "asked", None)
        if asked and getattr(asked, "seal", True):
            address, port = self._writer.get_extra_info("peername")[:2]
            peer = "gateway" if port == CONTROL_PORT else "pod"
            step = f"{'Seal' if hasattr(asked, 'seal') else type(asked).__name__} to {peer}"
            terms = {
                key: value for key, value in dataclasses.asdict(asked).items() if key in ("rules", "cleared_stages")
            }
            if (message := f"{subject.get()} {step} {terms} {address}") not in sent_before:
                async with one_at_a_time:
                    crash(step, message)
        return answer

    Api._request, Reconciler.reconcile = request_and_crash, reconcile_by_name
    Channel.send, Channel.receive = send_and_remember, receive_and_crash
    main()


def build_models(base=Model):
    """Once, where each life would do it at first use."""
    for model in base.__subclasses__():
        model.model_rebuild()
        build_models(model)


def live_again_and_again():
    build_models()
    sent_before = set()
    gc.freeze()  # So that a life does not copy the pages of all that was imported.
    while True:
        hearing, last_words = os.pipe()
        if not (life := os.fork()):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            live(sent_before, last_words)
        signal.signal(signal.SIGTERM, lambda number, _, life=life: os.kill(life, number))
        os.close(last_words)
        with open(hearing) as pipe:
            sent_before.add(pipe.read())
        if (code := os.waitstatus_to_exitcode(os.waitpid(life, 0)[1])) != CRASHED:
            sys.exit(code)


if __name__ == "__main__":
    live_again_and_again()
