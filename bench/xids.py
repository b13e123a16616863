"""Making a node log an Xid, and mending it again."""

import time
import uuid

from nodefacts_core.facts import jobs
from nodefacts_core.facts.model import ABSENT, Feature, ok
from nodefacts_core.health.label_names import HEALTH
from nodefacts_core.node.model import LabelledNode
from nodefacts_fakes.scenarios.fleet import SimulatedAgent

# These two lines are for the kernel log of a real agent. The second ends the fault of the first.
XID = "NVRM: Xid (PCI:0000:13:00): "
FAILURE = f"{XID}119, pid=4242, name=python, Timeout after 6s of waiting for RPC response"
RECOVERY = f"{XID}154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)"
_GPU = "0000:10:00.0"


def is_degraded(node: LabelledNode) -> bool:
    return node.labels.get(HEALTH) == "degraded"


def fail(agent: SimulatedAgent, detail: str = "") -> None:
    """Nodes whose details differ cannot share a plan."""
    line = {"kind": "xid", "device": _GPU, "code": "79", "first": "1", "last": "1"}
    line["boot"] = agent.facts.attributes("health.boot")["id"]
    line["text"] = f"NVRM: Xid (PCI:0000:10:00): 79, GPU has fallen off the bus.{detail}"
    seen = jobs.Sighting(
        namespace="training",
        pod=f"worker-{agent.index}",
        device=_GPU,
        occasion=jobs.Occasion.FAULT,
        time=int(time.time()),
    )
    agent.facts["health.log"] = ok(Feature(instances=[line]))
    agent.facts[jobs.SECTION] = ok(jobs.Jobs((seen,)).feature())
    agent.refresh()


def reboot(agent: SimulatedAgent) -> None:
    agent.facts["health.log"] = agent.facts[jobs.SECTION] = ABSENT
    agent.facts["health.boot"] = ok(Feature(attributes={"id": str(uuid.uuid4())}))
    agent.refresh()
