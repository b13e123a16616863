import shlex
from pathlib import Path

import click

from nodefacts import completing, options
from nodefacts.event_loop import serve
from nodefacts.options import PATH, option
from nodefacts_core.base.errors import BadInput
from nodefacts_fakes.hardware.catalog import description
from nodefacts_fakes.hardware.damage import Damage, damage, gpu_at
from nodefacts_fakes.scenarios.lab import run_lab
from nodefacts_fakes.scenarios.lab_clusters import CLUSTERS
from nodefacts_fakes.scenarios.lab_orders import Action, Order, give, machine_of, require_running

_running_lab = option(
    "--dir", "folder", type=PATH, default=".lab", help="The running lab's folder."
)
_gpu = option("--gpu", type=click.IntRange(0), default=0, help="The GPU's index.")


@click.group(invoke_without_command=True)
@option("--dir", "folder", type=PATH, help="Where the kubeconfig, logs and fake machines go.")
@option(
    "--cluster",
    type=click.Choice(list(CLUSTERS)),
    default="mixed",
    help="The lab's nodes. mixed has many kinds of machine and a rack. two-pods has five nodes "
    "with one GPU each, for trying gangs.",
)
@option("--empty", is_flag=True, help="Start with no nodes.")
@option(
    "--ibnetdiscover",
    type=PATH,
    help="The output of ibnetdiscover, for the lab's master. Hosts are matched to nodes by name.",
)
@click.pass_context
def lab(
    context: click.Context,
    folder: Path | None,
    cluster: str,
    empty: bool,
    ibnetdiscover: Path | None,
) -> None:
    """Run a real control plane with fake GPU nodes, until Ctrl-C.

    etcd, the API server, the scheduler and the workload controllers run on loopback, with the
    nodefacts components. DIR/kubeconfig appears once all is ready. Each start is a fresh cluster.
    The first start fetches the Kubernetes programs unless they are on PATH. In another terminal,
    use the commands below to add, break, reboot and repair nodes.
    """
    if command := context.invoked_subcommand:
        context.default_map = {command: {"folder": folder}} if folder else None
        return
    if folder is None:
        raise BadInput("give --dir a folder for the lab, such as .lab")
    place, chosen = folder.absolute(), CLUSTERS[cluster]
    if empty:
        chosen = chosen._replace(nodes={}, in_words="no nodes")

    def on_ready() -> None:
        quoted = shlex.quote(str(place))
        metrics = (place / "metrics-address").read_text().strip()
        click.echo(
            f"The lab is ready, with {chosen.in_words}.\n"
            "In another terminal:\n\n"
            f'  export KUBECONFIG={quoted}/kubeconfig PATH={quoted}/bin:"$PATH"\n'
            "  kubectl get nodes -L nvidia.com/gpu.product,nvidia.com/gpu.count\n\n"
            f"Edit {folder}/config.yaml, or a machine under {folder}/nodes, and labels follow.\n"
            "That file says how long removals wait, which in a new lab is less than in a cluster.\n"
            "`nodefacts lab --help` shows how to add, break, reboot and repair a node.\n"
            f"Metrics are at http://{metrics}/metrics, and logs in {folder}/logs.\n"
            "Ctrl-C stops everything."
        )

    click.echo("Starting the lab...", err=True)
    serve(run_lab(place, chosen, ibnetdiscover and ibnetdiscover.absolute(), on_ready))


@lab.command()
@click.argument("node")
@option(
    "--fake",
    default="h100",
    metavar="NAME",
    shell_complete=completing.fakes,
    help="The machine, as for `labels --fake`.",
)
@_running_lab
def add(node: str, fake: str, folder: Path) -> None:
    """Add a node to the running lab."""
    about = description(fake).about
    require_running(folder)
    if (folder / "nodes" / options.node_name(node)).exists():
        raise BadInput(f"the lab has a node {node} already; choose another name")
    give(folder, Order(Action.ADD, node, machine=fake))
    click.echo(f"{node} has joined: {about}.")


@lab.command("break")
@click.argument("node", shell_complete=completing.lab_nodes)
@_gpu
@option(
    "--fault",
    type=click.Choice([one.value for one in Damage]),
    default="off-the-bus",
    help="The kind of fault.",
)
@_running_lab
def break_gpu(node: str, gpu: int, fault: str, folder: Path) -> None:
    """Break an NVIDIA GPU of a node.

    With off-the-bus, the GPU is lost until a reboot. With memory, the GPU must be replaced. With
    nvlink, one NVLink fails and the whole rack logs errors. With program, a job causes an Xid and
    the GPU stays healthy.
    """
    damage(machine_of(folder, node), gpu, Damage(fault))
    click.echo(
        f"GPU {gpu} of {node} has had the fault {fault}. "
        f"`nodefacts status {node}` shows it within seconds."
    )


@lab.command()
@click.argument("node", shell_complete=completing.lab_nodes)
@_running_lab
def reboot(node: str, folder: Path) -> None:
    """Reboot a node, which brings its lost GPUs back."""
    machine_of(folder, node)
    give(folder, Order(Action.POWER_CYCLE, node))
    click.echo(f"{node} has booted again.")


@lab.command()
@click.argument("node", shell_complete=completing.lab_nodes)
@_gpu
@_running_lab
def repair(node: str, gpu: int, folder: Path) -> None:
    """Put a new card in the place of a GPU, and boot the node again."""
    machine = machine_of(folder, node)
    old = gpu_at(machine, gpu).serial
    give(folder, Order(Action.POWER_CYCLE, node, replaced=gpu))
    click.echo(
        f"GPU {gpu} of {node} was replaced: its serial number was {old}, and is now "
        f"{gpu_at(machine, gpu).serial}."
    )
