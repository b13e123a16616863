from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import click

from nodefacts import completing, options
from nodefacts.event_loop import run
from nodefacts.inputs.policy import load_policy, read_rules, try_out
from nodefacts.inputs.reading import read_facts_file, read_machine
from nodefacts.options import PATH, MasterFlags, option
from nodefacts.render.labels import print_labels
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.device_plugin import CONFIG_LABEL, require_choice
from nodefacts_core.health.coverage import unchecked
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reports.labels import LabelsView
from nodefacts_core.reports.trial import shared_with, sibling_of, trial_view
from nodefacts_core.rules.manifests import parse_rule_files


@click.command()
@options.hardware
@options.recording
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
@option(
    "--explain", is_flag=True, help="Say where each label came from, and whether each rule matched."
)
@option(
    "--stable",
    is_flag=True,
    help="Only what all nodes of this kind share and no rollout changes, for a pool's template.",
)
@option(
    "--node",
    shell_complete=completing.nodes,
    help="In place of a machine: this node, under the cluster's policy and any files given.",
)
@options.master
@options.output
def labels(
    facts: Path | None,
    config: tuple[Path, ...],
    gpu_config: Path | None,
    rules: tuple[Path, ...],
    node_name: str,
    node_label: tuple[str, ...],
    explain: bool,
    stable: bool,
    node: str | None,
    master: MasterFlags,
    output: str,
    **hardware: Any,
) -> None:
    """Print what a machine's Node would get. Needs no cluster.

    For a NodeFeatureGroup in --rules, it says whether the machine belongs. The exit status is 1
    if one of the given rules cannot be used.

    \b
    nodefacts labels
    nodefacts labels --fake h100 --rules my-rules.yaml --explain
    """
    given = [choice for choice in (facts, node, any(hardware.values())) if choice]
    if len(given) > 1:
        raise BadInput(
            "give one machine: --facts, or --node, or --fake, or --recording, or --root and --gpus"
        )
    if node and (node_name or node_label):
        raise BadInput(
            "--node uses that Node's name and labels; leave out --node-name and --node-label"
        )
    if node:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.proposal import proposal
        from nodefacts.master_client.queries import cluster_labels
        from nodefacts_proto.v1.query_pb2 import LabelsRequest

        changes = proposal(config, gpu_config, rules)
        request = LabelsRequest(node=node, policy=changes, explain=explain, stable=stable)
        _finish(cluster_labels(request, master), output)
    if bad := [pair for pair in node_label if "=" not in pair]:
        raise BadInput(f"--node-label {bad[0]!r} is not KEY=VALUE")
    subject = LabelledNode(node_name, labels=dict(pair.split("=", 1) for pair in node_label))
    files = parse_rule_files(read_rules(rules))
    policy = replace(load_policy(config, gpu_config), rule_objects=files.objects)
    if gpu_config and not gpu_config.is_dir():
        asked = subject.labels.get(CONFIG_LABEL) or policy.config.default_gpu_config
        require_choice(policy.gpu_configs, str(gpu_config), asked)
    if facts:
        read = read_facts_file(facts)
    else:
        read = read_machine(node_name, policy.settings(), **hardware)
    found, requests = read.facts, read.third_parties
    subject = replace(subject, annotations=read.annotations)
    trial = run(try_out(subject, found, policy, requests, files))
    if stable:
        sibling = run(try_out(subject, sibling_of(found), policy, requests, files))
        trial = trial._replace(desired=shared_with(trial.desired, sibling.desired))
    view = trial_view(trial, read.published, explain)
    if hardware["recording"]:
        view["unchecked"] = unchecked(found)
    _finish(view, output)


def _finish(view: LabelsView, output: str) -> NoReturn:
    unusable = view.pop("unusableRules", ())
    show(output, view, lambda: print_labels(view))
    raise SystemExit(1 if unusable else 0)
