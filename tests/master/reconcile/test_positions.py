"""Topology labels on real Nodes."""

import yaml

from nodefacts_core.facts.model import unknown
from tests.support.common import CASES, OURS, F, N, eventually, under
from tests.support.fabrics import hearing, ibnetdiscover
from tests.support.gangs import ASW, POD
from tests.support.kube import NODES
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
    tree = cluster.cli("topology", f"--master={master.query}", status=1).stdout
    assert "! b: a rail is missing: no link to p1-x" in tree

    writes = cluster.node_writes()
    master.restart()
    master.report("a", facts_of("cpu", network_lldp=unknown("listening", pending=True)))
    for name in ("b", "by-hand", "a"):
        master.report(name, cabled("p1-y"))
    master.settle("a", "b", "by-hand")
    master.report("a", facts_of("cpu", {"last": "word"}, network_lldp=hearing("p1-y")))
    kube.wait_for("a", {ASW: "p1-x", F + "last": "word"})
    eventually(lambda: cluster.node_writes() == [*writes, "a"], cluster.node_writes)


_LOCATE_WHEN_ALLOWED = """
import pathlib, time
import nodefacts_core.topology.locate as module
locate, allowed = module.locate, pathlib.Path(__file__).with_name("allowed")
def when_allowed(*arguments):
    while not allowed.exists():
        allowed.with_name("waits").touch()
        time.sleep(0.01)
    return locate(*arguments)
module.locate = when_allowed
"""


def test_no_fault_waits_while_positions_are_worked_out(cluster, kube, tmp_path):
    site = write(tmp_path, {"sitecustomize.py": _LOCATE_WHEN_ALLOWED, "allowed": ""})
    master = cluster.master(env={"PYTHONPATH": str(site)})
    for name in ("failing", "during", "before"):
        kube.add_node(name)
    master.report("failing", facts_of("h100"))
    kube.wait_for("failing", {F + "gpu-health": "ok"})

    (site / "allowed").unlink()
    master.report("before", cabled("y"))
    eventually((site / "waits").exists)
    master.report("during", cabled("z"))
    master.report("failing", facts_of("h100-worn"))
    kube.wait_for("failing", {F + "gpu-health": "degraded"})

    (site / "allowed").touch()
    kube.wait_for("before", {ASW: "y"})
    kube.wait_for("during", {ASW: "z"})
    assert cluster.node_writes().count("during") == 1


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
    # The edit moves every node that has these labels.
    eventually(lambda: kube.annotations("n1").get(OURS + "held", "").count(tier) == 3)
    cluster.cli("approve")
    assert under(tier, kube.wait_for("n1", {tier + "0": "other"})) == {tier + "0": "other"}


def test_a_dump_that_takes_positions_away_meets_the_brake(cluster, kube, tmp_path):
    names = [f"n{number}" for number in range(8)]
    path = tmp_path / "dump"
    path.write_bytes(ibnetdiscover({"leaf": [f"{name} mlx5_0" for name in names]}))
    master = cluster.master(f"--ibnetdiscover={path}")
    for name in names:
        kube.add_node(name)
        master.report(name, facts_of("cpu"))
    eventually(lambda: kube.having(ASW) == names)
    write(tmp_path, {"dump": ibnetdiscover({"leaf": ["n0 mlx5_0"]}).decode()})
    eventually(lambda: kube.held() == names[1:])
    assert kube.having(ASW) == names


def test_a_slurm_file_that_is_cut_off_takes_no_label(cluster, kube, tmp_path):
    lines = [f"SwitchName=s{n} Nodes=n[{2 * n}-{2 * n + 1}]\n" for n in range(4)]
    path = write(tmp_path, {"slurm": "".join(lines)}) / "slurm"
    names = [f"n{number}" for number in range(8)]
    master = cluster.master(f"--slurm-topology={path}")
    for name in names:
        kube.add_node(name)
        master.report(name, facts_of("cpu"))
    eventually(lambda: kube.having(ASW) == names)
    watch = cluster.watch()
    write(tmp_path, {"slurm": lines[0]})
    eventually(lambda: kube.held() == names[2:])
    assert kube.request("PATCH", f"{NODES}/n0", {"metadata": {"labels": {ASW: None}}}).status == 403
    write(tmp_path, {"slurm": "".join(lines)})
    eventually(lambda: kube.held() == [])
    assert not watch.lost_labels()
    # One node that moves is no accident of that kind.
    write(tmp_path, {"slurm": "".join(lines).replace("n[0-1]", "n0").replace("n[2-3]", "n[1-3]")})
    kube.wait_for("n1", {ASW: "s1"})


def test_nvlink_domains_come_from_cliques_and_from_slurm_blocks(cluster, kube):
    domain = "accelerator.topograph.run/domain"
    flag = f"--slurm-topology={CASES}/fabrics/block.conf"
    master = cluster.master(flag, config={"topology": {"keys": "topograph"}})
    for name, machine in (("gb-01", "gb200"), ("gb-19", "cpu")):
        kube.add_node(name)
        master.report(name, facts_of(machine))
    kube.wait_for("gb-19", {domain: "rack2"})
    labels = eventually(lambda: N + "gpu.clique" in (found := kube.labels("gb-01")) and found)
    assert labels[domain] == labels[N + "gpu.clique"]
