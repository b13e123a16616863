"""Every check is raised and cleared, from NVML's answers and sysfs's files to the labels."""

import pytest

from tests.support.common import OURS
from tests.support.health import GPU, NIC, PCI, PORT, xid

HEALTHY = ("ok", None, "ok")
FABRIC = {"cluster_uuid": "7b968a6d-c8aa-45e1-9e07-e1e51be99c31", "clique_id": 1}


def labels_for(level, remedy):
    return ("degraded", remedy, "ok") if level == "fail" else HEALTHY


def state(name, answers, check, level, remedy, polls=1):
    return pytest.param(answers, check, level, remedy, polls, id=name)


def fabric(name, level="fail", polls=2, **fields):
    return state(name, {"fabric": FABRIC | fields}, "fabric", level, "inspect", polls)


@pytest.mark.parametrize(
    ("answers", "check", "level", "remedy", "polls"),
    [
        *(
            state(f"action-{number}", {"recovery_action": number}, "recovery-action", *grade)
            for number, grade in {
                1: ("fail", "reset"),
                2: ("fail", "reboot"),
                3: ("warn", "inspect"),
                4: ("fail", "reset"),
                5: ("warn", "inspect"),
                6: ("fail", "reset"),
                7: ("fail", "reboot"),
                99: ("warn", "inspect"),
            }.items()
        ),
        state(
            "calls-refused-until-a-reset",
            {"errors": {"nvmlDeviceGetFieldValues": "RESET_REQUIRED"}},
            *("recovery-action", "fail", "reset"),
        ),
        state(
            "lost", {"errors": {"nvmlDeviceGetName": "GPU_IS_LOST"}}, "gpu-lost", "fail", "reboot"
        ),
        state(
            "lost-in-a-health-call",
            {"errors": {"nvmlDeviceGetRemappedRows": "GPU_IS_LOST"}},
            *("gpu-lost", "fail", "reboot"),
        ),
        state(
            "remap-pending", {"remapped_rows": {"pending": True}}, "remap-pending", "fail", "reset"
        ),
        state(
            "remap-pending-under-mig",
            {
                "remapped_rows": {"pending": True},
                "errors": {"nvmlDeviceGetRemappedRows": "NOT_SUPPORTED"},
            },
            *("remap-pending", "fail", "reset"),
        ),
        state(
            "remap-failed", {"remapped_rows": {"failure": True}}, "remap-failure", "fail", "replace"
        ),
        state("rows", {"remapped_rows": {"uncorrectable": 512}}, "remap-limit", "warn", "replace"),
        state("ecc", {"ecc_uncorrected": 1}, "ecc-uncorrected", "fail", "reset"),
        state("sram", {"sram_threshold_exceeded": True}, "sram-threshold", "fail", "replace"),
        state("repair", {"unrepairable_memory": True}, "unrepairable-memory", "fail", "replace"),
        state(
            "pages",
            {"retired_pages": {"single_bit": 60, "double_bit": 3}},
            *("retirement-limit", "fail", "replace"),
        ),
        state("page", {"retired_pages": {"pending": True}}, "retirement-pending", "warn", "reset"),
        *(
            state(f"slow-{mask:#x}", {"throttle_reasons": mask}, "slowdown", "warn", "inspect", 3)
            for mask in (0x8, 0x20, 0x40, 0x80)
        ),
        state("nvlink", {"nvlinks": 17}, "nvlink-down", "fail", "reset", polls=2),
        state("all-nvlinks", {"nvlinks": 0}, "nvlink-down", "fail", "reset", polls=2),
        fabric("fabric-not-started", state=1),
        fabric("fabric-in-progress", state=2),
        fabric("fabric-left-out", status="NOT_SUPPORTED"),
        fabric("fabric-no-partition", "warn", health_mask=0x21AA),
        fabric("fabric-manager-disconnected", "warn", health_mask=0x91AA),
        fabric("fabric-summary", health_summary=2),
        fabric("fabric-limited", "warn", health_summary=3),
        fabric("fabric-summary-of-a-recovery", polls=11, health_mask=0x1A6, health_summary=2),
        *(
            state(part, {f"{part}_repair_pending": True}, "repair-pending", "fail", "reset")
            for part in ("channel", "tpc")
        ),
        state("inforom", {"inforom_corrupt": True}, "inforom", "warn", "inspect"),
        state(
            "inforom-in-another-call",
            {"errors": {"nvmlDeviceGetRemappedRows": "CORRUPTED_INFOROM"}},
            *("inforom", "warn", "inspect"),
        ),
        fabric("fabric-status", status="TIMEOUT"),
        fabric("fabric-bandwidth", health_mask=0x1A9),
        fabric("fabric-recovery", polls=11, health_mask=0x1A6),
        fabric("fabric-route", health_mask=0x19A),
        fabric("fabric-timeout", polls=11, health_mask=0x16A),
        fabric("fabric-configuration", health_mask=0x4AA),
    ],
)
def test_a_state_of_nvml(rig, answers, check, level, remedy, polls):
    healthy = rig.gpu
    rig.nvml["devices"][3] = healthy | answers
    for _ in range(polls - 1):
        assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    assert rig.poll() == {(check, level)}
    assert [(fault.device, fault.remedy) for fault in rig.faults] == [(GPU, remedy)]
    assert rig.labels == labels_for(level, remedy)
    assert rig.desired.problems[-1].message == f"{rig.faults[0]}; {rig.faults[0].next_step}"
    rig.nvml["devices"][3] = healthy
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_a_slowdown_in_six_of_ten_minutes(rig):
    for minute, is_hot in enumerate([1, 1, 0, 1, 0, 1, 0, 1, 0, 1], 1):
        rig.gpu["throttle_reasons"] = 0x40 if is_hot else 0
        assert rig.poll() == ({("slowdown", "warn")} if minute == 10 else set())
    rig.gpu["throttle_reasons"] = 0
    assert rig.poll() == set()


