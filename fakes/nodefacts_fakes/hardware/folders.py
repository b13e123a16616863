"""A fake machine on disk."""

from pathlib import Path

import msgspec
import yaml

from nodefacts_agent.signals import kernel_log
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.sysfs import build, log_records


def write_machine(folder: Path, machine: str, node: str) -> list[str]:
    """A fake machine as files that can be edited under its agent, and the agent's flags."""
    tree, reading = build(description(machine), node)
    tree.add("etc/kubernetes/node-feature-discovery/features.d", None)
    tree.write_to(folder)
    gpus = folder / "gpus.yaml"
    gpus.write_text(
        yaml.safe_dump(msgspec.json.decode(msgspec.json.encode({"nvml": reading})), sort_keys=False)
    )
    return [f"--root={folder}", f"--gpus={gpus}"]


def log_to_kernel(folder: Path, *messages: str) -> None:
    """Add to the kernel log of a machine that `write_machine` has written."""
    path = folder / kernel_log.PATH
    path.parent.mkdir(exist_ok=True)
    with path.open("ab") as log:
        log.write(log_records(messages))
