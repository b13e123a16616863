"""A workload that one of our writes has stranded is told so, and no other is."""

import copy
import json

import pytest

from tests.support.common import F, N, eventually, match
from tests.support.kube import NFD_API
from tests.support.pods import node_affinity
from tests.support.wire import facts_of
from tests.support.workloads import (
    A100,
    GPU,
    OTHER,
    PRODUCT,
    TEAM,
    asking,
    causes,
    leave_pending,
    pods_in,
    run,
    stranded,
    told,
    workload,
)

SINGLE = {"gpu": {"migStrategy": "single"}}
SLICED = f"{A100}-MIG-3g.20gb"
ON_AN_A100 = asking(selector={PRODUCT: A100})
LISTS_DEPLOYMENTS = r"GET /apis/apps/v1/deployments"


def a100s(cluster, size, **options):
    return cluster.fleet(size, "a100", config=SINGLE, **options)


def split(cluster, master, *names):
    for name in names:
        master.report(name, facts_of("a100-mig"))
    for name in names:
        cluster.kube.wait_for(name, {PRODUCT: SLICED})


def lists_of_workloads(cluster):
    lists = (one for one in cluster.requests() if one["verb"] == "list")
    return sum(one["objectRef"]["resource"] == "deployments" for one in lists)


def stranded_findings(cluster):
    findings = cluster.cli_json("check", status=(0, 1))["findings"]
    return [one for one in findings if one["code"] == "stranded-workload"]


def test_a_mig_change_on_the_last_node_is_told_to_the_deployment(cluster, kube, box):
    master, machine, node = cluster.master("--leader-elect", config=SINGLE), box("a100"), "node"
    kube.add_node(node)
    cluster.agent(master, node, *machine.flags)
    with box("a100-mig", "sample").nvml() as nvml:
        two_halves = nvml["devices"][0]["mig"]

    def set_mig(mig):
        with machine.nvml() as nvml:
            for device in nvml["devices"]:
                device["mig"] = mig

    run(kube, "Deployment", "serve", ON_AN_A100, replicas=2)
    assert cluster.cli_json("why", "-A")["causes"] == []
    assert lists_of_workloads(cluster) == 0

    set_mig(two_halves)

    change = f"on {node}, {PRODUCT} changed from {A100} to {SLICED}"
    (event,) = told(kube, "Deployment/serve")
    assert (event["metadata"]["namespace"], event["type"]) == (TEAM, "Warning")
    assert change in event["message"]
    assert "Cause: a MIG change" in event["message"]
    assert change in kube.kubectl("describe", "deployment/serve", "-n", TEAM).stdout
    (finding,) = stranded_findings(cluster)
    assert (finding["node"], finding["severity"]) == (node, "error")
    assert f"deployment/serve in namespace {TEAM}" in finding["message"]
    assert causes(cluster.cli_json("why", "-A", status=1)) == {"deployment/serve": "stranded"}
    assert change in cluster.cli("why", "deployment/serve", "-n", TEAM, status=1).stdout
    assert "stranded-workload" in cluster.cli_json("status")["nodes"][0]["findings"]
    assert change in cluster.cli("status", node).stdout
    assert [pod["status"]["phase"] for pod in pods_in(kube, "serve")] == ["Running"] * 2

    set_mig({"current": 0, "pending": 0})
    kube.wait_for(node, {PRODUCT: A100})
    assert stranded_findings(cluster) == []
    assert cluster.cli_json("why", "-A")["causes"] == []


