"""Breaking and mending the GPUs of a fake machine on disk. The lines are the driver's own."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path

import msgspec

from nodefacts_agent.nvml.features import sysfs_address
from nodefacts_agent.nvml.reading import NvmlDevice, Reading, RemappedRows
from nodefacts_core.base.errors import BadInput
from nodefacts_fakes.hardware.folders import GPUS, log_to_kernel, reboot, replace_file
from nodefacts_fakes.hardware.gpus import parse_gpus


class Damage(StrEnum):
    OFF_THE_BUS = "off-the-bus"
    MEMORY = "memory"
    NVLINK = "nvlink"
    PROGRAM = "program"


def gpus_in(folder: Path) -> list[NvmlDevice]:
    reading = parse_gpus((folder / GPUS).read_bytes(), str(folder / GPUS))
    return reading.devices if reading else []


@contextmanager
def _editing(folder: Path) -> Iterator[list[NvmlDevice]]:
    reading = parse_gpus((folder / GPUS).read_bytes(), str(folder / GPUS))
    yield (reading or Reading()).devices
    replace_file(folder / GPUS, msgspec.yaml.encode({"nvml": reading}))


def gpu_at(folder: Path, index: int) -> NvmlDevice:
    gpus = gpus_in(folder)
    if not gpus:
        raise BadInput(f"{folder.name} has no NVIDIA GPU with a driver; choose another node")
    if index >= len(gpus):
        raise BadInput(f"{folder.name} has the GPUs 0 to {len(gpus) - 1}; give --gpu one of them")
    return gpus[index]


def _xid(gpu: NvmlDevice, code: int, text: str) -> str:
    slot, _, _function = sysfs_address(gpu.pci_bus_id or "").partition(".")
    return f"NVRM: Xid (PCI:{slot}): {code}, {text}"


def damage(folder: Path, index: int, how: Damage) -> None:
    """A machine's peers in its NVLink domain are the folders beside it."""
    gpu = gpu_at(folder, index)
    match how:
        case Damage.OFF_THE_BUS:
            with _editing(folder) as gpus:
                gpus[index].errors = {"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"}
            line = _xid(gpu, 79, "pid='<unknown>', name=<unknown>, GPU has fallen off the bus.")
            log_to_kernel(folder, line)
        case Damage.MEMORY:
            with _editing(folder) as gpus:
                gpus[index].remapped_rows = RemappedRows(failure=True)
        case Damage.PROGRAM:
            fault = (
                "MMU Fault: ENGINE GRAPHICS faulted @ 0x7f2a_00000000. Fault is of type FAULT_PDE"
            )
            log_to_kernel(folder, _xid(gpu, 31, f"pid=4242, name=python, Ch 00000008, {fault}"))
        case Damage.NVLINK:
            if gpu.fabric is None:
                raise BadInput(f"{folder.name} is in no NVLink domain; choose a node of the rack")
            log_to_kernel(
                folder, _xid(gpu, 149, "NETIR_LINK_EVT Fatal XC0 i0 Link 03 (0x000525c6)")
            )
            for peer, theirs in _domain_of(folder, gpu):
                log_to_kernel(peer, _xid(theirs, 145, "RLW_SRC_TRACK Nonfatal XC1 i0 Link 03"))


def _domain_of(folder: Path, gpu: NvmlDevice) -> Iterator[tuple[Path, NvmlDevice]]:
    for peer in sorted(path.parent for path in folder.parent.glob(f"*/{GPUS}")):
        if peer != folder:
            yield from ((peer, one) for one in gpus_in(peer)[:1] if one.fabric == gpu.fabric)


def power_cycle(folder: Path, replaced: int | None = None) -> None:
    """A lost GPU comes back, and bad memory stays bad. The agent should be stopped first."""
    reboot(folder)
    with _editing(folder) as gpus:
        for gpu in gpus:
            gpu.errors = {}
        if replaced is not None:
            new, card = uuid.uuid4(), gpus[replaced]
            card.uuid, card.serial = f"GPU-{new}", str(new.int)[:13]
            card.remapped_rows = card.remapped_rows and RemappedRows()
            for mig in card.mig.devices if card.mig else ():
                mig.uuid = f"MIG-{uuid.uuid4()}"
