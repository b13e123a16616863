import logging
from typing import Any

import click

from nodefacts import options
from nodefacts.inputs.reading import read_machine
from nodefacts.options import MasterFlags, option
from nodefacts.render.expect import as_file
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.expect import group_selector
from nodefacts_core.fleet.good_node import GoodNodeView, from_good_node
from nodefacts_core.planning.health import health_alone
from nodefacts_core.planning.policy import Policy

log = logging.getLogger(__name__)


@click.command()
@options.node_argument(required=False)
@option(
    "-l",
    "--selector",
    help="A label selector for the nodes that should be like the good one.  [required]",
)
@option(
    "--nodes", type=click.IntRange(1, 100_000), help="How many nodes the selector should match."
)
@options.hardware
@options.master
@options.output
def expect(
    node: str | None,
    selector: str | None,
    nodes: int | None,
    master: MasterFlags,
    output: str,
    **hardware: Any,
) -> None:
    """Print what a good node has, as a file to compare others with.

    Give the file to `outliers --expect` and `report --expect`, or add it to the master's
    configuration. With --root, --gpus or --fake it reads that machine, and needs no cluster.

    \b
    nodefacts expect gpu-01 -l rack=r12 --nodes 18 > rack.yaml
    nodefacts expect --root sample.tar.gz -l rack=r12 > rack.yaml
    """
    if bool(node) == any(hardware.values()):
        raise BadInput("name one good machine: NODE, or --fake, or --root and --gpus")
    if selector is None:
        raise BadInput(
            "say which nodes should be like the good one, as in -l rack=r12, or -l '' for all"
        )
    group_selector(selector, "-l")
    if node:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.queries import query
        from nodefacts_proto.v1.query_pb2 import GoodNodeRequest

        name = options.node_name(node.removeprefix("node/"))
        request = GoodNodeRequest(node=name, selector=selector)
        view = query(lambda stub: stub.GoodNode, request, GoodNodeView, master)
    else:
        name, policy = str(hardware["fake"] or hardware["root"] or "this machine"), Policy()
        facts, annotations, _ = read_machine("", policy.settings(), (), **hardware)
        view = from_good_node(name, facts, health_alone(facts, policy, annotations), selector)
    for note in view["notes"]:
        log.warning("%s", note)
    entry = {"selector": view["entry"]["selector"], **({"nodes": nodes} if nodes else {})}
    entry |= view["entry"]
    show(output, {"expect": [entry]}, lambda: print(as_file(name, entry), end=""))