def test_each_kind_of_workload_is_told_once_in_its_own_namespace(cluster, kube):
    master, (node,) = a100s(cluster, 1)
    for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job"):
        run(kube, kind, kind.lower(), ON_AN_A100)
    kube.create(workload("CronJob", "nightly", ON_AN_A100, OTHER))
    run(kube, "Pod", "one-cpu", asking({"cpu": 1}))
    leave_pending(kube, "Pod", "queued", asking({"cpu": 8}, {PRODUCT: A100}))
    # None of these needs another node of that model.
    run(kube, "Pod", "running", ON_AN_A100)
    run(kube, "Deployment", "anywhere", asking())
    run(kube, "Deployment", "by-family", asking(selector={N + "gpu.family": "ampere"}))
    kube.create(workload("Deployment", "idle", ON_AN_A100, replicas=0))
    kube.create(workload("CronJob", "suspended", ON_AN_A100, suspend=True))

    split(cluster, master, node)

    kinds = ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job")
    names = [f"{kind}/{kind.lower()}" for kind in kinds] + ["Pod/queued", "CronJob/nightly"]
    events = told(kube, *names)
    assert [event["metadata"]["namespace"] for event in events] == [TEAM] * 6 + [OTHER]
    assert {event["count"] for event in events} == {1}
    assert len(stranded_findings(cluster)) == len(names)
    found = causes(cluster.cli_json("why", "-A", status=1))
    assert {name for name in found if found[name] == "stranded"} == set(map(str.lower, names))
    assert (found["deployment/idle"], found["cronjob/suspended"]) == ("resting", "resting")


def test_only_the_last_of_several_nodes_strands(cluster, kube):
    master, (first, last) = a100s(cluster, 2)
    kube.label(first, {"zone": "a"})
    run(kube, "Deployment", "serve", ON_AN_A100)
    run(kube, "Deployment", "zonal", asking(selector={PRODUCT: A100, "zone": "a"}))

    split(cluster, master, first)
    told(kube, "Deployment/zonal")
    assert causes(cluster.cli_json("why", "-A", status=1)) == {"deployment/zonal": "stranded"}

    split(cluster, master, last)
    zonal, serve = told(kube, "Deployment/zonal", "Deployment/serve")
    assert f"on {last}, " in serve["message"]
    assert (f"on {first}, " in zonal["message"], zonal["count"]) == (True, 1)


def test_a_node_that_the_workload_could_never_use_does_not_save_it(cluster, kube):
    master, (usable, reserved, small) = a100s(cluster, 3)
    taint = {"key": "team", "value": OTHER, "effect": "NoSchedule"}
    kube.patch(f"/api/v1/nodes/{reserved}", {"spec": {"taints": [taint]}})
    kube.patch(f"/api/v1/nodes/{small}/status", {"status": {"allocatable": {"cpu": "2"}}})
    run(kube, "Deployment", "serve", asking({"cpu": 4}, {PRODUCT: A100}))
    run(kube, "Deployment", "tolerant", asking({"cpu": 4}, {PRODUCT: A100}, tolerations=[taint]))
    run(kube, "Deployment", "light", ON_AN_A100)

    split(cluster, master, usable)

    told(kube, "Deployment/serve")
    assert causes(cluster.cli_json("why", "-A", status=1)) == {"deployment/serve": "stranded"}


def test_diff_foretells_whom_a_deleted_rule_strands(cluster, kube):
    rule = {"name": "class", "labels": {"example.com/class": "training"}}
    cluster.rule("classes", rule | {"matchFeatures": match("pci.device", vendor=["10de"])})
    master, (node,) = a100s(cluster, 1)
    kube.wait_for(node, {"example.com/class": "training"})
    term = {"key": "example.com/class", "operator": "In", "values": ["training", "any"]}
    affinity = node_affinity({"matchExpressions": [term]})
    run(kube, "StatefulSet", "trainer", asking(affinity=affinity))
    run(kube, "Deployment", "serve", ON_AN_A100)
    foretold = json.dumps(master.ask("diff", "--delete-rule", "classes", cluster.kubeconfig))
    assert ("trainer" in foretold, "serve" in foretold) == (True, False)

    kube.delete(f"{NFD_API}/nodefeaturerules/classes")

    (event,) = told(kube, "StatefulSet/trainer")
    assert f"on {node}, example.com/class=training was removed" in event["message"]


