"""The distances between one machine's accelerators and RDMA adapters."""

from typing import TypedDict

from nodefacts_core.facts.affinity import affinity, devices_of, distance
from nodefacts_core.facts.model import Facts


class DeviceLine(TypedDict):
    name: str
    # A model, or an adapter's name.
    what: str
    address: str
    numaNode: str
    # To every device, by its name. `X` to itself.
    distances: dict[str, str]
    nearestNic: str


class AffinityView(TypedDict):
    devices: list[DeviceLine]


def affinity_view(facts: Facts) -> AffinityView:
    gpus, nics = devices_of(facts)
    named = {f"GPU{number}": gpu for number, gpu in enumerate(gpus)}
    named |= {f"NIC{number}": nic for number, nic in enumerate(nics)}
    feature = affinity(facts)
    nearest = {one["address"]: one.get("nic", "") for one in (feature and feature.instances) or ()}
    lines: list[DeviceLine] = []
    for name, device in named.items():
        distances = {other: distance(device, named[other], facts).value for other in named}
        lines.append(
            {
                "name": name,
                "what": device.get("model") or device.get("name", ""),
                "address": device.get("address", ""),
                "numaNode": device.get("numa_node", "-1").replace("-1", ""),
                "distances": distances | {name: "X"},
                "nearestNic": nearest.get(device.get("address", ""), ""),
            }
        )
    return {"devices": lines}
