"""The decisions that put news ahead of the rest: in the agent, the admission and the queue."""

import asyncio
import random
from collections import Counter

import grpc
import pytest

from nodefacts_agent.daemon.outbox import Outbox
from nodefacts_agent.daemon.redial import (
    LAST_RETRY,
    LAST_RETRY_FOR_HEALTH,
    QUICK_TRIES,
    Ending,
    Redial,
)
from nodefacts_core.facts.urgency import Urgency, changes_health
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reconcile.pace import Pace
from nodefacts_master.ingest.admission import Admission
from nodefacts_master.ingest.dialling import Dialling
from nodefacts_master.ingest.identity import Refused
from nodefacts_master.reconcile.queue import Lane, WorkQueue
from nodefacts_proto import convert
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.leader import Leader
from tests.support.wire import facts_of, instances, without_nvml

WELL = facts_of("h100")
WITH_XID = facts_of("h100", health_log=instances({"kind": "xid", "code": "79"}))
WITH_A_FILE = facts_of("h100", local={"a": "b"})
STARTING = without_nvml(WELL, pending=True)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        pytest.param(WELL, facts_of("h100"), False, id="the-same"),
        pytest.param(WELL, WITH_A_FILE, False, id="a-feature-file"),
        pytest.param(WELL, WITH_XID, True, id="an-xid"),
        pytest.param(WITH_XID, WELL, True, id="a-repair"),
        pytest.param(WELL, facts_of("h100-lost"), True, id="a-lost-gpu"),
        pytest.param(WELL, without_nvml(WELL), True, id="nvml-stops-answering"),
        pytest.param(None, WELL, False, id="a-first-reading"),
        pytest.param(None, WITH_XID, True, id="a-first-reading-with-an-xid"),
        pytest.param(STARTING, WELL, False, id="the-first-probe"),
        pytest.param(WELL, STARTING, False, id="an-agent-that-has-restarted"),
    ],
)
def test_what_counts_as_changed_health(before, after, expected):
    assert changes_health(before, after) is expected


def test_the_urgencies_are_those_of_the_wire():
    assert {one.name: one.value for one in Urgency} == dict(pb.Urgency.items())
    assert convert.decode_urgency(99) is Urgency.HEALTH


def test_only_the_masters_word_on_the_newest_report_makes_an_agent_quiet():
    outbox = Outbox()
    outbox.publish(WELL)
    assert outbox.urgency is Urgency.FACTS
    outbox.written(first := outbox.report)
    outbox.publish(WELL)
    assert outbox.urgency is Urgency.QUIET
    outbox.publish(WITH_XID)
    outbox.written(first)
    assert outbox.urgency is Urgency.HEALTH
    # The fault may be on the Node although its confirmation was lost.
    outbox.publish(WELL)
    assert outbox.urgency is Urgency.HEALTH
    outbox.written(outbox.report)
    assert outbox.urgency is Urgency.QUIET


def test_a_report_brings_along_what_has_changed():
    outbox = Outbox()
    outbox.publish(WELL)
    before = outbox.report
    outbox.publish(WITH_XID)
    (content,) = outbox.message(outbox.report, before).report.contents
    assert content == convert.encode_feature(WITH_XID["health.log"].feature)


def paced(nodes, seed=0):
    redial = Redial(random.Random(seed))
    redial.period = Pace(nodes).period
    return redial