@pytest.mark.parametrize(
    ("part", "counter", "harmless", "harmful", "check"),
    [
        ("nvlink_errors", "replay", 0, 1, "nvlink-errors"),
        ("nvlink_errors", "recovery", 0, 1, "nvlink-errors"),
        ("nvlink_errors", "crc", 5999, 6001, "nvlink-errors"),
        # Sixteen lanes of 32 GT/s allow 30.72 a minute.
        ("pcie", "replays", 30, 31, "pcie-replays"),
    ],
)
def test_a_counter_that_rises(rig, part, counter, harmless, harmful, check):
    rig.gpu[part][counter] = 1_000_000
    rig.restart_agent()
    assert rig.poll() == set()
    quiet_facts = rig.facts
    for _ in range(3):
        rig.gpu[part][counter] += harmless
        assert (rig.poll(), rig.facts) == (set(), quiet_facts)
    rig.gpu[part][counter] += harmful
    assert (rig.poll(), rig.labels) == ({(check, "warn")}, HEALTHY)
    assert rig.poll(5) == {(check, "warn")}
    rig.restart_agent()
    assert rig.poll(5) == {(check, "warn")}
    assert rig.poll() == set()


def test_a_rise_between_rare_probes_is_a_rate(rig):
    rig.gpu["pcie"]["replays"] = 200
    assert rig.poll(every=600) == set()


@pytest.mark.parametrize(("device", "component"), [(GPU, "gpu"), (NIC, "nic")])
def test_a_narrow_pcie_link(rig, device, component):
    rig.write(f"{PCI}/{device}/current_link_width", 8)
    assert (rig.poll(), rig.labels) == ({("pcie-width", "warn")}, HEALTHY)
    assert [(fault.component, fault.device) for fault in rig.faults] == [(component, device)]
    rig.write(f"{PCI}/{device}/current_link_width", 16)
    assert rig.poll() == set()


@pytest.mark.parametrize("severity", ["fatal", "nonfatal"])
def test_an_aer_error_stays_until_the_reboot(rig, severity):
    path, total = f"{PCI}/{GPU}/aer_dev_{severity}", f"TOTAL_ERR_{severity.upper()}"
    rig.write(path, f"Undefined 0\nDLP 1\n{total} 1")
    assert rig.poll(3, every=86400) == {("pcie-aer", "warn")}
    rig.restart_agent()
    assert rig.poll() == {("pcie-aer", "warn")}
    assert f"a {severity} PCIe error" in rig.faults[0].detail
    rig.write(path, f"{total} 0")
    rig.reboot()
    assert rig.poll() == set()


