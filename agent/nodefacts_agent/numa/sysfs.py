"""The machine's NUMA nodes, as sysfs shows them."""

import re

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Unreadable
from nodefacts_agent.sources.memory import hugepages_name
from nodefacts_core.numa.zones import NumaNode

NODES = "sys/devices/system/node"


def read_numa_nodes(host: Host) -> list[NumaNode]:
    try:
        names = (re.fullmatch(r"node(\d+)", name) for name in host.names_if_any(NODES))
        nodes = [_read_node(host, int(name[1])) for name in names if name]
    except OSError as error:
        raise Unreadable(
            f"/{NODES} cannot be read ({error.strerror}); check how the host's root is mounted"
        ) from None
    if not nodes:
        raise Unreadable(f"/{NODES} lists no NUMA node; the kernel needs CONFIG_NUMA")
    return nodes


def _read_node(host: Host, number: int) -> NumaNode:
    folder = f"{NODES}/node{number}"
    cpus = _cpu_set(host.read(f"{folder}/cpulist"))
    distances = tuple(map(int, re.findall(r"\d+", host.read(f"{folder}/distance"))))
    return NumaNode(number, cpus, distances, _memory(host, folder))


def _cpu_set(cpulist: str) -> frozenset[int]:
    """The list is such as `0-15,32-47`. It is empty for a node that has only memory."""
    spans = re.findall(r"(\d+)(?:-(\d+))?", cpulist)
    return frozenset(
        cpu for first, last in spans for cpu in range(int(first), int(last or first) + 1)
    )


def _memory(host: Host, folder: str) -> dict[str, int]:
    sizes = {}
    if total := re.search(r"MemTotal: +(\d+) kB", host.read(f"{folder}/meminfo")):
        sizes["memory"] = int(total[1]) * 1024
    for name in host.names_if_any(f"{folder}/hugepages"):
        if page := re.fullmatch(r"hugepages-(\d+)kB", name):
            pages = int(host.read(f"{folder}/hugepages/{name}/nr_hugepages"))
            sizes[hugepages_name(kibibytes=int(page[1]))] = pages * int(page[1]) * 1024
    return sizes
