import shlex
from pathlib import Path

import click

from nodefacts.event_loop import serve
from nodefacts.options import PATH, option
from nodefacts_fakes.scenarios.lab import NODES, run_lab


@click.command()
@option(
    "--dir",
    "folder",
    type=PATH,
    required=True,
    help="Where the kubeconfig, logs and fake machines go.",
)
@option("--empty", is_flag=True, help="Start with no nodes.")
def lab(folder: Path, empty: bool) -> None:
    """Run a real control plane with fake GPU nodes, until Ctrl-C.

    etcd, the API server, the scheduler and the workload controllers run on loopback, with our
    components. DIR/kubeconfig appears once all is ready. Each start is a fresh cluster.
    The first one fetches the Kubernetes programs unless they are on PATH.
    """
    place = folder.absolute()

    def on_ready() -> None:
        quoted = shlex.quote(str(place))
        click.echo(
            f"The lab is ready, with {'no nodes' if empty else ', '.join(NODES)}.\n"
            "In another terminal:\n\n"
            f'  export KUBECONFIG={quoted}/kubeconfig PATH={quoted}/bin:"$PATH"\n'
            "  kubectl get nodes -L nvidia.com/gpu.product,nvidia.com/gpu.count\n\n"
            f"Edit {folder}/config.yaml, or a machine under {folder}/nodes, and labels follow.\n"
            "That file says how long removals wait, which in a new lab is less than in a cluster.\n"
            f"Logs are in {folder}/logs. Ctrl-C stops everything."
        )

    click.echo("Starting the lab...", err=True)
    serve(run_lab(place, empty, on_ready))
