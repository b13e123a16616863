"""The rows of `inventory`: one for each node, accelerator or NIC."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.base.text import integer
from nodefacts_core.facts.accelerators import gpus_of
from nodefacts_core.facts.affinity import affinity_of
from nodefacts_core.facts.catalog import AFFINITY
from nodefacts_core.facts.devices import hardware_ports, is_mig_pending
from nodefacts_core.facts.memo import Memo
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.fleet.member import Member
from nodefacts_core.health.checks import Level
from nodefacts_core.health.faults import EXPECT, PORTS
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.record import Record
from nodefacts_core.health.trait_names import Trait
from nodefacts_core.health.verdicts import Status, Verdict, verdict_word
from nodefacts_core.topology.graph import Links

Row = dict[str, str]

_OF_MODELS = ("model", "nodes", "total", "healthy", "free", "resource", "selector", "tolerate")
COLUMNS = {
    "models": _OF_MODELS,
    "nodes": (
        *("node", "report", "machine", "model", "gpus", "driver", "kernel", "os", "bios"),
        *("memory_gib", "rdma_ports", "gpu_health", "rdma_health"),
    ),
    "gpus": (
        *("node", "report", "vendor", "index", "model", "uuid", "serial", "pci_address", "vbios"),
        *("driver", "memory_mib", "mig", "numa_node", "health", "nic", "nic_distance"),
    ),
    "nics": (
        *("node", "report", "name", "port", "interface", "pci_address", "firmware", "link_layer"),
        *("rate_gbps", "state", "switch", "numa_node", "health"),
    ),
}
# What a table shows unless others are asked for. The other formats have all.
USUAL_COLUMNS = {
    "models": _OF_MODELS,
    "nodes": ("node", "machine", "model", "gpus", "driver", "kernel", "gpu_health", "rdma_health"),
    "gpus": (
        "node",
        "index",
        "model",
        "uuid",
        "pci_address",
        "driver",
        "memory_mib",
        "mig",
        "health",
    ),
    "nics": (
        "node",
        "name",
        "port",
        "firmware",
        "link_layer",
        "rate_gbps",
        "state",
        "switch",
        "health",
    ),
}
# The values of the column `report`.
CURRENT, OLD, NONE, RECORDED = "current", "old", "none", "recorded"


def chosen_columns(kind: str, asked: Sequence[str]) -> tuple[str, ...]:
    if kind not in COLUMNS:
        raise BadInput(f"there is no inventory of {quoted(kind)}; use {', '.join(COLUMNS)}")
    names = tuple(dict.fromkeys(name.strip().lower().replace("-", "_") for name in asked))
    for name in names:
        if name not in COLUMNS[kind]:
            hint = did_you_mean(name, COLUMNS[kind]) or f"; there are {', '.join(COLUMNS[kind])}"
            raise BadInput(f"{kind} have no column {quoted(name)}{hint}")
    return names


class Inventory:
    """Makes the rows of one query. `leaves` gives each adapter's switches, by its GUID."""

    def __init__(self, leaves: Links) -> None:
        self._leaves = leaves
        self._shared_rows: Memo[list[Row]] = Memo(5000, lambda rows: 1 + len(rows))

    def rows(self, kind: str, member: Member) -> list[Row]:
        """A node that has not reported has one row, with only what its Node says of health."""
        if member.facts is None:
            row = {"node": member.name, "report": NONE}
            return [row | _verdicts(member) if kind == "nodes" else row]
        by_kind: Mapping[str, Callable[[Member, Facts], Iterator[Row]]] = {
            "nodes": self._node,
            "gpus": self._gpus,
            "nics": self._nics,
        }
        start = {"node": member.name, "report": CURRENT if member.is_connected else OLD}
        return [start | row for row in by_kind[kind](member, member.facts)]

    def _node(self, member: Member, facts: Facts) -> Iterator[Row]:
        gpus, dmi = self._like_gpus(facts), facts.attributes("system.dmiid")
        release = facts.attributes("system.osrelease")
        yield {
            "machine": dmi.get("product_name", ""),
            "model": ", ".join(sorted({gpu["model"] for gpu in gpus})),
            "gpus": str(len(gpus)),
            "driver": ", ".join(sorted({gpu["driver"] for gpu in gpus} - {""})),
            "kernel": facts.attributes("kernel.version").get("full", ""),
            "os": f"{release.get('ID', '')} {release.get('VERSION_ID', '')}".strip(),
            "bios": dmi.get("bios_version", ""),
            "memory_gib": facts.attributes("memory.size").get("total_gib", ""),
            "rdma_ports": str(len(hardware_ports(facts))),
            **_verdicts(member),
        }

    def _like_gpus(self, facts: Facts) -> list[Row]:
        """All that the GPUs of like nodes have in common."""
        return self._shared_rows.result(facts, lambda read: list(_gpu_rows(read)))

    def _gpus(self, member: Member, facts: Facts) -> Iterator[Row]:
        by_index = _by(facts, "gpu.identity", "index")
        by_address = _by(facts, "amd.identity", "address")
        verdict, faults = member.health.gpu if member.health else None, fault_levels(member)
        recorded = recorded_gpus(member.health.record if member.health else None)
        for row in self._like_gpus(facts):
            address = row["pci_address"]
            own = by_address.get(address) or by_index.get(row["index"], {})
            health = (
                _of_all_gpus(member) or faults.get(address) or faults.get(f"GPU {row['index']}")
            )
            if not health and row["vendor"] in ("nvidia", "amd"):
                health = _without_a_fault(verdict, member.labels.get(HEALTH, "")) or "unknown"
            identity = own.get("uuid") or own.get("unique_id", "")
            row = row | {"uuid": identity, "serial": own.get("serial", ""), "health": health or ""}
            # A card that has stopped answering is known from the Node's record.
            yield row if identity or address not in recorded else row | recorded[address]

    def _nics(self, member: Member, facts: Facts) -> Iterator[Row]:
        adapters = _by(facts, "network.adapter", "name")
        heard = _by(facts, "network.lldp", "interface")
        faults, verdict = fault_levels(member), member.health.rdma if member.health else None
        otherwise = _without_a_fault(verdict, member.labels.get(RDMA_HEALTH, ""))

        def neighbour(interface: str) -> str:
            switch = heard.get(interface, {})
            return switch.get("system_name") or switch.get("chassis_id", "")

        for port in hardware_ports(facts):
            name = port.get("name", "")
            adapter = adapters.get(name, {})
            leaves = ", ".join(sorted(self._leaves.get(port.get("node_guid", ""), ())))
            yield {
                "name": name,
                "port": port.get("port", ""),
                "interface": adapter.get("interface", ""),
                "pci_address": adapter.get("address", ""),
                "firmware": adapter.get("firmware", ""),
                "link_layer": port.get("link_layer", ""),
                "rate_gbps": port.get("rate", ""),
                "state": port.get("state", "").lower(),
                "switch": leaves or neighbour(adapter.get("interface", "")),
                "numa_node": _numa_node(adapter),
                "health": faults.get(adapter.get("address", name)) or otherwise,
            }
        of_adapters = {adapter.get("interface") for adapter in adapters.values()}
        for link in facts.instances("network.device"):
            if (name := link.get("name", "")) not in of_adapters:
                megabits = integer(link.get("speed", "")) or 0
                yield {
                    "name": name,
                    "interface": name,
                    "rate_gbps": f"{megabits / 1000:g}" if megabits > 0 else "",
                    "state": link.get("operstate", ""),
                    "switch": neighbour(name),
                }


