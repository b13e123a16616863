from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.options import PATH, option
from nodefacts_core.errors import BadInput


@click.command()
@options.hardware
@option(
    "--facts", type=PATH, help="In place of a machine: the output of `facts`, or a NodeFeature."
)
@options.config
@options.gpu_config
@options.rules
@option("--node-name", default="", help="The value of the feature system.name.")
@option(
    "--node-label",
    multiple=True,
    metavar="KEY=VALUE",
    help="A label that the Node has already, such as nvidia.com/device-plugin.config. Repeatable.",
)
@option("--explain", is_flag=True, help="Say where each label came from, and how each rule fared.")
@options.output
def labels(
    facts: Path | None,
    config: tuple[Path, ...],
    gpu_config: Path | None,
    rules: tuple[Path, ...],
    node_name: str,
    node_label: tuple[str, ...],
    explain: bool,
    output: str,
    **hardware: Any,
) -> None:
    """Print what a machine's Node would get. Needs no cluster.

    \b
    nodefacts labels
    nodefacts labels --fake h100 --rules my-rules.yaml --explain
    """
    from nodefacts.hardware import open_machine
    from nodefacts.offline import derive_now, load_policy
    from nodefacts.printing import show
    from nodefacts.render.labels import print_labels
    from nodefacts.running import run
    from nodefacts_agent.machine import Scanner
    from nodefacts_core.documents import parse_mapping
    from nodefacts_core.node import Node
    from nodefacts_core.nodefeature import parse_facts_file
    from nodefacts_core.views import labels_view
    from nodefacts_master.policy_files import read_file

    if facts and any(hardware.values()):
        raise BadInput("--facts stands for the machine; give it without --root, --gpus and --fake")
    if bad := [pair for pair in node_label if "=" not in pair]:
        raise BadInput(f"--node-label {bad[0]!r} is not KEY=VALUE")
    node = Node(node_name, labels=dict(pair.split("=", 1) for pair in node_label))
    policy = load_policy(config, gpu_config, rules)
    if facts:
        found, requests = parse_facts_file(parse_mapping(read_file(facts), str(facts)), str(facts))
    else:
        scanner = Scanner(open_machine(node_name, **hardware))
        found, requests = run(scanner.read_everything(policy.settings({}))), []
    view = labels_view(run(derive_now(node, found, policy, requests)), explain)
    show(output, view, lambda: print_labels(view))
