"""The ledger's pure decisions."""

import msgspec
import pytest
from msgspec.structs import replace

from nodefacts_core.facts.jobs import Occasion, Received, Sighting
from nodefacts_core.health.faults import finding
from nodefacts_core.health.record import Ended, Ending, Record
from nodefacts_core.ledger.cards import failure_numbers, failures_by_card
from nodefacts_core.ledger.entries import as_time, writes_for
from nodefacts_core.ledger.episode import (
    Card,
    Episode,
    Metadata,
    Spec,
    Status,
    Versions,
    read_episode,
    updated,
)
from nodefacts_core.ledger.incidents import incidents_among
from nodefacts_core.ledger.jobs import Held, notices_for
from nodefacts_core.ledger.retention import MOST_FOR_A_NODE, MOST_IN_ALL, expired
from nodefacts_master.ledger.crd import LEDGER_CRD
from tests.support.common import CASES


def episode(
    node, check="xid", at=0, until=None, why="rebooted", name="", level="fail", part="gpu", **spec
):
    status = Status("open") if until is None else Status("closed", as_time(until), why)
    card = Card(part, "0000:13:00.0", uuid=spec.pop("uuid", node))
    made = Spec(
        node=node,
        check=check,
        level=level,
        remedy="reset",
        opened_at=as_time(at),
        devices=(card,),
        **spec,
    )
    return Episode(Metadata(name or f"{node}.{check}.{at}"), made, status)


def in_rack(node, check="xid", at=0, xid=145, rack="rack", **more):
    return episode(
        node, check, at, xid=xid if check == "xid" else 0, nvlink_domain=rack, switch="leaf", **more
    )


def port(node, at=0, switch="leaf", check="port-down"):
    return episode(node, check, at, part="nic", switch=switch, nvlink_domain="rack")


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [
        pytest.param(
            [in_rack("a"), in_rack("b"), in_rack("c", at=9, xid=79)],
            [("c,", "cab")],
            id="a-lost-card-though-it-is-seen-last",
        ),
        pytest.param(
            [in_rack("a"), in_rack("b"), in_rack("c", "nvlink-down", 70)],
            [("c,", "cab")],
            id="the-link-that-is-down",
        ),
        pytest.param(
            [in_rack("a"), in_rack("b"), in_rack("c", xid=149)], [("c,", "cab")], id="the-odd-xid"
        ),
        pytest.param(
            [in_rack("a", level="warn"), in_rack("b", at=1)],
            [("b,", "ba")],
            id="a-failure-before-a-warning",
        ),
        pytest.param(
            [in_rack("a", at=3), in_rack("b"), in_rack("c", at=1)],
            [("b,", "bca")],
            id="the-first-of-like-ones",
        ),
        pytest.param(
            [in_rack("a"), in_rack("b")], [("the domain's", "ab")], id="all-alike-at-once"
        ),
        pytest.param(
            [port("a"), port("b", 50), port("c", 100)],
            [("the switch leaf", "abc")],
            id="ports-under-a-switch",
        ),
        pytest.param(
            [in_rack("a", rack="", xid=79), in_rack("b", "gpu-missing", 50, rack="")],
            [("the rack's", "ab")],
            id="cards-that-go-under-a-switch",
        ),
        pytest.param(
            [in_rack("a", rack="", xid=79), in_rack("b", "remap-failure", 50, rack="")],
            [],
            id="unlike-faults-with-no-link-between-them",
        ),
        pytest.param(
            [
                in_rack("a", xid=149),
                in_rack("b", at=1),
                *(in_rack("c", c, 65, 79) for c in ("xid", "gpu-lost")),
            ],
            [("a,", "abc")],
            id="a-later-failure-is-not-the-source",
        ),
        pytest.param(
            [in_rack("a", until=9), in_rack("b", at=10)], [], id="after-the-first-is-over"
        ),
        pytest.param([port("a"), port("b", switch="other-rail")], [], id="ports-of-two-rails"),
        pytest.param([in_rack("a"), in_rack("b", rack="other")], [], id="two-racks"),
        pytest.param([in_rack("a"), in_rack("b", at=121)], [], id="minutes-apart"),
        pytest.param([in_rack("a"), in_rack("a", "gpu-lost")], [], id="one-node"),
        pytest.param([episode("a"), episode("b")], [], id="no-place-is-known"),
        pytest.param(
            [in_rack("a", "disk-error"), in_rack("b", "disk-error")], [], id="each-hosts-own"
        ),
        pytest.param(
            [in_rack(node, at=100 * n) for n, node in enumerate("abcdefghi")],
            [("a,", "abcdefg"), ("h,", "hi")],
            id="a-trickle-is-cut",
        ),
    ],
)
def test_incidents(episodes, expected):
    found = incidents_among(reversed(episodes))
    assert len(found) == len(expected)
    for incident, (source, nodes) in zip(found, expected, strict=True):
        assert (incident.source[: len(source)], "".join(incident.nodes)) == (source, nodes)


