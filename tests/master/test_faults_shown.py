"""A master that lacks a right says so, and one refused key costs only that key."""

from tests.support.cluster import http_get
from tests.support.common import F, N, cli, eventually, match
from tests.support.kube import NFD_API
from tests.support.machines import write
from tests.support.wire import facts_of

PCI = F + "pci-10de.present"


def shows(master, subject):
    """Until a fault is in all three places. Returns whether the pod would still be Ready."""
    eventually(lambda: subject in http_get(master.http, "/readyz")[1])
    assert http_get(master.http, "/readyz")[0] == 503
    assert f"Cannot {subject}" in cli("status", "--master", master.query).stdout
    assert master.metric("master_faults") == 1
    return http_get(master.http, "/readyz?exclude=partial")[0] == 200


def test_without_the_right_to_watch_nodes(cluster, kube):
    kube.add_node("n")
    undo = cluster.revoke("watch", "nodes")
    master = cluster.master(wait=False)
    master.says("listening on")
    assert not shows(master, "watch nodes")
    undo()
    master.wait_until_ready()
    assert master.ask("status")["master"]["faults"] == []


def test_without_the_right_to_list_rules_it_never_leads_and_says_why(cluster):
    undo = cluster.revoke("list", "nodefeaturerules")
    master = cluster.master(wait=False)
    assert not shows(master, "watch nodefeaturerules")
    assert 'cannot list resource "nodefeaturerules"' in http_get(master.http, "/readyz")[1]
    undo()
    master.wait_until_ready()


def test_without_the_right_to_patch_nodes(cluster, kube):
    kube.add_node("n")
    undo = cluster.revoke("patch", "nodes")
    master = cluster.master()
    master.report("n", facts_of("t4"))
    assert not shows(master, "patch nodes")
    undo()
    kube.wait_for("n", {PCI: "true"})
    master.wait_until_ready()


def test_without_the_right_to_see_daemon_sets_every_label_is_protected(cluster, kube):
    cluster.rule("r", {"name": "r", "labels": {"plain": "1"}})
    undo = cluster.revoke("list", "daemonsets")
    master, names = cluster.fleet(2, wait=False)
    assert shows(master, "watch daemonsets")
    kube.delete(f"{NFD_API}/nodefeaturerules/r")
    eventually(lambda: kube.held() == names)
    undo()
    eventually(lambda: kube.held() == kube.having(F + "plain") == [])


def test_a_resource_that_cannot_be_written_stops_no_label(cluster, kube):
    cluster.without_guard()
    cluster.rule("r", {"name": "r", "extendedResources": {"example.com/widgets": "4"}})
    undo = cluster.revoke("patch", "nodes/status")
    kube.add_node("n")
    master = cluster.master()
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {PCI: "true"})
    kube.label("n", {PCI: None})
    kube.wait_for("n", {PCI: "true"})
    assert shows(master, "patch nodes/status")
    assert [one["subject"] for one in master.status()["n"]["problems"]] == ["example.com/widgets"]
    undo()
    eventually(lambda: "example.com/widgets" in kube.node("n")["status"]["capacity"])
    master.wait_until_ready()


def test_a_label_that_an_admission_policy_refuses_costs_that_label(cluster, kube):
    cluster.rule("r", {"name": "r", "labels": {"example.com/banned": "1", "example.com/fine": "1"}})
    undo = cluster.refuse("example.com/banned")
    master, names = cluster.fleet(3)
    for name in names:
        kube.wait_for(name, {N + "gpu.count": "1", "example.com/fine": "1"})
        (problem,) = master.status()[name]["problems"]
        assert problem["subject"] == "example.com/banned"
        assert "ValidatingAdmissionPolicy 'site'" in problem["message"]
    assert "is refused and will be tried again" in master.explain("n00", "banned")["note"]
    assert master.ready
    undo()
    eventually(lambda: kube.having("example.com/banned") == names)
    eventually(lambda: master.metric("nodes_with_problems") == 0)


def test_a_template_process_that_cannot_start(cluster, kube, tmp_path):
    broken = write(tmp_path / "site", {"gotpl.py": "raise ImportError('gotpl is damaged')"})
    terms = match("kernel.version", major="Exists")
    cluster.rule("r", {"name": "t", "labelsTemplate": "a=b", "matchFeatures": terms})
    master, _ = cluster.fleet(1, env={"PYTHONPATH": str(broken)})
    kube.wait_for("n00", {PCI: "true"})
    assert shows(master, "run templates")
    assert "ImportError: gotpl is damaged" in http_get(master.http, "/readyz")[1]
