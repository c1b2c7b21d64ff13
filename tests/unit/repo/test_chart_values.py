"""The values that a company's review asks for, and what becomes of an earlier release's values."""

import json
import shutil
import subprocess
import sys

import pytest
import yaml

from cluster import paths
from cluster.chart import CHART, NAMESPACE
from releases import RELEASES

EVERY_OBJECT = {
    "isolationProof": {"schedule": "@daily"},
    "monitoring": {
        "serviceMonitor": {"enabled": True},
        "prometheusRule": {"enabled": True, "runbookUrl": "https://example.org/runbook"},
        "dashboard": {"enabled": True},
    },
}
TEAM = {"kind": "Group", "name": "team"}
SECTIONS = ("operator", "gateway", "store", "isolationProof")


def helm_template(*values, chart=CHART):
    flags = [f"--set-json={key}={json.dumps(value)}" for each in values for key, value in leaves(each)]
    command = [paths.BIN / "helm", "template", "witnessbox", chart, "--namespace", NAMESPACE, *flags]
    return subprocess.run(command, capture_output=True, text=True)


def leaves(values, prefix=""):
    for key, value in values.items():
        path = prefix + key.replace(".", r"\.")
        yield from leaves(value, f"{path}.") if isinstance(value, dict) else [(path, value)]


def rendered(*values, chart=CHART):
    """The chart with all its optional objects, by kind, namespace and name."""
    finished = helm_template(EVERY_OBJECT, *values, chart=chart)
    assert finished.returncode == 0, finished.stderr
    documents = filter(None, yaml.load_all(finished.stdout, yaml.CSafeLoader))
    return {(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]): each for each in documents}


def found(tree, *keys):
    """Every value under one of these keys, at any depth. The CRDs' schemas are left out."""
    for key, value in tree.items() if isinstance(tree, dict) else enumerate(tree if isinstance(tree, list) else ()):
        if key in keys:
            yield value
        elif key != "openAPIV3Schema":
            yield from found(value, *keys)


def pod_specs(chart):
    specs = [
        each["spec"] for each in (*chart.values(), *found(chart, "template")) if "containers" in each.get("spec", ())
    ]
    assert len(specs) == 6
    return specs


def subjects(binding):
    return [each["name"] for each in binding["subjects"]]


@pytest.fixture(scope="module")
def usual():
    return rendered()


def test_common_labels_and_annotations_reach_every_object_and_template_and_no_selector(usual):
    labels, annotations = {"example.org/owner": "007"}, {"example.org/note": 'a: "b"\n{{ c }}'}
    bindings = [{"role": "view", "namespaces": ["*", "a"], "subjects": [TEAM]}]
    chart = rendered({"commonLabels": labels, "commonAnnotations": annotations, "rbac": {"bindings": bindings}})

    every = list(found(chart, "metadata"))
    assert len(every) == len(chart) + 6  # Five pod templates, and the CronJob's Job template.
    for metadata in every:
        assert labels.items() <= metadata["labels"].items(), metadata
        assert annotations.items() <= metadata["annotations"].items(), metadata
    selectors = ("selector", "podSelector", "labelSelector")
    assert list(found(chart, *selectors)) == list(found(usual, *selectors))


def test_the_charts_own_annotations_win_over_common_ones(usual):
    own = {key for each in found(usual, "annotations") for key in each if key.startswith(("helm.sh/", "checksum/"))}
    chart = rendered({"commonAnnotations": dict.fromkeys(own, "test")})

    assert len(own) == 4
    for key, each in usual.items():
        assert each["metadata"].get("annotations", {}).items() <= chart[key]["metadata"]["annotations"].items()


def test_no_pod_names_a_uid_or_a_group_that_openshift_would_refuse(usual):
    assert list(found(usual, "runAsUser", "runAsGroup", "fsGroup", "supplementalGroups", "seLinuxOptions")) == []


