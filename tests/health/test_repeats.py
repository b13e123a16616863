"""Episodes, and cards that fail again and again, on the agent's checks and the real planning."""

import pytest

from nodefacts_core.health.record import MOST_ENDED, read_record
from nodefacts_core.ledger.cards import failures_by_card
from nodefacts_core.ledger.entries import Scene, episodes_of
from nodefacts_core.maintenance.approval import accept_faults
from nodefacts_core.node.model import LabelledNode
from tests.support.common import OURS
from tests.support.health import GPU, NIC, PCI, PORT, xid
from tests.support.planning import applied

REPEATED = ("repeated-fault", "fail")
LOST = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
SLOTS = [f"0000:{0x10 + index:02x}:00" for index in range(8)]
ASKS_FOR_A_REBOOT = "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)"
TAINT = "status-taint.cluster-autoscaler.kubernetes.io/hardware-fault"
DAY = 24 * 3600


def record(rig):
    return read_record(rig.node.annotations[OURS + "health"])


def accept(rig, check):
    rig.node = applied(accept_faults([check], rig.now, rig.node)[0])


def falls_off_the_bus(rig):
    """Three checks find it, one after another, and the driver asks for a reboot on every card."""
    rig.log(xid(154, ASKS_FOR_A_REBOOT, SLOTS[0]))
    rig.nvml["devices"][0]["recovery_action"] = 2
    rig.poll()
    for gpu in rig.nvml["devices"]:
        gpu["recovery_action"] = 2
    rig.log(xid(79), *(xid(154, ASKS_FOR_A_REBOOT, slot) for slot in SLOTS[1:]))
    rig.poll()
    rig.gpu["errors"] = LOST
    rig.poll()


def reboot(rig, after=60):
    for gpu in rig.nvml["devices"]:
        gpu.pop("errors", None)
        gpu["recovery_action"] = 0
    rig.reboot()
    return rig.poll(every=after)


def marked(rig):
    return [fault.device for fault in rig.faults if fault.check == "repeated-fault"]


def test_the_third_failure_marks_that_card_and_no_other(rig):
    for _ in range(2):
        falls_off_the_bus(rig)
        assert reboot(rig) == set()
    falls_off_the_bus(rig)
    assert (marked(rig), rig.labels[1]) == ([GPU], "replace")
    assert reboot(rig) == {REPEATED}
    assert rig.poll(every=30 * DAY) == {REPEATED}


def logged_on(*slots):
    return lambda rig, number: rig.log(*(xid(79, slot=slot) for slot in slots))


@pytest.mark.parametrize(
    ("failure", "apart", "config", "cards"),
    [
        pytest.param(logged_on(SLOTS[3]), DAY, "", [GPU], id="within-a-week"),
        pytest.param(logged_on(SLOTS[3]), 4 * DAY, "", [], id="over-a-week"),
        pytest.param(logged_on(SLOTS[3]), 4 * DAY, "repeatWindow: 240h", [GPU], id="longer-window"),
        pytest.param(logged_on(SLOTS[3]), DAY, "repeats: 4", [], id="higher-count"),
        pytest.param(logged_on(SLOTS[3]), DAY, "disabledChecks: [repeated-fault]", [], id="off"),
        pytest.param(logged_on(SLOTS[3]), DAY, "xids: {79: warn}", [], id="only-warnings"),
        pytest.param(logged_on(*SLOTS), DAY, "", [], id="every-card-at-once"),
        pytest.param(logged_on(*SLOTS[2:4]), DAY, "", [f"{SLOTS[2]}.0", GPU], id="two-cards"),
        pytest.param(
            lambda rig, number: rig.log(xid(79, slot=SLOTS[number])),
            DAY,
            "",
            [],
            id="three-cards-with-one-serial",
        ),
        pytest.param(lambda rig, number: rig.log(xid(119)), DAY, "", [], id="only-resets"),
        pytest.param(
            lambda rig, number: rig.gpu.update(recovery_action=2),
            DAY,
            "",
            [GPU],
            id="the-drivers-word-alone",
        ),
    ],
)
def test_three_failures(rig, failure, apart, config, cards):
    rig.configure(f"health: {{{config}}}")
    for gpu in rig.nvml["devices"]:
        gpu["serial"] = "1"
    for number in range(3):
        rig.poll(every=apart)
        failure(rig, number)
        rig.poll(3)
        reboot(rig)
    assert sorted(marked(rig)) == cards


