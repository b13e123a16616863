"""Each field of a probe, beside the same field of nvidia-smi."""

from collections.abc import Collection, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple, TypedDict

from nodefacts_agent.nvml.features import features_of, sysfs_address
from nodefacts_agent.nvml.names import family
from nodefacts_agent.nvml.reading import NvmlDevice, Reading
from nodefacts_agent.recordings.fields import FIELDS, Field, Values
from nodefacts_agent.recordings.gpus import is_whole
from nodefacts_agent.recordings.mig import mig_instances
from nodefacts_agent.recordings.smi import RecordedGpu, Smi
from nodefacts_core.facts.model import Instance

# These name one card or one rack, so their values are never printed.
_PRIVATE = ("uuid", "serial", "fabric.cluster_uuid")
_COUNTERS = ("pcie.replays", "nvlink_errors.")
_COMPLETED = 3


class Result(StrEnum):
    AGREES = "agrees"
    DIFFERS = "differs"
    # The probe has no value, and nvidia-smi has none either.
    UNSUPPORTED = "unsupported"
    # The probe has a value, and nvidia-smi does not print the field.
    NOT_COMPARED = "not-compared"


class FieldLine(TypedDict):
    # It is `driver`, or a GPU's index and address.
    device: str
    field: str
    result: Result
    nodefacts: str
    nvidiaSmi: str


class Probes(NamedTuple):
    """A value may change meanwhile, so there is a probe before nvidia-smi's run and one after."""

    before: Reading
    after: Reading
    # It is the feature `gpu.pci`.
    cards: Sequence[Instance]


def compare(probes: Probes, smi: Smi, left_out: Collection[str]) -> list[FieldLine]:
    gpus, theirs = smi.gpus(), dict(smi.driver)
    if gpus and is_whole(theirs, gpus):
        theirs["gpus"] = len(gpus)
    rows = list(_rows("driver", _of_driver(probes.before), _of_driver(probes.after), theirs))
    before, after = (_of_gpus(one, probes.cards) for one in (probes.before, probes.after))
    for index, ours in enumerate(before):
        gpu = _counterpart(index, ours, gpus)
        later = after[index] if len(after) == len(before) else ours
        title = f"GPU {index}" + (f" ({ours['pci_bus_id']})" if ours["pci_bus_id"] else "")
        said = _recorded(gpu) if gpu else {}
        if ours["lost"]:
            ours = {"lost": True}
        found = _rows(title, ours, later, said)
        rows += (row for row in found if row["field"] not in left_out)
    return rows


def _counterpart(index: int, ours: Values, gpus: Sequence[RecordedGpu]) -> RecordedGpu | None:
    address = ours["pci_bus_id"]
    at_its_address = (gpu for gpu in gpus if address and gpu.values.get("pci_bus_id") == address)
    return next(at_its_address, None) or next((gpu for gpu in gpus if gpu.index == index), None)


def _rows(device: str, ours: Values, later: Values, theirs: Values) -> Iterator[FieldLine]:
    of_mig = (field for field in theirs if field.startswith("mig.devices"))
    for field in dict.fromkeys((*ours, *of_mig)):
        value, said = ours.get(field), theirs.get(field)
        if value is None and said is None:
            result = Result.UNSUPPORTED
        elif field not in theirs:
            result = Result.NOT_COMPARED
        elif said in (value, later.get(field)) or _has_only_risen(field, said, later.get(field)):
            result = Result.AGREES
        else:
            result = Result.DIFFERS
        shown = _shown(field, said) if field in theirs else "not printed"
        yield FieldLine(
            device=device,
            field=field,
            result=result,
            nodefacts=_shown(field, value),
            nvidiaSmi=shown,
        )


def _has_only_risen(field: str, said: Any, last: Any) -> bool:
    """A counter that nvidia-smi has as 0 and the probe has not is the mark of a wrong field."""
    return field.startswith(_COUNTERS) and bool(said and last) and said <= last


def _shown(field: str, value: Any) -> str:
    if value is None:
        return "not supported"
    if field in _PRIVATE:
        return "(withheld)"
    if isinstance(value, tuple):
        return ".".join(map(str, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _of_driver(reading: Reading) -> Values:
    cuda = reading.cuda_version
    return {
        "driver_version": reading.driver_version,
        "cuda_version": cuda and (cuda // 1000, cuda % 1000 // 10),
        "gpus": len(reading.devices),
    }


def _of_gpus(reading: Reading, cards: Sequence[Instance]) -> list[Values]:
    features, gpus = features_of(reading, cards), []
    lost = {one["index"] for one in features["gpu.lost"].instances or ()}
    by_address = {card["address"]: card for card in cards}
    for index, device in enumerate(reading.devices):
        values = _of_device(device)
        values["lost"] = str(index) in lost
        if values["lost"]:
            gpus.append({"lost": True, "pci_bus_id": values["pci_bus_id"]})
            continue
        if card := by_address.get(values["pci_bus_id"]):
            values["pci_device"] = card["device"]
            values["pci_class"], values["pci_subclass"] = card["class"][:2], card["class"][2:4]
        slices = features["gpu.mig"].instances or ()
        gpus.append(values | _of_mig([one for one in slices if one["gpu_index"] == str(index)]))
    return gpus


def _of_device(device: NvmlDevice) -> Values:
    values = {field.name: _value_in(device, field) for field in FIELDS}
    values["memory_mib"] = device.memory_bytes and device.memory_bytes >> 20
    values["pci_bus_id"] = device.pci_bus_id and sysfs_address(device.pci_bus_id)
    values["family"] = device.compute_capability and family(*device.compute_capability)
    # In the fabric's fields, 0 is NVML's "not supported". Most mean nothing until it has joined.
    has_joined = values["fabric.state"] == _COMPLETED
    for name in [name for name in values if name.startswith("fabric.")]:
        if not has_joined and values["fabric.state"] and name != "fabric.state":
            del values[name]
        elif not has_joined or name != "fabric.clique_id":
            values[name] = (values["fabric.state"] and values[name]) or None
    return values


def _value_in(device: NvmlDevice, field: Field) -> Any:
    value: Any = device
    for name in (field.bits.mask if field.bits else field.name).split("."):
        value = getattr(value, name, None)
    if field.bits and value is not None:
        return value >> field.bits.shift & (1 << field.bits.width) - 1
    return value


def _of_mig(instances: Sequence[Instance]) -> Values:
    values: Values = {"mig.devices": len(instances)} if instances else {}
    for instance in instances:
        for name in sorted(instance.keys() - {"gpu_index", "gpu_name", "index"}):
            values[f"mig.devices.{instance['index']}.{name}"] = instance[name]
    return values


def _recorded(gpu: RecordedGpu) -> Values:
    # A text that is an error, or is not understood, equals no value of the probe's.
    values = gpu.values | gpu.strange | gpu.errors
    # An nvidia-smi that is older than the GPU has no name for its architecture.
    if values.get("family") == "unknown":
        del values["family"]
    if "name" in gpu.errors:
        return {"lost": True}
    return values | {"lost": False} | _of_mig(mig_instances(gpu) or ())
