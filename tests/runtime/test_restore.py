"""A control plane of its own, since these tests take its API server or its CRDs away."""

import signal
from contextlib import closing

import pytest

from tests.support.cluster import QUICK_ELECTION, Cluster, control_plane
from tests.support.common import F, N, eventually
from tests.support.kube import NFD_API, chart

FAMILY = N + "gpu.family"


@pytest.fixture(scope="module")
def own_plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("plane")) as kube:
        yield kube


@pytest.fixture
def cluster(own_plane, tmp_path):
    with closing(Cluster(own_plane, tmp_path)) as used:
        yield used


def test_the_master_carries_on_after_etcd_is_restored(cluster, kube, box):
    machine = box("t4")
    kube.add_node("node")
    cluster.rule("r", {"name": "r", "labels": {"era": "old"}})
    master = cluster.master("--leader-elect", config=QUICK_ELECTION)
    cluster.agent(master, "node", *machine.flags)
    kube.wait_for("node", {FAMILY: "turing", F + "era": "old"})
    kube.plane.back_up()
    for number in range(300):
        kube.label("node", {"churn": str(number)})
    cluster.rule("r", {"name": "r", "labels": {"era": "lost"}})
    machine.feature_file("since=backup\n")
    kube.wait_for("node", {F + "since": "backup", F + "era": "lost"})
    # A starting API server refuses everyone until it has loaded its roles.
    cluster.expects_refusals = True
    kube.plane.restore()
    kube.plane.wait_until_ready()
    kube.label("node", {FAMILY: None})
    cluster.rule("r", {"name": "r", "labels": {"era": "new"}})
    kube.wait_for(
        "node", {FAMILY: "turing", F + "since": "backup", F + "era": "new", "churn": None}
    )
    master.wait_until_ready()


def test_a_restore_that_no_connection_sees_is_found_by_its_versions(cluster, kube):
    proxy = cluster.proxy()
    master, _ = cluster.fleet(1, proxy=proxy, config={"watchTimeout": "2s"})
    kube.plane.back_up()
    for number in range(300):
        kube.label("n00", {"churn": str(number)})
    kube.label("n00", {FAMILY: None})
    kube.wait_for("n00", {FAMILY: "turing"})
    # As behind a load balancer that queues requests while its servers are away.
    queued = proxy.hold("/nodes")
    eventually(lambda: queued.hits)
    cluster.expects_refusals = True
    master.popen.send_signal(signal.SIGSTOP)
    kube.plane.restore()
    kube.plane.wait_until_ready()
    proxy.release(queued)
    master.popen.send_signal(signal.SIGCONT)
    kube.label("n00", {FAMILY: None})
    kube.wait_for("n00", {FAMILY: "turing"})
    assert "the versions of nodes have gone back" in master.output


def test_a_crd_that_is_deleted_and_made_again_causes_no_write(cluster, kube):
    rule = {"name": "r", "labels": {"ruled": "1"}}
    cluster.rule("r", rule)
    master, names = cluster.fleet(2, config={"brake": {"settle": "1h"}})
    writes = cluster.node_writes()
    (crd,) = (
        found for found in chart() if found["metadata"]["name"].startswith("nodefeaturerules.")
    )
    kube.delete(f"{kube.path_of(crd)}/{crd['metadata']['name']}")
    master.says("the CRD for nodefeaturerules is not installed")
    eventually(lambda: master.metric("losses_waiting") == 2)
    assert kube.get(f"{NFD_API}/nodefeaturerules") is None
    kube.apply(crd)
    cluster.rule("r", rule)
    eventually(lambda: master.metric("losses_waiting") == 0)
    master.settle(*names)
    assert cluster.node_writes() == writes