def recorded_gpus(record: Record | None) -> dict[str, Row]:
    """Returns what a Node's record has of each GPU, by its address."""
    return {
        address: {"index": one.name, "uuid": one.uuid, "serial": one.serial, "vbios": one.firmware}
        for part, devices in (record.devices.items() if record else ())
        for address, one in devices.items()
        if part != PORTS and one.uuid
    }


def _gpu_rows(facts: Facts) -> Iterator[Row]:
    nearest = _by(Facts({AFFINITY: affinity_of(facts)}), AFFINITY, "address")
    for gpu in gpus_of(facts):
        seen = gpu.in_driver
        yield {
            "vendor": gpu.vendor,
            "index": seen.get("index", ""),
            "model": gpu.model,
            "pci_address": gpu.address,
            "vbios": seen.get("vbios", ""),
            "driver": gpu.driver,
            "memory_mib": seen.get("memory_mib", ""),
            "mig": _mig(facts, seen) or seen.get("compute_partition", ""),
            "numa_node": _numa_node(gpu.on_pci),
            "nic": nearest.get(gpu.address, {}).get("nic", ""),
            "nic_distance": nearest.get(gpu.address, {}).get("distance", ""),
        }


def _mig(facts: Facts, gpu: Instance) -> str:
    if is_mig_pending(gpu):
        later = "on" if gpu["mig_pending"] == "true" else "off"
        return f"{_present_mig(facts, gpu)} ({later} is pending)"
    return _present_mig(facts, gpu)


def _present_mig(facts: Facts, gpu: Instance) -> str:
    if gpu.get("mig_enabled") != "true":
        return "off" if gpu.get("mig_capable") == "true" else ""
    devices = (
        one for one in facts.instances("gpu.mig") if one.get("gpu_index") == gpu.get("index")
    )
    profiles = Counter(device.get("profile", "") for device in devices)
    return ", ".join(f"{count} x {name}" for name, count in sorted(profiles.items())) or "on"


def _verdicts(member: Member) -> Row:
    gpu, rdma = member.labels.get(HEALTH, ""), member.labels.get(RDMA_HEALTH, "")
    if member.health:
        gpu, rdma = verdict_word(member.health.gpu, gpu), verdict_word(member.health.rdma, rdma)
    return {"gpu_health": gpu, "rdma_health": rdma}


def _without_a_fault(verdict: Verdict | None, on_node: str) -> str:
    """Returns the health of a device that has no fault. It is `ok` only if it was seen."""
    if verdict is None:
        return ""
    is_well = verdict.are_others_well or verdict_word(verdict, on_node) == Status.OK
    return Status.OK.value if is_well else Status.UNKNOWN.value


def _of_all_gpus(member: Member) -> str:
    """A shortfall of NVLinks is of every GPU, unless `nvlink-down` has found the odd one."""
    faults = member.health.faults if member.health else ()
    is_short = any(one.source == EXPECT and one.subject == Trait.NVLINKS for one in faults)
    is_named = any(one.check == "nvlink-down" for one in faults)
    return Level.FAIL.value if is_short and not is_named else ""


def fault_levels(member: Member) -> dict[str, str]:
    """The worst level of each device that has a fault."""
    levels: dict[str, str] = {}
    for fault in member.health.faults if member.health else ():
        if levels.get(fault.device) != Level.FAIL:
            levels[fault.device] = fault.level.value
    return levels


def _by(facts: Facts, feature: str, element: str) -> dict[str, Instance]:
    return {one[element]: one for one in facts.instances(feature) if element in one}


def _numa_node(device: Instance) -> str:
    return "" if device.get("numa_node", "-1") == "-1" else device["numa_node"]
