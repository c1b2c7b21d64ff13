"""The cluster client of the end-to-end tests and the benchmark. It shares no code with the product's client."""

import json
import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

import requests
from kubernetes import client, config

API_VERSION = "witnessbox.dev/v1alpha1"
SYSTEM = "witnessbox-system"
ROOT = Path(__file__).resolve().parents[3]
EXAMPLES = ROOT / "manifests/examples"
WITNESSBOX = str(Path(sys.executable).with_name("witnessbox"))

_GROUPS = {
    "AuditRecord": API_VERSION,
    "ChangeApproval": API_VERSION,
    "Sandbox": API_VERSION,
    "SandboxClass": API_VERSION,
    "SandboxSnapshot": API_VERSION,
    "StoreToken": API_VERSION,
    "ClusterStoreToken": API_VERSION,
    "WitnessCheck": API_VERSION,
    "WitnessRun": API_VERSION,
    "ClusterRole": "rbac.authorization.k8s.io/v1",
    "ClusterRoleBinding": "rbac.authorization.k8s.io/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "MutatingWebhookConfiguration": "admissionregistration.k8s.io/v1",
    "NetworkPolicy": "networking.k8s.io/v1",
    "Role": "rbac.authorization.k8s.io/v1",
    "RoleBinding": "rbac.authorization.k8s.io/v1",
    "RuntimeClass": "node.k8s.io/v1",
}
_PLURALS = {
    "Sandbox": "sandboxes",
    "SandboxClass": "sandboxclasses",
    "NetworkPolicy": "networkpolicies",
    "RuntimeClass": "runtimeclasses",
}


class Rejected(Exception):
    pass


