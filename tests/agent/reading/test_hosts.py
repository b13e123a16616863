"""Odd machines, and snapshots of them."""

import asyncio
import gzip
import os
import random
import shutil

import pytest

from nodefacts_agent.host.archives import load_tarball
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.reading import scanner as scanning
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.hardware.catalog import machine_names
from tests.support.common import (
    F,
    N,
    cli,
    cli_json,
    is_a_version,
    labels_of,
    problems_in,
    refused,
    rule_manifest,
    under,
)
from tests.support.machines import write


def test_a_host_without_boot_and_usr(box):
    machine = box("t4")
    everything = labels_of(*machine.flags)
    shutil.rmtree(machine.root / "boot")
    result = cli("labels", *machine.flags)
    assert result.stderr.count("no kernel config was found") == 1
    assert (
        everything.keys() - labels_of(*machine.flags).keys()
        == under(F + "kernel-config", everything).keys()
    )
    machine.write("proc/config.gz", gzip.compress(b"CONFIG_PREEMPT=y\n"))
    assert under(F + "kernel-config", labels_of(*machine.flags)) == {
        F + "kernel-config.PREEMPT": "true"
    }


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("ID=arch\nBUILD_ID=rolling\n", {"ID": "arch"}),
        ("ID=talos\nVERSION_ID=v1.9.4\n", {"ID": "talos", "VERSION_ID": "v1.9.4"}),
        ("ID=x\nVERSION_ID='1 (beta)'\n", {"ID": "x", "VERSION_ID": "1__beta"}),
    ],
)
def test_os_values_pass_through_and_none_is_invented(text, wanted, tmp_path):
    labels = labels_of("--root", write(tmp_path, {"etc/os-release": text}))
    assert labels == {f"{F}system-os_release.{key}": value for key, value in wanted.items()}


@pytest.mark.parametrize(
    ("release", "wanted"),
    [
        ("5.15.148-tegra+g1a2b3c", ["5.15.148-tegra_g1a2b3c", "5", "15", "148"]),
        ("6.6.20+rpt-rpi-2712", ["6.6.20_rpt-rpi-2712", "6", "6", "20"]),
        ("5.15.167.4-microsoft+", ["5.15.167.4-microsoft", "5", "15", "167"]),
    ],
)
def test_kernel_releases(release, wanted, tmp_path):
    labels = labels_of("--root", write(tmp_path, {"proc/sys/kernel/osrelease": release}))
    assert list(under(F + "kernel-version.", labels).values()) == wanted


def test_a_name_is_cleaned_and_stays_readable_in_the_facts(box):
    machine, name = box("t4"), "NVIDIA RTX A4000 (Lab Unit)"
    with machine.nvml() as nvml:
        nvml["devices"][0]["name"] = name
    assert labels_of(*machine.flags)[N + "gpu.product"] == "NVIDIA-RTX-A4000-Lab-Unit"
    assert cli("sanitize", name).stdout == "NVIDIA-RTX-A4000-Lab-Unit\n"
    assert name in cli("facts", "gpu.device", *machine.flags).stdout


def test_the_order_of_mixed_gpus_does_not_matter(box):
    machine, order = box("t4"), random.Random(1)
    names = [*["NVIDIA A100-SXM4-80GB"] * 4, "NVIDIA DGX Display"]
    for _ in range(20):
        with machine.nvml() as nvml:
            nvml["devices"] = [nvml["devices"][0] | {"name": n} for n in order.sample(names, 5)]
        labels = labels_of(*machine.flags)
        assert (labels[N + "gpu.product"], labels[N + "gpu.count"]) == (
            "NVIDIA-A100-SXM4-80GB",
            "4",
        )
    assert len(cli_json("facts", *machine.flags)["instances"]["gpu.device"]["elements"]) == 5


def test_an_unsupported_query_costs_one_label_and_is_no_fault(box):
    machine = box("t4")
    before = labels_of(*machine.flags)
    with machine.nvml() as nvml:
        nvml["errors"] = {"nvmlDeviceGetMemoryInfo": "NOT_SUPPORTED"}
    del before[N + "gpu.memory"]
    view = cli_json("labels", *machine.flags)
    assert (view["labels"], view["problems"]) == (before, [])


def test_health_compares_nvml_with_the_physical_functions_on_pci(box):
    machine = box("h100")
    machine.write("sys/devices/virtual/dmi/id/sys_vendor", "QEMU\n")
    with machine.nvml() as nvml:
        address = nvml["devices"].pop()["pci_bus_id"][4:].lower()
    view = cli_json("labels", *machine.flags)
    assert view["labels"][F + "gpu-health"] == "degraded"
    assert f"NVML sees 7 of the 8 GPUs on PCI, and not {address}" in problems_in(view)
    device = machine.root / "sys/bus/pci/devices" / address
    (device / "physfn").symlink_to("../0000:10:00.0")
    assert labels_of(*machine.flags)[F + "gpu-health"] == "ok"
    (device / "physfn").unlink()
    (device / "driver").unlink()
    (device / "driver").symlink_to("../../drivers/vfio-pci")
    assert labels_of(*machine.flags)[F + "gpu-health"] == "ok"


def test_links_resolve_inside_the_root(tmp_path):
    root = write(tmp_path / "root", {"usr/lib/os-release": "ID=inside\n"})
    (root / "etc").mkdir()
    (root / "etc/os-release").symlink_to("/usr/lib/os-release")
    (root / "proc").symlink_to("../" * 20 + "proc")
    assert labels_of("--root", root) == {F + "system-os_release.ID": "inside"}


