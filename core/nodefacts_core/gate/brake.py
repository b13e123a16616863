"""The brake's count: which nodes had a loss within the window, and on which it is held.

Both are recorded on the Nodes too, so they outlive the master, and so does an approval.
"""

from collections.abc import Collection, Mapping, Set

from nodefacts_core.config.cluster import Config
from nodefacts_core.gate.decision import LossCount, Pool
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.verdicts import Status
from nodefacts_core.labelers.nvidia.state import ON_PCI
from nodefacts_core.node.model import FALSE, LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import awaiting_approval, read_lost


def _carrying(label: str, nodes: Mapping[str, LabelledNode]) -> set[str]:
    return {name for name, node in nodes.items() if label in node.labels}


def _is_marked(node: LabelledNode, key: OutputKey) -> bool:
    """Whether the Node has the taint, the condition as False, or the label as degraded."""
    if key.kind is Kind.LABEL:
        return node.value(key) == Status.DEGRADED
    if key.kind is Kind.CONDITION:
        return key.name in node.conditions and node.conditions[key.name].status == FALSE
    return node.value(key) is not None


class Brake:
    """Counts the losses within a sliding window, for each key. A leader has one for its term."""

    def __init__(self) -> None:
        self._passed: dict[OutputKey, dict[str, float]] = {}
        # The nodes on which each loss is held, also if that has not been written to them yet.
        self.holding: dict[OutputKey, set[str]] = {}

    def recall(self, node: LabelledNode, now: float, cluster_time: float) -> None:
        """Take in what earlier masters have recorded on a Node."""
        self.set_holds(node.name, awaiting_approval(node))
        for key, stamp in read_lost(node.annotations).items():
            self.record(key, node.name, now - max(cluster_time - stamp, 0))

    def set_holds(self, name: str, keys: Collection[OutputKey]) -> None:
        for key in [key for key in self.holding if key not in keys]:
            self.holding[key].discard(name)
            if not self.holding[key]:
                del self.holding[key]
        for key in keys:
            self.holding.setdefault(key, set()).add(name)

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
        by_policy: Collection[str],
        unplanned: Set[str],
        by_health: bool = False,
        apart: Set[str] = frozenset(),
    ) -> LossCount:
        """`by_policy` names those of the losing nodes on which policy is the cause.

        The nodes in `apart` have the loss for another reason, and do not count.
        """
        if key in self.holding and not by_health:
            return LossCount(holding=True)
        passed = self._passed.get(key, {})
        affected = {name for name, at in passed.items() if now - at < config.brake_window}
        if by_health:
            # A node that has recovered no longer counts. One that was deleted has not recovered.
            affected = {one for one in affected if one not in nodes or _is_marked(nodes[one], key)}
            affected.update(self.holding.get(key, ()))
        affected = affected.union(losing) - apart

        def pool(exposed: set[str], losers: set[str]) -> Pool:
            is_by_policy = not losers.isdisjoint(by_policy)
            # What policy takes from the nodes that have been planned, it may take from the rest.
            everyone = is_by_policy and not exposed.difference(by_policy, unplanned)
            # A pool of one node does not count as "all", or every taint would need approval.
            everyone = everyone and (len(exposed) > 1 or (key.kind is Kind.LABEL and not by_health))
            unknown = (exposed & unplanned) - losers
            return Pool(len(exposed | losers), len(losers), everyone, len(unknown), is_by_policy)

        if key.kind is Kind.LABEL:
            return LossCount((pool(_carrying(key.name, nodes), affected),))
        if key.kind is Kind.CONDITION:
            label = RDMA_HEALTH if key.name == config.rdma_condition else HEALTH
            having = {name for name, node in nodes.items() if key.name in node.conditions}
            return LossCount((pool(having | _carrying(label, nodes), affected),))
        # The GPU nodes are also counted alone: a few among many others never reach the share.
        gpus = _carrying(ON_PCI, nodes)
        return LossCount((pool(set(nodes), affected), pool(gpus, affected & gpus)))

    def forget_before(self, moment: float) -> None:
        for key, passed in list(self._passed.items()):
            self._passed[key] = {name: at for name, at in passed.items() if at >= moment}
            if not self._passed[key]:
                del self._passed[key]