def test_a_security_context_changes_only_what_it_names():
    chart = rendered(
        {
            "podSecurityContext": {"runAsUser": 1000680000, "runAsGroup": 0},
            "securityContext": {"readOnlyRootFilesystem": False},
        }
    )

    for spec in pod_specs(chart):
        assert spec["securityContext"] == {
            "runAsNonRoot": True,
            "runAsUser": 1000680000,
            "runAsGroup": 0,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        assert spec["containers"][0]["securityContext"] == {
            "allowPrivilegeEscalation": False,
            "readOnlyRootFilesystem": False,
            "capabilities": {"drop": ["ALL"]},
        }


def test_renamed_accounts_are_followed_by_pods_bindings_admission_and_api_priority():
    accounts = {section: {"serviceAccount": {"name": f"our-{section.lower()}"}} for section in SECTIONS}
    accounts["operator"]["serviceAccount"]["annotations"] = {"example.org/role": "a"}
    accounts["gateway"]["serviceAccount"]["create"] = False
    chart = rendered(accounts)

    made = {
        name: each["metadata"].get("annotations") for (kind, _, name), each in chart.items() if kind == "ServiceAccount"
    }
    assert made == {"our-operator": {"example.org/role": "a"}, "our-store": None, "our-isolationproof": None}
    ours = {"our-operator", "our-gateway", "our-store", "our-isolationproof"}
    assert {spec["serviceAccountName"] for spec in pod_specs(chart)} == ours
    named = [each.get("serviceAccount", each) for group in found(chart, "subjects") for each in group]
    assert {each["name"] for each in named} == {*ours, "system:authenticated"}
    policy = json.dumps(chart["ValidatingAdmissionPolicy", None, "witnessbox"])
    assert f"'system:serviceaccount:{NAMESPACE}:our-operator'" in policy


def test_pull_policies_and_extra_variables_reach_their_containers():
    variable = {"name": "HTTPS_PROXY", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "url"}}}
    policies = {"image": {"pullPolicy": "Always"}, "runnerImage": {"pullPolicy": "Never"}}
    containers = [
        spec["containers"][0] for spec in pod_specs(rendered(policies, {"gateway": {"extraEnv": [variable]}}))
    ]

    def having(entry):
        return [each["name"] for each in containers if entry in each.get("env", ())]

    assert {each["imagePullPolicy"] for each in containers} == {"Always"}
    assert having(variable) == ["gateway"]
    assert having({"name": "WITNESSBOX_RUNNER_PULL_POLICY", "value": "Never"}) == ["operator", "operator"]


def test_the_gateways_port_moves_and_its_service_stays(usual):
    chart = rendered({"gateway": {"port": 10250}})

    for kind in ("Deployment", "NetworkPolicy"):
        key = (kind, NAMESPACE, "witnessbox-gateway")
        assert chart[key] != usual[key]
        assert json.dumps(chart[key]) == json.dumps(usual[key]).replace("8080", "10250")
    assert chart["Service", NAMESPACE, "witnessbox-gateway"] == usual["Service", NAMESPACE, "witnessbox-gateway"]


def test_bindings_give_each_role_where_it_is_listed_and_make_their_subjects_clients():
    lead = {"kind": "User", "name": "lead@example.org"}
    bindings = [
        {"role": "edit", "namespaces": ["a", "007"], "subjects": [TEAM]},
        {"role": "edit", "namespaces": ["a"], "subjects": [lead, TEAM]},
        {"role": "view", "namespaces": ["*"], "subjects": [lead]},
    ]
    chart = rendered({"rbac": {"clientSubjects": [], "bindings": bindings}})

    given = {
        (kind, namespace, each["roleRef"]["name"]): sorted(subjects(each))
        for (kind, namespace, _), each in chart.items()
        if "roleRef" in each and {"team", lead["name"]} & set(subjects(each))
    }
    assert given == {
        ("RoleBinding", "a", "witnessbox-edit"): ["lead@example.org", "team"],
        ("RoleBinding", "007", "witnessbox-edit"): ["team"],
        ("ClusterRoleBinding", None, "witnessbox-view"): ["lead@example.org"],
        ("RoleBinding", NAMESPACE, "witnessbox-client"): ["lead@example.org", "team", "witnessbox-proof"],
        ("ClusterRoleBinding", None, "witnessbox-class-reader"): ["lead@example.org", "team", "witnessbox-proof"],
    }
    assert "system:authenticated" not in str(list(found(chart, "subjects")))


@pytest.mark.parametrize(("own", "host"), [("", "global.example.org"), ("own.example.org", "own.example.org")])
def test_a_parent_charts_registry_and_secrets_serve_every_image(own, host, tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/witnessbox")
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: parent, version: 1.0.0}")
    shared = {"imageRegistry": "global.example.org", "imagePullSecrets": ["a", {"name": "b"}], "storageClass": "c"}
    values = {
        "global": shared,
        "witnessbox": {**EVERY_OBJECT, "imageRegistry": own, "imagePullSecrets": [{"name": "b"}]},
    }
    specs = pod_specs(rendered(values, chart=tmp_path))

    runners = [
        each["value"] for env in found(specs, "env") for each in env if each["name"] == "WITNESSBOX_RUNNER_IMAGE"
    ]
    assert [image.partition(":")[0] for image in runners] == [f"{host}/witnessbox/runner"] * 2
    assert {image.partition(":")[0] for image in found(specs, "image")} == {f"{host}/witnessbox/server"}
    assert all(spec["imagePullSecrets"] == [{"name": "b"}, {"name": "a"}] for spec in specs)


