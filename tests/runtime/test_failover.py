"""Two replicas and a Lease."""

import signal

import pytest

from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.cluster import QUICK_ELECTION
from tests.support.common import F, N, eventually, refused
from tests.support.wire import facts_of, stream

COUNT = N + "gpu.count"


def pair(cluster, config, **options):
    leader = cluster.master("--leader-elect", config=config, **options)
    leader.says("is the leader now")
    return leader, cluster.master("--leader-elect", config=config, tls=options.get("tls", False))


@pytest.mark.parametrize(
    "how", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda how: how.name
)
def test_the_follower_takes_over_and_no_label_goes(cluster, kube, box, how):
    machine = box("t4")
    kube.add_node("node")
    # With a lease of an hour, only a hand-over can make the test end.
    patient = {
        "leaderElection": {"leaseDuration": "1h", "renewDeadline": "50m", "retryPeriod": "40m"}
    }
    leader, follower = pair(cluster, patient if how == signal.SIGTERM else QUICK_ELECTION, tls=True)
    cluster.agent([leader, follower], "node", *machine.flags, tls=True)
    kube.wait_for("node", {COUNT: "1"})
    leader.settle("node")
    watch, writes = cluster.watch(), cluster.node_writes()
    leader.popen.send_signal(how)
    follower.says("is the leader now")
    if how == signal.SIGSTOP:
        leader.popen.send_signal(signal.SIGCONT)
        leader.says("stops leading")
    follower.settle("node")
    assert cluster.node_writes() == writes
    machine.feature_file("after=failover\n")
    kube.wait_for("node", {F + "after": "failover"})
    assert watch.lost_labels() == set()


def test_a_follower_is_ready_and_turns_everyone_away(cluster, kube):
    kube.add_node("n")
    _, follower = pair(cluster, {})
    assert follower.ready
    with stream(follower.address) as opened:
        opened.send(hello=pb.Hello(node_name="n"))
        assert opened.end()[0] == "UNAVAILABLE"
    assert "is not the leader" in refused("status", "--master", follower.query, status=1)
    assert [node["name"] for node in cluster.cli_json("status")["nodes"]] == ["n"]


def test_a_leader_that_wakes_up_late_writes_nothing(cluster, kube):
    kube.add_node("n")
    leader, follower = pair(cluster, QUICK_ELECTION)
    leader.report("n", facts_of("t4", local={"era": "old"}))
    kube.wait_for("n", {F + "era": "old"})
    leader.popen.send_signal(signal.SIGSTOP)
    follower.says("is the leader now")
    follower.report("n", facts_of("t4", local={"era": "new"}))
    kube.wait_for("n", {F + "era": "new"})
    leader.popen.send_signal(signal.SIGCONT)
    leader.says("stops leading")
    eventually(lambda: leader.metric("queue_length") == 0)
    assert cluster.node_writes() == ["n", "n"]


def test_a_leader_that_cannot_renew_stops_before_its_lease_ends(cluster):
    proxy = cluster.proxy()
    config = {
        "leaderElection": {"leaseDuration": "8s", "renewDeadline": "4s", "retryPeriod": "500ms"}
    }
    leader, follower = pair(cluster, config, proxy=proxy)
    proxy.fail("^PUT .*/leases", 500, times=float("inf"))
    follower.says("is the leader now")
    assert "stops leading: it could not renew" in leader.output
