"""What other tools have taken for a fault, and what is no loss. All of it must stay quiet."""

import csv
import tarfile

import pytest

from nodefacts_agent.nvml.probe_health import CALLS
from nodefacts_core.health.xids import grade_xid
from tests.support.common import OURS, SHARED, N, cli_json, needs_shared
from tests.support.health import GPU, NIC, PCI, PORT, Rig, xid
from tests.support.planning import patched

HEALTHY = ("ok", None, "ok")
FABRIC = {"cluster_uuid": "7b968a6d-c8aa-45e1-9e07-e1e51be99c31", "clique_id": 1}
HARDWARE = SHARED / "hardware"


def stays_quiet(rig, polls=12):
    for _ in range(polls):
        assert (rig.poll(), rig.labels) == (set(), HEALTHY)


def link(rig, path, target):
    (rig.root / path).unlink(missing_ok=True)
    (rig.root / path).symlink_to(target)


def test_links_and_ports_train_after_a_boot(rig):
    rig.gpu.update(nvlinks=4, fabric=FABRIC | {"state": 1})
    rig.write(f"{PORT}/state", "2: INIT")
    rig.write("proc/uptime", "45.12 900.00")
    rig.reboot()
    stays_quiet(rig, 8)
    rig.write("proc/uptime", "601.00 9000.00")
    assert rig.poll() == {("port-down", "fail")}
    assert rig.poll() == {("nvlink-down", "fail"), ("fabric", "fail"), ("port-down", "fail")}


def test_a_driver_upgrade(rig):
    nvml, rig.nvml = rig.nvml, None
    assert (rig.poll(3), rig.labels) == (set(), ("unknown", None, "ok"))
    rig.nvml = nvml | {"driver_version": "580.95.05"}
    rig.gpu.update(nvlinks=0, fabric=FABRIC | {"state": 1})
    stays_quiet(rig, 9)
    rig.gpu.update(nvlinks=18, fabric=FABRIC)
    stays_quiet(rig)


def test_an_upgrade_of_the_adapters_driver(rig):
    with rig.machine.emptied("sys/class/infiniband"):
        rig.poll(6)
        assert rig.labels == ("ok", None, "unknown")
    rig.write(f"{PORT}/state", "2: INIT")
    stays_quiet(rig, 3)


def test_what_nvml_says_in_a_pause(rig):
    paused = {N + "gpu.deploy.client": "paused-for-mig-change"}
    rig.node = patched(rig.node, {"metadata": {"labels": paused}})
    del rig.nvml["devices"][3]
    rig.nvml["devices"][0].update(nvlinks=0, recovery_action=1)
    stays_quiet(rig, 3)


@pytest.mark.parametrize(
    ("links", "has_switches"),
    [
        pytest.param([0] * 8, False, id="no-bridges"),
        pytest.param([12] * 6 + [0] * 2, False, id="two-cards-without-a-bridge"),
        pytest.param([12] * 8, True, id="twelve-of-eighteen-by-design"),
        pytest.param([12] * 4 + [8] * 4, False, id="two-kinds-of-bridge"),
    ],
)
def test_links_are_never_set_against_the_maximum(box, links, has_switches):
    rig = Rig(box("h100-rdma"))
    for gpu, number in zip(rig.nvml["devices"], links, strict=True):
        gpu["nvlinks"] = number
    for bus in () if has_switches else ("18", "19", "1a", "1b"):
        rig.remove(f"{PCI}/0000:{bus}:00.0")
    stays_quiet(rig, 3)


def test_mig_turns_links_off(rig):
    baseline = rig.node.annotations[OURS + "baseline"]
    rig.gpu.update(nvlinks=0, mig={"current": 1, "pending": 1})
    stays_quiet(rig, 3)
    rig.gpu["mig"] = {"current": 0}
    stays_quiet(rig, 3)
    assert rig.node.annotations[OURS + "baseline"] == baseline


