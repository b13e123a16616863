"""All that nvidia-smi has said of one machine, in however many outputs."""

import re
from collections import Counter
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any

from nodefacts_agent.nvml.features import sysfs_address
from nodefacts_agent.recordings.entries import Block, Entries, blocks_in
from nodefacts_agent.recordings.fields import (
    ADDRESS,
    DRIVER_FIELDS,
    FIELDS,
    MIG_FIELDS,
    PCI_FIELDS,
    Field,
    Values,
)
from nodefacts_agent.recordings.listings import Listed, listings_in
from nodefacts_core.base.errors import BadInput, quoted

# No machine has more GPUs, and each output of them costs work.
MOST_GPUS = 64
_MOST_OUTPUTS = 5000
_UNSUPPORTED = (
    *("N/A", "Not Supported", "Requested functionality has been deprecated", "Not Found"),
    *("Function Not Found", "Invalid Argument", "Insufficient Permissions"),
)
# nvidia-smi prints NVML's error in place of a value.
_ERRORS = {
    "GPU is lost": "GPU_IS_LOST",
    "GPU requires reset": "RESET_REQUIRED",
    "Corrupted infoROM": "CORRUPTED_INFOROM",
    "Unknown Error": "UNKNOWN",
    "ERR!": "UNKNOWN",
}
_NO_HANDLE = re.compile(
    rf"Unable to determine the device handle for (?i:gpu) ?(?:[0-9]+: )?(?P<address>{ADDRESS}): "
    r"(?P<error>.*)"
)
_CORRUPT = re.compile(rf"WARNING: infoROM is corrupted at gpu (?P<address>{ADDRESS})")
_FAILURES = (
    *("NVIDIA-SMI has failed", "NVIDIA-SMI couldn't find", "Failed to initialize NVML"),
    *("No devices were found", "No devices found"),
)


@dataclass(slots=True)
class RecordedGpu:
    values: Values = field(default_factory=dict)
    # It is None unless a listing gives it.
    index: int | None = None
    # These are by the index of the MIG device.
    mig_devices: dict[int, Values] = field(default_factory=dict)
    # NVML's error, by the field that nvidia-smi could not read. For a lost GPU that is `name`.
    errors: dict[str, str] = field(default_factory=dict)
    # The texts that are not understood, by field.
    strange: dict[str, str] = field(default_factory=dict)