@pytest.mark.parametrize(
    ("episodes", "numbers"),
    [
        pytest.param(
            [episode("a", until=9), episode("a", "gpu-lost", 1, 20)],
            [1, 1],
            id="two-checks-find-one",
        ),
        pytest.param([episode("a", until=9), episode("a", at=10)], [1, 2], id="one-after-another"),
        pytest.param(
            [episode("a", until=0, name="1"), episode("a", name="2")], [1, 2], id="within-a-second"
        ),
        pytest.param(
            [episode("a", "remap-failure", boot="1"), episode("a", at=9, boot="2")],
            [1, 2],
            id="another-boot",
        ),
        pytest.param(
            [episode("a", until=9), episode("b", at=10, uuid="a")], [1, 2], id="another-node"
        ),
        pytest.param(
            [episode("a", until=9), episode("a", at=10, uuid="new")], [1, 1], id="another-card"
        ),
        pytest.param(
            [episode("a", level="warn"), episode("a", at=10)], [None, 1], id="a-warning-is-none"
        ),
        pytest.param(
            [episode("a", until=9), episode("a", "repeated-fault"), episode("a", at=10)],
            [1, 1, 2],
            id="the-mark-is-no-failure-of-its-own",
        ),
    ],
)
def test_failure_numbers(episodes, numbers):
    found = failure_numbers(failures_by_card(reversed(episodes)))
    assert [found.get(one.name) for one in episodes] == numbers


OPEN, OVER = episode("a"), episode("a", until=500)
ORPHANED = episode("a", until=400, why="node-deleted")


@pytest.mark.parametrize(
    ("recorded", "departed", "stored", "expected"),
    [
        pytest.param([OPEN], [], [], [("create", "")], id="a-new-one"),
        pytest.param([OPEN], [], [OPEN], [], id="all-in-order"),
        pytest.param([OVER], [], [OPEN], [("patch", "rebooted")], id="it-has-ended"),
        pytest.param([OVER], [], [], [("create", "rebooted")], id="it-came-and-went-unwritten"),
        pytest.param([episode("a", until=1)], [], [], [], id="past-its-retention"),
        pytest.param([], [], [OVER], [], id="the-record-has-forgotten-it"),
        pytest.param([], [], [OPEN], [("patch", "record-lost")], id="the-record-was-removed"),
        pytest.param(None, [], [OPEN], [("patch", "node-deleted")], id="the-node-went-unseen"),
        pytest.param(None, [OPEN], [], [("create", "node-deleted")], id="the-node-went-at-once"),
        pytest.param(None, [OVER], [OPEN], [("patch", "rebooted")], id="it-ended-as-the-node-went"),
        pytest.param(
            [], [OPEN], [OPEN], [("patch", "node-deleted")], id="another-machine-has-the-name"
        ),
        pytest.param([OPEN], [OPEN], [ORPHANED], [("patch", "")], id="the-machine-is-back"),
        pytest.param([OVER], [], [ORPHANED], [("patch", "rebooted")], id="it-is-back-and-mended"),
        pytest.param([], [OPEN], [OVER], [], id="an-old-departure-changes-nothing"),
    ],
)
def test_writes(recorded, departed, stored, expected):
    writes = writes_for(recorded, departed, {one.name: one for one in stored}, 1000, 600)
    found = [
        ("patch" if one.stored else "create", one.wanted.status.closed_because) for one in writes
    ]
    assert found == expected


def test_an_update_keeps_what_was_true_at_the_start():
    first = episode("a", versions=Versions(driver="570"), evidence=("one",))
    later = episode("a", level="warn", versions=Versions("580", "6.8"), evidence=("two",))
    spec = updated(first, later).spec
    assert (spec.level, spec.versions, spec.evidence) == (
        "fail",
        Versions("570", "6.8"),
        ("one", "two"),
    )


