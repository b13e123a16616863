"""A fake machine on disk."""

from pathlib import Path

import msgspec

from nodefacts_agent.signals import kernel_log
from nodefacts_agent.signals.messages import log_records
from nodefacts_agent.sources import local
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.sysfs import build


def write_machine(folder: Path, machine: str, node: str) -> list[str]:
    """Write a fake machine as files that can be edited under its agent. Return its flags."""
    tree, reading = build(description(machine), node)
    tree.add(local.FOLDER, None)
    tree.write_to(folder)
    gpus = folder / "gpus.yaml"
    gpus.write_bytes(msgspec.yaml.encode({"nvml": reading}))
    return [f"--root={folder}", f"--gpus={gpus}"]


def log_to_kernel(folder: Path, *messages: str) -> None:
    """Add to the kernel log of a machine that `write_machine` has written."""
    path = folder / kernel_log.PATH
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as log:
        log.write(log_records(messages))