class Smi:
    """Where outputs say different things of a GPU, the later one counts."""

    def __init__(self) -> None:
        self.driver: Values = {}
        # The line with which nvidia-smi has given up.
        self.failure = ""
        self._by_address: dict[str, RecordedGpu] = {}
        self._by_index: dict[int, Listed] = {}
        self._outputs = 0

    def read(self, text: str, name: str) -> bool:
        """Take in all that a text holds, and return whether there was anything."""
        before = self._outputs
        for block in blocks_in(text, name):
            self._add_block(block, name)
        for listed in listings_in(text):
            self._count(name)
            known = self._by_index.setdefault(listed.index, listed)
            _require_one_machine(known.values, listed.values, f"GPU {listed.index}")
            known.values |= listed.values
            known.profiles |= listed.profiles
        for lost in _NO_HANDLE.finditer(text):
            self._at(lost["address"], name).errors["name"] = _error_in(lost["error"]) or "UNKNOWN"
        for corrupt in _CORRUPT.finditer(text):
            self._at(corrupt["address"], name).values["inforom_corrupt"] = True
        for words in _FAILURES:
            if (start := text.find(f"\n{words}") + 1) or text.startswith(words):
                self._count(name)
                self.failure, _, _ = text[start : start + 200].partition("\n")
        return self._outputs > before

    def gpus(self) -> list[RecordedGpu]:
        """Return each GPU once, in NVML's order. Only a listing has indexes, and no addresses."""
        gpus = [deepcopy(self._by_address[one]) for one in sorted(self._by_address, key=_numbers)]
        uuids = Counter(gpu.values.get("uuid") for gpu in gpus)
        by_uuid = {gpu.values.get("uuid"): gpu for gpu in gpus}
        is_whole = len(gpus) == self.driver.get("gpus", len(self._by_index))
        in_order = dict(enumerate(gpus)) if is_whole else {}
        for index, listed in sorted(self._by_index.items()):
            # People blank out the UUIDs of the files that they share.
            uuid = listed.values["uuid"]
            gpu = by_uuid[uuid] if uuids[uuid] == 1 else in_order.get(index)
            if gpu is None or gpu.index is not None:
                gpus.append(gpu := RecordedGpu())
            _require_one_machine(gpu.values, listed.values, f"GPU {index}")
            gpu.index, gpu.values = index, listed.values | gpu.values
            for number, profile in listed.profiles.items():
                gpu.mig_devices.setdefault(number, {"index": number})["profile"] = profile
                gpu.values.setdefault("mig.current", 1)
        if len(gpus) > self.driver.get("gpus", MOST_GPUS):
            most = self.driver.get("gpus", MOST_GPUS)
            why = f"they name {len(gpus)} GPUs, and one of them says that there are only {most}"
            raise BadInput(_SEVERAL_MACHINES.format(why))
        free = (index for index in range(2 * MOST_GPUS) if index not in self._by_index)
        for gpu in gpus:
            gpu.index = next(free) if gpu.index is None else gpu.index
        return sorted(gpus, key=lambda gpu: gpu.index or 0)

    def _add_block(self, block: Block, name: str) -> None:
        gpu = self._at(block.address, name)
        values = _values(block.gpu, (*FIELDS, *PCI_FIELDS), gpu)
        _require_one_machine(gpu.values, values, f"the GPU at {block.address}")
        gpu.values |= values
        # Any field at all may show these, also one that is not read otherwise.
        for code in set(map(_error_in, block.gpu.texts.values())):
            if code == "GPU_IS_LOST":
                gpu.errors["name"] = code
            elif code == "RESET_REQUIRED":
                gpu.values["recovery_action"] = gpu.values.get("recovery_action") or 1
            elif code == "CORRUPTED_INFOROM":
                gpu.values["inforom_corrupt"] = True
        if block.gpu.mig_devices:
            found = (_values(one, MIG_FIELDS, RecordedGpu()) for one in block.gpu.mig_devices)
            gpu.mig_devices = {one["index"]: one for one in found if one.get("index") is not None}
        driver = _values(block.driver, DRIVER_FIELDS, RecordedGpu())
        self.driver |= {key: value for key, value in driver.items() if value is not None}

    def _at(self, bus_id: str, name: str) -> RecordedGpu:
        self._count(name)
        address = sysfs_address(bus_id)
        return self._by_address.setdefault(address, RecordedGpu({"pci_bus_id": address}))

    def _count(self, name: str) -> None:
        self._outputs += 1
        is_too_many = max(len(self._by_address), len(self._by_index)) > MOST_GPUS
        if is_too_many or self._outputs > _MOST_OUTPUTS:
            raise BadInput(
                f"{name} has over {MOST_GPUS} GPUs, or over {_MOST_OUTPUTS:,} outputs for them; "
                "give one run of nvidia-smi on one machine"
            )


_SEVERAL_MACHINES = (
    "the recordings are of more than one machine, or of one before and after a change of cards: "
    "{}; give them one machine at a time"
)


def _require_one_machine(known: Values, new: Values, which: str) -> None:
    uuids = {values["uuid"] for values in (known, new) if values.get("uuid")}
    if len(uuids) > 1:
        raise BadInput(_SEVERAL_MACHINES.format(f"{which} has two UUIDs"))


def _numbers(address: str) -> list[int]:
    return [int(part, 16) for part in re.split("[:.]", address)]


def _error_in(text: str) -> str | None:
    return next((code for words, code in _ERRORS.items() if text.startswith(words)), None)


def _values(entries: Entries, fields: Iterable[Field], gpu: RecordedGpu) -> Values:
    """Return the fields that are recorded, and note in `gpu` those that cannot be read."""
    values = {}
    for one in fields:
        parsed = []
        for text in filter(None, map(entries.text_at, one.keys)):
            try:
                parsed.append(_parsed(one, text))
            except (ValueError, KeyError):
                if code := _error_in(text):
                    gpu.errors[one.name] = code
                else:
                    gpu.strange[one.name] = quoted(text, 40)
        answers = [value for value in parsed if value is not None]
        if answers:
            values[one.name] = one.combine(answers)
        elif parsed and one.name not in (*gpu.errors, *gpu.strange):
            values[one.name] = None
    return values


def _parsed(one: Field, text: str) -> Any:
    # The fabric's status is itself one of NVML's codes.
    if one.name == "fabric.status" and text != "N/A":
        return one.parse(text)
    if text in _UNSUPPORTED:
        return None
    if _error_in(text):
        raise ValueError(text)
    return one.parse(text[:200])