def test_cards_that_are_passed_through(rig):
    for device in (GPU, NIC):
        link(rig, f"{PCI}/{device}/driver", "../../drivers/vfio-pci")
    passed = rig.nvml["devices"].pop(3)
    rig.nvml["devices"][2]["nvlinks"] = 0
    rig.remove("sys/class/infiniband/mlx5_0")
    stays_quiet(rig, 6)
    link(rig, f"{PCI}/{GPU}/driver", "../../drivers/nvidia")
    rig.nvml["devices"].insert(3, passed | {"nvlinks": 0})
    stays_quiet(rig, 3)


def test_a_reboot_that_renumbers_the_cards(rig):
    (rig.root / PCI / GPU).rename(rig.root / PCI / "0000:93:00.0")
    rig.gpu["pci_bus_id"] = "00000000:93:00.0"
    rig.reboot()
    stays_quiet(rig, 2)
    assert GPU not in rig.node.annotations[OURS + "baseline"]


@pytest.mark.parametrize(
    "answers",
    [
        *({"fabric": FABRIC | {"health_mask": mask}} for mask in (0, 0x80, 0xAA, 0x1AA, 0x51AA)),
        {"fabric": FABRIC | {"state": 0}},
        {"fabric": FABRIC | {"health_summary": 1}},
        *({"fabric": FABRIC | {"state": state}, "mig": {"current": 1}} for state in (1, 2)),
        {"channel_repair_pending": False, "tpc_repair_pending": False, "inforom_corrupt": False},
        *({"throttle_reasons": mask} for mask in (0x1, 0x2, 0x4, 0x10)),
        {"remapped_rows": {"uncorrectable": 511}, "retired_pages": {"single_bit": 62}},
    ],
    ids=str,
)
def test_answers_that_are_no_fault(rig, answers):
    rig.gpu.update(answers)
    stays_quiet(rig, 4)


@pytest.mark.parametrize("code", ["NOT_SUPPORTED", "FUNCTION_NOT_FOUND", "NO_PERMISSION"])
def test_a_call_that_is_not_supported(rig, code):
    rig.gpu["errors"] = dict.fromkeys(CALLS, code) | {"nvmlDeviceGetNvLinkState": "NOT_SUPPORTED"}
    stays_quiet(rig, 3)
    assert rig.desired.problems == []


@pytest.mark.parametrize(
    ("answers", "call"),
    [
        ({"ecc_uncorrected": 1}, "nvmlDeviceGetFieldValues"),
        ({"nvlinks": 17}, "nvmlDeviceGetNvLinkState"),
        ({"fabric": FABRIC | {"state": 1}}, "nvmlDeviceGetGpuFabricInfo"),
    ],
)
def test_a_call_that_fails_clears_no_fault(rig, answers, call):
    rig.gpu.update(answers)
    rig.poll(2)
    rig.gpu["errors"] = {call: "UNKNOWN"}
    for _ in range(2):
        rig.poll(2)
        assert rig.labels[0] == "degraded"
        rig.restart_agent()


def test_a_restart_without_a_driver_takes_back_no_xid(rig):
    del rig.gpu["recovery_action"]
    rig.log(xid(119))
    rig.poll()
    rig.nvml = None
    rig.restart_agent()
    rig.poll()
    assert rig.labels == ("degraded", "reset", "ok")


def test_a_restart_of_the_agent_just_after_the_drivers(rig):
    rig.write("proc/uptime", "90060.00 1.00")
    rig.write("dev/kmsg", "4,1,90000000000,-;NVRM: loading NVIDIA UNIX x86_64 Kernel Module")
    rig.gpu["nvlinks"] = 0
    rig.restart_agent()
    stays_quiet(rig, 3)


def test_a_reboot_that_renumbers_an_adapter(rig):
    (rig.root / PCI / NIC).rename(rig.root / PCI / "0000:9c:00.0")
    link(rig, "sys/class/infiniband/mlx5_0/device", "../../../bus/pci/devices/0000:9c:00.0")
    rig.reboot()
    for uptime in (90, 900):
        rig.write("proc/uptime", uptime)
        stays_quiet(rig, 2)


