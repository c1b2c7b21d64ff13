"""Plays a script against the cluster."""

import time
from collections import Counter as Tally
from contextlib import ExitStack, suppress

from chaos import evidence, sessions
from chaos.counter import Counter
from chaos.installation import Installation, is_serving
from chaos.invariants import Subject
from chaos.script import DELETE_NAMESPACE, DELETE_POD, DELETE_WARM_POD, DELETIONS, KILL_POD, KILL_WARM_POD, Outage
from cluster import ClusterError
from e2e.support.harness import Kube, Tenant, until

_AT_ONCE = 12
_ENTRIES_PER_SESSION = 100
_POOL_SIZE = 3  # Less than is asked for, so that starts are both warm and cold.
_TICK_SECONDS = 0.25
_PATIENCE_SECONDS = 120
_LAST_WORDS = {"PASS": "exit 0", "FAIL": "exit 1", "ERROR": "sleep 3600"}


def play(cluster, script, say=print):
    """Returns the aftermath, and how often each fault was dealt."""
    installation = Installation(cluster)
    with ExitStack() as stack:
        stack.enter_context(installation.doubled())
        storm = Storm(installation, stack.enter_context(Counter.open(cluster)), say)
        stack.callback(storm.clear_away)
        with sessions.lasting(cluster, 1 + len(script) // _ENTRIES_PER_SESSION) as lived:
            for entry in script:
                (storm.cause if isinstance(entry, Outage) else storm.start)(entry)
            storm.wait(lambda: not storm.threatened, "the last faults")
        storm.wait(storm.full_pool, "the pool to be full again")
        storm.counter.keep_warm([], 0)
        aftermath = evidence.settled(installation, storm.counter, list(storm.homes.values()), storm.harmed_pods)
        aftermath.sessions = lived
        return aftermath, storm.dealt


class Storm:
    def __init__(self, installation, counter, say):
        self.installation, self.cluster, self.counter = installation, installation.cluster, counter
        self.homes, self.threatened, self.dealt = {}, {}, Tally()
        self._admin, self._tenants, self._live, self._due = Kube(self.cluster), {}, {}, {}
        self.harmed_pods, self._pooled = set(), None
        self._say, self._began = say, time.monotonic()
        self._labels = {"chaos": counter.class_name}

    def start(self, work):
        self.wait(lambda: len(self._live) < _AT_ONCE, "room for more work")
        tenant = self._tenants.get(work.namespace) or self._move_in(work)
        self._live[work.name] = tenant.create(work.kind, work.name, {"labels": self._labels}, spec=self._spec(work))
        self.homes[work.name] = Subject(work.kind, work.name, work.steps), tenant
        if work.harm:
            self.threatened[work.name] = work

    def cause(self, outage):
        moment = time.monotonic() + outage.delay
        self.wait(lambda: time.monotonic() >= moment, "the moment")
        if "API server" in outage.name:
            self._note(outage.name, "")
            self.cluster.restart_api_server()
            return
        if outage.name in (KILL_WARM_POD, DELETE_WARM_POD):
            self._harm_warm_pod(outage)
            return
        if "leader" in outage.name:
            victim = self.wait(self.installation.leader, "a leader")
        else:
            component = outage.name.split()[-1]
            servers = self.wait(lambda: self.installation.serving(component), f"a {component}")
            victim = servers[outage.choice % len(servers)]
        self._note(outage.name, victim["metadata"]["name"])
        self.installation.kill(victim, for_good=outage.name.startswith("lose"))

    def wait(self, probe, what):
        """Meanwhile it deals the harms that fall due."""

        def tick():
            if found := probe():
                return found
            time.sleep(_TICK_SECONDS)
            selector = f"chaos={self.counter.class_name},!witnessbox.dev/retired"
            live = [
                each for kind in ("WitnessRun", "Sandbox") for each in self._admin.list(kind, labelSelector=selector)
            ]
            self._live = {each["metadata"]["name"]: each for each in live}
            for work in list(self.threatened.values()):
                self._threaten(work)
            return None

        return until(tick, lambda: f"{what}, with these unfinished: {sorted(self._live)}", _PATIENCE_SECONDS)

    def clear_away(self):
        for tenant in self._tenants.values():
            self._admin.delete("Namespace", tenant.namespace)

    def full_pool(self):
        return len(self._warm_pods()) == _POOL_SIZE

    def _move_in(self, work):
        """The pool follows the work, and each doomed namespace is deleted with a pool of its own."""
        tenant = self._tenants[work.namespace] = Tenant(self.cluster)
        if work.harm != DELETE_NAMESPACE:
            self._pooled = tenant
        doomed = [each for name, each in self._tenants.items() if name.startswith("doomed")][-1:]
        self.counter.keep_warm([each.namespace for each in (*doomed, self._pooled) if each], _POOL_SIZE)
        if tenant is self._pooled:
            self.wait(self.full_pool, "a full pool")
        return tenant

    def _warm_pods(self):
        found = self._pooled.list("Pod", labelSelector="witnessbox.dev/sandbox=warm")
        return [pod for pod in found if is_serving(pod)]

    def _harm_warm_pod(self, outage):
        """A resource may adopt it at the same moment, and is then excused."""
        pod = self.wait(self._warm_pods, "a warm pod")[0]
        self._note(outage.name, name := pod["metadata"]["name"])
        self._harm_pod(self._pooled, name, KILL_POD if outage.name == KILL_WARM_POD else DELETE_POD)
        self.harmed_pods.add(name)

    def _threaten(self, work):
        (subject, tenant), resource = self.homes[work.name], self._live.get(work.name)
        if resource and work.waits_for_code and not resource["status"].get("startedAt"):
            return
        if time.monotonic() < self._due.setdefault(work.name, time.monotonic() + work.delay):
            return
        if work.harm in DELETIONS:
            tenant.delete(work.kind, work.name, propagationPolicy=DELETIONS[work.harm])
            subject.is_deleted = True
        elif work.harm == DELETE_NAMESPACE:
            self._admin.delete("Namespace", tenant.namespace)
            subject.is_deleted = subject.lost_namespace = True
        elif resource is None:  # It won the race.
            del self.threatened[work.name]
            return
        elif not self._harm_pod(tenant, resource["status"].get("podName"), work.harm):
            return
        subject.harm = work.harm
        del self.threatened[work.name]
        self._note(work.harm, f"{work.name} ({(resource or {}).get('status', {}).get('phase', 'new or ended')})")

    def _harm_pod(self, tenant, name, harm):
        pod = name and tenant.get("Pod", name)
        if pod and harm == DELETE_POD:
            return tenant.delete("Pod", pod["metadata"]["name"])
        for container in pod["status"].get("containerStatuses", ()) if pod and harm == KILL_POD else ():
            if container["name"] == "sandbox" and "running" in container["state"]:
                with suppress(ClusterError):  # It has just ended.
                    self.cluster.kill_container(container["containerID"])
                    return True
        return False

    def _spec(self, work):
        scripts = {
            step: [
                "sh",
                "-c",
                self.counter.script(work.name, step, f"echo {work.name}; sleep {work.seconds}; {_LAST_WORDS[verdict]}"),
            ]
            for step, verdict in work.steps.items()
        }
        sandbox = {"sandboxClassName": self.counter.class_name, "egress": self.counter.egress}
        if work.has_workspace:
            sandbox["workspace"] = {"files": {"note": work.name}}
        if work.kind == "Sandbox":
            expires = work.steps["command"] == "ERROR" and not (work.harm and work.waits_for_code)
            return {**sandbox, "command": scripts["command"], "ttl": "15s" if expires else "10m"}
        setup = [{"command": scripts.pop("setup[0]"), "egress": self.counter.egress}] if "setup[0]" in scripts else None
        witnesses = [{"name": name, "command": command} for name, command in scripts.items()]
        return {"sandbox": sandbox, "witnesses": witnesses, "timeout": "10m", **({"setup": setup} if setup else {})}

    def _note(self, fault, victim):
        self.dealt[fault] += 1
        self._say(f"{time.monotonic() - self._began:6.1f} s  {len(self.homes):4} started  {fault}  {victim}".rstrip())