def test_a_port_fails_after_four_minutes_down_and_clears_after_ten_up(rig):
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.write(f"{PORT}/phys_state", "2: Polling")
    assert (rig.poll(4), rig.labels) == (set(), HEALTHY)
    assert (rig.poll(), rig.labels) == ({("port-down", "fail")}, ("ok", None, "degraded"))
    assert str(rig.faults[0]) == f"{NIC}: mlx5_0 port 1 was active, and is now DOWN, Polling"
    rig.write(f"{PORT}/state", "4: ACTIVE")
    assert rig.poll(10) == {("port-down", "fail")}
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_a_port_that_is_down_across_a_restart_changes_nothing_until_it_is_accepted(rig):
    rig.write(f"{PORT}/state", "1: DOWN")
    rig.poll(5)
    rig.restart_agent()
    assert rig.poll() == {("port-down", "fail")}
    assert not rig.plan
    rig.accept()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_a_slower_port(rig):
    rig.write(f"{PORT}/rate", "100 Gb/sec (1X NDR)")
    assert (rig.poll(), rig.labels) == ({("port-rate", "fail")}, ("ok", None, "degraded"))
    rig.write(f"{PORT}/rate", "400 Gb/sec (4X NDR)")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_an_adapter_that_leaves(rig):
    rig.remove("sys/class/infiniband/mlx5_0")
    assert (rig.poll(), rig.labels) == ({("port-hidden", "warn")}, HEALTHY)
    (rig.root / PCI / NIC / "driver").unlink()
    assert (rig.poll(2), rig.labels) == (set(), HEALTHY)
    assert rig.poll() == {("port-missing", "fail")}
    rig.remove(f"{PCI}/{NIC}")
    assert (rig.poll(), rig.labels) == ({("port-missing", "fail")}, ("ok", None, "degraded"))
    rig.accept()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


@pytest.mark.parametrize(
    ("counter", "harmless", "harmful", "check"),
    [("link_downed", 2, 3, "port-flapping"), ("symbol_error", 120, 121, "port-symbol-errors")],
)
def test_a_ports_counters(rig, counter, harmless, harmful, check):
    rig.write(f"{PORT}/counters/{counter}", harmless)
    assert rig.poll() == set()
    rig.write(f"{PORT}/counters/{counter}", harmful)
    assert (rig.poll(), rig.labels) == ({(check, "warn")}, HEALTHY)
    assert rig.poll() == {(check, "warn")}
    rig.restart_agent()
    assert rig.poll(every=3599) == {(check, "warn")}
    assert rig.poll() == set()


def test_flaps_are_counted_by_the_state_once_the_counter_is_stuck(rig):
    rig.write(f"{PORT}/counters/link_downed", 255)
    rig.restart_agent()
    seen = [rig.poll()]
    for port_state in ["1: DOWN", "4: ACTIVE"] * 3:
        rig.write(f"{PORT}/state", port_state)
        seen.append(rig.poll())
    assert seen == [set()] * 5 + [{("port-flapping", "warn")}] * 2


def sxid(code, text):
    return f"nvidia-nvswitch0: SXid (PCI:0000:18:00.0): {code}, {text}"


def nvlink(code, unit, severity, info="0x00000007"):
    return xid(code, f"{unit} {severity} XC0 i0 Link 00 ({info} 0x00000001)")


FELL_OFF = (
    f"NVRM: The NVIDIA GPU {GPU}",
    "NVRM: (PCI ID: 10de:2330) installed in this system has",
    "NVRM: fallen off the bus and is not responding to commands.",
)


@pytest.mark.parametrize(
    ("messages", "check", "level", "remedy"),
    [
        *(([xid(code)], "xid", "fail", "reset") for code in (48, 64, 74, 95, 109, 119, 158)),
        *(([xid(code)], "xid", "fail", "reboot") for code in (79, 151)),
        ([xid(54)], "xid", "fail", "inspect"),
        *(([xid(code)], "xid", "warn", "inspect") for code in (142, 163, 176)),
        *(([xid(code)], "xid", "fail", "reset") for code in (171, 172, 175)),
        *(([xid(code)], "xid", "fail", "reboot") for code in (167, 173)),
        *(
            ([xid(109, slot=f"0000:13:00 {instance}")], "xid", "fail", "reset")
            for instance in ("GPU-I:02", "GPU-I:02 GPU-CI:00")
        ),
        ([xid(9999)], "xid", "warn", "inspect"),
        (["NVRM: Xid (0000:13:00): 119"], "xid", "fail", "reset"),
        ([nvlink(145, "RLW_SRC_TRACK", "Fatal")], "xid", "fail", "reset"),
        ([nvlink(145, "RLW_SRC_TRACK", "Nonfatal")], "xid", "warn", "reset"),
        ([nvlink(149, "NETIR_LINK_EVT", "Fatal", "0x025001c6")], "xid", "fail", "reset"),
        ([nvlink(149, "NETIR_LINK_EVT", "Fatal", "0x026001c6")], "xid", "warn", "reset"),
        ([nvlink(145, "pid=1, name=Fatal, RLW_CTRL", "Nonfatal")], "xid", "warn", "reset"),
        (
            [xid(154, "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)")],
            *("recovery-action", "fail", "reboot"),
        ),
        ([f"NVRM: GPU {GPU}: GPU has fallen off the bus."], "xid", "fail", "reboot"),
        (FELL_OFF, "xid", "fail", "reboot"),
        (["\\x0a".join(FELL_OFF)], "xid", "fail", "reboot"),
        (["\n ".join(FELL_OFF)], "xid", "fail", "reboot"),
        *(
            ([sxid(code, "Fatal, Link 3"), sxid(code, "Data {0x1}")], "sxid", "fail", "reboot")
            for code in (10003, 12020, 22003, 22011, 23001, 23017)
        ),
        ([sxid(20034, "Fatal, Link 30 LTSSM Fault Up")], "sxid", "warn", "inspect"),
    ],
)
def test_a_message_of_the_kernel_stays_until_the_reboot(rig, messages, check, level, remedy):
    del rig.gpu["recovery_action"]
    rig.log(*messages)
    assert rig.poll(3) == {(check, level)}
    device = "0000:18:00.0" if check == "sxid" else GPU
    assert [(fault.device, fault.remedy) for fault in rig.faults] == [(device, remedy)]
    assert rig.labels == labels_for(level, remedy)
    rig.restart_agent()
    assert rig.poll() == {(check, level)}
    assert not rig.plan
    rig.reboot()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_the_strongest_remedy_is_the_label(rig):
    steps = [
        (lambda: rig.log(xid(54)), "inspect"),
        (lambda: rig.gpu.update(ecc_uncorrected=2), "reset"),
        (lambda: rig.log(xid(79, slot="0000:11:00")), "reboot"),
        (lambda: rig.nvml["devices"][0].update(sram_threshold_exceeded=True), "replace"),
    ]
    for step, remedy in steps:
        step()
        rig.poll()
        assert rig.labels == ("degraded", remedy, "ok")


