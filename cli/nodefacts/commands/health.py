from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.inputs.policy import load_policy
from nodefacts.inputs.reading import read_machine
from nodefacts.options import MasterFlags
from nodefacts.render.health import print_health
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.nodefeature import reading_problems
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.health import health_alone
from nodefacts_core.reports.health import HealthView, is_failing, miscounts, node_health


@click.command()
@options.node_argument(required=False)
@options.hardware
@options.recording
@options.config
@options.master
@options.output
def health(
    node: str | None,
    config: tuple[Path, ...],
    master: MasterFlags,
    output: str,
    **hardware: Any,
) -> None:
    """Show hardware faults by device, with the next step for each.

    It asks the master about NODE, or about every node. With --root, --gpus, --fake or --recording
    it reads that machine instead, and needs no cluster. The exit status is 1 if any check fails, or
    if an entry of `expect` matches more or fewer nodes than it states.

    \b
    nodefacts health
    nodefacts health --root snapshot.tar.gz
    nodefacts health --recording nvidia-bug-report.log.gz
    """
    is_local = any(hardware.values())
    if node and is_local:
        raise BadInput(
            "NODE cannot be combined with --root, --gpus, --fake or --recording; name one machine"
        )
    if config and not is_local:
        raise BadInput(
            "--config has no effect on the master, which uses its own configuration; leave it "
            "out, or read a machine with --root"
        )
    if is_local:
        view = _read(config, hardware)
    else:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.queries import cluster_health

        view = cluster_health(node or "", master)
    show(output, view, lambda: print_health(view, in_full=bool(node) or is_local))
    if any(map(is_failing, view["nodes"])) or miscounts(view):
        raise SystemExit(1)


def _read(config: tuple[Path, ...], hardware: dict[str, Any]) -> HealthView:
    policy = load_policy(config)
    facts, annotations, _ = read_machine("", policy.settings(), **hardware)
    files = ", ".join(map(str, hardware["recording"]))
    name = str(hardware["fake"] or hardware["root"] or files or "this machine")
    # What is amiss with the GPUs of a live machine is already in their verdict.
    told = ("health.log", "gpu.device") if files else ("health.log",)
    problems = [one for one in reading_problems(facts) if one.subject in told]
    notes = [one.message for one in problems if one.message != facts["gpu.device"].reason]
    found = health_alone(facts, policy, annotations)
    return {"nodes": [node_health(LabelledNode(name), found, notes, facts)]}
