"""`why` against the real scheduler, in the lab."""

import json
import random

import pytest

from tests.support.common import N, cli, eventually
from tests.support.kube import NODES
from tests.support.lab import lab

PODS = "/api/v1/namespaces/default/pods"


@pytest.fixture(scope="module")
def kube(tmp_path_factory):
    with lab(tmp_path_factory.mktemp("why") / ".lab") as running:
        yield running


def generated_spec(rng, nodes):
    keys = [N + name for name in ("gpu.product", "gpu.count", "gpu.memory", "none")]
    keys += [N + "cuda.driver-version.major", N + "cuda.driver-version.full", "example.com/odd"]

    def value(key):
        return rng.choice([*(node["metadata"]["labels"].get(key, "8") for node in nodes), "T4", ""])

    def expression():
        key, operator = (
            rng.choice(keys),
            rng.choice(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
        )
        count = rng.randint(1, 3) if "In" in operator else 0 if "Exist" in operator else 1
        return {"key": key, "operator": operator, "values": [value(key) for _ in range(count)]}

    def term():
        name = rng.choice(nodes)["metadata"]["name"]
        field = {"key": "metadata.name", "operator": rng.choice(["In", "NotIn"]), "values": [name]}
        expressions = [expression() for _ in range(rng.choice([0, 1, 1, 1, 2]))]
        return {
            "matchExpressions": expressions,
            "matchFields": [field] if rng.random() < 0.25 else [],
        }

    tolerations = [
        {"operator": "Exists"},
        {"key": "dedicated", "operator": "Exists"},
        {"key": "dedicated", "value": "ml"},
        {"key": "dedicated", "value": "web"},
        {"key": "dedicated", "operator": "Exists", "effect": "NoExecute"},
        {"operator": "Exists", "effect": "NoSchedule"},
        {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"},
    ]
    spec = {
        "containers": [{"name": "c", "image": "c"}],
        "tolerations": rng.sample(tolerations, rng.randint(0, 2)),
        "nodeSelector": {key: value(key) for key in rng.sample(keys, rng.random() < 0.2)},
    }
    if terms := [term() for _ in range(rng.choice([0, 1, 1, 2, 2, 3]))]:
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        spec["affinity"] = {"nodeAffinity": required}
    return spec


def test_why_agrees_with_the_scheduler_on_every_node(kube, file):
    """Each generated pod is also sent pinned to each node, which makes the scheduler say all."""
    # The rack's trays are all alike, so they would only multiply the pods.
    for name in (f"gb200-{tray:02}" for tray in range(1, 19)):
        kube.delete(f"{NODES}/{name}")
    taints = {"t4-1": "NoSchedule", "h100-2": "NoExecute", "a100-1": "PreferNoSchedule"}
    for name, effect in taints.items():
        kube.patch(
            f"{NODES}/{name}",
            {"spec": {"taints": [{"key": "dedicated", "value": "ml", "effect": effect}]}},
        )
    for name, odd in {"cpu-1": "", "t4-1": "007", "a100-1": "1e3", "h100-1": "9" * 20}.items():
        kube.label(name, {"example.com/odd": odd})
    kube.patch(f"{NODES}/cpu-1", {"spec": {"unschedulable": True}})
    names = [node["metadata"]["name"] for node in kube.items(NODES)]
    for name in names:
        kube.patch(f"{NODES}/{name}/status", {"status": {"allocatable": {"pods": "2000"}}})

    def submit(name, spec):
        return kube.create(
            {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
        )

    # The scheduler's watch of Nodes is in order, so once it has seen this it has seen all.
    kube.label(names[0], {"seen": "all"})
    submit("last", {"containers": [{"name": "c", "image": "c"}], "nodeSelector": {"seen": "all"}})
    eventually(lambda: kube.get(f"{PODS}/last")["spec"].get("nodeName"))

    rng, nodes = random.Random(6), kube.items(NODES)
    pods = [submit(f"pod-{number}", generated_spec(rng, nodes)) for number in range(200)]
    for pod in pods:
        for name in names:
            selector = pod["spec"].get("nodeSelector", {}) | {"kubernetes.io/hostname": name}
            submit(f"{pod['metadata']['name']}.{name}", pod["spec"] | {"nodeSelector": selector})
    flags = ("-f", file(json.dumps(pods)), f"--kubeconfig={kube.plane.kubeconfig}", "-ojson")
    views = json.loads(cli("why", *flags, status=1).stdout)["workloads"]

    def undecided():
        unbound = kube.items(f"{PODS}?fieldSelector=spec.nodeName%3D")
        return [pod for pod in unbound if "Unschedulable" not in str(pod["status"])]

    eventually(lambda: not undecided(), lambda: undecided()[:1])
    placed = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in kube.items(PODS)}
    for pod, view in zip(pods, views, strict=True):
        name = pod["metadata"]["name"]
        assert view["matching"] == [node for node in names if placed[f"{name}.{node}"]], pod["spec"]
        assert placed[name] in (view["matching"] or [None]), pod["spec"]
    assert {len(view["matching"]) for view in views} == set(range(len(names) + 1))