def test_retention_spares_open_ones_and_then_failures():
    flaps = [
        episode("a", "port-flapping", at, at, level="warn")
        for at in range(1000, 1000 + MOST_FOR_A_NODE)
    ]
    kept = [episode("a"), episode("a", at=1, until=600), episode("b", until=600, level="warn")]
    old = episode("a", at=2, until=400)
    assert {one.name for one in expired([*flaps, *kept, old], 2500, 2000)} == {
        old.name,
        flaps[0].name,
    }
    many = [episode(f"n{at}", until=at) for at in range(MOST_IN_ALL + 2)]
    assert {one.spec.node for one in expired(many, 0, 10**6)} == {"n0", "n1"}


@pytest.mark.parametrize(
    ("received", "is_told"),
    [
        pytest.param(Received(1000), True, id="with-the-fault"),
        pytest.param(Received(9000), True, id="a-later-job"),
        pytest.param(Received(999), False, id="before-the-fault"),
        pytest.param(Received(1060, is_inherited=True), True, id="in-a-handover"),
        pytest.param(Received(1500, is_inherited=True), False, id="of-no-known-age"),
    ],
)
def test_which_sighting_is_of_a_fault(received, is_told):
    fault = finding("log", "xid", "0000:13:00.0", "Xid 79").changed(since=1000).fault
    seen = Sighting(namespace="a", pod="b", occasion=Occasion.FAULT, time=0)
    notices = notices_for("n", Record(1), [fault], [Held(seen, fault.device)], {seen: received})
    assert any(notices) == is_told


def sighting(time, pod="b", occasion=Occasion.FAULT):
    return Sighting(namespace="a", pod=pod, occasion=occasion, time=time, xid=31)


FAILURE = finding("log", "xid", "0000:13:00.0", "Xid 119").changed(since=1000).fault


@pytest.mark.parametrize(
    ("ended_at", "received", "reasons"),
    [
        pytest.param(None, Received(1000), ["HardwareFault"], id="beside-a-failure"),
        pytest.param(1100, Received(1000), [], id="that-has-been-mended-since"),
        pytest.param(None, Received(1500, is_inherited=True), [], id="after-a-handover"),
        pytest.param(1100, Received(1200), ["GPUProgramError"], id="after-the-repair"),
    ],
)
def test_no_program_is_blamed_on_a_failed_card(ended_at, received, reasons):
    record = Record(1, ended=(Ended(FAILURE, ended_at, Ending.RESET),) if ended_at else ())
    seen, faults = sighting(1000, occasion=Occasion.PROGRAM_ERROR), [] if ended_at else [FAILURE]
    notices = notices_for("n", record, faults, [Held(seen, FAILURE.device)], {seen: received})
    assert [one.reason for one in notices] == reasons


@pytest.mark.parametrize(
    ("times", "ended", "told"),
    [
        pytest.param([100], (), [100], id="one-that-has-waited-for-a-master"),
        pytest.param([100, 1000], (), [1000], id="one-before-a-later-one"),
        pytest.param(
            [100],
            (Ended(replace(FAILURE, since=100), 400, Ending.RESET),),
            [],
            id="of-a-past-fault",
        ),
    ],
)
def test_which_sightings_a_new_leader_lays_on_a_new_fault(times, ended, told):
    sighted = {sighting(time, f"p{time}"): Received(1000, is_inherited=True) for time in times}
    holders = [Held(seen, FAILURE.device) for seen in sighted]
    notices = notices_for("n", Record(1, ended=ended), [FAILURE], holders, sighted)
    assert [one.seen.time for one in notices] == told


def test_a_stored_object_opens_whole_and_the_crd_drops_none_of_its_fields():
    stored = msgspec.json.decode((CASES / "stored/hardwarefault.json").read_bytes())
    read = msgspec.json.decode(msgspec.json.encode(read_episode(msgspec.json.encode(stored))))
    assert (read["spec"], read["status"]) == (stored["spec"], stored["status"])
    schema = LEDGER_CRD["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]
    spec = schema["spec"]["properties"]
    for kind, fields, example in (
        (Spec, spec, stored["spec"]),
        (Status, schema["status"]["properties"], stored["status"]),
        (Card, spec["devices"]["items"]["properties"], stored["spec"]["devices"][0]),
        (Versions, spec["versions"]["properties"], stored["spec"]["versions"]),
    ):
        assert set(kind.__struct_encode_fields__) == fields.keys() >= example.keys()
