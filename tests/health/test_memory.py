"""What the record keeps, and what ends it, from the agent's signals to the Node's annotations."""

import json

import pytest

from nodefacts_agent.signals.boot import BOOT_ID
from nodefacts_core.facts.model import NOT_SENT, Facts
from nodefacts_core.health.life import TRANSITIONS, Signal, State, next_state
from nodefacts_core.health.record import MOST_FAULTS
from nodefacts_core.maintenance.approval import accept_faults
from nodefacts_fakes.hardware.folders import wrap_kernel_log
from tests.support.common import OURS, cli_json
from tests.support.health import GPU, NIC, PCI, PORT, Rig, xid
from tests.support.planning import applied, patched

HEALTHY = ("ok", None, "ok")
RESET = ("degraded", "reset", "ok")
FABRIC = {"cluster_uuid": "7b968a6d-c8aa-45e1-9e07-e1e51be99c31", "clique_id": 1}
LOADED = "NVRM: loading NVIDIA UNIX x86_64 Kernel Module  570.86.15"


def action(before, after):
    return xid(154, f"GPU recovery action changed from 0x{before} (x) to 0x{after} (y)")


def annotate(rig, name, text):
    rig.node = patched(rig.node, {"metadata": {"annotations": {OURS + name: text}}})


def record(rig):
    return json.loads(rig.node.annotations[OURS + "health"])


@pytest.mark.parametrize(
    "state", sorted(TRANSITIONS.keys() - {State.SUSPECTED, State.ACCEPTED}), ids=str
)
@pytest.mark.parametrize("signal", [Signal.UNREADABLE, Signal.OUT_OF_VIEW])
def test_losing_sight_of_a_fault_changes_nothing(state, signal):
    assert next_state(state, signal) is state


@pytest.mark.parametrize(
    ("lines", "labels"),
    [
        pytest.param([xid(119), LOADED], HEALTHY, id="a-reload-after-it"),
        pytest.param([LOADED, xid(119)], RESET, id="a-reload-before-it"),
        pytest.param([xid(119), LOADED, xid(119)], RESET, id="again-after-the-reload"),
        pytest.param([xid(119), action(0, 1), action(1, 0)], HEALTHY, id="the-request-has-ended"),
        pytest.param([xid(119), action(1, 0), xid(119)], RESET, id="again-after-the-reset"),
        pytest.param([action(0, 1), action(1, 0), action(0, 1)], RESET, id="a-second-request"),
        pytest.param([xid(119), action(1, 0).replace(":13:", ":14:")], RESET, id="another-gpu"),
        pytest.param([xid(79), LOADED], ("degraded", "reboot", "ok"), id="it-needs-a-reboot"),
    ],
)
@pytest.mark.parametrize("line_by_line", [True, False])
def test_the_order_of_the_lines_decides(rig, lines, labels, line_by_line, tmp_path):
    del rig.gpu["recovery_action"]
    for line in lines:
        rig.log(line)
        if line_by_line:
            rig.poll(every=1)
    rig.poll()
    assert rig.labels == labels
    wrap_kernel_log(rig.root)
    rig.restart_agent()
    rig.poll()
    assert (rig.labels, bool(rig.plan)) == (labels, False)


def test_a_snapshot_keeps_the_reload_that_has_mended_an_xid(box, tmp_path):
    rig = Rig(box("h100"))
    rig.log(xid(119), LOADED, xid(48))
    cli_json("snapshot", tmp_path / "host", *rig.machine.flags)
    assert not (tmp_path / "host" / BOOT_ID).exists()
    (node,) = cli_json("health", "--root", tmp_path / "host", status=1)["nodes"]
    assert [fault["detail"][:6] for fault in node["faults"]] == ["Xid 48"]


def test_a_reset_does_not_cover_an_xid_that_came_after_the_last_probe(rig):
    rig.gpu["recovery_action"] = 1
    rig.log(xid(119))
    rig.poll()
    rig.gpu["recovery_action"] = 0
    rig.log(xid(119))
    assert (rig.poll(3), rig.labels) == ({("xid", "fail")}, RESET)


def test_a_line_after_an_acceptance_that_no_master_has_seen_opens_the_fault_again(rig):
    rig.log(xid(79))
    rig.poll()
    rig.node = applied(accept_faults(["xid"], rig.now, rig.node)[0])
    rig.log(xid(79))
    assert rig.poll() == {("xid", "fail")}


