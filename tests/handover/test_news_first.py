"""A handover in which quiet agents would stay away for five minutes."""

import re
import signal

import pytest

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_fakes.hardware.folders import log_to_kernel
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.cluster import QUICK_ELECTION
from tests.support.common import F, N, cli, eventually, match, refused
from tests.support.health import xid
from tests.support.kube import LEASES, NODES
from tests.support.machines import write
from tests.support.pace import last_turn, slow_pace
from tests.support.wire import facts_of, stream

HEALTH, COUNT = F + "gpu-health", N + "gpu.count"


def pair(cluster, config=None, proxy=None):
    options = {"config": QUICK_ELECTION | (config or {}), "env": slow_pace(cluster.folder)}
    leader = cluster.master("--leader-elect", proxy=proxy, **options)
    leader.says("is the leader now")
    return leader, cluster.master("--leader-elect", **options)


def start_agents(cluster, masters, *machines):
    for machine in machines:
        cluster.kube.add_node(machine.name)
    env = last_turn(cluster.folder)
    agents = [cluster.agent(list(masters), one.name, *one.flags, env=env) for one in machines]
    for machine in machines:
        cluster.kube.wait_for(machine.name, {HEALTH: "ok"})
    masters[0].settle(*(machine.name for machine in machines))
    return agents


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL], ids=lambda how: how.name)
def test_news_comes_at_once_and_a_quiet_node_loses_nothing(cluster, kube, box, how):
    cluster.without_guard()
    quiet, ill, edited = (box("h100", name) for name in ("quiet", "ill", "edited"))
    leader, follower = masters = pair(cluster, {"health": {"silence": "4s"}})
    waiting, *_ = start_agents(cluster, masters, quiet, ill, edited)
    leader.popen.send_signal(how)
    log_to_kernel(ill.root, xid(79))
    edited.feature_file("after=handover\n")
    kube.label("quiet", {COUNT: None})
    kube.add_node("new")
    newcomer = cluster.agent(list(masters), "new", "--fake=t4")
    kube.wait_for("ill", {HEALTH: "degraded"})
    kube.wait_for("edited", {F + "after": "handover"})
    kube.wait_for("new", {HEALTH: "ok"})
    kube.wait_for("quiet", {COUNT: "8"})

    # A frozen agent's silence shows that `health.silence` has passed for the quiet one too.
    newcomer.popen.send_signal(signal.SIGSTOP)
    kube.wait_for("new", {HEALTH: "unknown"})
    assert kube.labels("quiet")[HEALTH] == "ok"
    assert not follower.status()["quiet"]["connected"]
    assert waiting.ready
    shown = cli("status", "--master", follower.query).stdout
    assert re.search(r"(?m)^quiet .* returning$", shown)
    assert "1 returning to a new leader" in shown
    assert "never reported" not in shown
    too_early = "the leader is new, and still awaits 1 agent; try again in"
    assert too_early in shown
    for command in (["outliers"], ["report", cluster.folder / "page.html"]):
        assert too_early in refused(*command, "--master", follower.query, status=1)
    assert cluster.cli_json("history", "quiet")["entries"][-1]["cause"] == "hand edit"
    assert [one["involvedObject"]["name"] for one in kube.events("EditReverted")] == ["quiet"]


def test_a_report_that_a_dying_leader_has_only_accepted_is_still_news(cluster, kube, box):
    machine, proxy = box("h100"), cluster.proxy()
    leader, _ = masters = pair(cluster, proxy=proxy)
    start_agents(cluster, masters, machine)
    held = proxy.hold("^PATCH /api/v1/nodes")
    log_to_kernel(machine.root, xid(79))
    eventually(lambda: held.hits)
    leader.kill()
    kube.wait_for("node", {HEALTH: "degraded"})


def test_the_lease_is_given_up_before_a_stream_ends(cluster, kube):
    kube.add_node("n")
    proxy = cluster.proxy()
    leader, _ = pair(cluster, proxy=proxy)

    def holder():
        return kube.get(f"{LEASES}/nodefacts-master")["spec"].get("holderIdentity")

    old = holder()
    with stream(leader.address) as opened:
        opened.hello("n")
        proxy.delay(1)
        leader.popen.send_signal(signal.SIGTERM)
        assert opened.end()[0] == "UNAVAILABLE"
        assert holder() != old


