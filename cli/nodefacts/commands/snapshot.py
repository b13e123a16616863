import logging
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine
from nodefacts.inputs.policy import load_policy
from nodefacts.render.terminal import say, show
from nodefacts_agent.host.trees import SNAPSHOT_BASELINE
from nodefacts_agent.reading.snapshot import save, take_snapshot
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import count
from nodefacts_core.health.baseline import read_baseline
from nodefacts_core.node.ownership import BASELINE
from nodefacts_core.reports.views import SnapshotView

log = logging.getLogger(__name__)


@click.command()
@click.argument("out", type=options.PATH)
@options.hardware
@options.option(
    "--baseline",
    metavar="JSON",
    help="The Node's baseline annotation, so that missing hardware shows in the snapshot too.",
)
@options.config
@options.output
def snapshot(
    out: Path, config: tuple[Path, ...], output: str, baseline: str | None, **hardware: Any
) -> None:
    """Save this machine as a fixture for --root, GPUs included.

    OUT is a .tar.gz, or else a folder. Serial numbers, UUIDs of GPUs and addresses are left out,
    and only the lines of the kernel log that a health check reads are kept. The files in features.d
    and custom.d are kept, so look at them before you share the snapshot.
    """
    record = read_baseline(baseline).text
    if baseline and not record:
        raise BadInput(f"--baseline names no hardware; give the value of the annotation {BASELINE}")
    settings = load_policy(config).settings()
    tree, warnings = run(take_snapshot(open_machine("", **hardware), settings))
    if record:
        tree.add(SNAPSHOT_BASELINE, record.encode())
    save(tree, out)
    for warning in warnings:
        log.warning("%s", warning)
    files = sum(isinstance(entry, bytes) for entry in tree.entries.values())
    message = f"Saved {count(files, 'file')} in {out}. Try: nodefacts labels --root {out}"
    show(output, SnapshotView(path=str(out), files=files, warnings=warnings), lambda: say(message))