@pytest.mark.parametrize(
    "config",
    [
        "health: {disabledChecks: [xid, remap-failure]}",
        "core: {featureSources: [all, -health]}",
        "core: {featureSources: [all, -health, -gpu]}",
    ],
)
def test_a_configuration_hides_a_fault_and_does_not_close_it(rig, config):
    rig.log(xid(79))
    rig.gpu["remapped_rows"] = {"failure": True}
    faults = rig.poll()
    rig.configure(config)
    wrap_kernel_log(rig.root)
    rig.restart_agent()
    assert rig.poll() == set()
    rig.configure("{}")
    rig.nvml = None
    assert rig.poll() == faults


def test_a_fault_follows_its_card_to_another_slot(rig):
    rig.gpu["remapped_rows"] = {"failure": True}
    rig.poll()
    ill, well = rig.gpu, rig.nvml["devices"][4]
    ill["uuid"], well["uuid"] = well["uuid"], ill["uuid"]
    ill["remapped_rows"], well["errors"] = {}, {"nvmlDeviceGetRemappedRows": "TIMEOUT"}
    del well["remapped_rows"]
    rig.reboot()
    rig.poll()
    assert [(fault.device, fault.uuid) for fault in rig.faults] == [("0000:14:00.0", well["uuid"])]


def test_a_lost_card_is_named_although_the_others_have_moved_up(rig):
    lost = rig.nvml["devices"].pop(3)
    for index, gpu in enumerate(rig.nvml["devices"]):
        gpu["pci_bus_id"] = f"00000000:{0x10 + index:X}:00.0"
    rig.remove(f"{PCI}/0000:17:00.0")
    rig.reboot()
    rig.poll(2)
    assert [(fault.check, fault.serial) for fault in rig.faults] == [
        ("gpu-missing", lost["serial"])
    ]


def test_a_passing_function_does_not_stand_in_for_a_missing_gpu(rig):
    del rig.nvml["devices"][3]
    card = (rig.root / PCI / GPU).rename(rig.root / "away")
    rig.poll()
    card.rename(rig.root / PCI / "0000:14:00.4")
    rig.poll(3, every=1)
    rig.remove(f"{PCI}/0000:14:00.4")
    assert (rig.poll(), rig.faults[0].device) == ({("gpu-missing", "fail")}, GPU)


def test_an_adapter_that_is_back_with_its_port_down_is_not_mended(rig):
    adapter = (rig.root / "sys/class/infiniband/mlx5_0").rename(rig.root / "adapter")
    card = (rig.root / PCI / NIC).rename(rig.root / "card")
    assert rig.poll() == {("port-missing", "fail")}
    card.rename(rig.root / PCI / NIC)
    adapter.rename(rig.root / "sys/class/infiniband/mlx5_0")
    rig.write(f"{PORT}/state", "1: DOWN")
    for _ in range(6):
        rig.poll()
        assert rig.labels == ("ok", None, "degraded")


def test_a_cable_that_is_moved_to_a_like_port(box):
    rig = Rig(box("h100-rdma"))
    spare = "sys/class/infiniband/mlx5_7/ports/1/state"
    rig.write(spare, "1: DOWN")
    rig.poll()
    rig.write(f"{PORT}/state", "1: DOWN")
    assert rig.poll(5) == {("port-down", "fail")}
    rig.write(spare, "4: ACTIVE")
    assert rig.poll(2) == {("port-down", "fail")}
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_links_keep_their_time_to_train_through_a_restart(rig):
    for action in (1, 0):
        rig.gpu.update(recovery_action=action, nvlinks=18 if action else 4)
        rig.poll()
    rig.poll(4)
    rig.restart_agent()
    assert rig.poll(5) == set()
    assert rig.poll() == {("nvlink-down", "fail")}


def test_links_that_never_train_fail_soon_after_the_drivers_ten_minutes(rig):
    nvml, rig.nvml = rig.nvml, None
    rig.poll()
    rig.nvml = nvml
    rig.gpu["nvlinks"] = 4
    rig.machine.write("dev/kmsg", f"4,1,9000000000,-;{LOADED}\n")
    for minute in range(12):
        rig.write("proc/uptime", 9001 + 60 * minute)
        assert rig.poll() == ({("nvlink-down", "fail")} if minute == 11 else set())


