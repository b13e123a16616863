"""The kernel's lines other than Xids. Each is spelt as a format string in its driver's source."""

import pytest

from nodefacts_agent.signals.messages import Parser
from nodefacts_core.health.lines import ENDINGS, KEYWORDS, LINES
from tests.support.common import cli_json, problems_in
from tests.support.health import GPU, NIC, PCI, Rig, xid

HEALTHY = ("ok", None, "ok")
AMD = "0000:12:00.0"
# The fake has GPU and its adapter 0000:1f:00.0 below this root port.
PORT = "0000:8c:01.0"
START = f"NVRM: GPU {GPU}: RmInitAdapter failed! (0x62:0x65:1792)"
FIRMWARE = f"mlx5_core {NIC}: poll_health:1083:(pid 0): Fatal error 1 detected"
RECOVERY = f"pcieport {PORT}: AER: device recovery failed"
MATCHED = {
    "nvidia-start": [START],
    "amdgpu-start": [f"amdgpu {AMD}: amdgpu: Fatal error during GPU init"],
    "amdgpu-ras": [
        f"amdgpu {AMD}: amdgpu: uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        f"amdgpu {AMD}: {{7}} Uncorrectable hardware error(ERREVENT_ATHUB_INTERRUPT) detected!",
        f"amdgpu {AMD}: amdgpu: 2 uncorrectable hardware errors detected in umc block",
        f"amdgpu {AMD}: {{1}}socket: 3, die: 0, 1 new uncorrectable hardware errors detected",
        f"amdgpu {AMD}: amdgpu: socket: 3, die: 0 4 uncorrectable hardware errors detected in gfx",
    ],
    "amdgpu-fatal": [
        f"amdgpu {AMD}: amdgpu: GPU reset(3) failed",
        f"amdgpu {AMD}: GPU reset end with ret = -62",
        f"amdgpu {AMD}: amdgpu: GPU Recovery Failed: -110",
        f"amdgpu {AMD}: amdgpu: device lost from bus!",
        f"[drm] ASIC reset failed with error, -22 for drm dev, {AMD}",
    ],
    "mlx5-start": [
        f"mlx5_core {NIC}: mlx5_load_one failed with error code -22",
        f"mlx5_core {NIC}: probe_one:1952:(pid 9): mlx5_init_one failed with error code -110",
        f"mlx5_core {NIC}: f:1:(pid 9): Firmware over 1200 MS in pre-initializing state, aborting",
        f"mlx5_core {NIC}: probe with driver mlx5_core failed with error -16",
        f"mlx5_core: probe of {NIC} failed with error -22",
    ],
    "mlx5-fatal": [
        FIRMWARE,
        f"mlx5_core {NIC}: poll_health:801:(pid 0): device's health compromised",
        f"mlx5_core {NIC}: mlx5_health_try_recover:335:(pid 7): health recovery failed",
    ],
    "aer-port": [RECOVERY, f"pcieport {PORT}: AER: Device recovery failed"],
    "aer-gpu": [f"nvidia {GPU}: AER: can't recover (no error_detected callback)"],
    "aer-nvswitch": [
        "nvidia-nvswitch 0000:18:00.0: AER: can't recover (no error_detected callback)"
    ],
    "memory": [
        "EDAC MC3: 1 UE memory read error on CPU_SrcID#1_MC#1_Chan#2_DIMM#0 (channel:2 slot:0)",
        "Memory failure: 0x3710b3: recovery action for dirty LRU page: Recovered",
        "mce: Uncorrected hardware memory error in user-access at 3710b3400",
    ],
    "nvme": [
        "nvme nvme0: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0x10",
        "nvme nvme0: Disabling device after reset failure: -19",
        "blk_update_request: I/O error, dev nvme2n1, sector 8 op 0x1:(WRITE) flags 0x0",
        "critical medium error, dev nvme1n1, sector 8 op 0x0:(READ) flags 0x80700",
    ],
    "amdgpu-started": [f"[drm] Initialized amdgpu 3.64.0 for {AMD} on minor 0"],
    "mlx5-started": [f"mlx5_core {NIC}: health recovery succeeded"],
}


