"""NVLinks that are down. A GPU is set against its own past and its peers, never its maximum."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from nodefacts_core.base.text import integer
from nodefacts_core.facts.devices import is_for_nvml, physical_gpus
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.checks import Fault, fault
from nodefacts_core.health.gpus import device_of


class Links(NamedTuple):
    device: str
    model: str
    up: int
    is_settled: bool


def comparable_links(facts: Facts) -> list[Links]:
    """Of the GPUs whose links nobody has turned off on purpose."""
    # A GPU that is passed through may take the switches, or the far end of a bridge, with it.
    if not all(map(is_for_nvml, physical_gpus(facts))):
        return []
    devices = {gpu.get("index"): gpu for gpu in facts.instances("gpu.device")}
    with_mig = {
        index
        for index, gpu in devices.items()
        if "true" in (gpu.get("mig_enabled"), gpu.get("mig_pending"))
    }
    # MIG turns a GPU's links off. Without a switch, each link ends at another GPU.
    if with_mig and not _has_switches(facts):
        return []
    joining = {
        fabric.get("index")
        for fabric in facts.instances("gpu.fabric")
        if fabric.get("state") == "in-progress"
    }
    found = []
    for gpu in facts.instances("gpu.state"):
        index, up = gpu.get("index"), integer(gpu.get("nvlinks_up", ""))
        if up is not None and index in devices and index not in with_mig:
            is_settled = gpu.get("settling") != "true" and index not in joining
            found.append(Links(device_of(gpu), devices[index].get("name", ""), up, is_settled))
    return found


def nvlink_faults(
    facts: Facts, links: Sequence[Links], remembered: Mapping[str, int], is_accepted: bool
) -> Iterator[Fault]:
    usual = {} if is_accepted else _usual_by_model(links)
    for gpu in links:
        had, peers_have = remembered.get(gpu.device, 0), usual.get(gpu.model, 0)
        # Where there are no switches, a card without any link just has no bridge.
        if gpu.up < had:
            detail = f"{gpu.up} of the {had} NVLinks that it once had are up"
        elif gpu.up < peers_have and (gpu.up > 0 or _has_switches(facts)):
            detail = f"{gpu.up} NVLinks are up, and {peers_have} on most of the node's GPUs"
        else:
            continue
        yield fault("nvlink-down", gpu.device, detail, is_confirmed=gpu.is_settled)


def _usual_by_model(links: Sequence[Links]) -> dict[str, int]:
    """The number of links that more than half of a model's GPUs have."""
    sizes = Counter(gpu.model for gpu in links)
    alike = Counter((gpu.model, gpu.up) for gpu in links)
    return {model: up for (model, up), size in alike.items() if size > sizes[model] / 2}


def _has_switches(facts: Facts) -> bool:
    # The switches of a rack such as the NVL72 are not on the node's PCI bus.
    if any(card.get("component") == "nvswitch" for card in facts.instances("health.pci")):
        return True
    return any(fabric.get("state") == "completed" for fabric in facts.instances("gpu.fabric"))
