import asyncio
import logging
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from nodefacts import options
from nodefacts.event_loop import serve
from nodefacts.options import ADDRESS, DURATION, option
from nodefacts_core.base.once import Once
from nodefacts_fakes.scenarios.fleet import SIMULATED, SimulatedFleet
from nodefacts_runtime.addresses import dial_target
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.target import Kubeconfig

log = logging.getLogger(__name__)


@click.command()
@option("--nodes", type=click.IntRange(1, 20_000), required=True, help="How many Nodes to create.")
@option(
    "--master",
    type=ADDRESS,
    required=True,
    multiple=True,
    help="Where the master listens. Repeatable.",
)
@options.cluster_flags(
    required=True,
    help="The kubeconfig of a test cluster. The Nodes stay there after the command ends.",
)
@option("--insecure", is_flag=True, help="Use no TLS and no tokens. The master needs it too.")
@option(
    "--namespace",
    help="The master's namespace, which holds the CA and the pods that tokens are bound to.  "
    "[default: the current one]",
)
@option("--prefix", default="sim", help="What the Nodes' names start with.")
@option(
    "--status-interval",
    type=DURATION,
    default="60s",
    help="The time between two status updates of one Node.",
)
@options.daemon_logs
def fleet(
    nodes: int,
    master: tuple[tuple[str, int], ...],
    kubeconfig: Kubeconfig,
    insecure: bool,
    namespace: str | None,
    prefix: str,
    status_interval: float,
) -> None:
    """Create fake Nodes and run their agents, until Ctrl-C.

    Each simulated agent has a connection of its own and, without --insecure, a pod-bound token.
    """

    async def work(folder: Path) -> None:
        async with connect(kubeconfig) as api, asyncio.TaskGroup() as tasks:
            simulated = await SimulatedFleet.build(api, nodes, prefix)
            space = namespace or api.namespace
            await simulated.register()
            log.info("%d Nodes exist; to remove them: kubectl delete nodes -l %s", nodes, SIMULATED)
            if not insecure:
                await simulated.issue_tokens(space, "nodefacts-agent", folder)
                tasks.create_task(simulated.follow_ca(space, "nodefacts-ca", folder))
            tasks.create_task(simulated.keep_alive(status_interval))
            simulated.start(list(map(dial_target, master)))
            counts = Once(1)
            try:
                while True:
                    await asyncio.sleep(2)
                    if counts.is_new(ready := simulated.ready):
                        log.info("%d of %d agents are reporting", ready, nodes)
            finally:
                simulated.stop()

    options.node_name(f"{prefix}-0")
    # Thousands of agents would all say the same.
    said = Once()

    def is_new(record: logging.LogRecord) -> bool:
        return record.levelno < logging.WARNING or said.is_new(record.getMessage())

    logging.getLogger("nodefacts_agent.daemon.uplink").addFilter(is_new)
    with TemporaryDirectory() as folder:
        serve(work(Path(folder)))