@pytest.mark.parametrize("kind", [*LINES, *ENDINGS])
def test_each_form_of_a_line(kind):
    for line in MATCHED[kind]:
        assert Parser().parse_message(line).kind == kind, line
        assert any(word in line for word in KEYWORDS), line
        assert Parser().parse_message(f'audit: type=1400 name="{line}"') is None


@pytest.mark.parametrize(
    "line",
    [
        f"amdgpu {AMD}: socket: 0, die: 1, 0 uncorrectable hardware errors detected in total",
        f"amdgpu {AMD}: amdgpu: 12 correctable hardware errors detected in umc block",
        f"amdgpu {AMD}: amdgpu: ring gfx_0.0.0 timeout, signaled seq=9261, emitted seq=9264",
        f"amdgpu {AMD}: amdgpu: GPU reset(2) succeeded!",
        f"mlx5_core {NIC}: mlx5_pcie_event:301:(pid 8): Detected insufficient power",
        f"mlx5_core {NIC}: probe_one:1:(pid 9): mlx5_crdump_enable failed with error code -12",
        f"pcieport {PORT}: AER: device recovery successful",
        f"pcieport {PORT}: DPC: error containment capabilities: Int Msg #0",
        "EDAC MC0: 1 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0",
        "operation not supported error, dev nvme0n1, sector 0 op 0x9:(WRITE_ZEROES)",
        "I/O error, dev sr0, sector 0 op 0x0:(READ)",
    ],
)
def test_a_line_that_is_no_fault(line):
    assert Parser().parse_message(line) is None


@pytest.mark.parametrize(
    ("kind", "check"), [("amdgpu-ras", "ras-uncorrected"), ("amdgpu-fatal", "amdgpu-fatal")]
)
def test_a_fatal_line_of_amdgpu_stays_until_the_reboot(box, kind, check):
    rig = Rig(box("mi300x"))
    rig.log(*MATCHED[kind])
    assert (rig.poll(2), rig.labels) == ({(check, "fail")}, ("degraded", "reboot", "ok"))
    assert [fault.device for fault in rig.faults] == [AMD]
    rig.reboot()
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


@pytest.mark.parametrize(
    ("kind", "component", "devices"),
    [("memory", "memory", {"MC3", "memory"}), ("nvme", "disk", {"nvme0", "nvme1", "nvme2"})],
)
def test_the_hosts_memory_and_disks_only_warn(rig, kind, component, devices):
    rig.log(*MATCHED[kind])
    assert (rig.poll(), rig.labels) == ({(LINES[kind].check, "warn")}, HEALTHY)
    assert {(one.component, one.device) for one in rig.faults} == {(component, d) for d in devices}


def test_a_fatal_pcie_error_fails_the_cards_below_its_port(rig):
    rig.log(f"pcieport {PORT}: PCIe Bus Error: severity=Uncorrected (Fatal), type=Data", RECOVERY)
    assert rig.poll() == {("pcie-fatal", "fail")}
    assert {fault.device for fault in rig.faults} == {GPU, "0000:1f:00.0"}
    assert rig.labels == ("degraded", "reboot", "degraded")


def test_a_contained_error_has_taken_the_link_down_whatever_its_severity(rig):
    harmless = f"pcieport {PORT}: PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Data"
    rig.log(f"pcieport {PORT}: DPC: containment event, status:0x1f01", harmless)
    rig.log(f"pcieport {PORT}: AER: device recovery successful", harmless, RECOVERY)
    assert rig.poll() == set()
    rig.log(f"pcieport {PORT}: DPC: containment event, status:0x1f01", harmless, RECOVERY)
    assert rig.poll() == {("pcie-fatal", "fail")}


