"""A fake machine on disk."""

import re
import uuid
from pathlib import Path

import msgspec

from nodefacts_agent.signals import kernel_log
from nodefacts_agent.signals.boot import BOOT_ID
from nodefacts_agent.signals.messages import log_records
from nodefacts_agent.sources import local
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.sysfs import build

GPUS = "gpus.yaml"
_LONGEST_RECORD = 8192
_SEQUENCE = re.compile(rb"^[0-9]+,([0-9]+),", re.MULTILINE)


def write_machine(folder: Path, machine: str, node: str) -> list[str]:
    """Write a fake machine as files that can be edited under its agent. Return its flags."""
    tree, reading = build(description(machine), node)
    tree.add(local.FOLDER, None)
    tree.write_to(folder)
    (folder / GPUS).write_bytes(msgspec.yaml.encode({"nvml": reading}))
    return flags_for(folder)


def flags_for(folder: Path) -> list[str]:
    return [f"--root={folder}", f"--gpus={folder / GPUS}"]


def log_to_kernel(folder: Path, *messages: str, seconds: float = 0) -> None:
    """Add to the kernel log of a machine that `write_machine` has written.

    `seconds` is the time since the boot. Each record gets the next sequence number.
    """
    path = folder / kernel_log.PATH
    path.parent.mkdir(exist_ok=True)
    with path.open("a+b") as log:
        log.seek(max(log.tell() - _LONGEST_RECORD, 0))
        numbers = _SEQUENCE.findall(log.read())
        log.write(log_records(messages, int(numbers[-1]) + 1 if numbers else 0, seconds))


def wrap_kernel_log(folder: Path) -> None:
    """Let other messages overwrite all that the kernel's ring holds."""
    log_to_kernel(folder, "eth0: link is up")
    path = folder / kernel_log.PATH
    *_, newest = path.read_bytes().splitlines(keepends=True)
    replace_file(path, newest)


def reboot(folder: Path) -> None:
    """Give the machine a new boot id and a new kernel log. Its agent should be stopped first."""
    (folder / kernel_log.PATH).parent.mkdir(exist_ok=True)
    replace_file(folder / kernel_log.PATH, log_records(["Linux version 6.8.0"]))
    replace_file(folder / BOOT_ID, f"{uuid.uuid4()}\n".encode())


def replace_file(path: Path, content: bytes) -> None:
    """It is renamed into place, since an agent may be reading."""
    draft = path.with_name(f".{path.name}")
    draft.write_bytes(content)
    draft.replace(path)
