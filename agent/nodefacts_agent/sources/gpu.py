"""What sysfs tells of NVIDIA GPUs, with or without a driver."""

import re
from collections.abc import Iterator
from contextlib import suppress

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, single, text
from nodefacts_agent.sources.system import read_dmi
from nodefacts_core.base.text import decode
from nodefacts_core.facts.catalog import is_vfio_driver
from nodefacts_core.facts.model import MORE, Feature

PCI_IDS_FILES = ("usr/share/misc/pci.ids", "usr/share/hwdata/pci.ids", "usr/share/pci.ids")
# Minimal node images have no pci.ids. These are its names for the usual data-centre GPUs.
_NAMES = {
    "1db1": "GV100GL [Tesla V100 SXM2 16GB]",
    "1db4": "GV100GL [Tesla V100 PCIe 16GB]",
    "1db5": "GV100GL [Tesla V100 SXM2 32GB]",
    "1db6": "GV100GL [Tesla V100 PCIe 32GB]",
    "1eb8": "TU104GL [Tesla T4]",
    "20b0": "GA100 [A100 SXM4 40GB]",
    "20b2": "GA100 [A100 SXM4 80GB]",
    "20b5": "GA100 [A100 PCIe 80GB]",
    "20b7": "GA100GL [A30 PCIe]",
    "20f1": "GA100 [A100 PCIe 40GB]",
    "2235": "GA102GL [A40]",
    "2236": "GA102GL [A10]",
    "2330": "GH100 [H100 SXM5 80GB]",
    "2331": "GH100 [H100 PCIe]",
    "26b5": "AD102GL [L40]",
    "27b8": "AD104GL [L4]",
}
# A guest's DMI names its hypervisor or its cloud with one of these. The last is Azure's.
_HYPERVISORS = (
    *("QEMU", "KVM", "KubeVirt", "OpenStack", "Cloud Hypervisor", "Xen", "VMware"),
    *("Amazon EC2", "Google Compute Engine", "Alibaba Cloud", "Virtual Machine"),
)
_CONFIG_BYTES = 256
_MEMORY_64_BIT = 0x100000


def read_gpus(host: Host) -> Feature:
    gpus, notes = [], []
    unread: set[str] = set()
    names: dict[str, str] = {}
    for address in pci.addresses(host):
        try:
            if pci.identifiers(host, address, ("vendor",)) != {"vendor": "10de"}:
                continue
            ids = pci.identifiers(host, address, ("class",))
        except Unreadable:
            unread.add(MORE)  # pci.device has the note.
            continue
        # Class 03 is a display controller; NVSwitch and audio functions share the vendor.
        if not ids or not ids["class"].startswith("03"):
            continue
        folder = f"{pci.DEVICES}/{address}"
        gpu = {"address": address, **ids, **host.values(folder, ("device", "numa_node"), unread)}
        gpu["device"] = gpu.get("device", "").removeprefix("0x")
        gpu["driver"] = host.link_name(f"{folder}/driver") or ""
        gpu["virtual_function"] = text(host.link_name(f"{folder}/physfn") is not None)
        if is_vfio_driver(gpu["driver"]):
            names = names or _NAMES | _pci_ids(host)
            gpu["name"] = names.get(gpu["device"], f"10de {gpu['device']}")
            if mebibytes := _bar_bytes(host.optional(f"{folder}/resource") or "") >> 20:
                gpu["memory_mib"] = str(mebibytes)
        config = b""
        with suppress(OSError):
            config = host.read_bytes(f"{folder}/config", _CONFIG_BYTES)
        if len(config) == _CONFIG_BYTES:
            gpu |= _vgpu(config)
            if gpu["vgpu"] == "true" and "vgpu_host_version" not in gpu:
                notes.append(f"vGPU {address} does not name its host's driver")
        else:
            unread.add("vgpu")  # Without privilege the kernel gives only 64 bytes.
        gpus.append(gpu)
    return Feature(instances=gpus, unread=frozenset(unread), notes=tuple(notes))


