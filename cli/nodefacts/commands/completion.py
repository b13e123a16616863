import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete commands and flags.

    \b
    eval "$(nodefacts completion bash)"

    `kubectl nodefacts` is completed by kubectl's own script.
    """
    click.echo(
        _SHELLS[shell](context.find_root().command, {}, "nodefacts", "_NODEFACTS_COMPLETE").source()
    )
