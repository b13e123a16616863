"""The rules that the masters are given, and the labels that should come of them."""

import asyncio
import json
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from nodefacts_core.config.cluster import Config
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.derive import derive
from nodefacts_core.planning.desired import Desired, Inputs
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from nodefacts_core.rules.manifests import parse_rule_files
from nodefacts_fakes.scenarios.fleet import SimulatedAgent
from nodefacts_master.policy.templates.sandbox import Sandbox

RELEASE = "example.com/release"


def rule_object(release: int) -> Any:
    """Each release changes one label's value on every node."""
    found = yaml.safe_load(Path(__file__).with_name("rules.yaml").read_text())
    found["spec"]["rules"][-1]["labels"][RELEASE] = str(release)
    return found


async def wanted_by(agents: Iterable[SimulatedAgent], *objects: Any) -> dict[str, Desired]:
    """From the facts alone, as for Nodes that have never been labelled."""
    rules = parse_rule_files(("rules", json.dumps(one).encode()) for one in objects).objects
    policy, sandbox = Policy(Config(enable_taints=True), rule_objects=rules), Sandbox()
    engine, rendering = Engine(sandbox.render), asyncio.create_task(sandbox.run())
    try:
        while True:
            found = {
                a.name: derive(Inputs(LabelledNode(a.name), a.facts, policy, engine, time.time()))
                for a in agents
            }
            if sandbox.idle.is_set():
                return found
            await sandbox.idle.wait()
    finally:
        rendering.cancel()
        await asyncio.wait([rendering])
