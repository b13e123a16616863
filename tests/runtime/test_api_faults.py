"""An API server that refuses, stalls and restarts."""

from contextlib import closing

import pytest

from tests.support.cluster import QUICK_ELECTION, Cluster, control_plane
from tests.support.common import OURS, F, N, eventually
from tests.support.kube import NODES, chart
from tests.support.wire import facts_of

COUNT = N + "gpu.count"


def test_failed_patches_are_tried_again(cluster, kube):
    kube.add_node("n")
    proxy = cluster.proxy()
    proxy.fail("^PATCH", 500, times=3)
    master = cluster.master(proxy=proxy)
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {COUNT: "1"})
    assert master.metric("node_patch_failures_total") == 3


def test_the_watch_survives(cluster, kube):
    cluster.without_guard()
    kube.add_node("n")
    proxy = cluster.proxy()
    master = cluster.master(config={"watchTimeout": "2s"}, proxy=proxy)
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {COUNT: "1"})
    for status in (410, 429, 500, 503, 504, "dead link"):
        if status == "dead link":
            proxy.go_deaf()
        else:
            fault = proxy.fail(r"^GET /api/v1/nodes\?watch", status)
            proxy.cut()
            eventually(lambda fault=fault: fault.hits)
        kube.label("n", {COUNT: "99"})
        kube.wait_for("n", {COUNT: "1"})
    assert sum(line.startswith("GET /api/v1/nodes?limit") for line in proxy.requests) == 3


def test_a_write_from_an_old_view_disowns_no_label(cluster, kube):
    kube.add_node("n")
    proxy = cluster.proxy()
    master = cluster.master(proxy=proxy)
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {COUNT: "1"})
    blind = proxy.hold(r"^GET /api/v1/nodes\?")
    proxy.cut()
    eventually(lambda: blind.hits)
    # As a restore of etcd leaves it, or a patch whose answer was lost: ours, and not in our view.
    listed = kube.annotations("n")[OURS + "feature-labels"]
    unseen = {"labels": {F + "old": "1"}, "annotations": {OURS + "feature-labels": f"{listed},old"}}
    kube.patch(f"{NODES}/n", {"metadata": unseen})
    master.report("n", facts_of("t4", {"new": "1"}))
    kube.wait_for("n", {F + "new": "1"})
    proxy.release(blind)
    kube.wait_for("n", {F + "old": None})


def test_half_a_list_is_not_taken_for_the_whole(cluster, kube):
    cluster.without_guard()
    for name in "abc":
        kube.add_node(name)
    proxy = cluster.proxy()
    master = cluster.master(config={"informerPageSize": 1}, proxy=proxy)
    master.report("c", facts_of("t4"))
    kube.wait_for("c", {COUNT: "1"})
    proxy.fail(r"/nodes\?watch", 410)
    fault = proxy.fail(r"/nodes\?.*continue", 500, times=2)
    proxy.cut()
    eventually(lambda: fault.hits == 2)
    # Had the master taken c for deleted, it would have dropped its facts.
    kube.label("c", {COUNT: None})
    kube.wait_for("c", {COUNT: "1"})


@pytest.mark.parametrize(
    ("path", "change", "is_planned_again"),
    [
        pytest.param("/status", {"status": {"capacity": {"cpu": "4"}}}, False, id="status"),
        pytest.param("", {"spec": {"unschedulable": True}}, False, id="cordon"),
        pytest.param("", {"metadata": {"labels": {"new": "1"}}}, True, id="label added"),
        pytest.param("", {"metadata": {"labels": {"team": None}}}, True, id="label removed"),
        pytest.param("", {"metadata": {"annotations": {"note": "2"}}}, True, id="annotation"),
    ],
)
def test_a_first_write_conflicts_only_with_labels_and_annotations(
    cluster, kube, path, change, is_planned_again
):
    kube.add_node("n", {"team": "a", "zone": "b"}, {"note": "1"})
    proxy = cluster.proxy()
    master, fault = cluster.master(proxy=proxy), proxy.hold("^PATCH /api/v1/nodes")
    master.report("n", facts_of("t4"))
    eventually(lambda: fault.hits)
    theirs = kube.patch(f"{NODES}/n{path}", change)
    proxy.release(fault)
    kube.wait_for("n", {COUNT: "1"})
    master.settle()
    assert (len(cluster.node_writes()) > 1) == is_planned_again
    assert master.metric("node_patch_failures_total") == 0
    node = kube.node("n")
    assert node["spec"] == theirs["spec"]
    assert node["status"]["capacity"] == theirs["status"]["capacity"]
    for part in ("labels", "annotations"):
        rest = {k: v for k, v in node["metadata"][part].items() if not k.startswith((F, N, OURS))}
        assert rest == theirs["metadata"][part]


@pytest.mark.parametrize("metadata", [None, {"team": "a"}], ids=["merge patch", "JSON Patch"])
@pytest.mark.parametrize("recreated", [False, True])
def test_a_patch_never_lands_on_another_node(cluster, kube, recreated, metadata):
    kube.add_node("n", metadata, metadata)
    proxy = cluster.proxy()
    master, fault = cluster.master(proxy=proxy), proxy.hold("^PATCH")
    master.report("n", facts_of("t4"))
    eventually(lambda: fault.hits)
    kube.delete(f"{NODES}/n")
    if recreated:
        kube.add_node("n", metadata, metadata)
    proxy.release(fault)
    eventually(cluster.node_writes)
    master.settle()
    labels = [node["metadata"].get("labels") for node in kube.items(NODES)]
    assert labels == ([metadata] if recreated else [])


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as kube:
        yield kube


def test_an_api_server_restart_loses_nothing(own_plane, tmp_path, box):
    with closing(Cluster(own_plane, tmp_path)) as cluster:
        kube, machine = own_plane, box("t4")
        kube.add_node("node")
        master = cluster.master("--leader-elect", config=QUICK_ELECTION, tls=True)
        cluster.agent(master, "node", *machine.flags, tls=True)
        kube.wait_for("node", {COUNT: "1"})
        watch, server = cluster.watch(), kube.plane.processes["kube-apiserver"]
        server.kill()
        master.says("stops leading")
        machine.feature_file("changed=meanwhile\n")
        # A starting API server refuses everyone until it has loaded its roles.
        cluster.expects_refusals = True
        server.start()
        kube.plane.wait_until_ready()
        kube.wait_for("node", {F + "changed": "meanwhile"})
        assert watch.lost_labels() == set()


def test_crds_may_be_missing_and_arrive_later(own_plane, tmp_path):
    with closing(Cluster(own_plane, tmp_path)) as cluster:
        kube = own_plane
        crds = [found for found in chart() if found["kind"] == "CustomResourceDefinition"]
        for crd in crds:
            path = f"{kube.path_of(crd)}/{crd['metadata']['name']}"
            kube.delete(path)
            eventually(lambda path=path: kube.get(path) is None)
        kube.add_node("n")
        master = cluster.master()
        master.report("n", facts_of("t4"))
        kube.wait_for("n", {COUNT: "1"})
        for crd in crds:
            kube.apply(crd)
        cluster.rule("r", {"name": "all", "labels": {"late": "true"}})
        kube.wait_for("n", {F + "late": "true"})
        assert "the CRD for nodefeaturerules is not installed" in master.output
