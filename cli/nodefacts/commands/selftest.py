from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine
from nodefacts.inputs.reading import open_recording
from nodefacts.render.selftest import print_selftest
from nodefacts.render.terminal import show
from nodefacts_agent.host.trees import SNAPSHOT_GPUS
from nodefacts_agent.selftest.comparison import Result
from nodefacts_agent.selftest.run import self_test
from nodefacts_core.base.errors import BadInput


@click.command()
@options.hardware
@options.option(
    "--recording",
    type=options.PATH,
    multiple=True,
    help="Compare with this saved output of nvidia-smi from this machine, and do not run it. "
    "Repeatable.",
)
@options.output
def selftest(recording: tuple[Path, ...], output: str, **hardware: Any) -> None:
    """Compare what nodefacts reads on this machine with nvidia-smi.

    It prints the fields that differ, those that the driver does not support, and what a probe
    costs. The output has no serial number or UUID, and no setting of a GPU is changed. The exit
    status is 1 if a field differs.

    \b
    nodefacts selftest
    kubectl -n nodefacts exec daemonset/nodefacts-gpu-agent -- nodefacts selftest
    """
    machine = open_machine("", **hardware)
    recorded = open_recording(recording).smi if recording else None
    if recorded and not (recorded.gpus() or recorded.failure):
        raise BadInput("the recording holds no output of nvidia-smi; give that of `nvidia-smi -q`")
    is_snapshot = not (machine.live or hardware["gpus"]) and machine.host().is_file(SNAPSHOT_GPUS)
    view = run(self_test(machine, recorded, is_snapshot))
    show(output, view, lambda: print_selftest(view))
    if any(line["result"] is Result.DIFFERS for line in view["fields"]):
        raise SystemExit(1)
