"""NUMA nodes, swap, huge pages and persistent memory."""

import re
from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Absent, Reader, single, text
from nodefacts_core.facts.model import Feature

_HUGEPAGES = "sys/kernel/mm/hugepages"
_NUMA_NODES = "sys/bus/node/devices"
_NVDIMMS = "sys/bus/nd/devices"


def read_numa(host: Host) -> Feature:
    count = len(host.names(_NUMA_NODES))
    return Feature(attributes={"node_count": str(count), "is_numa": text(count > 1)})


def read_size(host: Host) -> Feature:
    """Round to whole GiB, since the kernel keeps back more on some boots than on others."""
    if not (total := re.search(r"MemTotal: +([0-9]{1,15}) kB", host.read("proc/meminfo"))):
        raise Absent
    return Feature(attributes={"total_gib": str(round(int(total[1]) / 2**20))})


def read_swap(host: Host) -> Feature:
    lines = [line for line in host.read("proc/swaps").split("\n") if line.strip()]
    return Feature(attributes={"enabled": text(len(lines) > 1)})


def read_hugepages(host: Host) -> Feature:
    counts = {}
    for name in host.names_if_any(_HUGEPAGES):
        size = re.fullmatch(r"hugepages-([0-9]+)kB", name)
        if size and (count := host.optional(f"{_HUGEPAGES}/{name}/nr_hugepages")):
            counts[hugepages_name(kibibytes=int(size[1]))] = count
    return Feature(attributes={**counts, "enabled": text(any(n != "0" for n in counts.values()))})


def hugepages_name(kibibytes: int) -> str:
    """Kubernetes names a page size in the largest unit that divides it, as in hugepages-2Mi."""
    for power, unit in ((3, "Ti"), (2, "Gi"), (1, "Mi")):
        if kibibytes % 1024**power == 0:
            return f"hugepages-{kibibytes // 1024**power}{unit}"
    return f"hugepages-{kibibytes}Ki"


def read_nvdimms(host: Host) -> Feature:
    unread: set[str] = set()
    devices = [
        {"name": name, **host.values(f"{_NVDIMMS}/{name}", ("devtype", "mode"), unread)}
        for name in host.names_if_any(_NVDIMMS)
    ]
    return Feature(instances=devices, unread=frozenset(unread))


def readers() -> Iterator[Reader]:
    yield single(
        "memory.numa", read_numa, mount="sys", never_empty=_NUMA_NODES, subsystems=("node",)
    )
    yield single("memory.size", read_size, mount="proc")
    yield single("memory.swap", read_swap, mount="proc")
    yield single("memory.hugepages", read_hugepages, mount="sys")
    yield single("memory.nv", read_nvdimms, mount="sys", subsystems=("nd",))
