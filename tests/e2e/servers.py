"""Stops and starts the installed operator and gateway."""

from contextlib import contextmanager

from e2e.harness import condition, until


class Server:
    def __init__(self, system, component):
        self.system, self.component = system, component

    def pods(self):
        return self.system.list("Pod", labelSelector=f"app.kubernetes.io/component={self.component}")

    def exec_python(self, code, *arguments):
        command = ["exec", f"deploy/witnessbox-{self.component}", "--", "python3", "-c", code, *arguments]
        return self.system.kubectl(*command).stdout

    @contextmanager
    def stopped(self):
        deployment = self.system.get("Deployment", f"witnessbox-{self.component}")
        replicas = deployment["spec"]["replicas"]
        self.system.patch(deployment, {"spec": {"replicas": 0}})
        try:
            until(lambda: not self.pods(), f"the {self.component} to stop")
            yield
        finally:
            self.system.patch(deployment, {"spec": {"replicas": replicas}})
            until(lambda: self._ready() == replicas, f"the {self.component} to start")

    def _ready(self):
        return sum(condition(pod).get("status") == "True" for pod in self.pods())