def test_other_drivers_lines_leave_room_for_an_xid(rig):
    rig.log(*(FIRMWARE.replace(NIC, f"{n:04x}:99:00.1") for n in range(600)), xid(79))
    assert rig.poll() == {("xid", "fail")}


@pytest.mark.parametrize(
    "lines",
    [
        pytest.param(["pcieport 0000:00:1d.0: AER: device recovery failed"], id="no-card-below"),
        *(
            pytest.param([first, *MATCHED["aer-gpu"], RECOVERY], id=name)
            for name, first in {
                "not-fatal": f"pcieport {PORT}: AER: Uncorrectable (Non-Fatal) error received",
                "by-the-firmware": "{2}[Hardware Error]: event severity: recoverable",
            }.items()
        ),
    ],
)
def test_a_failed_recovery_that_fails_no_card(rig, lines):
    rig.log(*lines)
    assert (rig.poll(2), rig.labels) == (set(), HEALTHY)


def test_a_gpu_that_does_not_start_fails_until_it_answers(rig):
    nvml, rig.nvml = rig.nvml, None
    rig.log(START)
    assert (rig.poll(), rig.labels[:2]) == ({("driver-start", "fail")}, ("degraded", "reboot"))
    rig.nvml = nvml
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    # The old line says nothing of a later outage, also to a new agent.
    rig.nvml = None
    rig.restart_agent()
    assert (rig.poll(2), rig.labels[0]) == (set(), "unknown")


@pytest.mark.parametrize("line", [START, FIRMWARE, *MATCHED["mlx5-start"]])
def test_a_card_that_works_after_its_line_is_never_degraded(rig, line):
    rig.log(line)
    for _ in range(3):
        assert (rig.poll(), rig.labels) == (set(), HEALTHY)
    assert rig.desired.health.unsure == ()


def test_a_line_that_comes_before_its_adapter_is_read_again(rig):
    rig.log(FIRMWARE)
    assert rig.poll() == set()
    adapter = (rig.root / "sys/class/infiniband/mlx5_0").rename(rig.root / "adapter")
    child = (rig.root / PCI / NIC / "mlx5_core.rdma.0").rename(rig.root / "child")
    assert (rig.poll(), rig.labels[2]) == ({("adapter-fatal", "fail")}, "degraded")
    adapter.rename(rig.root / "sys/class/infiniband/mlx5_0")
    child.rename(rig.root / PCI / NIC / "mlx5_core.rdma.0")
    assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def test_a_virtual_functions_fatal_error_is_no_fault_of_the_node(rig):
    rig.log(FIRMWARE.replace(NIC, "0000:1c:00.5"))
    assert (rig.poll(3), rig.labels) == (set(), HEALTHY)


def test_the_all_clear_ends_the_warning_of_its_own_gpu(rig):
    rig.log(xid(163), xid(163, slot="0000:11:00"))
    assert rig.poll() == {("xid", "warn")}
    rig.log(xid(162))
    rig.poll()
    assert [fault.device for fault in rig.faults] == ["0000:11:00.0"]
    rig.log(xid(163))
    rig.poll()
    assert len(rig.faults) == 2


def test_text_with_no_record_is_not_a_clean_log(box):
    machine = box("h100")
    machine.write("dev/kmsg", f"[  12.000000] {xid(79)}\n")
    assert "no line of /dev/kmsg was understood" in problems_in(cli_json("labels", *machine.flags))


@pytest.mark.parametrize(
    ("name", "is_a_problem"), [("mi300x", True), ("h100", True), ("cpu", False)]
)
def test_a_log_that_is_not_read_says_what_goes_unchecked(box, name, is_a_problem):
    machine = box(name)
    (machine.root / "dev/kmsg").mkdir(parents=True)
    (node,) = cli_json("health", *machine.flags)["nodes"]
    assert {"xid", "amdgpu-fatal", "adapter-fatal", "disk-error"} <= node["unchecked"].keys()
    assert ("/dev/kmsg" in problems_in(cli_json("labels", *machine.flags))) == is_a_problem
