import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands, flags and names.

    The names are those of the cluster's Nodes, the lab's nodes and the fake machines. Put the first
    line below into ~/.bashrc. The second line makes Tab complete `kubectl nodefacts` too.

    \b
    eval "$(nodefacts completion bash)"
    eval "$(kubectl completion bash)"
    """
    click.echo(
        _SHELLS[shell](context.find_root().command, {}, "nodefacts", "_NODEFACTS_COMPLETE").source()
    )