def send(opened, facts):
    outbox = Outbox()
    outbox.publish(facts)
    outbox.report.contents.extend(outbox.contents.values())
    outbox.report.urgency = pb.FACTS
    opened.send(report=outbox.report)
    assert opened.next("need", "accepted", "written").HasField("accepted")


def test_a_report_is_confirmed_only_when_nothing_of_it_waits(cluster, kube):
    kube.add_node("n")
    master = cluster.master(config={"brake": {"settle": "1h"}})
    with stream(master.address) as opened:
        opened.hello("n")
        send(opened, facts_of("t4", local={"a": "1"}))
        assert opened.next("written").written == pb.Written(report=1, urgency=pb.QUIET)
        assert kube.labels("n")[F + "a"] == "1"
        send(opened, facts_of("t4"))
        eventually(lambda: master.waiting("n"))
        send(opened, facts_of("t4", local={"a": "2"}))
        assert opened.next("written").written.report == 3


def test_the_agent_of_a_failing_node_is_never_quiet(cluster, kube):
    kube.add_node("n")
    with stream(cluster.master().address) as opened:
        opened.hello("n")
        send(opened, facts_of("h100-lost"))
        assert opened.next("written").written.urgency == pb.FACTS


def test_a_quiet_stream_is_told_why_it_ends_when_the_drain_is_cut_short(cluster, kube):
    master = cluster.master("--leader-elect", env=slow_pace(cluster.folder))
    master.says("is the leader now")
    kube.add_node("n")
    eventually(lambda: master.metric("nodes"))
    with stream(master.address) as first, stream(master.address) as last:
        for opened, name in ((first, "a"), (last, "n")):
            opened.hello(name)
        send(last, facts_of("t4"))
        last.next("written")
        master.popen.send_signal(signal.SIGTERM)
        assert last.end() == ("UNAVAILABLE", "this master is shutting down")
    assert master.popen.wait(60) == 0


def test_changed_health_waits_at_a_replica_that_is_about_to_lead(cluster, kube):
    kube.add_node("n")
    proxy = cluster.proxy()
    held = proxy.hold("^POST .*/leases")
    patch = "import nodefacts_master.ingest.streams as streams\nstreams._LONGEST_AWAIT = 3600\n"
    patient = {"PYTHONPATH": str(write(cluster.folder / "site", {"sitecustomize.py": patch}))}
    master = cluster.master("--leader-elect", proxy=proxy, env=patient)
    with stream(master.address) as urgent, stream(master.address) as other:
        urgent.send(hello=pb.Hello(node_name="n", urgency=pb.HEALTH))
        other.send(hello=pb.Hello(node_name="m", urgency=pb.FACTS))
        assert other.end() == ("UNAVAILABLE", limits.NOT_LEADER)
        proxy.release(held)
        assert urgent.next("settings")


def test_an_urgent_call_is_served_as_any_other(cluster, kube):
    kube.add_node("n")
    with stream(cluster.master().address, method=limits.CONNECT_URGENTLY) as opened:
        assert opened.hello("n").return_period_seconds == pytest.approx(0.01)


def test_the_brake_counts_only_when_every_agent_has_had_its_turn(cluster, kube):
    evict = {"key": "example.com/evict", "effect": "NoExecute"}
    terms = match("local.label", broken="Exists")
    cluster.rule("r", {"name": "q", "taints": [evict], "matchFeatures": terms})
    options = {"config": {"enableTaints": True}, "env": slow_pace(cluster.folder)}
    master, (first, *others) = cluster.fleet(5, **options)
    master.restart()
    for turn in ("1", "2"):
        master.report(first, facts_of("t4", local={"broken": "true", "turn": turn}))
        kube.wait_for(first, {F + "turn": turn})
    assert master.waiting(first)["example.com/evict:NoExecute"]["step"] == "survey"
    for name in others:
        master.report(name, facts_of("t4"))
    eventually(lambda: kube.taints(first))


def test_a_node_that_is_made_again_does_not_wait_for_its_agents_turn(cluster, kube):
    def register():
        status = {"nodeInfo": {"bootID": "the-same"}}
        kube.call("POST", NODES, {"metadata": {"name": "n"}, "status": status})

    register()
    master = cluster.master(env=slow_pace(cluster.folder))
    master.report("n", facts_of("h100"))
    kube.wait_for("n", {COUNT: "8"})
    master.restart()
    kube.delete(f"{NODES}/n")
    register()
    kube.wait_for("n", {COUNT: "8"})
