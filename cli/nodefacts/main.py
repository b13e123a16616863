"""The entry point: finding a command, and turning errors into one message and an exit status."""

import io
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

import click

from nodefacts import logs
from nodefacts.footprint import lasting_imports, slim
from nodefacts_core.base.errors import BadInput, Failure, did_you_mean
from nodefacts_core.base.text import printable
from nodefacts_core.version import VERSION
from nodefacts_proto.environment import set_grpc_defaults

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# The help lines repeat each command's first sentence, so that listing the commands imports none.
# The groups are the manual's tasks, in the same order.
COMMANDS = {
    "Try it, with no cluster and no GPU": {
        "demo": "Label some fake nodes, undo a hand edit, and exit.",
        "lab": "Run a real control plane with fake GPU nodes, until Ctrl-C.",
    },
    "Install it": {
        "chart": "Write the chart, the manifest, the Containerfile and the examples.",
        "selftest": "Compare what nodefacts reads on this machine with nvidia-smi.",
        "completion": "Print the script that makes Tab complete commands, flags and names.",
        "prune": "Remove everything that nodefacts owns, and nothing else.",
    },
    "Move from NFD": {
        "preflight": "Show what taking over from NFD and GFD would change.",
        "adopt": "Take over the labels that NFD and GFD wrote.",
    },
    "A GPU failed": {
        "status": "Show what is wrong in the fleet, or one node on a page.",
        "health": "Show hardware faults by device, with the next step for each.",
        "faults": "List past and open faults, with their cards and their pods.",
        "quarantine": "Keep new pods off nodes until a person releases them.",
        "accept": "Accept a node's present hardware, or close a fault by hand.",
    },
    "A rack arrived": {
        "expect": "Print what a good node has, as a file to compare others with.",
        "outliers": "Show the nodes that differ from their peers or from a file.",
        "inventory": "List the fleet's GPU models, nodes, GPUs or NICs, one row each.",
        "affinity": "Show the PCI distances between GPUs and RDMA adapters.",
        "report": "Write the fleet as one page for a browser or a printer.",
    },
    "Write and test a rule": {
        "facts": "Print the raw facts of a machine, which rules can match.",
        "labels": "Print what a machine's Node would get.",
        "test": "Test rules and configuration on fake or recorded machines.",
        "diff": "Show what a new config or rule would change.",
        "snapshot": "Save this machine as a fixture for --root, GPUs included.",
        "sanitize": "Print the label value that a device's name becomes.",
    },
    "Place a gang": {
        "topology": "Draw the network, with its free GPUs and its faults.",
        "fit": "Say where a job would be placed now, or what would make it fit.",
        "ungate": "Remove the placer's scheduling gates from all pods.",
    },
    "A pod waits, or a label is wrong": {
        "why": "Say why a pod waits, or which nodes it could run on.",
        "explain": "Say where a node's labels come from, or why one is missing.",
        "check": "Find faults in the Nodes' labels and ResourceSlices.",
        "history": "Show what has changed on Nodes, when, and why.",
        "approve": "Let the changes that the brake holds go ahead.",
    },
    "Programs that keep running": {
        "agent": "Read this machine and stream its facts to the master.",
        "master": "Take the agents' facts, and keep every Node labelled.",
        "placer": "Place each gang of pods together in the network.",
        "fleet": "Create fake Nodes and run their agents, until Ctrl-C.",
    },
}
_HELP_LINES = {name: line for section in COMMANDS.values() for name, line in section.items()}


def _load(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"nodefacts.commands.{name}"), name)
    return command


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HELP_LINES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _HELP_LINES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"there is no command {cmd_name!r}{did_you_mean(cmd_name, _HELP_LINES)}")
        return _load(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, names in COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(name.ljust(10), line) for name, line in names.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        # Imported here, since it would cost every agent memory.
        from click.shell_completion import CompletionItem

        names = [name for name in _HELP_LINES if name.startswith(incomplete)]
        flags = click.Command.shell_complete(self, ctx, incomplete)
        return [CompletionItem(name, help=_HELP_LINES[name]) for name in names] + flags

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
    name = "".join(sys.argv[1:2])
    slim(name)
    if name in _HELP_LINES:
        with lasting_imports():
            _load(name)
    program, *_ = sys.argv
    as_plugin = program.endswith("kubectl-nodefacts")
    commands(prog_name="kubectl nodefacts" if as_plugin else "nodefacts")


def complete_for_kubectl() -> None:
    """kubectl passes the words so far, and wants a candidate on each line and then a directive."""
    # Imported here, since it would cost every agent memory.
    from click.shell_completion import ShellComplete

    *before, partial = sys.argv[1:] or [""]
    items = ShellComplete(commands, {}, "nodefacts", "").get_completions(before, partial)
    words = [item.value for item in items if item.type == "plain"]
    # 4 tells the shell not to fall back on file names.
    print(*words, ":4" if words else ":0", sep="\n")