def test_quiet_agents_share_out_the_period_and_news_does_not_wait():
    lost = [paced(10_000, seed).after_stream(Ending.UNAVAILABLE, 60, 5) for seed in range(2000)]
    assert max(max(one.facts, one.health) for one in lost) <= 0.1
    assert max(one.quiet for one in lost) <= 100.1
    tenths = Counter(int(one.quiet % 100 // 10) for one in lost)
    assert all(150 < tenths[tenth] < 250 for tenth in range(10))


def test_a_quiet_agent_that_finds_no_leader_keeps_its_turn():
    redial = paced(10_000)
    turn = redial.after_stream(Ending.UNAVAILABLE, 60, now=0).quiet
    again = redial.after_failure(Ending.NO_LEADER, False, now=turn + 1).quiet
    assert again == pytest.approx(99)


def test_a_stream_that_has_reached_its_age_is_renewed_at_once():
    assert paced(10_000).after_stream(Ending.EXPIRED, 500, now=0).quiet <= 0.1


@pytest.mark.parametrize("ending", [Ending.ANOTHER_LEADS, Ending.UNAVAILABLE])
def test_a_turn_is_not_lost_to_a_try_at_the_wrong_replica(ending):
    redial = paced(10_000)
    for _ in range(2):
        tries = [redial.after_failure(ending, False, 0) for _ in range(QUICK_TRIES)]
        assert max(one.quiet for one in tries) <= 0.3
        assert not redial.has_quick_tries
        redial.waited(100)


@pytest.mark.parametrize(
    ("ending", "least", "most"),
    [
        pytest.param(Ending.UNAVAILABLE, 0.2, LAST_RETRY_FOR_HEALTH, id="no-master"),
        pytest.param(Ending.REFUSED, LAST_RETRY / 2, LAST_RETRY, id="a-bad-token"),
    ],
)
def test_changed_health_backs_off_only_when_it_is_refused(ending, least, most):
    redial = paced(10)
    *_, last = (redial.after_failure(ending, False, 0) for _ in range(30))
    assert last.facts >= LAST_RETRY / 2
    assert least <= last.health <= most


def test_agents_are_admitted_by_urgency_and_one_that_has_left_costs_no_place():
    async def scenario():
        admission, order = Admission(), []

        async def dial(urgency):
            async with admission.turn(urgency):
                order.append(urgency.name)

        dialling = [asyncio.create_task(dial(one)) for one in (Urgency.HEALTH, *Urgency)]
        await asyncio.sleep(0)
        dialling[0].cancel()
        running = asyncio.create_task(admission.run())
        await asyncio.wait(dialling)
        running.cancel()
        return order, len(admission)

    assert asyncio.run(scenario()) == (["HEALTH", "UNSAID", "FACTS", "QUIET"], 0)


def test_a_master_that_stops_keeps_nobody_waiting_for_admission():
    async def scenario():
        admission = Admission()

        async def dial():
            async with admission.turn(Urgency.HEALTH):
                return "heard"

        dialling = asyncio.create_task(dial())
        await asyncio.sleep(0)
        admission.release_all()
        return await asyncio.wait_for(dialling, 30)

    assert asyncio.run(scenario()) == "heard"


def test_dials_that_fail_for_the_api_servers_sake_use_up_little_of_the_limit():
    dialling, refusals = Dialling(), Counter()
    for _ in range(30):
        with pytest.raises(Refused) as caught, dialling.attempt("ipv4:10.0.0.1:1", "token"):
            raise Refused(grpc.StatusCode.UNAVAILABLE, "review", "the API server is away")
        refusals[caught.value.reason] += 1
    assert refusals == {"review": 30}


def started_in_order(prepare, count, is_urgent=lambda _: False):
    async def scenario():
        queue, started = WorkQueue(lambda: 2, is_urgent), asyncio.Queue()

        async def work(name):
            started.put_nowait(name)
            await asyncio.Event().wait()

        prepare(queue)
        running = asyncio.create_task(queue.run(work))
        names = [await started.get() for _ in range(count)]
        running.cancel()
        return names

    return asyncio.run(asyncio.wait_for(scenario(), 30))


def test_health_has_room_of_its_own_and_takes_none_from_the_rest():
    def prepare(queue):
        queue.add("report", Lane.REPORT)
        queue.add("repair", Lane.REPAIR)
        queue.add("relabelled-and-failing", Lane.BULK)
        for number in range(20):
            queue.add(f"n{number}", Lane.HEALTH)

    names = started_in_order(prepare, 23, lambda name: name.endswith("failing"))
    assert (names[0], names[-2:]) == ("relabelled-and-failing", ["repair", "report"])


def test_only_changed_health_ends_a_back_off():
    def prepare(queue):
        for name, lane in (("edited", Lane.REPAIR), ("failing", Lane.HEALTH)):
            for _ in range(20):
                queue.retry(name)
            queue.add(name, lane)
        queue.retry("told-to-wait", at_least=3600)
        queue.add("told-to-wait", Lane.HEALTH)
        queue.add("other", Lane.REPORT)

    assert started_in_order(prepare, 2) == ["failing", "other"]


@pytest.mark.parametrize(("facts", "is_written"), [(WITH_XID, True), (WITH_A_FILE, False)])
def test_only_changed_health_does_not_wait_for_the_nodes_position(facts, is_written):
    leader, policy = Leader({"n": LabelledNode("n")}), Policy()
    leader.report("n", WELL, 0)
    leader.reconcile("n", policy, 0)
    leader.report("n", facts, 1)
    assert (leader.reconcile("n", policy, 1, locating={"n"}).plan is not None) is is_written
    assert not leader.states["n"].has_health_news
