import logging
from pathlib import Path
from typing import Any

import click

from nodefacts import options

log = logging.getLogger(__name__)


@click.command()
@click.argument("out", type=options.PATH)
@options.hardware
@options.config
@options.output
def snapshot(out: Path, config: tuple[Path, ...], output: str, **hardware: Any) -> None:
    """Save this machine as a fixture for --root, GPUs included.

    OUT is a .tar.gz, or else a folder. Serial numbers, UUIDs of GPUs and addresses are left
    out. The files in features.d and custom.d are kept, so look at them before sharing it.
    """
    from nodefacts.event_loop import run
    from nodefacts.inputs.machine import open_machine
    from nodefacts.inputs.policy import load_policy
    from nodefacts.render.terminal import say, show
    from nodefacts_agent.reading.snapshot import save, take_snapshot
    from nodefacts_core.base.text import count
    from nodefacts_core.reports.views import SnapshotView

    settings = load_policy(config, None, ()).settings({})
    tree, warnings = run(take_snapshot(open_machine("", **hardware), settings))
    save(tree, out)
    for warning in warnings:
        log.warning("%s", warning)
    files = sum(isinstance(entry, bytes) for entry in tree.entries.values())
    message = f"Saved {count(files, 'file')} in {out}. Try: nodefacts labels --root {out}"
    show(output, SnapshotView(path=str(out), files=files, warnings=warnings), lambda: say(message))
