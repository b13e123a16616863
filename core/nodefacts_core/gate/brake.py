"""The brake's count: which nodes had a loss within the window, and on which it is held.

Both are recorded on the Nodes too, so they outlive the master, and so does an approval.
"""

from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass, field

from nodefacts_core.base.errors import Problem
from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.decision import Fleet, Pool
from nodefacts_core.labelers.health import HEALTH, RDMA_HEALTH
from nodefacts_core.labelers.nvidia.state import ON_PCI
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey

IF_INTENDED = "if that is intended, run `nodefacts approve`"


def describe(key: OutputKey, wanted: Desired | None = None) -> str:
    kind, name = key
    if kind is Kind.TAINT:
        return f"adding the taint {name}"
    if kind is Kind.CONDITION:
        return f"turning the condition {name} False"
    if wanted and key in wanted.outputs and not wanted.outputs[key].held:
        return f"changing the label {name} to {wanted.outputs[key].value}"
    return f"removing the label {name}"


def apply_hold(
    wanted: Desired, held: Collection[OutputKey], announce: Collection[OutputKey]
) -> None:
    """Leave the held changes out. Those to announce are recorded on the Node, for approval."""
    wanted.braked |= frozenset(announce)
    for key in held:
        wanted.defer(key, "the brake holds it")
    for key in announce:
        message = f"{describe(key, wanted)} is held; {IF_INTENDED}"
        wanted.problems.append(Problem("brake", message))


def _carrying(label: str, nodes: Mapping[str, LabelledNode]) -> set[str]:
    return {name for name, node in nodes.items() if label in node.labels}


@dataclass
class Brake:
    """Counts risky changes within a sliding window, for each key."""

    _passed: dict[OutputKey, dict[str, float]] = field(default_factory=dict)
    # Includes nodes whose hold has not been written to them yet.
    _holding: dict[OutputKey, set[str]] = field(default_factory=dict)

    def holding(self) -> Mapping[OutputKey, Collection[str]]:
        return self._holding

    def set_holds(self, name: str, keys: Collection[OutputKey]) -> None:
        for key in [key for key in self._holding if key not in keys]:
            self._holding[key].discard(name)
            if not self._holding[key]:
                del self._holding[key]
        for key in keys:
            self.hold(key, [name])

    def hold(self, key: OutputKey, names: Iterable[str]) -> None:
        self._holding.setdefault(key, set()).update(names)

    def record(self, key: OutputKey, name: str, at: float) -> None:
        """Count a loss as made."""
        passed = self._passed.setdefault(key, {})
        passed[name] = max(at, passed.get(name, at))

    def count(
        self,
        key: OutputKey,
        losing: Collection[str],
        nodes: Mapping[str, LabelledNode],
        config: Config,
        now: float,
        by_policy: Collection[str] = (),
        unplanned: Set[str] = frozenset(),
    ) -> Fleet:
        """`by_policy` names those of the losing nodes on which policy is the cause."""
        if key in self._holding:
            return Fleet(holding=True)
        recent = (
            name for name in self._passed.get(key, ()) if self.was_passed(key, name, config, now)
        )
        affected, (kind, name) = {*recent, *losing}, key

        def pool(exposed: set[str], losers: set[str]) -> Pool:
            is_by_policy = not losers.isdisjoint(by_policy)
            # What policy takes from the nodes that have been planned, it may take from the rest.
            everyone = is_by_policy and not exposed.difference(by_policy, unplanned)
            # A pool of one node does not count as "all", or every taint would need approval.
            everyone = everyone and (kind is Kind.LABEL or len(exposed) > 1)
            unknown = (exposed & unplanned) - losers
            return Pool(len(exposed | losers), len(losers), everyone, len(unknown), is_by_policy)

        if kind is Kind.LABEL:
            return Fleet((pool(_carrying(name, nodes), affected),))
        if kind is Kind.CONDITION:
            label = RDMA_HEALTH if name == config.rdma_condition else HEALTH
            having = {one for one, node in nodes.items() if name in node.conditions}
            return Fleet((pool(having | _carrying(label, nodes), affected),))
        # The GPU nodes are also counted alone: a few among many others never reach the share.
        gpus = _carrying(ON_PCI, nodes)
        return Fleet((pool(set(nodes), affected), pool(gpus, affected & gpus)))

    def was_passed(self, key: OutputKey, name: str, config: Config, now: float) -> bool:
        passed_at = self._passed.get(key, {}).get(name)
        return passed_at is not None and now - passed_at < config.brake_window

    def forget_before(self, moment: float) -> None:
        for key, passed in list(self._passed.items()):
            self._passed[key] = {name: at for name, at in passed.items() if at >= moment}
            if not self._passed[key]:
                del self._passed[key]
