"""KFD's topology, which has a node for each GPU or, on a partitioned card, each partition."""

import re

from nodefacts_agent.host.reader import Host

NODES = "sys/class/kfd/kfd/topology/nodes"


def read_partitions(host: Host) -> list[dict[str, str]]:
    """Raises PermissionError where the device cgroup keeps us from a GPU's node."""
    partitions = []
    # Hives are numbered from 0, since their ids would differ on every machine.
    hives: dict[int, int] = {}
    for name in sorted(filter(str.isdecimal, host.names_if_any(NODES)), key=int):
        node = _properties(host, f"{NODES}/{name}")
        if not node.get("simd_count"):
            continue  # A processor.
        partition = {
            "address": _card_of(node),
            "device_id": f"{node.get('device_id', 0):04x}",
            "simd_count": str(node["simd_count"]),
        }
        if per_unit := node.get("simd_per_cu"):
            partition["cu_count"] = str(node["simd_count"] // per_unit)
        if size := _properties(host, f"{NODES}/{name}/mem_banks/0").get("size_in_bytes"):
            partition["memory_mib"] = str(size >> 20)
        if version := node.get("gfx_target_version"):
            partition["gfx_target"] = gfx_target(version)
        if hive := node.get("hive_id"):
            partition["hive"] = str(hives.setdefault(hive, len(hives)))
        partitions.append(partition)
    return partitions


def cards_by_render_node(host: Host) -> dict[str, str]:
    nodes = (_properties(host, f"{NODES}/{name}") for name in host.names_if_any(NODES))
    gpus = (node for node in nodes if node.get("drm_render_minor"))
    return {f"renderD{node['drm_render_minor']}": _card_of(node) for node in gpus}


def _card_of(node: dict[str, int]) -> str:
    # The low three bits are the PCI function, or the partition's number.
    location = node.get("location_id", 0)
    domain, bus, slot = node.get("domain", 0), location >> 8, (location >> 3) & 31
    return f"{domain:04x}:{bus:02x}:{slot:02x}.0"


def gfx_target(version: int) -> str:
    """The version has two decimal digits for each of its last two parts, and the name one hex."""
    return f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"


def _properties(host: Host, folder: str) -> dict[str, int]:
    lines = re.findall(
        r"^(\w+) ([0-9]{1,20})\s*$", host.optional(f"{folder}/properties") or "", re.M
    )
    return {name: int(number) for name, number in lines}