@pytest.mark.parametrize("first", ["the device plugin", "the labels"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        pytest.param("a100-mig", "a100", id="a-profile"),
        pytest.param("a100", "a100-mig", id="a-gpu"),
    ],
)
def test_a_resource_that_goes_strands_a_pod_without_a_selector(cluster, kube, before, after, first):
    master, (node,) = cluster.fleet(1, before, config={"gpu": {"migStrategy": "mixed"}})
    resources = {"a100": GPU, "a100-mig": N + "mig-3g.20gb"}

    def offer(amounts):
        status = {"capacity": amounts, "allocatable": amounts}
        kube.patch(f"/api/v1/nodes/{node}/status", {"status": status})

    offer({resources[before]: "4"})
    run(kube, "Deployment", "serve", asking({resources[before]: 1}))
    # This one shows when the master has weighed the change of labels.
    replicas = kube.labels(node)[GPU + ".replicas"]
    run(kube, "Deployment", "witness", asking(selector={GPU + ".replicas": replicas}), OTHER)

    if first == "the labels":
        master.report(node, facts_of(after))
        told(kube, "Deployment/witness")
    offer({resources[before]: "0", resources[after]: "4"})
    master.report(node, facts_of(after))

    event, _ = told(kube, "Deployment/serve", "Deployment/witness")
    assert f"on {node}, {resources[before]}." in event["message"]
    assert "Cause: a MIG change" in event["message"]
    assert len(stranded_findings(cluster)) == 2


def test_check_finds_the_last_of_many_profiles_that_go_together(cluster, kube, box):
    machine = box("a100-mig")
    with machine.nvml() as nvml:
        sizes = iter(range(1, 5))
        for device in nvml["devices"]:
            device["mig"] = copy.deepcopy(device["mig"])
            for instance in device["mig"]["devices"]:
                slices = next(sizes)
                counts = {"gpuInstanceSliceCount": slices, "computeInstanceSliceCount": slices}
                instance["attributes"] = instance["attributes"] | counts
                profile = {"index": slices - 1, "id": slices - 1}
                instance |= {"gi_profile": profile, "ci_profile": dict(profile)}
    master, profile = cluster.master(config={"gpu": {"migStrategy": "mixed"}}), N + "mig-4g.20gb"
    kube.add_node("node", **{profile: 1})
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {f"{profile}.count": "1"})
    run(kube, "Deployment", "serve", asking({profile: 1}))

    kube.patch("/api/v1/nodes/node/status", {"status": {"allocatable": {profile: "0"}}})
    with machine.nvml() as nvml:
        for device in nvml["devices"]:
            device["mig"] = {"current": 0, "pending": 0}

    told(kube, "Deployment/serve")
    (finding,) = stranded_findings(cluster)
    assert f"{profile}.count=1 was removed" in finding["message"]


def test_an_empty_pool_and_other_hardware_raise_no_alarm(cluster, kube):
    master, (node,) = a100s(cluster, 1)
    kube.label(node, {"cloud.google.com/gke-nodepool": "gpu"})
    pool = {"cloud.google.com/gke-nodepool": "gpu-spot"}
    leave_pending(kube, "Deployment", "burst", asking({GPU: 8}, pool | {N + "gpu.count": "8"}))
    kube.create(
        workload("DaemonSet", "amd-plugin", asking(selector={F + "pci-1002.present": "true"}))
    )
    assert causes(cluster.cli_json("why", "-A")) == {
        "deployment/burst": "empty-pool",
        "daemonset/amd-plugin": "other-hardware",
    }
    assert "scaled to zero" in cluster.cli("why", "deploy/burst", "-n", TEAM, status=1).stdout
    # This one shows when the master has weighed them all.
    run(kube, "Deployment", "witness", ON_AN_A100, OTHER)

    split(cluster, master, node)

    told(kube, "Deployment/witness")
    assert len(stranded_findings(cluster)) == 1


