"""An API server that answers late costs its delay. Past what a Lease bears, the masters say so."""

import signal
from contextlib import ExitStack

from nodefacts_fakes.hardware.folders import log_to_kernel
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.cluster import QUICK_ELECTION, http_get
from tests.support.common import F, eventually, refused
from tests.support.health import xid
from tests.support.kube import LEASES
from tests.support.wire import facts_of, stream

HEALTH = F + "gpu-health"


def renewals(proxy):
    return sum(line.startswith("PUT") and "/leases/" in line for line in proxy.requests)


def test_a_leader_leads_and_hands_over_with_answers_three_seconds_late(cluster, kube, box):
    machine, proxy = box("h100"), cluster.proxy()
    kube.add_node("node")
    # With a Lease of an hour, only a handover can make the test end.
    options = {"proxy": proxy, "tls": True, "config": {"leaderElection": {"leaseDuration": "1h"}}}
    leader = cluster.master("--leader-elect", **options)
    leader.says("is the leader now")
    follower = cluster.master("--leader-elect", **options)
    cluster.agent([leader, follower], "node", *machine.flags, tls=True)
    kube.wait_for("node", {HEALTH: "ok"})
    proxy.delay(3)
    before = renewals(proxy)
    # The signal comes while a renewal is under way.
    eventually(lambda: renewals(proxy) > before)
    leader.popen.send_signal(signal.SIGTERM)
    log_to_kernel(machine.root, xid(79))
    follower.says("is the leader now")
    before = renewals(proxy)
    kube.wait_for("node", {HEALTH: "degraded"})
    # These take longer than the deadline for one renewal.
    eventually(lambda: renewals(proxy) > before + 4)
    assert "stops leading" not in follower.output
    assert follower.ready


def test_past_the_limit_readyz_status_and_a_metric_say_so(cluster, kube):
    proxy = cluster.proxy()
    master = cluster.master("--leader-elect", config=QUICK_ELECTION, proxy=proxy)
    master.says("is the leader now")
    proxy.delay(3)
    master.says("stops leading")
    why = "hold the Lease: the API server gave no answer in 2.25s"
    status, text = http_get(master.http, "/readyz?exclude=partial")
    assert (status, text[: len(why)]) == (503, why)
    assert master.metric("master_faults") == 1
    (fault,) = master.ask("status")["master"]["faults"]
    assert "raise leaderElection.renewDeadline" in fault["message"]

    # With no leader to ask, the command goes by its own requests.
    kube.delete(LEASES)
    slow = kube.plane.write_kubeconfig(cluster.folder / "slow", kube.plane.token, proxy.url)
    assert "A slow API server can keep a master from renewing" in refused(
        "status", f"--kubeconfig={slow}", status=1
    )

    proxy.delay(0)
    eventually(lambda: master.ready and master.metric("leader") == 1)


def test_token_reviews_wait_for_the_server_together(cluster, kube):
    proxy, names = cluster.proxy(), [f"n{number}" for number in range(48)]
    master = cluster.master(proxy=proxy, tls=True)
    for name in names:
        kube.add_node(name)
    ca, tokens = cluster.mount_ca(), [cluster.pod_token(name) for name in names]
    held = proxy.hold("/tokenreviews")
    with ExitStack() as stack:
        streams = [stack.enter_context(stream(master.address, ca, token)) for token in tokens]
        for name, opened in zip(names, streams, strict=True):
            opened.send(hello=pb.Hello(node_name=name))
        eventually(lambda: held.hits == len(names))
        proxy.release(held)
        assert all(opened.next("settings") for opened in streams)


def test_the_patches_of_a_rack_that_fails_wait_for_the_server_together(cluster, kube):
    proxy = cluster.proxy()
    master, names = cluster.fleet(24, "h100", proxy=proxy)
    held = proxy.hold("^PATCH /api/v1/nodes")
    for name in names:
        master.report(name, facts_of("h100-lost"))
    eventually(lambda: held.hits >= len(names))
    proxy.release(held)
    # A patch that had waited for another's turn would have come only after that one's timeout.
    assert master.metric("node_patch_failures_total") == 0
    for name in names:
        kube.wait_for(name, {HEALTH: "degraded"})