def test_a_slowdown_stays_through_a_restart(rig):
    rig.gpu["throttle_reasons"] = 0x40
    assert rig.poll(3) == {("slowdown", "warn")}
    rig.restart_agent()
    assert (rig.poll(), bool(rig.plan)) == ({("slowdown", "warn")}, False)


def test_a_command_that_reads_once_takes_every_wait_as_over_but_a_slowdowns(rig):
    with rig.machine.nvml() as nvml:
        nvml["devices"][0] |= {"throttle_reasons": 0x40, "fabric": FABRIC | {"health_mask": 0x1A6}}
        del nvml["devices"][3]
    (rig.root / PCI / GPU / "driver").unlink()
    (node,) = cli_json("health", *rig.machine.flags, status=1)["nodes"]
    assert [fault["check"] for fault in node["faults"]] == ["fabric", "gpu-lost"]
    assert [fault["check"] for fault in node["unconfirmed"]] == ["slowdown"]


def test_amds_counts_that_cannot_be_read_during_a_reset_clear_nothing(box):
    rig = Rig(box("mi300x"))
    counts = rig.root / PCI / "0000:10:00.0/ras"
    counts.mkdir(exist_ok=True)
    for path in counts.iterdir():
        path.unlink()
    (counts / "umc_err_count").write_text("ue: 1\nce: 0\n")
    assert rig.poll() == {("ras-uncorrected", "fail")}
    (counts / "umc_err_count").unlink()
    (counts / "umc_err_count").mkdir()
    assert rig.poll() == {("ras-uncorrected", "fail")}
    (counts / "umc_err_count").rmdir()
    (counts / "umc_err_count").write_text("ue: 0\nce: 0\n")
    assert rig.poll() == set()


@pytest.mark.parametrize(
    "text", [None, "", "{", "[]", '{"v":2}', '{"v":1,"faults":[{}]}', '{"v":1,"paused_since":-1}']
)
def test_a_degraded_node_without_a_usable_record_stays_so_until_all_is_read(rig, text):
    rig.gpu["remapped_rows"] = {"failure": True}
    rig.poll()
    annotate(rig, "health", text)
    nvml, rig.nvml = rig.nvml, None
    rig.poll(3)
    assert (rig.labels, rig.desired.health.feature.unread) == (("degraded", "replace", "ok"), {"*"})
    rig.nvml = nvml
    rig.gpu["remapped_rows"] = {}
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    assert "inherited" not in record(rig)


def test_a_check_of_a_later_release_costs_no_other_fault(rig):
    rig.log(xid(79))
    rig.poll()
    later = record(rig)
    later["faults"].append(later["faults"][0] | {"check": "unheard-of", "news": 1})
    annotate(rig, "health", json.dumps(later | {"more": []}))
    wrap_kernel_log(rig.root)
    assert rig.poll() == {("xid", "fail")}


def test_the_record_is_bounded_and_keeps_the_worst(rig):
    rig.log(*(xid(2000 + number, "x" * 500) for number in range(500)), xid(79))
    assert ("xid", "fail") in rig.poll()
    assert len(record(rig)["faults"]) == MOST_FAULTS
    assert len(rig.node.annotations[OURS + "health"]) < 64 * 1024
    rig.poll()
    assert not rig.plan


def test_an_agent_that_sends_no_sequence_numbers(rig):
    """This is what the last release's agent sends, during a rolling upgrade."""

    def as_before(recovered):
        def read(nvml):
            facts = whole(nvml)
            for event in facts.instances("health.log"):
                for name in ("boot", "first", "last", "probed"):
                    event.pop(name, None)
                event["recovered"] = recovered
            return Facts(facts | {"health.boot": NOT_SENT})

        rig.agent.read = read
        return rig.poll()

    whole = rig.agent.read
    rig.log(xid(119))
    assert [as_before(word) for word in ("true", "unknown")] == [set(), set()]
    assert [as_before(word) for word in ("false", "unknown")] == [{("xid", "fail")}] * 2
    wrap_kernel_log(rig.root)
    rig.restart_agent()
    assert rig.poll() == {("xid", "fail")}
