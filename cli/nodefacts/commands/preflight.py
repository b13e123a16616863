import click

from nodefacts import options
from nodefacts.master_client.preflight import find_configuration, full_preflight
from nodefacts.options import MasterFlags, option
from nodefacts.render.preflight import print_preflight, print_values
from nodefacts.render.terminal import show


@click.command()
@option("--values", is_flag=True, help="Print only the Helm values, for `helm upgrade -f`.")
@options.master
@options.output
def preflight(values: bool, master: MasterFlags, output: str) -> None:
    """Show what taking over from NFD and GFD would change. Writes nothing.

    Run it beside NFD, with the nodefacts master in a dry run. It also finds the configuration of
    NFD and GFD in the cluster, and prints the Helm values that carry it over. The exit status is 1
    if a key that is protected, or that a workload selects on, would change or is one that nodefacts
    does not produce.
    """
    carried = find_configuration(master.kubeconfig)
    if values:
        print_values(carried, output)
        return
    view = full_preflight(carried, master)
    show(output, view, lambda: print_preflight(view))
    raise SystemExit(0 if view["clean"] else 1)