@pytest.mark.parametrize(
    ("values", "said"),
    [
        ({"commonLabels": {"app.kubernetes.io/name": "a"}}, "Leave that label out"),
        ({"commonLabels": {"cost-center": 7}}, "cost-center"),
        ({"gateway": {"port": 3128}}, "already uses 3128"),
        ({"gateway": {"port": 443}}, "/gateway/port"),
        ({"gateway": {"serviceAccount": {"name": "witnessbox-operator"}}}, "an account of its own"),
        ({"operator": {"serviceAccount": {"name": "default"}}}, "an account of its own"),
        ({"operator": {"serviceAccount": {"name": "a' || true || '"}}}, "/operator/serviceAccount/name"),
        (
            {"operator": {"extraEnv": [{"name": "WITNESSBOX_QUOTA", "value": "{}"}]}},
            "operator.extraEnv: WITNESSBOX_QUOTA",
        ),
        ({"image": {"pullPolicy": "always"}}, "/image/pullPolicy"),
        ({"rbac": {"clientSubjects": [{"kind": "ServiceAccount", "name": "a"}]}}, "namespace"),
        ({"rbac": {"bindings": [{"role": "edit", "subjects": [TEAM]}]}}, "namespaces"),
        ({"rbac": {"bindings": [{"role": "edit", "namespaces": [""], "subjects": [TEAM]}]}}, "namespaces"),
    ],
)
def test_a_value_that_cannot_work_is_refused(values, said):
    finished = helm_template(values)
    assert (finished.returncode, said in finished.stderr) == (1, True), finished.stderr


@pytest.mark.parametrize("release", RELEASES, ids=str)
def test_a_releases_values_give_the_same_objects_and_its_selectors_stay(release, tmp_path):
    """`--reuse-values` puts the release's values.yaml in place of the chart's, so every newer value is missing."""
    released = release.source() / CHART.relative_to(paths.ROOT)
    reusing = shutil.copytree(CHART, tmp_path / "witnessbox")
    shutil.copy(released / "values.yaml", reusing)

    # The release's default class named a tmpSize. Whoever keeps its values keeps /tmp in memory.
    usual = rendered({"defaultClass": {"spec": {"defaults": {"resources": {"tmpSize": "64Mi"}}}}})

    assert rendered(chart=reusing) == usual
    assert rendered(yaml.safe_load((released / "values.yaml").read_text()), EVERY_OBJECT) == usual
    for key, each in rendered(chart=released).items():
        assert list(found(each, "selector", "podSelector")) == list(found(usual[key], "selector", "podSelector"))


def test_the_readme_has_a_row_for_each_value():
    def is_described(path):
        return any(f"\n| `{path.rsplit('.', depth)[0]}` |" in readme for depth in range(path.count(".") + 1))

    readme, values = (CHART / "README.md").read_text(), yaml.safe_load((CHART / "values.yaml").read_text())
    assert [path for path, _ in leaves(values) if not is_described(path)] == []
    assert not is_described("gateway.unheardOf")


def test_a_value_without_a_comment_stops_the_readme():
    code = "from values_table import values_table; values_table('# A group.\\na:\\n  b: 1 # One.\\n  c: \"#2\"')"
    finished = subprocess.run([sys.executable, "-c", code], cwd=paths.ROOT / "tools", capture_output=True, text=True)

    assert finished.stderr.startswith("values.yaml: a.c has no comment.")


def store_of(chart):
    """Returns the store's pod, the variables of the store and of the operator, and the claim."""
    pods = [
        chart["Deployment", NAMESPACE, f"witnessbox-{each}"]["spec"]["template"]["spec"]
        for each in ("store", "operator")
    ]
    env = {
        each["name"].removeprefix("WITNESSBOX_"): each.get("value")
        for pod in pods
        for each in pod["containers"][0]["env"]
    }
    return pods[0], env, chart.get(("PersistentVolumeClaim", NAMESPACE, "witnessbox-store"))


@pytest.mark.parametrize(
    ("store", "volume", "durable", "capacity", "group"),
    [
        ({}, {"emptyDir": {"sizeLimit": "5Gi"}}, "false", "5Gi", None),
        (
            {"persistence": {"enabled": True}},
            {"persistentVolumeClaim": {"claimName": "witnessbox-store"}},
            "true",
            "20Gi",
            65532,
        ),
        (
            {"persistence": {"existingClaim": "ours", "fsGroup": 0}},
            {"persistentVolumeClaim": {"claimName": "ours"}},
            "true",
            None,
            None,
        ),
        ({"url": "s3://bucket/a", "replicas": 3}, {"emptyDir": {"sizeLimit": "5Gi"}}, "true", None, None),
    ],
)
def test_the_store_keeps_its_data_where_the_values_say(store, volume, durable, capacity, group):
    pod, env, claim = store_of(rendered({"store": store}))

    assert pod["volumes"][1] == {"name": pod["containers"][0]["volumeMounts"][1]["name"], **volume}
    assert (env["STORE_IS_DURABLE"], env.get("CAPACITY"), env.get("URL")) == (durable, capacity, store.get("url"))
    assert (pod["securityContext"].get("fsGroup"), bool(claim)) == (group, capacity == "20Gi")
    assert claim is None or claim["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep"


def test_the_store_goes_where_the_operator_may_go_unless_it_is_told_otherwise():
    operator = {"nodeSelector": {"pool": "system"}}
    assert store_of(rendered({"operator": operator}))[0]["nodeSelector"] == {"pool": "system"}
    assert store_of(rendered({"operator": operator, "store": {"nodeSelector": {"disk": "ssd"}}}))[0][
        "nodeSelector"
    ] == {"disk": "ssd"}
