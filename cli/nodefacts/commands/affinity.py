from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine
from nodefacts.options import MasterFlags
from nodefacts.render.affinity import print_affinity
from nodefacts.render.terminal import show
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import parse_facts
from nodefacts_core.facts.settings import Settings
from nodefacts_core.reports.affinity import affinity_view


@click.command()
@options.node_argument(required=False)
@options.hardware
@options.master
@options.output
def affinity(
    node: str | None,
    master: MasterFlags,
    output: str,
    **hardware: Any,
) -> None:
    """Show the PCI distances between GPUs and RDMA adapters.

    The matrix is like that of `nvidia-smi topo -m`, without NVLinks. With NODE it asks the
    master, and otherwise it reads this machine.
    """
    if node and any(hardware.values()):
        raise BadInput("NODE cannot be combined with --root, --gpus or --fake; name one machine")
    if node:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.queries import held_facts

        facts = parse_facts(held_facts(node, master), f"the facts of {node}")
    else:
        facts = Facts(run(Scanner(open_machine("", **hardware)).read_files(SOURCES, Settings())))
    view = affinity_view(facts)
    show(output, view, lambda: print_affinity(view))