def test_a_pool_that_scales_to_zero_strands_nobody(cluster, kube):
    master, (leaving, staying) = a100s(cluster, 2)
    kube.label(leaving, {"karpenter.sh/nodepool": "spot"})
    on_spot = asking(selector={PRODUCT: A100, "karpenter.sh/nodepool": "spot"})
    run(kube, "Deployment", "burst", on_spot)

    kube.delete(f"/api/v1/nodes/{leaving}")
    assert causes(cluster.cli_json("why", "-A")) == {"deployment/burst": "empty-pool"}
    run(kube, "Deployment", "witness", ON_AN_A100, OTHER)
    split(cluster, master, staying)

    told(kube, "Deployment/witness")
    assert len(stranded_findings(cluster)) == 1


def test_a_rollout_reads_the_workloads_a_few_times_and_tells_at_its_end(cluster, kube):
    master, names = a100s(cluster, 40)
    run(kube, "Deployment", "serve", ON_AN_A100)

    for name in names[:-1]:
        split(cluster, master, name)
    assert stranded(kube) == {}
    split(cluster, master, names[-1])

    (event,) = told(kube, "Deployment/serve")
    assert f"on {names[-1]}, " in event["message"]
    assert 1 <= lists_of_workloads(cluster) <= 6


def test_labels_are_written_while_the_list_of_workloads_hangs(cluster, kube):
    proxy = cluster.proxy()
    master, (first, second) = a100s(cluster, 2, proxy=proxy)
    run(kube, "Deployment", "serve", ON_AN_A100)
    hanging = proxy.hold(LISTS_DEPLOYMENTS)

    split(cluster, master, first)
    eventually(lambda: hanging.hits)
    split(cluster, master, second)
    proxy.release(hanging)

    (event,) = told(kube, "Deployment/serve")
    assert f"on {second}, " in event["message"]


@pytest.mark.parametrize("status", [429, 500])
def test_a_list_that_fails_is_made_again(cluster, kube, status):
    proxy = cluster.proxy()
    master, (node,) = a100s(cluster, 1, proxy=proxy)
    run(kube, "Deployment", "serve", ON_AN_A100)
    failing = proxy.fail(LISTS_DEPLOYMENTS, status, times=3)

    split(cluster, master, node)

    told(kube, "Deployment/serve")
    assert failing.hits == 3


def test_a_write_whose_second_patch_fails_is_told_too(cluster, kube):
    # No endpoint takes both a taint and a resource, so the labels go with the first of two patches.
    slots = {
        "name": "slots",
        "taints": [{"key": "example.com/sliced", "effect": "PreferNoSchedule"}],
        "extendedResources": {"example.com/slots": "2"},
    }
    cluster.rule("slots", slots | {"matchFeatures": match("gpu.device", mig_enabled=["true"])})
    proxy = cluster.proxy()
    master, (node,) = cluster.fleet(1, "a100", config=SINGLE | {"enableTaints": True}, proxy=proxy)
    run(kube, "Deployment", "serve", ON_AN_A100)
    failing = proxy.fail(f"PATCH /api/v1/nodes/{node}/status", 500)

    split(cluster, master, node)

    told(kube, "Deployment/serve")
    assert failing.hits == 1


def test_the_next_leader_tells_what_the_last_one_could_not(cluster, kube):
    proxy = cluster.proxy()
    master, (node,) = a100s(cluster, 1, proxy=proxy)
    run(kube, "Deployment", "serve", ON_AN_A100)
    hanging = proxy.hold(LISTS_DEPLOYMENTS)
    split(cluster, master, node)
    eventually(lambda: hanging.hits)

    master.stop()
    assert stranded(kube) == {}
    cluster.master(config=SINGLE)

    (event,) = told(kube, "Deployment/serve")
    assert f"changed from {A100} to {SLICED}" in event["message"]


def test_a_master_that_may_not_list_a_kind_tells_the_rest_and_says_so(cluster, kube):
    cluster.revoke("list", "cronjobs")
    master, (node,) = a100s(cluster, 1)
    run(kube, "Deployment", "serve", ON_AN_A100)

    split(cluster, master, node)

    told(kube, "Deployment/serve")
    assert "the master may not list cronjobs" in json.dumps(master.ask("status"))
