"""`why` weighs what nodes offer and what is in use, and `inventory models` says what to write."""

import json

import pytest

from tests.support.common import F, N, eventually
from tests.support.kube import NODES
from tests.support.workloads import (
    A100,
    GPU,
    ON_THE_T4,
    OTHER,
    PRODUCT,
    T4,
    TEAM,
    asking,
    causes,
    leave_pending,
    run,
    workload,
)

H100, SLICE, SHARED = "NVIDIA-H100-80GB-HBM3", N + "mig-3g.20gb", N + "gpu.shared"
OK = {F + "gpu-health": "ok"}


@pytest.fixture
def fleet(kube):
    kube.add_node("cpu")
    kube.add_node("t4", {PRODUCT: T4} | OK, gpus=1)
    kube.add_node("h100-1", {PRODUCT: H100} | OK, gpus=8)
    kube.add_node("h100-2", {PRODUCT: H100, F + "gpu-health": "degraded"}, gpus=8)
    sliced = {PRODUCT: A100, SLICE + ".product": f"{A100}-MIG-3g.20gb"}
    kube.add_node("sliced", sliced | OK, **{SLICE: 4})
    taint = {"key": GPU, "value": "present", "effect": "NoSchedule"}
    kube.add_node("shared", {PRODUCT: "NVIDIA-L4"} | OK, taints=[taint], **{SHARED: 10})


def why(cluster, name, status):
    return cluster.cli("why", name, "-n", TEAM, status=status).stdout


# What the pod asks for, and what `why` must say of it.
NEVER_HELD = {
    "more GPUs than a node has": (asking({GPU: 16}), "and the largest node has 8."),
    "more than its model has": (
        asking({GPU: 2}, {PRODUCT: T4}),
        "the largest node that the pod may use has 1.",
    ),
    "a near miss": (asking({N + "gpus": 1}), f"Did you mean {GPU}?"),
    "a slip in the vendor": (asking({"nvida.com/gpu": 1}), f"Did you mean {GPU}?"),
    "a whole GPU where there are slices": (
        asking({GPU: 1}, {PRODUCT: A100}),
        f"The nodes offer {SLICE} (1 node).",
    ),
    "a whole GPU where they are shared": (
        asking({GPU: 1}, {PRODUCT: "NVIDIA-L4"}, tolerations=[{"operator": "Exists"}]),
        f"The nodes offer {SHARED} (1 node).",
    ),
    "another profile": (
        asking({N + "mig-1g.5gb": 1}, {PRODUCT: A100}),
        f"The nodes offer {SLICE} (1 node).",
    ),
    "more memory than a node has": (asking({GPU: 1, "memory": "1Ti"}), "largest node has 32Gi."),
}


@pytest.mark.parametrize("case", NEVER_HELD)
def test_a_pod_that_no_node_could_hold_matches_none(cluster, kube, fleet, file, case):
    spec, words = NEVER_HELD[case]
    leave_pending(kube, "Pod", "wants", spec)

    text = why(cluster, "wants", status=1)

    assert "pod/wants matches 0 of 6 nodes. It is Pending." in text
    assert words in text
    assert "device plugin" not in text
    manifest = file(json.dumps(workload("Job", "wants", spec)))
    assert words in cluster.cli("why", "-f", manifest, status=1).stdout
    view = cluster.cli_json("why", "-A", status=1)
    assert causes(view) == {"pod/wants": "resources"}
    assert words in view["causes"][0]["message"]


def test_a_forgotten_toleration_is_no_reason_to_ask_for_other_hardware(cluster, kube, fleet):
    leave_pending(kube, "Pod", "wants", asking({SHARED: 1}))

    text = why(cluster, "wants", status=1)

    assert (
        f"stopped by taint {GPU}=present:NoSchedule (1 node). If the pod should run on them" in text
    )
    assert "Ask for that instead" not in text
    assert causes(cluster.cli_json("why", "-A", status=1)) == {"pod/wants": "taints"}


def test_what_a_runtime_class_adds_is_weighed(cluster, kube, fleet, file):
    header = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "kata"}
    scheduling = {
        "nodeSelector": {PRODUCT: "NVIDIA-L4"},
        "tolerations": [{"key": GPU, "operator": "Exists"}],
    }
    kube.apply(header | {"metadata": {"name": "kata"}, "scheduling": scheduling})
    spec = asking(runtimeClassName="kata")

    (view,) = cluster.cli_json("why", "-f", file(json.dumps(workload("Job", "j", spec))))[
        "workloads"
    ]

    assert (view["matching"], view["notEvaluated"]) == (["shared"], [])
    assert run(kube, "Pod", "sandboxed", spec)[0]["spec"]["nodeName"] == "shared"


