import logging
from pathlib import Path
from typing import Any

import click

from nodefacts import completing, options
from nodefacts.inputs.policy import load_policy
from nodefacts.inputs.reading import read_machine
from nodefacts.options import MasterFlags, option
from nodefacts.render.facts import print_facts
from nodefacts.render.health import unchecked_lines
from nodefacts.render.terminal import show
from nodefacts_core.base.errors import BadInput, did_you_mean
from nodefacts_core.facts.catalog import AFFINITY, FEATURES, SOURCES, source_of
from nodefacts_core.facts.nodefeature import FeaturesJson, features_json, reading_problems
from nodefacts_core.health.coverage import unchecked
from nodefacts_core.planning.derive import made_features
from nodefacts_core.planning.health import health_alone

log = logging.getLogger(__name__)

# A table is for a first look. A kernel config alone has thousands of entries.
_MOST = 12


@click.command()
@click.argument("features", nargs=-1)
@options.hardware
@options.recording
@option("--node-name", default="", help="The value of the feature system.name.")
@options.config
@option(
    "--node",
    shell_complete=completing.nodes,
    help="Print the facts that the master holds for this node, and read no machine.",
)
@options.master
@options.output
def facts(
    features: tuple[str, ...],
    node_name: str,
    config: tuple[Path, ...],
    node: str | None,
    master: MasterFlags,
    output: str,
    **hardware: Any,
) -> None:
    """Print the raw facts of a machine, which rules can match.

    Name FEATURES, such as pci.device or gpu, to see those alone and in full.
    JSON and YAML have the shape of a NodeFeature's spec.features.
    """
    if node and any(hardware.values()):
        raise BadInput(
            "--node cannot be combined with --root, --gpus, --fake or --recording; name one machine"
        )
    if node:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.queries import held_facts

        data = _only(held_facts(node, master), features)
    else:
        data = _only(_read(node_name, config, hardware), features)
    show(output, data, lambda: print_facts(data, None if features else _MOST))


def _read(node_name: str, config: tuple[Path, ...], hardware: dict[str, Any]) -> FeaturesJson:
    policy = load_policy(config)
    found, annotations, _ = read_machine(node_name, policy.settings(), **hardware)
    for problem in reading_problems(found):
        log.warning("%s", problem)
    if hardware["recording"]:
        for line in unchecked_lines(unchecked(found)):
            log.warning("%s", line)
    health = health_alone(found, policy, annotations)
    found.update(made_features(found, health))
    return features_json(found)


def _only(data: FeaturesJson, wanted: tuple[str, ...]) -> FeaturesJson:
    known = {*FEATURES, *SOURCES, AFFINITY}.union(*data.values())
    for name in wanted:
        if name not in known:
            raise BadInput(f"there is no feature {name!r}{did_you_mean(name, known)}")
    return {
        kind: {n: body for n, body in named.items() if not wanted or {n, source_of(n)} & {*wanted}}
        for kind, named in data.items()
    }
