"""The real API server against the models, and against the unit tests' idea of what it admits.

These tests work on copies of the CRDs under other names. No operator or admission policy acts on a copy, and a copy
can be loosened to store what an earlier version admitted.
"""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import pytest

from e2e.support.harness import Rejected, until
from unit.support import crd_admission as crds

DEFINITIONS = "apis/apiextensions.k8s.io/v1/customresourcedefinitions"
JSON = {"Content-Type": "application/json"}
MERGE = {"Content-Type": "application/merge-patch+json"}


class CrdCopy:
    def __init__(self, tenant, schema, **version):
        self.tenant, group = tenant, f"{secrets.token_hex(4)}.example.org"
        self.header = {"apiVersion": f"{group}/v1", "kind": "Copy"}
        self.definition = f"{tenant.server}/{DEFINITIONS}/copies.{group}"
        self.url = f"{tenant.server}/apis/{group}/v1/namespaces/{tenant.namespace}/copies"
        self.version = {"name": "v1", "served": True, "storage": True, **version}
        spec = {"group": group, "scope": "Namespaced", "names": {"kind": "Copy", "plural": "copies"}}
        manifest = {"metadata": {"name": f"copies.{group}"}, "spec": {**spec, **self._versions(schema)}}
        tenant.request("POST", f"{tenant.server}/{DEFINITIONS}", json=manifest)

    def _versions(self, schema):
        return {"versions": [{**self.version, "schema": {"openAPIV3Schema": schema}}]}

    def upgrade(self, schema):
        self.patch(self.definition, {"spec": self._versions(schema)})

    def patch(self, url, patch):
        return self.tenant.request("PATCH", url, json=patch, headers=MERGE)

    def create(self, body, name="sample", **params):
        manifest = {**self.header, "metadata": {"name": name}, **body}
        content = json.dumps(manifest, ensure_ascii=False).encode()  # Escaped, the longest text would be too large.
        return self.tenant.request("POST", self.url, data=content, params=params, headers=JSON)

    def dry_run(self, body):
        """What would be stored, or None."""
        try:
            return self.create(body, dryRun="All")
        except Rejected as refusal:
            assert "is invalid" in str(refusal)
            return None


@pytest.fixture
def copy_of(tenant):
    copies = []

    def make(schema, **version):
        copies.append(copy := CrdCopy(tenant, schema, **version))
        until(lambda: tenant.http.get(copy.url, timeout=30).ok, "the copy to be served")
        return copy

    yield make
    for copy in copies:
        tenant.request("DELETE", copy.definition)


def with_value(manifest, path, value):
    if not path:
        return value
    step = {crds.ITEM: 0, crds.ENTRY: "example.org/a"}.get(path[0], path[0])
    changed = manifest.copy()
    changed[step] = with_value(manifest[step], path[1:], value)
    return changed


@pytest.mark.parametrize("kind", crds.MODELS)
def test_the_api_server_keeps_every_keyword_of_a_crd(tenant, kind):
    installed = tenant.request("GET", f"{tenant.server}/{DEFINITIONS}/{crds.CRDS[kind]['metadata']['name']}")

    assert installed["spec"]["versions"][0]["schema"]["openAPIV3Schema"] == crds.SCHEMAS[kind]


@pytest.mark.parametrize("kind", crds.MODELS)
@pytest.mark.slow
def test_awkward_values_are_admitted_as_the_unit_tests_assume_and_are_then_parsed(copy_of, kind):
    root = crds.SCHEMAS[kind]
    copy = copy_of(root)
    is_older = copy.tenant.request("GET", f"{copy.tenant.server}/version")["gitVersion"].startswith("v1.30.")
    samples = []
    for schema, (*_, (owner, path)) in crds.fields_by_shape():  # One field of each shape is enough.
        if owner == kind:
            plain = crds.smallest_with(root, path, crds.plain_values(schema)[0])
            samples += [(path, value, with_value(plain, path, value)) for value in crds.awkward_values(schema)]

    with ThreadPoolExecutor(4) as pool:
        stored = list(pool.map(copy.dry_run, [manifest for _, _, manifest in samples]))

    disagreements = [
        f"{'.'.join(path)}: {value!a:.80} is {'admitted' if found else 'refused'}"
        for (path, value, manifest), found in zip(samples, stored, strict=True)
        if bool(found) != crds.admits(root, manifest) and not (is_older and value in crds.TIMES_OF_OLDER_SERVERS)
    ]
    assert not disagreements, "\n".join(disagreements)
    assert any(stored) and not all(stored)
    for found in filter(None, stored):
        crds.MODELS[kind].model_validate(found)


@pytest.mark.parametrize(
    ("kind", "path", "keyword", "value"),
    [
        ("WitnessRun", ("spec", "witnesses", crds.ITEM, "builtin"), "enum", "SandboxIsolaton"),
        ("WitnessRun", ("spec", "sandbox", "workspace", "git", "url"), "x-kubernetes-validations", "https://a\u00a0/"),
        ("Sandbox", ("spec", "workspace", "git", "url"), "x-kubernetes-validations", "https://a\u00a0/"),
    ],
)
def test_what_an_earlier_crd_admitted_can_still_be_ended_and_deleted(tenant, copy_of, kind, path, keyword, value):
    earlier = deepcopy(crds.SCHEMAS[kind])
    del dict(crds.fields(earlier))[path][keyword]
    copy, manifest = copy_of(earlier, subresources={"status": {}}), crds.smallest_with(earlier, path, value)
    copy.create(manifest, "stored")
    url = f"{copy.url}/stored"

    copy.upgrade(crds.SCHEMAS[kind])
    until(lambda: copy.dry_run(manifest) is None, "the new schema to be in force")

    copy.patch(url, {"metadata": {"finalizers": ["example.org/teardown"], "labels": {"a": "b"}}})
    try:
        tenant.request("DELETE", url)
        ended = copy.patch(f"{url}/status", {"status": {"phase": "Failed", "finishedAt": "2030-01-01T00:00:00Z"}})
    finally:
        copy.patch(url, {"metadata": {"finalizers": None}})
    assert crds.MODELS[kind].model_validate(ended).status.ended
    assert tenant.request("GET", copy.url)["items"] == []