def test_the_only_t4_is_in_use(cluster, kube, fleet, file):
    run(kube, "Pod", "theirs", ON_THE_T4, OTHER)
    leave_pending(kube, "Pod", "mine", ON_THE_T4)

    text = why(cluster, "mine", status=1)

    assert "matches 1 of 6 nodes, and there is no room now. It is Pending." in text
    assert f"{GPU}: 1 of 1 in use, and the pod asks for 1" in text
    assert "matches 1 of 6 nodes. It is on t4." in cluster.cli("why", "theirs", "-n", OTHER).stdout
    everything = cluster.cli_json("why", "-A")
    assert (everything["causes"], everything["otherPendingPods"]) == ([], 1)
    # People run `why -f` in CI, where a full cluster is no fault of the manifest.
    manifest = file(json.dumps(workload("Job", "later", ON_THE_T4)))
    assert "there is no room now" in cluster.cli("why", "-f", manifest).stdout

    kube.delete(f"/api/v1/namespaces/{OTHER}/pods/theirs")
    eventually(lambda: "It is on t4." in why(cluster, "mine", status=(0, 1)))


def test_a_pod_that_has_ended_takes_no_room(cluster, kube, fleet, file):
    run(kube, "Pod", "done", ON_THE_T4, OTHER)
    kube.patch(f"/api/v1/namespaces/{OTHER}/pods/done/status", {"status": {"phase": "Succeeded"}})

    manifest = file(json.dumps(workload("Pod", "next", ON_THE_T4)))

    assert "1 of them has room now" in cluster.cli("why", "-f", manifest).stdout
    run(kube, "Pod", "next", ON_THE_T4)


def test_a_pod_of_a_higher_priority_would_make_room(cluster, kube, fleet, file):
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    kube.apply(header | {"metadata": {"name": "urgent"}, "value": 1000})
    run(kube, "Pod", "theirs", ON_THE_T4, OTHER)
    urgent = ON_THE_T4 | {"priorityClassName": "urgent"}

    text = cluster.cli("why", "-f", file(json.dumps(workload("Pod", "urgent", urgent)))).stdout

    assert "The pod would have room on t4 if pods of a lower priority were evicted." in text
    run(kube, "Pod", "urgent", urgent)


def test_a_nominated_pod_of_a_lower_priority_holds_no_room(cluster, kube, fleet, file):
    header = {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass"}
    kube.apply(header | {"metadata": {"name": "urgent"}, "value": 1000})
    kube.create(workload("Pod", "theirs", ON_THE_T4 | {"schedulerName": "another"}, OTHER))
    nominated = {"status": {"nominatedNodeName": "t4"}}
    kube.patch(f"/api/v1/namespaces/{OTHER}/pods/theirs/status", nominated)

    def free_for(spec):
        manifest = file(json.dumps(workload("Pod", "mine", spec)))
        return cluster.cli_json("why", "-f", manifest)["workloads"][0]["room"]["free"]

    assert free_for(ON_THE_T4) == []
    assert free_for(ON_THE_T4 | {"priorityClassName": "urgent"}) == ["t4"]


def test_the_scheduler_is_quoted_for_a_constraint_between_pods(cluster, kube, fleet):
    kube.label("t4", {"zone": "a"})
    apart = {"labelSelector": {"matchLabels": {"app": "first"}}, "topologyKey": "zone"}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}}
    run(kube, "Pod", "first", asking(selector={PRODUCT: T4}))
    leave_pending(kube, "Pod", "second", asking(selector={PRODUCT: T4}, affinity=affinity))

    text = why(cluster, "second", status=1)

    assert "didn't match pod anti-affinity rules" in text
    assert "Not checked: constraints between pods" in text


def test_each_row_of_the_models_gives_a_pod_that_gets_one(cluster, kube, fleet):
    run(kube, "Pod", "theirs", asking({GPU: 3}, {PRODUCT: H100} | OK), OTHER)

    rows = cluster.cli_json("inventory", "models")

    counts = ("nodes", "total", "healthy", "free")
    assert {(row["model"], row["resource"]): [row[n] for n in counts] for row in rows} == {
        (f"{A100}-MIG-3g.20gb", SLICE): ["1", "4", "4", "4"],
        (H100, GPU): ["2", "16", "8", "5"],
        ("NVIDIA-L4", SHARED): ["1", "10", "10", "10"],
        (T4, GPU): ["1", "1", "1", "1"],
    }
    for number, row in enumerate(rows):
        key, value = row["selector"].split("=")
        tolerations = [{"key": GPU, "operator": "Exists"}] if GPU in row["tolerate"] else []
        spec = asking({row["resource"]: 1}, {key: value}, tolerations=tolerations)
        (pod,) = run(kube, "Pod", f"pasted-{number}", spec)
        assert (
            row["model"]
            in kube.get(f"{NODES}/{pod['spec']['nodeName']}")["metadata"]["labels"].values()
        )
