"""The entry point: finding a command, and turning errors into one message and an exit status."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from nodefacts import logs
from nodefacts.footprint import slim
from nodefacts_core.base.errors import BadInput, Failure, did_you_mean
from nodefacts_core.base.text import printable
from nodefacts_core.version import VERSION
from nodefacts_proto.environment import set_grpc_defaults

COMMANDS = {
    "Try it, with no cluster and no GPU": ("demo", "lab"),
    "Ask the cluster": ("status", "health", "explain", "check", "why", "diff"),
    "Know the fleet": ("inventory", "outliers", "history"),
    "Look at one machine": ("facts", "labels", "affinity", "snapshot", "sanitize"),
    "Place jobs in the network": ("topology", "fit", "ungate"),
    "Take over, release and remove": ("preflight", "adopt", "approve", "accept", "prune"),
    "Run in the cluster": ("agent", "master", "placer"),
    "Other": ("fleet", "completion"),
}


def _load(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"nodefacts.commands.{name}"), name)
    return command


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in COMMANDS.values() for name in names]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        known = self.list_commands(ctx)
        if cmd_name not in known and ctx.resilient_parsing:
            return None
        if cmd_name not in known:
            ctx.fail(f"there is no command {cmd_name!r}{did_you_mean(cmd_name, known)}")
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(name.ljust(10), _load(name).get_short_help_str(64)) for name in names]
                )

    def invoke(self, ctx: click.Context) -> Any:
        logs.set_up("brief", "info")
        try:
            return super().invoke(ctx)
        except Failure as error:
            click.echo(f"error: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, BadInput) else 1)
        except MemoryError:
            message = "the input needs more memory than there is; give a smaller one"
        # Said only here, once the frames that hold the memory are gone.
        click.echo(f"error: {message}", err=True)
        raise SystemExit(2)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(VERSION, prog_name="nodefacts")
def commands() -> None:
    """Hardware facts as Kubernetes Node labels.

    Every flag can also be given as a variable: --node-name is NODEFACTS_NODE_NAME.
    The exit status is 0 when all is well, 1 for findings or a failure, and 2 for bad input.
    """


def main() -> None:
    set_grpc_defaults()
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the locale cannot show is spelt out, and does not end the command.
        sys.stdout.reconfigure(errors="backslashreplace")
    slim("".join(sys.argv[1:2]))
    program, *_ = sys.argv
    as_plugin = program.endswith("kubectl-nodefacts")
    commands(prog_name="kubectl nodefacts" if as_plugin else "nodefacts")


def complete_for_kubectl() -> None:
    """kubectl passes the words so far, and wants a candidate on each line and then a directive."""
    from click.shell_completion import ShellComplete

    *before, partial = sys.argv[1:] or [""]
    items = ShellComplete(commands, {}, "nodefacts", "").get_completions(before, partial)
    words = [item.value for item in items if item.type == "plain"]
    # 4 tells the shell not to fall back on file names.
    print(*words, ":4" if words else ":0", sep="\n")
