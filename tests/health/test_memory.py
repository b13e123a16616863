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
        pytest.param([xid(119), action(0, 3), action(3, 0)], RESET, id="no-reset-was-asked-for"),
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


def test_an_end_of_peer_to_peer_traffic_is_no_reset(rig):
    rig.log(xid(48))
    for number in (3, 0):
        rig.gpu["recovery_action"] = number
        rig.poll()
        assert [one.state for one in rig.faults if one.check == "xid"] == [State.UNBACKED]


@pytest.mark.parametrize(("was_probed", "state"), [(False, State.OPEN), (True, State.UNBACKED)])
def test_an_xid_is_unbacked_only_if_the_driver_has_answered_since(rig, was_probed, state):
    whole, earlier = rig.agent.read, rig.facts
    rig.log(xid(119))
    if not was_probed:
        # The agent reports the line at once, beside the last probe's answers.
        rig.agent.read = lambda _: Facts(earlier | rig.agent.read_without_probe())
    rig.poll()
    rig.agent.read, rig.nvml = whole, None
    rig.poll()
    assert [one.state for one in rig.faults] == [state]


def test_an_xid_of_a_driver_that_has_just_been_loaded_again(rig):
    def bind_all(driver):
        for bus in range(0x10, 0x18):
            (link := rig.root / PCI / f"0000:{bus:x}:00.0/driver").unlink(missing_ok=True)
            if driver:
                link.symlink_to(f"../../drivers/{driver}")

    rig.log(xid(119))
    rig.poll()
    nvml, rig.nvml = rig.nvml, None
    bind_all("")
    rig.poll()
    assert [one.state for one in rig.faults] == [State.UNVERIFIED]
    bind_all("nvidia")
    rig.log(LOADED, xid(119))
    rig.nvml = nvml
    assert (rig.poll(2), rig.labels) == ({("xid", "fail")}, RESET)


@pytest.mark.parametrize("was_tainted", [True, False])
def test_only_a_taint_that_was_there_returns_without_the_gate(rig, was_tainted):
    rig.gpu["remapped_rows"] = {"failure": True}
    rig.poll()
    if was_tainted:
        annotate(rig, "taints", "a.io/t:NoSchedule")
        taints = [{"key": "a.io/t", "effect": "NoSchedule"}]
        rig.node = patched(rig.node, {"metadata": {}, "spec": {"taints": taints}})
    nvml, rig.nvml = rig.nvml, None
    rig.reboot()
    rig.poll(3)
    rig.nvml = nvml
    rig.poll()
    assert rig.desired.health.returning == ("a.io/t:NoSchedule",) * was_tainted
    assert "lifted" not in record(rig)


def test_a_fault_of_the_log_names_the_card_that_it_began_on(rig):
    serial = rig.gpu["serial"]
    rig.log(xid(79))
    rig.poll()
    rig.gpu.update(uuid="GPU-other", serial="1")
    rig.poll(2)
    assert [fault.serial for fault in rig.faults] == [serial]


def test_a_dead_port_that_keeps_trying_costs_no_writes(rig):
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.poll(5)
    for state in ("2: Polling", "3: Disabled"):
        rig.write(f"{PORT}/phys_state", state)
        assert (rig.poll(), bool(rig.plan)) == ({("port-down", "fail")}, False)


def test_another_instance_type_within_one_boot_hides_no_loss(rig):
    for size in ("large", "small"):
        labels = {"node.kubernetes.io/instance-type": size}
        rig.node = patched(rig.node, {"metadata": {"labels": labels}})
        rig.poll()
    rig.remove(f"{PCI}/{GPU}")
    del rig.nvml["devices"][3]
    assert rig.poll(2) == {("gpu-missing", "fail")}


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
    assert (rig.poll(), rig.desired.health.hidden) == (set(), 2)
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
    assert rig.poll(5) == {("port-missing", "fail")}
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
    assert rig.poll(2) == set()
    rig.restart_agent()
    assert rig.poll() == {("slowdown", "warn")}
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
    rig.write(f"{PORT}/state", "1: DOWN")
    assert ("port-down", "fail") in rig.poll(5)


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
    rig.log(xid(79))
    as_before("false")
    assert rig.labels == ("degraded", "reboot", "ok")
    wrap_kernel_log(rig.root)
    rig.restart_agent()
    assert rig.poll() == {("xid", "fail")}
