"""Taking over from NFD and GFD, going back, and cleaning up."""

from datetime import UTC, datetime

import pytest

from tests.support.common import NFD, OURS, F, N, eventually, labels_of, under
from tests.support.kube import LEASES, NAMESPACE, NODES
from tests.support.wire import facts_of

ONLY_THEIRS = {N + "gfd.timestamp": "1700000000", F + "custom-legacy": "true"}
TAINT = {"key": "example.com/special", "value": "yes", "effect": "NoSchedule"}


@pytest.fixture
def from_nfd(kube):
    """A Node as NFD and GFD leave it."""
    labels = {
        k: v for k, v in labels_of("--fake", "t4").items() if not k.startswith(F + "gpu-")
    } | ONLY_THEIRS
    annotations = {
        NFD + "feature-labels": ",".join(sorted(key.removeprefix(F) for key in labels)),
        NFD + "feature-annotations": "example.com/note",
        NFD + "taints": "example.com/special=yes:NoSchedule",
        NFD + "extended-resources": "example.com/widgets",
        "example.com/note": "hello",
    }
    return kube.add_node(
        "n", labels | {"team": "ml"}, annotations, [TAINT], **{"example.com/widgets": 4}
    )


def test_a_dry_run_beside_nfd_writes_nothing(cluster, kube, from_nfd):
    kube.label("n", {N + "gpu.count": "2"})
    master = cluster.master("--dry-run")
    master.report("n", facts_of("t4"))
    master.says("dry run: node n")
    assert master.status()["n"]["contested"] == [N + "gpu.count"]
    assert master.explain("n", "gpu.count")["owner"] == "NFD"
    assert {r["verb"] for r in cluster.requests()} <= {"get", "list", "watch"}


def test_nfds_keys_are_not_fought_over(cluster, kube, from_nfd):
    kube.label("n", {N + "gpu.count": "2"})
    master = cluster.master()
    master.report("n", facts_of("t4"))
    assert kube.wait_for("n", {F + "gpu-health": "ok"})[N + "gpu.count"] == "2"
    master.says("contested")


def test_takeover_and_hand_back_lose_no_label(cluster, kube, from_nfd):
    watch = cluster.watch()
    assert cluster.cli_json("adopt", "--dry-run")["nodes"][0]["name"] == "n"
    assert len(watch.history()["n"]) == 1
    cluster.cli("adopt")
    assert len(watch.history()["n"]) == 2
    assert not under(NFD, kube.annotations("n"))
    assert "has labelled it yet" in cluster.cli("prune", "--inherited", "--force").stderr

    master = cluster.master("--leader-elect")
    master.says("is the leader now")
    cluster.agent(master, "n", "--fake=t4")
    kube.wait_for("n", {F + "gpu-health": "ok", **ONLY_THEIRS})
    assert "inherited from NFD" in master.explain("n", "gfd.timestamp")["origin"]
    assert "would write everything again" in cluster.cli("adopt", "--undo", status=1).stderr
    master.stop()
    cluster.cli("adopt", "--undo")

    before, after = from_nfd["metadata"]["annotations"], kube.annotations("n")
    listed = NFD + "feature-labels"
    assert set(after.pop(listed).split(",")) == {
        *before.pop(listed).split(","),
        "gpu-health",
        "gpu-pci",
    }
    assert after == before
    assert watch.lost_labels() == set()
    for state in watch.history()["n"]:
        assert (state["spec"]["taints"], state["status"]["capacity"]["example.com/widgets"]) == (
            [TAINT],
            "4",
        )


def test_inherited_keys_go_only_when_pruned(cluster, kube, from_nfd):
    cluster.cli("adopt")
    cluster.master().report("n", facts_of("t4"))
    kube.wait_for("n", {F + "gpu-health": "ok", **ONLY_THEIRS})
    cluster.cli("prune", "--inherited")
    assert kube.labels("n") == labels_of("--fake", "t4") | {"team": "ml"}
    assert kube.taints("n") == {}
    assert "example.com/widgets" not in kube.node("n")["status"]["capacity"]


def test_adopt_refuses_while_nfd_runs(cluster, kube, from_nfd):
    spec = {"containers": [{"name": "master", "image": "nfd", "command": ["nfd-master"]}]}
    kube.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "nfd-0"}, "spec": spec})
    assert "default/nfd-0 is running" in cluster.cli("adopt", status=1).stderr
    kube.delete("/api/v1/namespaces/default/pods/nfd-0")
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    lease = {"holderIdentity": "nfd-1", "renewTime": now, "leaseDurationSeconds": 600}
    kube.call("POST", LEASES, {"metadata": {"name": "nfd-master.nfd.kubernetes.io"}, "spec": lease})
    assert (
        f"{NAMESPACE}/nfd-master.nfd.kubernetes.io is held by nfd-1"
        in cluster.cli("adopt", status=1).stderr
    )
    assert kube.node("n") == from_nfd


def test_prune_removes_exactly_what_we_own(cluster, kube):
    theirs = {N + "gpu.deploy.driver": "true", "team": "ml"}
    bare = kube.add_node("n", theirs, {"example.com/theirs": "1"}, [TAINT])
    outputs = {
        "annotations": {"a": "b"},
        "extendedResources": {"r": "1"},
        "taints": [TAINT | {"key": "example.com/ours"}],
    }
    cluster.rule("r", {"name": "all", **outputs})
    master = cluster.master(config={"enableTaints": True})
    master.report("n", facts_of("h100"))
    eventually(lambda: F + "r" in kube.node("n")["status"]["capacity"])
    master.kill()
    labelled = kube.node("n")
    (listed,) = cluster.cli_json("prune", "--dry-run")["nodes"]
    assert {one["key"] for one in listed["keys"] if one["kind"] == "labels"} == kube.labels(
        "n"
    ).keys() - theirs.keys()
    assert len(listed["keys"]) > 60
    assert kube.node("n") == labelled
    assert OURS + "state" in labelled["metadata"]["annotations"]
    cluster.cli("prune")
    pruned = kube.get(f"{NODES}/n")
    assert (pruned["spec"], pruned["status"]) == (bare["spec"], bare["status"])
    assert (kube.labels("n"), kube.annotations("n")) == (theirs, {"example.com/theirs": "1"})


def test_pruning_keeps_inherited_keys_that_a_daemon_set_selects_on(cluster, kube, from_nfd):
    cluster.cli("adopt")
    cluster.daemon_set("legacy", nodeSelector={F + "custom-legacy": "true"})
    cluster.master().report("n", facts_of("t4"))
    kube.wait_for("n", {F + "gpu-health": "ok", **ONLY_THEIRS})
    said = cluster.cli("prune", "--inherited").stderr
    assert "since DaemonSet default/legacy selects on it; --force removes it" in said
    assert ONLY_THEIRS.keys() & kube.labels("n").keys() == {F + "custom-legacy"}
    cluster.cli("prune", "--inherited", "--force")
    assert F + "custom-legacy" not in kube.labels("n")