def until(probe, what, seconds=90):
    """Call `probe` until it returns a true value, and return that.

    `what` describes the wait in the failure message. It may be a function, so that it can show the last state.
    """
    deadline, pause = time.monotonic() + seconds, 0.1
    while not (value := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(pause)
        pause = min(1.2 * pause, 0.4)  # Back off, because polling takes CPU from the work that we wait for.
    return value


def condition(resource, kind="Ready"):
    return next((each for each in resource["status"].get("conditions", []) if each["type"] == kind), {})


def reason(resource):
    return condition(resource).get("reason")


def message(resource):
    return condition(resource).get("message")


def outcome(run):
    return run["status"].get("verdict"), reason(run)


def results(run):
    assert "results" in run["status"], run["status"]["conditions"]
    return {result["name"]: result for result in run["status"]["results"]}


def verdicts(run):
    return {name: result.get("verdict") for name, result in results(run).items()}


def events(record, action):
    return [event for event in record["spec"]["events"] if event["action"] == action]


def sandbox_container(pod_spec):
    return next(each for each in pod_spec["containers"] if each["name"] == "sandbox")


def python(code, name="check", **fields):
    return {"name": name, "language": "python", "code": code, **fields}


def shell(code, name="check", **fields):
    return {"name": name, "language": "shell", "code": code, **fields}


def restricted_pod(image, command, **fields):
    container = {
        "name": "main",
        "image": image,
        "command": command,
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    security = {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"containers": [container], "securityContext": security, "restartPolicy": "Never"}
    return {**spec, "terminationGracePeriodSeconds": 1, **fields}


class Kube:
    """A client for the Kubernetes API, in one namespace. Without a namespace, it handles cluster-scoped objects."""

    def __init__(self, cluster, namespace=None):
        self.cluster, self.namespace = cluster, namespace
        settings = client.Configuration()
        config.load_kube_config(str(cluster.kubeconfig), client_configuration=settings)
        self.server, self.http = settings.host, requests.Session()
        self.http.trust_env = False
        self.http.verify, self.http.cert = settings.ssl_ca_cert, (settings.cert_file, settings.key_file)

    def url(self, kind, name=""):
        version = _GROUPS.get(kind, "v1")
        scope = f"/namespaces/{self.namespace}" if self.namespace else ""
        plural = _PLURALS.get(kind, f"{kind.lower()}s")
        return f"{self.server}/{'api' if version == 'v1' else 'apis'}/{version}{scope}/{plural}/{name}".rstrip("/")

    def create(self, kind, name=None, metadata=None, **body):
        metadata = {"name": name or f"t-{secrets.token_hex(4)}", **(metadata or {})}
        manifest = {"apiVersion": _GROUPS.get(kind, "v1"), "kind": kind, "metadata": metadata, **body}
        return self.request("POST", self.url(kind), json=manifest, params={"fieldValidation": "Strict"})

    def get(self, kind, name):
        response = self.http.get(self.url(kind, name), timeout=30)
        return None if response.status_code == 404 else _checked(response)

    def list(self, kind, **params):
        return [{"kind": kind, **item} for item in self.request("GET", self.url(kind), params=params)["items"]]

    def patch(self, resource, patch, subresource=""):
        url = self.url(resource["kind"], resource["metadata"]["name"]) + subresource
        headers = {"Content-Type": "application/merge-patch+json"}
        return self.request("PATCH", url, data=json.dumps(patch), headers=headers)

    def delete(self, kind, name="", **options):
        # Without a name it deletes them all, and the API server answers only after the last of perhaps 1,000.
        response = self.http.delete(self.url(kind, name), json=options, timeout=30 if name else 300)
        return None if response.status_code == 404 else _checked(response)

    def request(self, method, url, **options):
        return _checked(self.http.request(method, url, timeout=30, **options))

    def refresh(self, resource):
        return self.get(resource["kind"], resource["metadata"]["name"])

    def wait(self, resource, holds, seconds=90):
        def probe():
            return (found := self.refresh(resource)) and holds(found) and found

        return until(probe, lambda: json.dumps((self.refresh(resource) or {}).get("status"))[:3000], seconds)

    def wait_gone(self, resource):
        until(lambda: self.refresh(resource) is None, f"{resource['metadata']['name']} to go")

    def log(self, pod_name, container="sandbox"):
        return self.http.get(f"{self.url('Pod', pod_name)}/log", params={"container": container}, timeout=30).text

    def kubectl(self, *arguments, **options):
        return self.cluster.kubectl("--namespace", self.namespace or "default", *arguments, **options)

    def helm(self, *arguments, input=None):
        scope = ["--kubeconfig", self.cluster.kubeconfig, "--namespace", self.namespace]
        command = [self.cluster.bin / "helm", *scope, *arguments]
        finished = subprocess.run(command, input=input, capture_output=True, text=True)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout


class Tenant(Kube):
    """A fresh namespace that enforces PodSecurity."""

    def __init__(self, cluster, level="restricted", **metadata):
        super().__init__(cluster, f"test-{secrets.token_hex(4)}")
        labels = {"pod-security.kubernetes.io/enforce": level, **metadata.pop("labels", {})}
        self.admin = Kube(cluster)
        self.admin.create("Namespace", self.namespace, {"labels": labels, **metadata})
        until(lambda: self.get("ServiceAccount", "default"), "the namespace's service account")

    def start_run(self, *witnesses, name=None, metadata=None, **spec):
        spec = {**spec, **({"witnesses": list(witnesses)} if witnesses else {})}
        return self.create("WitnessRun", name, metadata, spec=spec)

    def run(self, *witnesses, **spec):
        return self.ended(self.start_run(*witnesses, **spec))

    def sandbox(self, name=None, metadata=None, **spec):
        return self.create("Sandbox", name, metadata, spec=spec)

    def ended(self, resource, seconds=90):
        return self.wait(resource, lambda found: found["status"].get("finishedAt"), seconds)

    def reaches(self, resource, wanted):
        """Wait until the Ready condition has this reason. Fail at once if the resource ends with another."""
        found = self.wait(resource, lambda found: reason(found) == wanted or found["status"].get("finishedAt"))
        assert reason(found) == wanted, message(found)
        return found

    def retired(self, resource):
        """Wait until the resource has finished and its finalizer has been removed."""
        return self.wait(
            resource, lambda found: found["status"].get("finishedAt") and not found["metadata"].get("finalizers")
        )

    def record(self, resource):
        """Wait until the resource's AuditRecord is closed, and return it. The resource may be deleted already."""

        def closed():
            found = self.list("AuditRecord", labelSelector=f"witnessbox.dev/sandbox={resource['metadata']['uid']}")
            return found and found[0]["status"].get("digest") and found[0]

        return until(closed, f"the record of {resource['metadata']['name']} to close")

    def pod_of(self, resource):
        name = self.wait(resource, lambda found: found["status"].get("podName"))["status"]["podName"]
        return self.get("Pod", name)

    def sandbox_pods(self):
        return self.list("Pod", labelSelector="witnessbox.dev/sandbox")

    def logged(self, sandbox, text):
        pod_name = self.pod_of(sandbox)["metadata"]["name"]
        until(lambda: text in self.log(pod_name), lambda: f"{text!r} in {self.log(pod_name)!r}")
        return self.log(pod_name)

    def running_pod(self, spec, **metadata):
        pod = self.create("Pod", metadata=metadata, spec=spec)
        return self.wait(pod, lambda found: condition(found).get("status") == "True")

    def start_cli(self, *arguments, cwd=EXAMPLES, env=None, **options):
        environment = {**os.environ, "KUBECONFIG": str(self.cluster.kubeconfig), **(env or {})}
        command = [WITNESSBOX, "-n", self.namespace, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(command, cwd=cwd, env=environment, text=True, **{**pipes, **options})

    def cli(self, *arguments, **options):
        process = self.start_cli(*arguments, **options)
        try:
            stdout, stderr = process.communicate(timeout=240)
        finally:
            process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def close(self):
        """Delete the namespace. First check that deleting its resources leaves no pod and no finalizer."""
        try:
            if self.admin.get("Namespace", self.namespace):
                self.delete("WitnessCheck")  # Or a schedule could make another run.
                self.delete("WitnessRun")
                self.delete("Sandbox")
                until(lambda: not self._leftovers(), lambda: f"the end of {self._leftovers()}")
        finally:
            self.admin.delete("Namespace", self.namespace)

    def _leftovers(self):
        found = [*self.list("WitnessRun"), *self.list("Sandbox"), *self.sandbox_pods()]
        return [each["metadata"]["name"] for each in found]


def _checked(response):
    if not response.ok:
        raise Rejected(response.json()["message"])
    return response.json()
