"""`make bench`."""

import os
import subprocess
from collections.abc import Callable, Coroutine
from itertools import chain
from pathlib import Path
from typing import Any

import click

from bench import (
    agents,
    commands,
    delivery,
    every_command,
    fleet,
    handover,
    health,
    nfd,
    numa,
    on_call,
    ours,
    placement,
    waiting,
)
from bench.nfd import Clock
from bench.report import print_results
from nodefacts import logs
from nodefacts.event_loop import run
from nodefacts_core.base.errors import Failure
from nodefacts_fakes.cluster.binaries import binary

_PARTS = (
    *("ours", "nfd", "scale", "handover", "agents", "health", "on-call", "numa"),
    *("fleet", "delivery", "waiting", "every-command", "placement", "commands"),
)
# The files that each part needs.
_PEERS = {
    "nfd": ("nfd-master",),
    "health": ("node-problem-detector",),
    "agents": ("nfd-worker", "gpu-feature-discovery", "libnvidia-ml.so.1", "mock-nvml.yaml"),
}


@click.command()
@click.argument("parts", type=click.Choice(_PARTS), nargs=-1)
@click.option("--nodes", type=click.IntRange(10), default=1000, show_default=True)
@click.option(
    "--handover-nodes",
    type=click.IntRange(300),
    multiple=True,
    default=(4000, 10_000),
    show_default=True,
)
@click.option(
    "--minutes",
    type=click.IntRange(1),
    default=10,
    show_default=True,
    help="For idle agents. Ten hold exactly one full read and one probe.",
)
@click.option(
    "--peers",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help=f"A folder with {', '.join(chain(*_PEERS.values()))}.",
)
@click.option(
    "--page", type=click.Path(path_type=Path), help="Keep the report of 5,000 nodes here."
)
def main(
    parts: tuple[str, ...],
    nodes: int,
    handover_nodes: tuple[int, ...],
    minutes: int,
    peers: Path | None,
    page: Path | None,
) -> None:
    """Measure nodefacts, and with --peers its peers too. By default, all parts."""
    parts = parts or _PARTS
    needed = [name for part in parts for name in _PEERS.get(part, ())]
    if peers and (missing := [name for name in needed if not (peers / name).exists()]):
        raise click.UsageError(f"{peers} lacks {', '.join(missing)}; see docs/performance.md")
    logs.set_up("brief", "error")
    for program in ("kube-apiserver", "etcd"):
        click.echo(subprocess.check_output([binary(program), "--version"]).splitlines()[0])
    click.echo(f"{os.cpu_count()} cores; {nodes:,} nodes unless said")
    results: dict[str, ours.Figures] = {}

    def part(name: str, work: Coroutine[Any, Any, ours.Figures]) -> None:
        click.echo(f"{name}... ", nl=False, err=True)
        try:
            results[name] = run(work)
        except Failure as error:
            raise click.ClickException(str(error)) from None
        click.echo({key: round(value, 2) for key, value in results[name].items()}, err=True)

    if "ours" in parts:
        part("ours", ours.measure(nodes, in_depth=True))
    if "nfd" in parts and peers:
        part("default NFD", nfd.measure(nodes, peers, tuned=False, clock=Clock.MASTER_ALONE))
        part("tuned NFD", nfd.measure(nodes, peers, tuned=True, clock=Clock.MASTER_ALONE))
        part("with workers", nfd.measure(nodes, peers, tuned=True, clock=Clock.WITH_WORKERS))
    others: dict[str, tuple[str, Callable[[], Coroutine[Any, Any, ours.Figures]]]] = {
        "scale": ("ours, 10000", lambda: ours.measure(10_000, in_depth=False)),
        "agents": ("agents", lambda: agents.measure(peers, minutes)),
        "health": ("health", lambda: health.measure(peers)),
        "on-call": ("on call", lambda: on_call.measure(nodes)),
        "numa": ("numa", lambda: numa.measure(nodes)),
        "fleet": ("fleet", fleet.measure),
        "delivery": ("delivery", lambda: delivery.measure(page)),
        "waiting": ("waiting", waiting.measure),
    }
    for size in handover_nodes if "handover" in parts else ():
        part(f"handover, {size:,}", handover.measure(size))
    for size in every_command.SIZES if "every-command" in parts else ():
        part(f"commands, {size:,}", every_command.measure(size))
    for name, (title, work) in others.items():
        if name in parts:
            part(title, work())
    offline = {"placement": placement.measure, "commands": commands.measure}
    results |= {name: measure() for name, measure in offline.items() if name in parts}
    print_results(results, nodes)


main()
