"""The labels that mean the same for every vendor's accelerators."""

from collections import Counter
from collections.abc import Iterator

from nodefacts_core.facts.catalog import AFFINITY
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.syntax import FEATURE, legal_value
from nodefacts_core.labelers.base import Keep, Label, LabelerFinding, Subject, fact_label

PREFIX = f"{FEATURE}accelerator."
GPUDIRECT = f"{PREFIX}gpudirect"
_DEVICES = "accelerator.device"


def most_numerous(facts: Facts) -> tuple[str, str, int] | None:
    """The vendor, the model and its count. Of equally many, the first by name."""
    devices = facts.instances(_DEVICES)
    counts = Counter((device.get("vendor", ""), device.get("model", "")) for device in devices)
    if not counts:
        return None
    vendor, model = min(counts, key=lambda kind: (-counts[kind], kind))
    return vendor, model, counts[vendor, model]


def accelerator_labels(subject: Subject) -> Iterator[LabelerFinding]:
    facts = subject.facts
    if facts.unread(_DEVICES):
        yield Keep(PREFIX, f"{_DEVICES} could not be read")
        return
    if (usual := most_numerous(facts)) is None:
        return
    for name, value in zip(("vendor", "model", "count"), usual, strict=True):
        yield fact_label(PREFIX + name, str(value), _DEVICES, "the most numerous model")
    vendors = Counter(device.get("vendor", "") for device in facts.instances(_DEVICES))
    if len(vendors) > 1:
        for vendor, count in vendors.items():
            yield fact_label(f"{PREFIX}count.{legal_value(vendor)}", str(count), _DEVICES, vendor)
    yield from _gpudirect(subject)


def _gpudirect(subject: Subject) -> Iterator[LabelerFinding]:
    answers = {gpu.get("gpudirect") for gpu in subject.facts.instances(AFFINITY)}
    if not answers:
        if subject.facts.unread(AFFINITY) or subject.health.are_adapters_away:
            yield Keep(GPUDIRECT, "the RDMA adapters cannot be read now")
    elif "false" in answers:
        yield Label(GPUDIRECT, "false", f"{AFFINITY}: a GPU shares no PCIe switch with an adapter")
    elif "unknown" in answers:
        yield Label(GPUDIRECT, "unknown", f"{AFFINITY}: PCI does not show the way to an adapter")
    else:
        yield Label(GPUDIRECT, "true", f"{AFFINITY}: each GPU shares a PCIe switch with an adapter")