def test_a_read_that_hangs_costs_its_section_and_is_not_started_twice(box, monkeypatch):
    root = box("cpu").root
    (root / "proc/swaps").unlink()
    os.mkfifo(root / "proc/swaps")
    monkeypatch.setattr("nodefacts_agent.reading.threads.READ_TIMEOUT", 1)
    opened = []

    class Counting(DiskTree):
        def read(self, path, limit):
            opened.append(path)
            return super().read(path, limit)

    scanner = scanning.Scanner(scanning.Machine(Counting(root), False, None))
    for _ in range(2):
        sections = asyncio.run(scanner.read_files(["memory", "kernel"], Settings()))
        assert "has hung" in sections["memory.swap"].reason
    (root / "proc/swaps").write_text("")
    assert sections["memory.numa"].feature
    assert opened.count("proc/swaps") == 1
    assert sum(path.startswith("boot/config") for path in opened) == 1


@pytest.mark.parametrize("hardware", ["--root=/", *(f"--fake={n}" for n in machine_names())])
def test_a_snapshot_gives_its_machines_labels(hardware, tmp_path):
    cli("snapshot", tmp_path / "s.tar.gz", hardware)
    assert labels_of("--root", tmp_path / "s.tar.gz") == labels_of(hardware)
    assert "already exists" in refused("snapshot", tmp_path / "s.tar.gz", hardware)


def test_a_snapshot_holds_no_serial_or_address(box, tmp_path):
    machine = box("t4")
    usb = {"idVendor": "1", "idProduct": "2", "bDeviceClass": "ff", "serial": "SECRET"}
    write(machine.root / "sys/bus/usb/devices/1-1", usb)
    machine.write("sys/devices/virtual/dmi/id/board_asset_tag", "SECRET")
    machine.write("sys/class/net/enx0a1b2c3d4e5f/mtu", "1500")
    with machine.nvml() as nvml:
        nvml["devices"][0]["uuid"] = "GPU-SECRET"
    cli("snapshot", tmp_path / "s.tgz", *machine.flags)
    saved = str(load_tarball(tmp_path / "s.tgz").entries)
    assert "idProduct" in saved
    assert "SECRET" not in saved
    assert "0a1b2c3d4e5f" not in saved


def test_stable_labels_are_the_same_for_every_node_of_a_make(box, file):
    rule = (
        "{kind: NodeFeatureRule, metadata: {name: r}, spec: "
        "{rules: [{name: r, labels: {me: '@system.name.nodename'}}]}}"
    )

    def export(name, *flags):
        return labels_of(
            *box("gb200", name).flags, "--node-name", name, "--rules", file(rule), *flags
        )

    stable = export("one", "--stable")
    assert stable == export("two", "--stable")
    whole = export("three")
    versions = set(filter(is_a_version, whole))
    assert whole.keys() - stable.keys() == {F + "me", F + "gpu-health", N + "gpu.clique", *versions}


def test_a_rollout_of_the_driver_and_the_kernel_leaves_the_stable_labels(box):
    machine = box("h100")
    before, stable = labels_of(*machine.flags), labels_of(*machine.flags, "--stable")
    with machine.nvml() as nvml:
        nvml |= {"driver_version": "580.65.06", "cuda_version": 13000}
    machine.write("proc/sys/kernel/osrelease", "6.8.1-9-generic\n")
    (config,) = machine.root.glob("boot/config-*")
    config.rename(config.with_name("config-6.8.1-9-generic"))
    assert labels_of(*machine.flags) != before
    assert labels_of(*machine.flags, "--stable") == stable


def test_a_template_is_stable_unless_it_prints_a_version(file):
    def rule(name, feature, element, line):
        term = {"feature": feature, "matchExpressions": {element: {"op": "Exists"}}}
        template = f"{{{{ range .{feature} }}}}example.com/{line}=true\n{{{{ end }}}}"
        return {"name": name, "matchFeatures": [term], "labelsTemplate": template}

    rules = rule_manifest(
        "r",
        rule("numa", "gpu.device", "name", "numa-{{ .numa_node }}"),
        rule("vbios", "gpu.device", "name", "vbios-{{ .vbios }}"),
        rule("system", "system.osrelease", "ID", "{{ .Value }}"),
    )
    stable = under("example.com/", labels_of("--fake=h100", "--stable", "--rules", file(rules)))
    assert {key.partition("/")[2] for key in stable} == {"numa-0", "numa-1", "ubuntu"}


@pytest.mark.parametrize(
    ("content", "value"),
    [
        pytest.param(b"NVIDIA Jetson AGX Orin\0", "NVIDIA-Jetson-AGX-Orin", id="a-device-tree"),
        pytest.param(b"\xef\xbb\xbf Board 7 \r\n", "Board-7", id="saved-on-windows"),
        pytest.param(b"\n", "unknown", id="empty"),
        pytest.param(None, "unknown", id="missing"),
    ],
)
def test_a_machine_type_file_takes_the_place_of_dmi(content, value, box):
    machine = box("l4")
    if content is not None:
        machine.write("etc/board", content)
    view = cli_json("labels", *machine.flags, "--machine-type-file=/etc/board")
    assert view["labels"][N + "gpu.machine"] == value
    assert ("check --machine-type-file" in str(view["problems"])) == (value == "unknown")
