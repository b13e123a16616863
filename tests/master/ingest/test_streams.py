"""What the master takes from a stream, and what it refuses."""

import signal
import time

import psutil
import pytest

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_core.facts.model import Facts, Feature, ok
from nodefacts_master.ingest.rivalry import CHALLENGE_SECONDS
from nodefacts_proto import convert, limits
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.common import F, N, eventually
from tests.support.machines import write
from tests.support.wire import facts_of, report, stream


def offer(opened, *contents):
    sections = [
        pb.Section(name=f"x.s{i}", state=pb.Section.OK, digest=convert.digest(c))
        for i, c in enumerate(contents)
    ]
    opened.send(report=pb.Report(sections=sections))
    opened.send(contents=pb.Contents(features=contents))


def wrong_content(opened):
    opened.send(
        report=pb.Report(
            sections=[pb.Section(name="pci.device", state=pb.Section.OK, digest=bytes(32))]
        )
    )
    opened.send(contents=pb.Contents(features=[b""]))


def notes(size, letter="x"):
    return pb.Feature(notes=[letter * size]).SerializeToString()


BAD_REPORTS = {
    "not a nodefacts.v1.AgentMessage": lambda s: s.send(raw=b"\xff\xff\xff"),
    "the limit is 128": lambda s: s.send(
        report=pb.Report(sections=[pb.Section(name=f"s{n}") for n in range(129)])
    ),
    "too long or repeated": lambda s: s.send(report=pb.Report(sections=[pb.Section(name="a")] * 2)),
    "names no content": lambda s: s.send(
        report=pb.Report(sections=[pb.Section(name="a", state=pb.Section.OK)])
    ),
    "without having been asked for": lambda s: s.send(contents=pb.Contents(features=[b"x"])),
    "does not match any digest": wrong_content,
    "not a valid Feature": lambda s: offer(s, b"\xff\xff"),
    "the limit is 1,048,576": lambda s: offer(s, notes(2**20)),
    "the limit is 30,000": lambda s: offer(
        s, pb.Feature(flags=pb.Names(names=["f"] * 30_001)).SerializeToString()
    ),
    "the limit is 3,145,728": lambda s: offer(s, *(notes(900_000, letter) for letter in "abcd")),
    "larger than max": lambda s: s.send(raw=bytes(limits.MAX_MESSAGE_BYTES + 1)),
}


def test_bad_reports_are_refused_by_name_and_change_no_label(cluster, kube):
    kube.add_node("n")
    master = cluster.master()
    master.report("n", facts_of("t4"))
    kube.wait_for("n", {N + "gpu.count": "1"})
    for expected, misbehave in BAD_REPORTS.items():
        with stream(master.address) as opened:
            opened.hello("n")
            misbehave(opened)
            assert expected in opened.end()[1]
    for first, expected in (
        ({"heartbeat": pb.Heartbeat()}, "must be Hello"),
        ({"hello": pb.Hello(node_name="No Such")}, "--node-name"),
    ):
        with stream(master.address) as opened:
            opened.send(**first)
            assert expected in opened.end()[1]
    master.settle("n")
    assert cluster.node_writes() == ["n"]


def test_a_flood_costs_only_its_own_node(cluster, kube):
    kube.add_node("quiet")
    master = cluster.master()
    with stream(master.address) as opened:
        opened.hello("loud")
        for _ in range(5000):
            opened.send(heartbeat=pb.Heartbeat())
        code, text = opened.end()
    assert (code, "40 messages" in text) == ("RESOURCE_EXHAUSTED", True)
    master.report("quiet", facts_of("t4"))
    kube.wait_for("quiet", {N + "gpu.count": "1"})
    assert master.metric("agents_refused_total") == 1


def test_a_newer_stream_takes_over_from_one_that_does_not_answer(cluster):
    master = cluster.master()
    with stream(master.address) as older, stream(master.address) as newer:
        older.hello("n")
        newer.hello("n")
        assert older.end()[0] == "ABORTED"
        newer.report(facts_of("cpu"))
        assert master.metric("reports_total") == 1


def test_an_answer_counts_although_the_master_has_stalled_before_reading_it(cluster):
    master = cluster.master()
    with stream(master.address) as first, stream(master.address) as rival:
        first.hello("n", "first")
        rival.send(hello=pb.Hello(node_name="n", instance="second"))
        first.next("refresh")
        master.popen.send_signal(signal.SIGSTOP)
        time.sleep(CHALLENGE_SECONDS)  # This is the stall itself, and waits for nothing.
        first.send(heartbeat=pb.Heartbeat())
        master.popen.send_signal(signal.SIGCONT)
        assert rival.end()[0] == "ALREADY_EXISTS"