def test_files_of_a_port_that_make_no_sense(rig):
    rig.write(f"{PORT}/counters/symbol_error", "9" * 5000)
    rig.write(f"{PORT}/state", "")
    stays_quiet(rig, 6)


def test_one_hot_sample_and_one_poll_of_a_link(rig):
    for _ in range(4):
        rig.gpu.update(throttle_reasons=0x40, nvlinks=17)
        stays_quiet(rig, 1)
        rig.gpu.update(throttle_reasons=0, nvlinks=18)
        stays_quiet(rig, 1)


def test_an_idle_gpu_lowers_its_speed(rig):
    rig.write(f"{PCI}/{GPU}/max_link_speed", "32.0 GT/s PCIe")
    rig.write(f"{PCI}/{GPU}/current_link_speed", "2.5 GT/s PCIe")
    stays_quiet(rig, 3)


def test_a_card_in_a_narrow_slot_and_its_snapshot(rig, tmp_path):
    bridge = "sys/devices/pci0000:00/0000:00:01.0"
    rig.write(f"{bridge}/max_link_width", 8)
    rig.write(f"{PCI}/{GPU}/current_link_width", 8)
    (rig.root / PCI / GPU).resolve().rename(rig.root / bridge / GPU)
    link(rig, f"{PCI}/{GPU}", f"../../../../{bridge}/{GPU}")
    stays_quiet(rig, 1)
    cli_json("snapshot", tmp_path / "host.tar.gz", *rig.machine.flags)
    replayed = cli_json("facts", "health.pci", "--root", tmp_path / "host.tar.gz")
    assert replayed == cli_json("facts", "health.pci", *rig.machine.flags)
    rig.write(f"{PCI}/{GPU}/current_link_width", 4)
    assert rig.poll() == {("pcie-width", "warn")}


def test_a_guest_whose_cards_are_all_in_narrow_slots(rig):
    cpuinfo = (rig.root / "proc/cpuinfo").read_text()
    rig.write("proc/cpuinfo", cpuinfo.replace("fpu", "fpu hypervisor"))
    for bus in range(0x10, 0x18):
        rig.write(f"{PCI}/0000:{bus:x}:00.0/current_link_width", 8)
    stays_quiet(rig, 1)
    rig.write(f"{PCI}/{GPU}/current_link_width", 4)
    assert rig.poll() == {("pcie-width", "warn")}


def test_ports_without_a_cable_and_ports_that_come_with_pods(rig):
    def adapter(name, device, ports):
        for number, state in enumerate(ports, 1):
            rig.write(f"sys/class/infiniband/{name}/ports/{number}/state", state)
        rig.write(f"sys/devices/{device}/vendor", "0x15b3")
        link(rig, f"sys/class/infiniband/{name}/device", f"../../../devices/{device}")

    for state in ("4: ACTIVE", "1: DOWN"):
        adapter("uncabled", "0000:40:00.0", ["1: DOWN"])
        adapter("virtual", "0000:1c:00.2", [state])
        link(rig, "sys/devices/0000:1c:00.2/physfn", f"../{NIC}")
        adapter("subfunction", "mlx5_core.sf.2", [state])
        adapter("switchdev", "0000:41:00.0", ["4: ACTIVE", state, state])
        adapter("rxe0", "0000:42:00.0", [state])
        stays_quiet(rig, 6)


@pytest.mark.parametrize("has_address", [True, False])
def test_a_fault_of_an_adapter_that_is_renamed_clears(box, has_address):
    rig = Rig(box("h100-rdma"))
    if not has_address:
        (rig.root / "sys/class/infiniband/mlx5_0/device").unlink()
    rig.poll()
    rig.write(f"{PORT}/state", "1: DOWN")
    assert rig.poll(5) == {("port-down", "fail")}
    rig.write(f"{PORT}/state", "4: ACTIVE")
    (rig.root / "sys/class/infiniband/mlx5_0").rename(rig.root / "sys/class/infiniband/ibp28s0")
    rig.reboot()
    stays_quiet(rig, 2)


