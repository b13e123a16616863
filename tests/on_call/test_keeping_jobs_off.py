"""`health.taint` and `quarantine`."""

import json

from tests.support.common import F, cli, eventually, refused
from tests.support.health import xid
from tests.support.kube import NODES
from tests.support.on_call import t4

STATUS_TAINT = "status-taint.cluster-autoscaler.kubernetes.io/"
FAULT, QUARANTINE = (
    f"{STATUS_TAINT}{name}:NoSchedule" for name in ("hardware-fault", "quarantine")
)
SCALE_DOWN = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
DISRUPT = "karpenter.sh/do-not-disrupt"


def has_taints(kube, name, *taints):
    eventually(lambda: kube.taints(name).keys() == set(taints), lambda: kube.taints(name))


def test_the_taint_needs_no_rule_and_lets_the_driver_back(busy, kube):
    node = busy()
    node.set_gpu(remapped_rows={"failure": True})
    has_taints(kube, node.name, FAULT)
    assert "health.taint is set" in json.dumps(node.master.ask("explain", node.name))
    with node.rebooting():
        load_driver = node.without_driver()
    node.becomes("degraded", "replace", "False", False)
    # It has passed the gate before, so it returns although the gate would now take an hour.
    slow_gate = {"brake": {"settle": "1h"}, "core": {"sleepInterval": "1s"}}
    node.master.configure({"health": {"taint": True, "conditions": True}} | slow_gate)
    load_driver()
    has_taints(kube, node.name, FAULT)


def test_the_taint_waits_is_braked_and_follows_the_configuration(cluster, kube):
    taint = {"health": {"taint": True}}
    master, names = cluster.fleet(4, config=taint | {"brake": {"settle": "1h"}})
    for name in names[:3]:
        master.report(name, t4(0, 79))
        kube.wait_for(name, {F + "gpu-health": "degraded"})
    eventually(lambda: all(FAULT in master.waiting(name) for name in names[:3]))
    master.configure(taint)
    eventually(lambda: kube.held() == names[:3])
    assert not any(map(kube.taints, names))
    cluster.cli("approve")
    has_taints(kube, "n00", FAULT)
    assert kube.taints("n03") == {}

    for name in names[1:3]:
        master.report(name, t4(1))
        has_taints(kube, name)
    master.configure({"health": {"taint": True, "taintKey": "example.com/ill"}})
    has_taints(kube, "n00", "example.com/ill:NoSchedule")
    master.configure({})
    has_taints(kube, "n00")


def test_a_warning_gives_no_taint(cluster, kube):
    master, _ = cluster.fleet(2, config={"health": {"taint": True}})
    master.report("n00", t4(0, 999))
    master.report("n01", t4(0, 79))
    has_taints(kube, "n01", FAULT)
    assert (master.metric("fault", node="n00", level="warn"), kube.taints("n00")) == (1, {})


def test_a_quarantine_lasts_through_a_repair_until_it_is_released(busy, cluster, kube):
    node = busy(health={"taint": False})
    kube.patch(f"{NODES}/node", {"metadata": {"annotations": {SCALE_DOWN: "false"}}})
    assert "would be" in cluster.cli("quarantine", "node", "--reason=x", "--dry-run").stdout
    assert kube.taints("node") == {}
    node.log(xid(79))
    kube.wait_for("node", {F + "gpu-health": "degraded"})
    cluster.cli("quarantine", "node", "--reason=first")
    assert (
        "the earlier one: first"
        in cluster.cli("quarantine", "node/node", "--reason=RMA-4711").stdout
    )
    annotations = kube.annotations("node")
    assert (annotations[SCALE_DOWN], annotations[DISRUPT], *kube.taints("node")) == (
        "true",
        "true",
        QUARANTINE,
    )
    eventually(
        lambda: "RMA-4711" in cli("status", "--problems", "--master", node.master.query).stdout
    )

    assert "Xid 79" in cluster.cli("quarantine", "node", "--release", status=1).stdout
    with node.rebooting():
        pass
    node.becomes_ok()
    assert (*kube.taints("node"), node.master.metric("nodes_quarantined")) == (QUARANTINE, 1)

    cluster.cli("quarantine", "node", "--release", "--reason=signed off")
    annotations = kube.annotations("node")
    assert (annotations[SCALE_DOWN], DISRUPT in annotations, kube.taints("node")) == (
        "false",
        False,
        {},
    )
    entries = cluster.cli_json("history", "node")["entries"]
    assert ("release", "admin: signed off") in [(one["cause"], one["by"]) for one in entries]
    assert "is not in quarantine" in cluster.cli("quarantine", "node", "--release").stdout


def test_a_node_without_its_driver_can_be_released_to_get_it(busy, cluster, kube):
    node = busy()
    node.set_gpu(remapped_rows={"failure": True})
    cluster.cli("quarantine", "node", "--reason=new card")
    has_taints(kube, "node", FAULT, QUARANTINE)
    with node.rebooting():
        load_driver = node.without_driver()
    has_taints(kube, "node", QUARANTINE)
    assert "cannot be verified until" in cluster.cli("quarantine", "node", "--release").stdout
    assert kube.taints("node") == {}
    load_driver()
    has_taints(kube, "node", FAULT)


def test_a_quarantine_follows_its_machine_to_a_new_node_and_outlasts_prune(
    busy, cluster, kube, box
):
    same, other = busy("t4", "same"), busy("t4", "other")
    cluster.cli("quarantine", "same", "other", "--reason=RMA-4711")
    eventually(lambda: same.master.metric("nodes_quarantined") == 2)
    other.agent.kill()
    for name in ("other", "same"):
        kube.delete(f"{NODES}/{name}")
        kube.add_node(name)
    cluster.agent(same.master, "other", *box("t4", "another-machine").flags)
    kube.wait_for("other", {F + "gpu-health": "ok"})
    has_taints(kube, "same", QUARANTINE)
    assert (same.page()["node"]["quarantine"]["reason"], kube.taints("other")) == ("RMA-4711", {})

    same.master.kill()
    cluster.cli("prune")
    assert list(kube.taints("same")) == [QUARANTINE]
    cluster.cli("quarantine", "same", "--release")
    assert (kube.taints("same"), DISRUPT in kube.annotations("same")) == ({}, False)


def test_a_mistake_changes_no_node(cluster, kube):
    kube.add_node("gpu-1")
    assert "give --reason" in refused("quarantine", "gpu-1", cluster.kubeconfig)
    assert "the limit is 500" in refused(
        "quarantine", "gpu-1", "--reason", "x" * 501, cluster.kubeconfig
    )
    assert "did you mean gpu-1" in refused(
        "quarantine", "gpu-1", "gpu-2", "--reason=x", cluster.kubeconfig
    )
    assert kube.taints("gpu-1") == {}