def test_an_agent_keeps_its_node_while_it_replaces_a_stream_that_has_aged(cluster):
    master = cluster.master("--stream-max-age=6s")
    with stream(master.address) as aged:
        aged.hello("n", "first")
        assert aged.end() == ("OK", "")
    with stream(master.address) as rival:
        rival.send(hello=pb.Hello(node_name="n", instance="second"))
        # Another node's agent is served meanwhile, which gives the rival's Hello a head start.
        master.report("other", facts_of("cpu"))
        with stream(master.address) as renewed:
            renewed.hello("n", "first")
            renewed.next("refresh")
            renewed.send(heartbeat=pb.Heartbeat())
            assert rival.end()[0] == "ALREADY_EXISTS"


def test_an_agent_that_has_gone_keeps_no_place_from_its_successor(cluster):
    master = cluster.master("--stream-max-age=6s")
    with stream(master.address) as first, stream(master.address) as refused:
        first.hello("n", "first")
        refused.send(hello=pb.Hello(node_name="n", instance="second"))
        first.next("refresh")
        first.send(heartbeat=pb.Heartbeat())
        assert refused.end()[0] == "ALREADY_EXISTS"
    eventually(lambda: master.metric("agents_connected") == 0)
    with stream(master.address) as aged:
        aged.hello("n", "second")
        assert aged.end() == ("OK", "")
    with stream(master.address) as renewed:
        renewed.hello("n", "second")
    assert master.metric("agents_refused_total") == 1


def test_an_agent_closes_the_connection_of_a_stream_that_has_ended(cluster, kube, tmp_path):
    # Without the collector, which would close them by chance.
    site = write(tmp_path, {"sitecustomize.py": "import gc; gc.set_threshold(0)"})
    kube.add_node("n")
    master = cluster.master("--stream-max-age=1s")
    agent = cluster.agent(master, "n", "--fake=cpu", env={"PYTHONPATH": str(site)})
    eventually(lambda: agent.output.count("reporting as node") >= 4)
    connections = psutil.Process(agent.popen.pid).net_connections("tcp")
    # The present stream's, and perhaps one that is just being closed.
    assert len([one for one in connections if one.raddr]) <= 2


def test_only_unknown_sections_are_asked_for(cluster, kube):
    kube.add_node("a")
    master = cluster.master()
    assert report(master.address, "a", facts_of("h100")) > 10
    assert report(master.address, "b", facts_of("h100", local={"rack": "7"})) == 1


@pytest.mark.parametrize(
    "extra", [{}, {"future.feature": ok(Feature(attributes={"a": "b"}))}], ids=["older", "newer"]
)
def test_sections_that_an_agent_does_not_send_are_unknown(cluster, kube, extra):
    kube.add_node("n")
    master = cluster.master()
    master.report("n", facts_of("t4"))
    before = kube.wait_for("n", {N + "gpu.count": "1"})
    master.restart()
    master.report("n", Facts({"local.label": ok(Feature(attributes={"seen": "yes"})), **extra}))
    eventually(lambda: kube.labels("n") == before | {F + "seen": "yes"})


def test_ports_that_an_agent_does_not_send_are_not_called_ok(cluster, kube):
    master, (name,) = cluster.fleet(1, "h100-rdma")
    kube.wait_for(name, {F + "rdma-health": "ok"})
    sent = {key: one for key, one in facts_of("h100-rdma").items() if key != "health.port"}
    master.report(name, Facts(sent))
    kube.wait_for(name, {F + "rdma-health": "unknown"})


def test_a_stream_that_ends_in_the_middle_of_a_report_leaves_no_section_behind(cluster):
    master, outbox = cluster.master(), Outbox()
    outbox.publish(facts_of("t4"))
    with stream(master.address) as opened:
        opened.hello("n")
        opened.send(report=outbox.report)
        _, *all_but_one = opened.next("need").need.digests
        opened.send(contents=pb.Contents(features=[outbox.contents[d] for d in all_but_one]))
        opened.next("need")
        assert master.metric("sections") == len(all_but_one)
        opened.send(raw=b"\xff")
        assert opened.end()[0] == "INVALID_ARGUMENT"
    assert master.metric("sections") == 0