def test_an_xid_that_stays_in_the_log_after_a_reset(rig):
    rig.log(xid(119))
    rig.gpu["recovery_action"] = 1
    assert rig.poll(2) == {("xid", "fail"), ("recovery-action", "fail")}
    rig.gpu["recovery_action"] = 0
    stays_quiet(rig, 1)
    rig.restart_agent()
    stays_quiet(rig, 1)
    # Nor does it return when the agent starts while there is no driver to ask.
    nvml, rig.nvml = rig.nvml, None
    rig.restart_agent()
    assert (rig.poll(2), rig.labels) == (set(), ("unknown", None, "ok"))
    rig.nvml = nvml
    stays_quiet(rig, 1)
    rig.log(xid(119))
    assert rig.poll() == {("xid", "fail")}


def test_a_reset_does_not_mend_what_needs_a_reboot(rig):
    rig.log(xid(79))
    assert rig.poll(3) == {("xid", "fail")}


@pytest.mark.parametrize(
    "record",
    [
        *(f"4,1,0,-;{xid(code)}" for code in (13, 31, 43, 45, 63, 94, 162)),
        "4,1,0,-;nvidia-nvswitch3: SXid (PCI:0000:18:00.0): 12028, Non-fatal, Link 32 PRIV error",
        *(f"{priority},1,0,-;{xid(79)}" for priority in (8, 12, 14, 30)),
        f"12,1,0,-;NVRM: GPU {GPU}: GPU has fallen off the bus.",
        f"12,1,0,-;hello\\x0a4,2,0,-;{xid(79)}",
        f'5,1,0,-;audit: type=1400 name="{xid(79)}"',
        f"6,1,0,-;usb 1-1: Product: x\n NAME={xid(79)}",
        xid(79),
        "4,1,0,-;NVRM: Xid (PCI:nonsense): 79, \udcff",
    ],
)
def test_records_that_are_no_fault(rig, record):
    del rig.gpu["recovery_action"]
    rig.machine.write("dev/kmsg", f"{record}\n".encode(errors="surrogateescape"))
    stays_quiet(rig, 1)


def unpacked(rig, case):
    with tarfile.open(HARDWARE / case / "root.tar.gz") as archive:
        archive.extractall(rig.root, filter="fully_trusted")


@needs_shared
def test_a_real_h100s_ports(box):
    rig = Rig(box("h100"))
    unpacked(rig, "ib-h100")
    stays_quiet(rig, 3)
    assert len(rig.desired.health.baseline.ports) == 9


@needs_shared
def test_real_link_and_aer_files(box):
    rig = Rig(box("t4"))
    unpacked(rig, "procfs-pci-aer")
    stays_quiet(rig, 6)
    assert any("link_width" in card for card in rig.facts.instances("health.pci"))


@needs_shared
def test_real_logs(rig):
    logs = HARDWARE / "kernel-log"
    del rig.gpu["recovery_action"]
    rig.machine.write("dev/kmsg", b"".join(path.read_bytes() for path in logs.glob("kmsg-*")))
    stays_quiet(rig, 1)
    lines = (logs / "dmesg-xid-119.log").read_text().splitlines()
    rig.log("", *(line.partition("] ")[2] for line in lines))
    rig.poll()
    assert [(fault.device, fault.detail[:22]) for fault in rig.faults] == [
        ("0000:9b:00.0", "Xid 119: Timeout after")
    ]


@needs_shared
def test_the_table_of_xids_agrees_with_nvidias_catalogue():
    meanings = {
        "IGNORE": ("ignore", "inspect"),
        "RESTART_APP": ("ignore", "inspect"),
        "RESET_GPU": ("fail", "reset"),
        "RESTART_BM": ("fail", "reboot"),
        "RESTART_VM": ("fail", "reboot"),
    }
    with (HARDWARE / "kernel-log/xid-catalog.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["unused"] == "false"]
    listed = {
        int(row["code"]): meanings[row["action"]] for row in rows if row["action"] in meanings
    }
    assert len(listed) > 80
    assert {code: tuple(grade_xid(code, "")) for code in listed} == listed
