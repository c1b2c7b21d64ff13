"""Stops and starts the installed operator and gateway."""

import json
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from e2e.support.harness import condition, until


class Server:
    def __init__(self, system, component):
        self.system, self.component = system, component

    def pods(self):
        return self.system.list("Pod", labelSelector=f"app.kubernetes.io/component={self.component}")

    def exec_python(self, code, *arguments):
        command = ["exec", f"deploy/witnessbox-{self.component}", "--", "python3", "-c", code, *arguments]
        return self.system.kubectl(*command).stdout

    def log_lines(self):
        texts = (self.system.log(pod["metadata"]["name"], self.component) for pod in self.pods())
        return [json.loads(line) for text in texts for line in text.splitlines()]

    def monitoring(self, path, pod=None):
        (pod,) = [pod] if pod else self.pods()
        return self.system.http.get(self.system.url("Pod", f"{pod['metadata']['name']}:9090/proxy/{path}"), timeout=30)

    def metrics(self, pod=None):
        """Return each sample's value. Its key is the metric's name and then its label values, sorted by label name."""
        text = self.monitoring("metrics", pod).text
        samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
        return {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}

    def leader(self):
        """Return the pod that holds the Lease, or None."""
        url = f"{self.system.server}/apis/coordination.k8s.io/v1/namespaces/{self.system.namespace}/leases"
        holder = (
            self.system.http.get(f"{url}/witnessbox-operator", timeout=30).json().get("spec", {}).get("holderIdentity")
        )
        return self.system.get("Pod", holder) if holder else None

    def successor_of(self, pod):
        def another():
            return (found := self.leader()) and found["metadata"]["name"] != pod["metadata"]["name"] and found

        return until(another, "another leader")

    def signal(self, pod, name):
        self.system.cluster.kill_container(pod["status"]["containerStatuses"][0]["containerID"], name)

    def settled(self, replicas):
        until(lambda: len(self.pods()) == self._ready() == replicas, f"{replicas} of the {self.component}, and no more")

    def kill(self):
        """Kill the server without a clean shutdown, and return when a new pod is ready."""
        (pod,) = self.pods()
        self.system.cluster.kill_container(pod["status"]["containerStatuses"][0]["containerID"])
        self.system.wait(pod, lambda found: found["status"]["containerStatuses"][0]["restartCount"])
        self.replace()  # Use a new pod, so that the next kill does not trigger the kubelet's restart back-off.

    def replace(self):
        """Stops it cleanly, and returns when another is ready."""
        with self.stopped():
            pass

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

    @contextmanager
    def closed_port(self, port):
        """Takes a port out of the chart's own NetworkPolicy, so that nobody reaches it."""
        policy = self.system.get("NetworkPolicy", f"witnessbox-{self.component}")
        ports = [each for each in policy["spec"]["ingress"][0]["ports"] if each["port"] != port]
        self.system.patch(policy, {"spec": {"ingress": [{"ports": ports}]}})
        try:
            yield
        finally:
            self.system.patch(policy, {"spec": policy["spec"]})

    @contextmanager
    def with_name_server(self, address):
        self._restart_with(dnsPolicy="None", dnsConfig={"nameservers": [address]})
        try:
            yield
        finally:
            self._restart_with(dnsPolicy="ClusterFirst", dnsConfig=None)

    def with_log_level(self, level):
        return self.with_variable("WITNESSBOX_LOG_LEVEL", level)

    @contextmanager
    def with_variable(self, name, value):
        deployment = self.system.get("Deployment", f"witnessbox-{self.component}")
        (usual,) = deployment["spec"]["template"]["spec"]["containers"]
        env = [{**each, "value": value} if each["name"] == name else each for each in usual["env"]]

        self._restart_with(containers=[{**usual, "env": env}])
        try:
            yield
        finally:
            self._restart_with(containers=[usual])

    def with_command(self, command):
        return self.with_container(command=command)

    @contextmanager
    def with_container(self, **fields):
        (container,) = self.system.get("Deployment", f"witnessbox-{self.component}")["spec"]["template"]["spec"][
            "containers"
        ]
        self._restart_with(containers=[{**container, **fields}])
        try:
            yield
        finally:
            self._restart_with(containers=[container])

    def _restart_with(self, **spec):
        with self.stopped():
            deployment = self.system.get("Deployment", f"witnessbox-{self.component}")
            self.system.patch(deployment, {"spec": {"template": {"spec": spec}}})

    def _ready(self):
        return sum(condition(pod).get("status") == "True" for pod in self.pods())
