"""An API beside the egress site, and classes whose credentials are for both."""

import base64
import json
import secrets
from contextlib import contextmanager, suppress
from pathlib import Path

from e2e.support.harness import SYSTEM, Kube, Rejected, restricted_pod, until

SECRET = "test-credentials"  # tests/cluster/values.yaml lists it.


class Api:
    def __init__(self, site):
        self.site, self.host = site, f"api.{site.domain}"
        home, code = site.home, Path(__file__).with_name("api_server.py").read_text()
        command = ["python3", "-c", code, "/tls/certificate", "/tls/key"]
        spec = restricted_pod(
            home.cluster.images.server, command, volumes=[{"name": "tls", "secret": {"secretName": "tls"}}]
        )
        spec["containers"][0]["volumeMounts"] = [{"name": "tls", "mountPath": "/tls"}]
        spec["containers"][0]["readinessProbe"] = {"tcpSocket": {"port": 8080}, "periodSeconds": 1}
        spec["containers"][0]["resources"] = {"requests": {"cpu": "100m"}}
        ports = [{"name": f"p{port}", "port": port, "targetPort": to} for port, to in ((80, 8080), (443, 8443))]
        services = [
            home.create("Service", name, spec={"selector": {"app": "api"}, "ports": ports})
            for name in ("api", "elsewhere")
        ]
        self.addresses = [each["spec"]["clusterIP"] for each in services]
        home.running_pod(spec, labels={"app": "api"})
        until(lambda: all(site.fetch(f"http://{each}/seen") for each in self.addresses), "the API's Services")

    def seen(self):
        return json.loads(self.site.fetch(f"http://{self.addresses[0]}/seen"))

    def credential(self, key, name="api", env="TOKEN", **rule):
        hosts = [{"host": self.host, **rule}]
        source = {"name": SECRET, "key": key}
        return {"name": name, "env": env, "secretKeyRef": source, "hosts": hosts, "caBundle": self.site.certificate}

    def class_spec(self, *credentials, **limits):
        reach = {
            "egress": [{"host": f"*.{self.site.domain}"}],
            "privateRanges": [*self.addresses, self.site.addresses["web"]],
        }
        return {"namespaceSelector": {}, "credentials": list(credentials), "limits": {**reach, **limits}}


class Value:
    """One key of the Secret that the gateways may read."""

    def __init__(self, cluster, text):
        self._system, self.key = Kube(cluster, SYSTEM), secrets.token_hex(4)
        with suppress(Rejected):  # Another test has made it.
            self._system.create("Secret", SECRET)
        self.set(text or f"sk-{secrets.token_urlsafe(30)}")

    def set(self, text):
        self.text = text
        stored = text and base64.b64encode(f"{text}\n".encode()).decode()  # As `echo` leaves it.
        self._system.patch(self._system.get("Secret", SECRET), {"data": {self.key: stored}})


@contextmanager
def stored_value(cluster, text=None):
    value = Value(cluster, text)
    try:
        yield value
    finally:
        value.set(None)