def read_machine(host: Host) -> Feature:
    kinds = {"tegra": _is_tegra(host), "guest": _is_guest(host)}
    marks = Feature(attributes={kind: "true" for kind, is_so in kinds.items() if is_so})
    if host.machine_type_file:
        return _from_type_file(host).merged(marks)
    # A board that boots without UEFI has no DMI.
    with suppress(Absent):
        return read_dmi(host, ("product_name",)).merged(marks)
    if not marks.attributes:
        raise Absent
    return marks


def _from_type_file(host: Host) -> Feature:
    path = host.machine_type_file
    try:
        # A string of the device tree ends in a NUL.
        if name := decode(host.read_whole(path.lstrip("/"), 4096)).rstrip("\0").strip():
            return Feature(attributes={"product_name": name})
        cause = "it is empty"
    except OSError as error:
        cause = error.strerror or str(error)
    note = f"{path} does not name the machine ({cause}); check --machine-type-file"
    return Feature(attributes={}, unread=frozenset({"product_name"}), notes=(note,))


def _is_guest(host: Host) -> bool:
    with suppress(Absent):
        dmi = read_dmi(host, ("sys_vendor", "product_name", "bios_vendor")).attributes or {}
        # EC2 names its bare machines like the others, as in `g5g.metal`.
        is_metal = ".metal" in dmi.get("product_name", "")
        return not is_metal and any(text.startswith(_HYPERVISORS) for text in dmi.values())
    return False


def _is_tegra(host: Host) -> bool:
    # Grace servers are of the SoC family Tegra too. They have no device tree, and GPUs on PCI.
    with suppress(OSError):
        compatible = host.optional("sys/firmware/devicetree/base/compatible") or ""
        return "nvidia,tegra" in compatible or host.optional("etc/nv_tegra_release") is not None
    return False


def nvidia_block(pci_ids: bytes) -> bytes:
    """The part of a pci.ids file that lists NVIDIA's devices."""
    block = re.search(rb"^10de\s.*\n(?:[\t#].*\n?)*", pci_ids, flags=re.MULTILINE)
    return block[0] if block else b""


def _pci_ids(host: Host) -> dict[str, str]:
    for path in PCI_IDS_FILES:
        with suppress(FileNotFoundError):
            block = decode(nvidia_block(host.read_bytes(path)))
            return dict(re.findall(r"^\t([0-9a-f]{4})\s+(.*\S)", block, flags=re.MULTILINE))
    return {}


def _bar_bytes(resource: str) -> int:
    """GFD's estimate of a GPU's memory: its 64-bit BARs, raised to a power of two."""
    total = 0
    for line in resource.split("\n")[:6]:
        with suppress(ValueError):
            start, end, flags = (int(number, 16) for number in line.split())
            if flags & _MEMORY_64_BIT:
                total += end - start + 1
    return 1 << (total - 1).bit_length() if total > 0 else 0


def _vgpu(config: bytes) -> dict[str, str]:
    """A vGPU's host leaves a record in the vendor-specific PCI capability of the guest."""
    record = next((body for kind, body in _capabilities(config) if kind == 0x09), b"")
    if record[3:5] != b"VF":
        return {"vgpu": "false"}
    position = 5
    while position + 1 < len(record) and record[position] != 0 and record[position + 1] > 0:
        position += record[position + 1]
    data = record[position + 2 : position + 22]
    if len(data) < 20 or record[position] != 0:
        return {"vgpu": "true"}
    version, branch = (
        part.strip(b"\0").decode(errors="replace") for part in (data[:10], data[10:])
    )
    return {"vgpu": "true", "vgpu_host_version": version, "vgpu_host_branch": branch}


def _capabilities(config: bytes) -> Iterator[tuple[int, bytes]]:
    position = config[0x34] if config[0x06] & 0x10 else 0
    seen = set()
    while 0 < position < len(config) - 2 and position not in seen and config[position] != 0xFF:
        seen.add(position)
        yield config[position], config[position : position + config[position + 2]]
        position = config[position + 1]


def readers() -> Iterator[Reader]:
    yield pci.reader_of_devices("gpu.pci", read_gpus)
    yield single("gpu.machine", read_machine, mount="sys", fixed_until_reboot=True)