@pytest.mark.parametrize(
    ("passed_through", "failing", "cards"),
    [
        pytest.param([], [3], [GPU], id="one-of-eight"),
        pytest.param([], range(8), [], id="all-eight"),
        pytest.param([0], range(1, 8), [], id="all-that-the-driver-has"),
        pytest.param(range(7), [7], [], id="the-only-one-that-it-has"),
    ],
)
def test_a_driver_that_fails_to_start_three_times(rig, passed_through, failing, cards):
    for index in reversed(passed_through):
        link = rig.root / PCI / f"{SLOTS[index]}.0/driver"
        link.unlink()
        link.symlink_to("../../drivers/vfio-pci")
        del rig.nvml["devices"][index]
    rig.poll(6)
    nvml, rig.nvml = rig.nvml, None
    for _ in range(3):
        rig.reboot()
        rig.log(
            *(f"NVRM: GPU {SLOTS[n]}.0: RmInitAdapter failed! (0x62:0x65:1792)" for n in failing)
        )
        assert ("driver-start", "fail") in rig.poll(2)
    rig.nvml = nvml
    reboot(rig)
    assert marked(rig) == cards


def test_a_card_that_recovers_by_itself_is_not_marked(rig):
    for _ in range(3):
        rig.gpu["errors"] = {"nvmlDeviceGetHandleByIndex": "UNKNOWN"}
        assert rig.poll() == {("gpu-lost", "fail")}
        del rig.gpu["errors"]
        assert rig.poll() == set()
        reboot(rig)


def test_a_card_counts_once_in_a_boot(rig):
    for _ in range(3):
        rig.log(xid(79))
        assert rig.poll() == {("xid", "fail")}
        accept(rig, "xid")
        rig.poll()


def ledger(rig):
    return episodes_of(Scene(rig.node, rig.facts, rig.policy))


def test_the_ledger_counts_no_failure_for_the_other_cards(rig):
    falls_off_the_bus(rig)
    assert len({one.card.uuid for one in ledger(rig)}) == 8
    assert list(failures_by_card(ledger(rig))) == [rig.gpu["uuid"]]


def test_a_new_card_does_not_get_the_faults_of_one_that_was_never_read(rig):
    rig.node = LabelledNode(rig.node.name)
    rig.gpu["errors"] = LOST
    rig.restart_agent()
    rig.log(xid(79))
    rig.poll(8)
    rig.gpu["uuid"] = "GPU-new"
    reboot(rig)
    assert [(one.card.uuid, one.is_open) for one in ledger(rig)] == [("", False)] * 2


def test_a_failure_in_the_first_report_of_each_boot_counts(rig):
    for _ in range(3):
        rig.reboot()
        rig.log(xid(79))
        rig.poll()
    assert marked(rig) == [GPU]
    assert len({one.fault.episode for one in record(rig).ended}) == 2


@pytest.fixture
def condemned(rig):
    rig.configure("health: {taint: true, repeats: 1}")
    rig.log(xid(79))
    rig.poll()
    assert reboot(rig) == {REPEATED}
    return rig


def taints(rig):
    return [taint["key"] for taint in rig.node.taints]


def test_it_is_unverified_until_the_driver_shows_the_same_card(condemned):
    rig = condemned
    nvml, rig.nvml = rig.nvml, None
    rig.reboot()
    assert (rig.poll(), rig.labels[:2], taints(rig)) == ({REPEATED}, ("degraded", "replace"), [])
    rig.nvml = nvml
    assert (rig.poll(), taints(rig)) == ({REPEATED}, [TAINT])


def test_it_follows_the_card_to_another_slot(condemned):
    rig, first = condemned, condemned.nvml["devices"][0]
    episode = rig.faults[0].episode
    first["uuid"], rig.gpu["uuid"] = rig.gpu["uuid"], first["uuid"]
    reboot(rig)
    assert [(one.device, one.episode) for one in rig.faults] == [(f"{SLOTS[0]}.0", episode)]


def test_after_a_persons_word_the_count_starts_again(condemned):
    rig = condemned
    rig.configure("health: {repeats: 2}")
    accept(rig, "repeated-fault")
    assert rig.poll(2) == set()
    rig.log(xid(79))
    assert rig.poll() == {("xid", "fail")}


def bad_rows(rig):
    rig.gpu["remapped_rows"] = {"failure": True}


def new_card(rig):
    rig.gpu.update(uuid="GPU-new", remapped_rows={})


def card_out(rig):
    rig.remove(f"{PCI}/{GPU}")
    del rig.nvml["devices"][3]


def three_reboots(rig):
    for _ in range(3):
        rig.log(xid(79))
        rig.poll()
        reboot(rig)


