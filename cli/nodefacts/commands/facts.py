import logging
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import run
from nodefacts.inputs.machine import open_machine, recorded_annotations
from nodefacts.inputs.policy import load_policy
from nodefacts.options import MasterFlags, option
from nodefacts.render.facts import print_facts
from nodefacts.render.terminal import show
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.base.errors import BadInput, did_you_mean
from nodefacts_core.facts.catalog import AFFINITY, FEATURES, SOURCES, source_of
from nodefacts_core.facts.nodefeature import FeaturesJson, features_json, reading_problems
from nodefacts_core.planning.derive import made_features
from nodefacts_core.planning.health import health_alone

log = logging.getLogger(__name__)

# A table is for a first look. A kernel config alone has thousands of entries.
_MOST = 12


@click.command()
@click.argument("features", nargs=-1)
@options.hardware
@option("--node-name", default="", help="The value of the feature system.name.")
@options.config
@option("--node", help="In place of a machine: what the master holds for this node.")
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
        raise BadInput("--node stands for the machine; give it without --root, --gpus and --fake")
    if node:
        # Imported here, since reading a machine needs neither gRPC nor aiohttp.
        from nodefacts.master_client.queries import held_facts

        data = _only(held_facts(node, master), features)
    else:
        data = _only(_read(node_name, config, hardware), features)
    show(output, data, lambda: print_facts(data, None if features else _MOST))


def _read(node_name: str, config: tuple[Path, ...], hardware: dict[str, Any]) -> FeaturesJson:
    policy = load_policy(config)
    machine = open_machine(node_name, **hardware)
    found = run(Scanner(machine).read_everything(policy.settings()))
    for problem in reading_problems(found):
        log.warning("%s", problem)
    health = health_alone(found, policy, recorded_annotations(machine))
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
