"""The placer and its commands beside DRA drivers, autoscalers, health and the API server."""

import json

from nodefacts_core.placement.gangs import SCHEDULING_GATE
from tests.support.common import F, N, eventually, refused
from tests.support.gangs import (
    ASW,
    POD,
    PODS,
    TREE,
    add_tree,
    bound,
    gang,
    phase,
    pod_spec,
    pods_of,
    reasons,
    start_placer,
    submit,
    waiting,
)
from tests.support.kube import NODES

DRIVER = "gpu.nvidia.com"


def make(cluster, api_version, kind, name, spec):
    found = {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}
    cluster.kube.create(found)
    cluster.stack.callback(cluster.kube.delete, path := f"{cluster.kube.path_of(found)}/{name}")
    return path


def test_gpus_of_a_device_class_are_counted_or_the_gang_is_declined(cluster, kube, file):
    for name in ("a1", "b1", "b2"):
        kube.add_node(name, {ASW: name[0], POD: name[0]})
        devices = [{"name": "gpu-0"}, {"name": "gpu-1"}]
        pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
        spec = {"driver": DRIVER, "nodeName": name, "pool": pool, "devices": devices}
        make(cluster, "resource.k8s.io/v1", "ResourceSlice", name, spec)
    kube.kubectl("apply", "-f-", input=cluster.cli("topology", "--emit=koordinator").stdout)
    placer = start_placer(cluster)
    selectors = [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]
    spec = {"selectors": selectors, "extendedResourceName": N + "gpu"}
    device_class = make(cluster, "resource.k8s.io/v1", "DeviceClass", DRIVER, spec)
    lone = pod_spec(nodeSelector={POD: "b"})
    kube.call("POST", PODS, {"metadata": {"name": "lone"}, "spec": lone})
    eventually(lambda: kube.get(f"{PODS}/lone")["spec"].get("nodeName"))
    assert "5 of 6" in cluster.cli("topology").stdout

    answer = cluster.cli_json("fit", "-f", file(json.dumps(gang("train", 3))))
    submit(kube, "train", 3)
    assert bound(kube, "train", 3) == sorted(answer["nodes"])
    submit(kube, "next", 3)
    waiting(
        kube, "next", 3, "[path:RootNode->a, freeSlotNum:2]", "[path:RootNode->b, freeSlotNum:0]"
    )

    other_cel = [{"cel": {"expression": "device.driver.startsWith('gpu')"}}]
    kube.patch(device_class, {"spec": {"selectors": other_cel}})
    why = f"cannot count the devices that DeviceClass {DRIVER} offers"
    assert reasons(waiting(kube, "next", 3, why)) == {"SchedulingGated"}
    assert why in cluster.cli_json("fit", "-f", file(json.dumps(gang("j", 1))), status=1)["message"]
    assert placer.metric("gang_rollbacks_total") == 0


def test_ok_nodes_go_first_and_autoscalers_hear_only_of_what_they_can_mend(cluster, kube):
    add_tree(cluster)
    for name in TREE:
        kube.label(name, {F + "gpu-health": "ok" if name in ("b1y", "b2y") else "unknown"})
    start_placer(cluster)
    submit(kube, "train", 2)
    assert bound(kube, "train", 2) == ["b1y", "b2y"]

    submit(kube, "gathered", 5)
    topology, job = gang("loose", 7)
    topology["spec"]["topologyStrategy"][0]["strategy"] = "PreferGather"
    kube.create(topology)
    kube.create(job)
    assert reasons(waiting(kube, "gathered", 5, "bestPlan empty")) == {"NoDomainHasRoom"}
    assert reasons(waiting(kube, "loose", 7, "bestPlan empty")) == {"Unschedulable"}
    kube.add_node("new", {ASW: "asw-c1", POD: "pod-c"}, gpus=1)
    assert "new" in bound(kube, "loose", 7)


def test_topology_counts_what_a_gang_could_take_and_exits_1_for_a_fault(cluster, kube, file):
    add_tree(cluster)
    repair = [{"key": "example.com/repair", "effect": "NoSchedule"}]
    kube.patch(f"{NODES}/a1x", {"spec": {"taints": repair}})
    assert cluster.cli_json("topology")["tree"]["freeGpus"] == 7
    for name in ("a1x", "b1x"):
        kube.label(name, {F + "gpu-health": "degraded"})
    tree = cluster.cli_json("topology")["tree"]
    slots = cluster.cli_json("fit", "-f", file(json.dumps(gang("j", 4))), status=1)["domains"]
    assert [part["freeGpus"] for part in tree["children"]] == [3, 3]
    assert [part["freeSlots"] for part in slots] == [3, 3]
    assert "2 of 2" in cluster.cli("topology", "-l", f"{ASW}=asw-a2").stdout
    assert "no Node matches" in refused("topology", "-l", "a=b", cluster.kubeconfig, status=1)


def test_a_waiting_gang_causes_no_reads_until_its_claim_changes(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    start_placer(cluster, proxy=proxy)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "late"}}]
    submit(kube, "stored", 1, volumes=volumes)
    waiting(kube, "stored", 1, "late does not exist")
    before = len(proxy.requests)
    # Each of these steps takes rounds, and each round looks at the waiting gang too.
    submit(kube, "train", 2)
    eventually(lambda: phase(kube, "train") == ["Placed"])
    assert not [line for line in proxy.requests[before:] if "persistentvolumeclaims/" in line]
    lists = [line for line in proxy.requests if "limit=500" in line]
    assert len(lists) == len({line.partition("?")[0] for line in lists}) > 0

    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    make(cluster, "v1", "PersistentVolumeClaim", "late", spec)
    waiting(kube, "stored", 1, "late is not bound yet")

    # A gateway's 404 does not mean that the pod is gone, so its gate is not known to be lifted.
    proxy.fail("^PATCH .*/pods/", 404, float("inf"), page="<html>")
    through = cluster.folder / "through.kubeconfig"
    kube.plane.write_kubeconfig(through, kube.plane.token, proxy.url)
    assert "404" in refused("ungate", f"--kubeconfig={through}", status=1)
    assert pods_of(kube, "stored")[0]["spec"]["schedulingGates"] == [{"name": SCHEDULING_GATE}]