@pytest.mark.parametrize(
    ("fault", "repair", "ending"),
    [
        pytest.param(lambda rig: rig.log(xid(79)), reboot, "rebooted", id="a-boot"),
        pytest.param(
            lambda rig: rig.gpu.update(errors=LOST), reboot, "rebooted", id="a-boot-brings-it-back"
        ),
        pytest.param(
            lambda rig: rig.log(xid(119)),
            lambda rig: rig.log("NVRM: loading NVIDIA x"),
            "reset",
            id="a-reload",
        ),
        pytest.param(
            lambda rig: rig.log(xid(79)),
            lambda rig: accept(rig, "xid"),
            "accepted",
            id="a-persons-word",
        ),
        pytest.param(card_out, lambda rig: rig.accept(), "accepted", id="a-new-baseline"),
        pytest.param(bad_rows, new_card, "replaced", id="another-card"),
        pytest.param(three_reboots, new_card, "replaced", id="another-card-after-repeats"),
        pytest.param(
            bad_rows, lambda rig: rig.gpu.update(remapped_rows={}), "recovered", id="it-reads-clean"
        ),
    ],
)
def test_why_an_episode_ends(rig, fault, repair, ending):
    fault(rig)
    rig.poll(4)
    (opened,) = rig.faults
    rig.restart_agent()
    rig.poll()
    assert [one.episode for one in rig.faults] == [opened.episode]
    repaired_at = rig.now + 60
    repair(rig)
    assert rig.poll() == set()
    last = record(rig).ended[-1]
    assert (last.fault.episode, last.why, last.at) == (opened.episode, ending, repaired_at)


def test_a_new_card_with_the_same_fault_is_a_new_episode(rig):
    bad_rows(rig)
    rig.poll()
    (before,) = rig.faults
    rig.gpu["uuid"] = "GPU-new"
    rig.poll()
    assert rig.faults[0].episode not in ("", before.episode)
    assert [one.why for one in record(rig).ended] == ["replaced"]


def test_one_request_in_the_log_and_in_nvml_is_one_episode(rig):
    rig.log(xid(154, ASKS_FOR_A_REBOOT))
    rig.gpu["recovery_action"] = 2
    rig.poll()
    assert len(record(rig).faults) == 2
    assert len({one.episode for one in record(rig).faults}) == 1


def test_a_suspicion_that_passes_is_no_episode(rig):
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.poll()
    assert [(one.state, one.episode) for one in record(rig).faults] == [("suspected", "")]
    rig.write(f"{PORT}/state", "4: ACTIVE")
    rig.poll()
    assert (record(rig).faults, record(rig).ended) == ((), ())


def test_what_has_ended_is_bounded_and_costs_no_write_to_forget(rig):
    for _ in range(MOST_ENDED + 5):
        for count in (1, 0):
            rig.gpu["ecc_uncorrected"] = count
            rig.poll(every=0)
    assert len({one.fault.episode for one in record(rig).ended}) == MOST_ENDED
    rig.poll(every=DAY)
    assert not rig.plan
    reboot(rig)
    assert record(rig).ended == ()


def test_a_ports_taint_does_not_keep_the_adapters_driver_away(rig):
    rig.configure("health: {taint: true}")
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.poll(6)
    assert taints(rig) == [TAINT]
    adapters = rig.root / "sys/class/infiniband"
    links = [(one / "device").resolve() / "driver" for one in adapters.iterdir()]
    assert NIC in str(links)
    aside = adapters.rename(rig.root / "aside")
    for link in links:
        link.unlink()
    rig.reboot()
    rig.poll(20)
    assert (rig.labels[2], taints(rig)) == ("degraded", [])

    aside.rename(adapters)
    for link in links:
        link.symlink_to("../../drivers/mlx5_core")
    rig.restart_agent()
    rig.poll(2)
    assert taints(rig) == [TAINT]


@pytest.mark.parametrize("beside_another_vendors", [False, True])
def test_nor_where_the_host_has_only_a_part_of_the_drivers(rig, beside_another_vendors):
    rig.configure("health: {taint: true}")
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.poll(6)
    *adapters, last = sorted((rig.root / "sys/class/infiniband").iterdir())
    if beside_another_vendors:
        (last / "device/vendor").write_text("0x8086\n")
        for one in adapters:
            (one / "device/driver").unlink()
    for one in adapters if beside_another_vendors else (*adapters, last):
        rig.remove(one.relative_to(rig.root))
    rig.reboot()
    rig.poll(20)
    assert (rig.labels[2], taints(rig)) == ("degraded", [])
