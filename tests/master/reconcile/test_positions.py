"""Topology labels on real Nodes."""

import yaml

from nodefacts_core.facts.model import unknown
from tests.support.common import F, eventually, under
from tests.support.fabrics import hearing
from tests.support.gangs import ASW, POD
from tests.support.machines import write
from tests.support.wire import facts_of


def cabled(*leaves):
    return facts_of("cpu", network_lldp=hearing(*leaves))


def test_groups_outlast_a_dead_switch_and_a_new_master(cluster, kube):
    kube.add_node("a")
    kube.add_node("b")
    kube.add_node("by-hand", {ASW: "mine"})
    master = cluster.master(config={"topology": {"switchPattern": "^(?P<pod>p[0-9])"}})
    for name in ("a", "b", "by-hand"):
        master.report(name, cabled("p1-x", "p1-y"))
        kube.wait_for(name, {ASW: "mine" if name == "by-hand" else "p1-x", POD: "p1"})
    master.report("b", cabled("p1-y"))
    eventually(lambda: "a rail is missing" in str(master.status()["b"]["problems"]))

    writes = cluster.node_writes()
    master.restart()
    master.report("a", facts_of("cpu", network_lldp=unknown("listening", pending=True)))
    for name in ("b", "by-hand", "a"):
        master.report(name, cabled("p1-y"))
    master.settle("a", "b", "by-hand")
    master.report("a", facts_of("cpu", {"last": "word"}, network_lldp=hearing("p1-y")))
    kube.wait_for("a", {ASW: "p1-x", F + "last": "word"})
    eventually(lambda: cluster.node_writes() == [*writes, "a"], cluster.node_writes)


def test_a_map_is_followed_under_the_chosen_keys(cluster, kube, tmp_path):
    tier = "fabric.topograph.run/tier-"
    path = write(tmp_path, {"map": "nodes: {'n[1-2]': [leaf, spine, core]}"}) / "map"
    kube.add_node("n1", gpus=8)
    master = cluster.master(f"--topology-map={path}", config={"topology": {"keys": "topograph"}})
    master.report("n1", facts_of("cpu"))
    kube.wait_for("n1", {tier + "0": "leaf", tier + "2": "core"})
    levels = yaml.safe_load(cluster.cli("topology", "--emit=kueue").stdout)["spec"]["levels"]
    assert [level["nodeLabel"] for level in levels] == [
        *(tier + n for n in "210"),
        "kubernetes.io/hostname",
    ]
    assert "8 of 8" in cluster.cli("topology").stdout

    write(tmp_path, {"map": "nodes: {n1: [not legal]}"})
    master.says("The last good configuration stays")
    write(tmp_path, {"map": "nodes: {n1: [other]}"})
    assert under(tier, kube.wait_for("n1", {tier + "0": "other"})) == {tier + "0": "other"}