def test_a_gpu_that_is_lost_keeps_its_stronger_remedy(rig):
    rig.gpu["remapped_rows"] = {"failure": True}
    rig.poll()
    rig.gpu["errors"] = {"nvmlDeviceGetName": "GPU_IS_LOST"}
    assert rig.poll() == {("gpu-lost", "fail"), ("remap-failure", "fail")}
    assert rig.labels == ("degraded", "replace", "ok")


def test_an_xid_that_keeps_returning_is_one_fault_until_it_has_been_quiet(rig):
    for _ in range(5):
        rig.log(xid(119))
        assert [rig.poll(every=600) for _ in range(2)] == [{("xid", "fail")}] * 2
    assert rig.poll(every=1199) == {("xid", "fail")}
    assert (rig.poll(every=1), rig.labels) == ({("xid", "warn")}, HEALTHY)
    rig.log(xid(119))
    assert (rig.poll(), rig.labels) == ({("xid", "fail")}, ("degraded", "reset", "ok"))


def test_links_that_have_trained_are_judged_again_at_once(rig):
    for action in (1, 0):
        rig.gpu["recovery_action"] = action
        rig.poll()
    rig.gpu["nvlinks"] = 17
    assert rig.poll(2) == {("nvlink-down", "fail")}


def test_a_gpu_that_is_gone_from_pci_too(rig):
    rig.remove(f"{PCI}/{GPU}")
    del rig.nvml["devices"][3]
    rig.reboot()
    assert (rig.poll(), rig.labels) == ({("gpu-missing", "fail")}, ("degraded", "reboot", "ok"))
    assert str(rig.faults[0]) == f"{GPU}: the node has 7 of the 8 GPUs that it once had"
    rig.accept()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    assert GPU not in rig.node.annotations[OURS + "baseline"]


def test_a_gpu_with_fewer_links_than_its_peers_can_be_accepted(rig):
    rig.gpu["nvlinks"] = 16
    rig.poll(2)
    rig.accept()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    rig.gpu["nvlinks"] = 15
    assert rig.poll(2) == {("nvlink-down", "fail")}


@pytest.mark.parametrize(
    ("config", "faults"),
    [
        ("health: {}", {("xid", "fail"), ("ecc-uncorrected", "fail")}),
        ("health: {disabledChecks: [xid]}", {("ecc-uncorrected", "fail")}),
        ("health: {disabledChecks: [ecc-uncorrected], xids: {79: warn}}", {("xid", "warn")}),
        ("health: {disabledChecks: [ecc-uncorrected], xids: {79: ignore}}", set()),
        (
            "health: {disabledChecks: [ecc-uncorrected], xids: {79: ignore, 13: fail}}",
            {("xid", "fail")},
        ),
        ("core: {featureSources: [all, -health]}", set()),
    ],
)
def test_the_configuration(rig, config, faults):
    rig.configure(config)
    rig.log(xid(79), xid(13))
    rig.gpu["ecc_uncorrected"] = 1
    assert rig.poll() == faults
