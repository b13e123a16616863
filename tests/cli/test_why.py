"""The traps that `why` names. tests/cli/test_lab.py compares its verdicts with the scheduler's."""

import json

import pytest

from tests.support.common import N, cli, cli_json, refused

PRODUCT, DRIVER = N + "gpu.product", N + "cuda.driver-version.full"
LABELS = {
    "a100": {PRODUCT: "NVIDIA-A100-SXM4-40GB", DRIVER: "550.54.15"},
    "shared": {PRODUCT: "Tesla-T4-SHARED"},
    "mig": {PRODUCT: "NVIDIA-A100-SXM4-40GB-MIG-1g.5gb"},
    "cpu": {},
}


def requiring(key, operator, *values):
    terms = [{"matchExpressions": [{"key": key, "operator": operator, "values": values}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


@pytest.fixture
def flags(file):
    nodes = [{"kind": "Node", "metadata": {"name": n, "labels": has}} for n, has in LABELS.items()]

    def for_spec(spec):
        job = {"kind": "Job", "metadata": {"name": "j"}, "spec": {"template": {"spec": spec}}}
        return "--from-file", file(json.dumps(nodes), "nodes"), "-f", file(json.dumps(job), "job")

    return for_spec


@pytest.mark.parametrize(
    ("spec", "matching", "code", "text"),
    [
        (
            {"nodeSelector": {PRODUCT: "A100-SXM4-40GB"}},
            [],
            "near-miss",
            "mean NVIDIA-A100-SXM4-40GB",
        ),
        ({"nodeSelector": {PRODUCT: "Tesla-T4"}}, [], "near-miss", "mean Tesla-T4-SHARED?"),
        (requiring(PRODUCT, "In", "NVIDIA-A100-SXM4-40GB"), ["a100"], "near-miss", "-MIG-1g.5gb"),
        ({"nodeSelector": {PRODUCT: "L4"}}, [], "no-such-value", "Tesla-T4-SHARED (1 node)"),
        ({"nodeSelector": {PRODUCT: "Tesla T4"}}, [], "illegal-value", "nodefacts sanitize"),
        ({"nodeSelector": {N + "gpu.prodcut": "x"}}, [], "unknown-key", f"mean {PRODUCT}?"),
        (
            requiring(PRODUCT, "NotIn", "Tesla-T4-SHARED"),
            ["a100", "cpu", "mig"],
            "notin-admits-unlabelled",
            ": cpu.",
        ),
        (requiring(DRIVER, "Gt", "535"), [], "not-an-integer", "550.54.15. Compare the .major"),
    ],
)
def test_traps(flags, spec, matching, code, text):
    (view,) = cli_json("why", *flags(spec), status=int(not matching))["workloads"]
    assert view["matching"] == matching
    assert sorted(matching + [n for group in view["stopped"] for n in group["nodes"]]) == sorted(
        LABELS
    )
    assert any(trap["code"] == code and text in trap["message"] for trap in view["traps"])


def test_a_misspelt_constraint_is_not_taken_for_none(flags):
    assert "did you mean nodeSelector?" in refused("why", *flags({"nodeselector": {"a": "b"}}))
    assert "did you mean Exists?" in refused("why", *flags(requiring("a", "Exist")))


def test_a_daemon_set_in_the_cluster(cluster, kube):
    kube.add_node(
        "full",
        {"a": "b"},
        taints=[{"key": "node.kubernetes.io/disk-pressure", "effect": "NoSchedule"}],
    )
    kube.add_node("kept", {"a": "b"}, taints=[{"key": "dedicated", "effect": "NoSchedule"}])
    spec = {"nodeSelector": {"a": "b"}, "containers": [{"name": "c", "image": "c"}]}
    template = {"metadata": {"labels": {"app": "d"}}, "spec": spec}
    body = {"selector": {"matchLabels": {"app": "d"}}, "template": template}
    kube.create(
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": "d"}, "spec": body}
    )
    cluster.stack.callback(kube.delete, "/apis/apps/v1/namespaces/default/daemonsets")
    (view,) = cluster.cli_json("why", "daemonset/d")["workloads"]
    assert view["matching"] == ["full"]
    assert view["stopped"] == [{"reason": "taint dedicated:NoSchedule", "nodes": ["kept"]}]
    assert "there is no Pod 'd'" in cli("why", "d", cluster.kubeconfig, status=2).stderr


def test_an_object_that_makes_no_pods_is_named(flags, file):
    config_map = file(json.dumps({"kind": "ConfigMap", "metadata": {"name": "c"}}), "other")
    output = cli("why", *flags({}), "-f", config_map).stdout
    assert "Skipped, since they make no pods: configmap/c." in output
