"""Building the files and the NVML answers of a described machine."""

import hashlib
import uuid
from collections.abc import Mapping
from pathlib import PurePosixPath

import msgspec

from nodefacts_agent.host.trees import Link, MemoryTree
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.reading.scanner import Machine
from nodefacts_agent.signals import kernel_log
from nodefacts_agent.signals.boot import BOOT_ID
from nodefacts_agent.signals.messages import log_records
from nodefacts_agent.sources.amd import kfd
from nodefacts_core.parsing.fields import as_struct
from nodefacts_fakes.hardware.catalog import Card, Description, description
from nodefacts_fakes.hardware.gpus import fixed_nvml

_KERNEL_CONFIG = "CONFIG_NO_HZ=y\nCONFIG_NO_HZ_IDLE=y\nCONFIG_NUMA=y\nCONFIG_INFINIBAND=m\n"


def fake_machine(name: str, node: str = "") -> Machine:
    tree, reading = build(description(name), node)
    return Machine(tree, False, fixed_nvml(reading), node)


def build(machine: Description, node: str) -> tuple[MemoryTree, Reading | None]:
    """Serial numbers are made from the node's name, so they differ between nodes and last."""
    tree = MemoryTree()
    _add_system(tree, machine)
    tree.add(BOOT_ID, f"{_own_uuid(node, 'boot')}\n".encode())
    devices: list[NvmlDevice] = []
    places = {}
    cards = [(card, index) for card in machine.pci for index in range(card.count)]
    for position, (card, index) in enumerate(cards):
        address = f"0000:{0x10 + position:02x}:00.0"
        _add_card(tree, card, address, index, index * machine.sockets // card.count)
        serial = _own_uuid(node, address)
        if card.switched:
            places[address] = _behind_a_switch(index, position)
        if card.kfd:
            _add_amd_gpu(tree, card, address, serial.int >> 64)
        if card.link_layer:
            _add_adapter(tree, card, address, serial)
        if card.gpu:
            ids = {"uuid": f"GPU-{serial}", "pci_bus_id": f"0000{address.upper()}"}
            ids["serial"] = str(serial.int)[:13]
            faults = machine.gpu_faults.get(len(devices), {})
            gpu = as_struct(msgspec.to_builtins(card.gpu) | ids | faults, NvmlDevice, node)
            for mig in gpu.mig.devices if gpu.mig else ():
                mig.uuid = f"MIG-{_own_uuid(node, f'{address} {mig.index}')}"
            devices.append(gpu)
    for path, text in machine.files.items():
        tree.add(path, f"{text}\n".encode())
    for address, place in places.items():
        _move(tree, f"sys/bus/pci/devices/{address}", f"{place}/{address}")
        for port in (place, *PurePosixPath(place).parents[:2]):
            put(tree, str(port), _link_files(16))
    if machine.kernel_log:
        tree.add(kernel_log.PATH, log_records(machine.kernel_log))
    if (driver := machine.driver) is None:
        return tree, None
    return tree, Reading(driver_version=driver.version, cuda_version=driver.cuda, devices=devices)


def _own_uuid(node: str, of: str) -> uuid.UUID:
    return uuid.UUID(bytes=hashlib.sha256(f"{node} {of}".encode()).digest()[:16])


def put(tree: MemoryTree, folder: str, files: Mapping[str, object]) -> None:
    for name, text in files.items():
        tree.add(f"{folder}/{name}", f"{text}\n".encode())


def _add_system(tree: MemoryTree, machine: Description) -> None:
    put(tree, "etc", {"os-release": "\n".join(f'{k}="{v}"' for k, v in machine.os.items())})
    put(tree, "boot", {f"config-{machine.kernel}": _KERNEL_CONFIG})
    put(tree, f"lib/modules/{machine.kernel}", {"modules.builtin": "kernel/fs/ext4/ext4.ko"})
    put(
        tree,
        "proc",
        {
            "sys/kernel/osrelease": machine.kernel,
            "cpuinfo": "\n".join(f"{key}\t: {text}" for key, text in machine.cpuinfo.items()),
            "modules": "\n".join(f"{name} 16384 0 - Live 0x0" for name in machine.modules),
            "meminfo": f"MemTotal:       {machine.memory_gib * 1_032_000} kB",
            "swaps": "Filename Type Size Used Priority",
        },
    )
    put(tree, "sys/devices/virtual/dmi/id", {"product_name": machine.product})
    put(tree, "sys/block/nvme0n1/queue", {"rotational": 0, "dax": 0, "zoned": "none"})
    put(tree, "sys/class/net/lo", {"operstate": "unknown", "mtu": 65536})
    tree.add("sys/fs", None)
    # One processor for each socket shows all that discovery asks about.
    for socket in range(machine.sockets):
        siblings = range(socket, machine.sockets * machine.threads_per_core, machine.sockets)
        topology = {
            "physical_package_id": socket,
            "thread_siblings_list": ",".join(map(str, siblings)),
        }
        put(tree, f"sys/bus/cpu/devices/cpu{socket}/topology", topology)
        tree.add(f"sys/bus/node/devices/node{socket}", None)


def _add_card(tree: MemoryTree, card: Card, address: str, index: int, numa_node: int) -> None:
    folder = f"sys/bus/pci/devices/{address}"
    ids = {"class": card.pci_class, "vendor": card.vendor, "device": card.device}
    ids |= {"subsystem_vendor": card.vendor, "subsystem_device": "0000"}
    put(tree, folder, {name: f"0x{number}" for name, number in ids.items()})
    put(tree, folder, {"numa_node": numa_node, **card.files})
    tree.add(f"{folder}/config", bytes(256))
    if card.driver:
        tree.add(f"{folder}/driver", Link(f"../../drivers/{card.driver}"))
    if card.lanes:
        put(tree, folder, _link_files(card.lanes))
        put(tree, folder, {"aer_dev_fatal": "TOTAL_ERR_FATAL 0"})
        put(tree, folder, {"aer_dev_nonfatal": "TOTAL_ERR_NONFATAL 0"})
    if card.virtual_functions:
        put(tree, folder, {"sriov_totalvfs": card.virtual_functions, "sriov_numvfs": 0})
    if card.interface:
        interface = f"sys/class/net/{card.interface}{index}"
        tree.add(f"{folder}/net/{card.interface}{index}", None)
        put(tree, interface, {"operstate": "up", "speed": card.speed, "mtu": 1500})
        tree.add(f"{interface}/device", Link(f"../../../bus/pci/devices/{address}"))


def _link_files(lanes: int) -> dict[str, object]:
    link = {"link_width": lanes, "link_speed": "32.0 GT/s PCIe"}
    return {f"{kind}_{name}": text for name, text in link.items() for kind in ("current", "max")}


def _add_adapter(tree: MemoryTree, card: Card, address: str, serial: uuid.UUID) -> None:
    adapters = "sys/class/infiniband"
    tree.add(adapters, None)
    number = len(tree.names(adapters))
    folder = f"{adapters}/mlx5_{number}"
    tree.add(f"{folder}/device", Link(f"../../../bus/pci/devices/{address}"))
    # The driver keeps this child for as long as it runs RDMA on the card, also for a pod.
    tree.add(f"sys/bus/pci/devices/{address}/mlx5_core.rdma.{number}", None)
    put(tree, folder, {"node_guid": serial.bytes[:8].hex(":", 2), "fw_ver": "28.43.1014"})
    port = {"state": "4: ACTIVE", "phys_state": "5: LinkUp", "link_layer": card.link_layer}
    put(tree, f"{folder}/ports/1", {**port, "rate": f"{card.speed // 1000} Gb/sec (4X)"})
    put(tree, f"{folder}/ports/1/counters", {"link_downed": 0, "symbol_error": 0})


def _add_amd_gpu(tree: MemoryTree, card: Card, address: str, serial: int) -> None:
    bound = f"sys/module/amdgpu/drivers/pci:amdgpu/{address}"
    tree.add(bound, Link(f"../../../../bus/pci/devices/{address}"))
    put(tree, f"sys/bus/pci/devices/{address}", {"unique_id": f"{serial:016x}"})
    tree.add(kfd.NODES, None)
    node = f"{kfd.NODES}/{len(tree.names(kfd.NODES)) + 1}"
    _domain, bus, _rest = address.split(":")
    properties = {**card.kfd, "device_id": int(card.device, 16), "location_id": int(bus, 16) << 8}
    lines = "\n".join(f"{name} {number}" for name, number in properties.items())
    size = card.files["mem_info_vram_total"]
    put(tree, node, {"properties": lines, "mem_banks/0/properties": f"size_in_bytes {size}"})


def _behind_a_switch(switch: int, position: int) -> str:
    """Return a path through a root complex, its port, and a switch's two ports."""
    root, upstream, downstream = (f"0000:{0x80 + 4 * switch + step:02x}" for step in range(3))
    return f"sys/devices/pci{root}/{root}:01.0/{upstream}:00.0/{downstream}:{position:02x}.0"


def _move(tree: MemoryTree, folder: str, place: str) -> None:
    for path in [path for path in tree.entries if path.startswith(f"{folder}/")]:
        entry = tree.entries.pop(path)
        tree.add(place + path.removeprefix(folder), None if isinstance(entry, set) else entry)
    tree.add(folder, Link("../" * folder.count("/") + place))
