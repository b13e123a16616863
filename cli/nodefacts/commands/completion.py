import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, flags and names.

    \b
    eval "$(nodefacts completion bash)"

    Tab offers the cluster's Nodes, the lab's nodes and the fake machines where a command takes one.
    `kubectl nodefacts` is completed by kubectl's own script.
    """
    click.echo(
        _SHELLS[shell](context.find_root().command, {}, "nodefacts", "_NODEFACTS_COMPLETE").source()
    )
