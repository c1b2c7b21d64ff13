"""Long sessions that write, suspend, resume and fork all through a storm."""

import random
import threading
import time
from collections import Counter
from contextlib import contextmanager

from chaos.invariants import Session
from e2e.support.harness import Kube, Rejected, Tenant
from witnessbox import Client, SandboxEnded, WitnessboxError

_PATIENCE_SECONDS = 180


@contextmanager
def lasting(cluster, count):
    """Yields the sessions, which are filled in as they go. Each has suspended and forked by the end of the block."""
    tenant, stop = Tenant(cluster), threading.Event()
    sessions = [Session(f"session-{number}") for number in range(count)]
    threads = [threading.Thread(target=_live, args=(tenant, each, stop)) for each in sessions]
    try:
        with counting_pods(tenant) as most_pods:
            for thread in threads:
                thread.start()
            try:
                yield sessions
            finally:
                stop.set()
                for thread in threads:
                    thread.join()
        for session in sessions:
            session.most_pods = most_pods[session.name]
    finally:
        tenant.close()


@contextmanager
def counting_pods(tenant):
    """Yields, by the name of each Sandbox, the most pods that it was seen to have at once."""
    most, stop = Counter(), threading.Event()

    def count():
        watcher = Kube(tenant.cluster, tenant.namespace)
        while not stop.wait(0.2):
            try:
                pods = watcher.list("Pod", labelSelector="witnessbox.dev/sandbox,witnessbox.dev/sandbox!=warm")
            except (OSError, Rejected):  # The API server is being restarted.
                continue
            owners = Counter(each["metadata"]["annotations"]["witnessbox.dev/owner"].partition("/")[2] for each in pods)
            most.update(owners - most)

    (thread := threading.Thread(target=count)).start()
    try:
        yield most
    finally:
        stop.set()
        thread.join()


def _live(tenant, session, stop):
    rng = random.Random(session.name)
    with Client(tenant.namespace, kubeconfig=str(tenant.cluster.kubeconfig)) as client:
        try:
            sandbox = _persist(lambda: client.sandboxes.create(name=session.name, ttl="2h"))
            while not (stop.is_set() and session.steps.keys() == {"suspend", "fork"}):
                name = f"file-{len(session.written)}"
                _persist(lambda name=name: sandbox.files.write(f"kept/{name}", name))
                session.written.append(name)
                step = rng.choice(sorted({"suspend", "fork"} - session.steps.keys()) or ["suspend", "suspend", "fork"])
                found = _persist(lambda step=step: (_suspend if step == "suspend" else _fork)(sandbox))
                session.steps[step] += 1
                session.faults += [f"after a {step} it has {found}"] * (found != sorted(session.written))
                stop.wait(rng.uniform(0, 3))
        except Exception as error:
            session.faults.append(repr(error))


def _suspend(sandbox):
    sandbox.suspend()
    sandbox.resume()
    return _contents(sandbox)


def _fork(sandbox):
    (fork,) = sandbox.fork()
    with fork:
        return _contents(fork)


def _contents(sandbox):
    return sorted(sandbox.commands.run("grep -h . kept/*", check=True).stdout.split())


def _persist(work):
    """An outage may fail a call. It must not end the sandbox, and the call must work again later."""
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            return work()
        except WitnessboxError as error:
            if isinstance(error, SandboxEnded) or time.monotonic() > give_up_at:
                raise
            time.sleep(0.5)
