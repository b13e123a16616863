"""The files that the amdgpu driver gives a fake card."""

from nodefacts_agent.host.trees import Link, MemoryTree
from nodefacts_agent.sources.amd.kfd import NODES
from nodefacts_fakes.hardware.catalog import Card


def add_amd_gpu(tree: MemoryTree, card: Card, address: str, serial: int) -> None:
    bound = f"sys/module/amdgpu/drivers/pci:amdgpu/{address}"
    tree.add(bound, Link(f"../../../../bus/pci/devices/{address}"))
    tree.add(f"sys/bus/pci/devices/{address}/unique_id", f"{serial:016x}\n".encode())
    tree.add(NODES, None)
    node = f"{NODES}/{len(tree.names(NODES)) + 1}"
    _domain, bus, _rest = address.split(":")
    properties = {**card.kfd, "device_id": int(card.device, 16), "location_id": int(bus, 16) << 8}
    lines = "".join(f"{name} {number}\n" for name, number in properties.items())
    tree.add(f"{node}/properties", lines.encode())
    size = card.files["mem_info_vram_total"]
    tree.add(f"{node}/mem_banks/0/properties", f"size_in_bytes {size}\n".encode())
