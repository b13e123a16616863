"""A policy from files, and what it makes of one machine when there is no cluster."""

import asyncio
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from nodefacts_core.base.errors import Failure
from nodefacts_core.facts.model import Facts
from nodefacts_core.facts.nodefeature import NodeFeature
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.parsing.documents import first_unquoted
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.reports.trial import Trial, run_groups
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.manifests import RuleFiles
from nodefacts_master.policy.files import gpu_config_files
from nodefacts_master.policy.templates.sandbox import Sandbox
from nodefacts_runtime.files import read_files
from nodefacts_runtime.reloading import config_files

log = logging.getLogger(__name__)


def read_rules(paths: Sequence[Path]) -> list[tuple[str, bytes]]:
    files = [file for path in paths for file in read_files(path)]
    for refusal in api_server_refusals(files):
        log.warning("%s", refusal)
    return files


def api_server_refusals(files: Sequence[tuple[str, bytes]]) -> Iterator[str]:
    for name, data in files:
        if found := first_unquoted(data, "NodeFeatureRule"):
            line, value = found
            where = f"{name}, line {line}"
            yield f"{where}: the API server takes only text there; put {value} in quotes"


def load_policy(config: Sequence[Path], gpu_config: Path | None = None) -> Policy:
    return Policy(config_files(config).value, gpu_config_files(gpu_config).value)


async def try_out(
    node: LabelledNode,
    facts: Facts,
    policy: Policy,
    third_parties: Sequence[NodeFeature],
    files: RuleFiles,
) -> Trial:
    """Derive as the master would, but wait for templates."""

    def give_up(failure: str) -> None:
        raise Failure(failure)

    sandbox = Sandbox(on_failure=give_up)
    engine = Engine(sandbox.render)
    inputs = Inputs(node, facts, policy, engine, time.time(), third_parties, is_read_once=True)
    rendering = asyncio.create_task(sandbox.run())
    try:
        while True:
            desired = derive(inputs)
            groups = run_groups(files, desired)
            if sandbox.idle.is_set():
                return Trial([*files.all_rules, *policy.config.custom_rules], desired, groups)
            idle = asyncio.create_task(sandbox.idle.wait())
            await asyncio.wait([idle, rendering], return_when=asyncio.FIRST_COMPLETED)
            if rendering.done():
                rendering.result()
    finally:
        rendering.cancel()
        await asyncio.wait([rendering])
