"""Which nodes suit a pod. `why`, `check`, `diff` and the master all ask here.

Thousands of pods are held against thousands of nodes. So the nodes are first split into groups that
one pod cannot tell apart, and the scheduler's rules are applied to one node of each group.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, reduce
from itertools import accumulate
from operator import or_
from typing import TypeVar

from nodefacts_core.kube.admission import managed_service
from nodefacts_core.kube.constraints import (
    COMPARISONS,
    expressions,
    label_obstacle,
    taint_obstacle,
)
from nodefacts_core.kube.objects import PodSpec, SchedulableNode, SelectorExpression, Toleration
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.selectors import holds, satisfies
from nodefacts_core.placement.slots import capacity_of, shape_of

K = TypeVar("K", bound=Hashable)
# A set of one matcher's nodes. Each bit stands for the node at that place in its list.
NodeSet = int


@dataclass(frozen=True, slots=True)
class Match:
    """Each of the three sets is a part of the one before."""

    # The nodes that the pod's nodeName, nodeSelector and affinity choose.
    selected: NodeSet
    # Those whose taints it tolerates.
    allowed: NodeSet
    # Those that would hold it if they were empty.
    suiting: NodeSet
    # The other nodes, by the first thing that keeps the pod off them.
    stopped: dict[str, NodeSet]


class Matcher:
    def __init__(self, nodes: Sequence[SchedulableNode], unweighed: Collection[str] = ()) -> None:
        """`unweighed` names the resources that the nodes' allocatable does not tell of."""
        self.nodes, self.unweighed = nodes, unweighed
        self.all: NodeSet = (1 << len(nodes)) - 1
        self._matches: dict[Hashable, Match] = {}
        # Each of these is worked out once for each argument.
        self.tally = cache(self._tally)
        self._by_value = cache(self._nodes_by_value)
        self._singled_out = cache(self._nodes_singled_out)
        self._tainted = cache(self._stopped_by_taints)
        self._ladder = cache(self._ladder_of)

    def members(self, nodes: NodeSet) -> Iterator[SchedulableNode]:
        return (self.nodes[place] for place in places_in(nodes))

    def names(self, nodes: NodeSet) -> list[str]:
        return [node.name for node in self.members(nodes)]

    @cached_property
    def by_name(self) -> dict[str, NodeSet]:
        return self._grouped(lambda node: node.name)

    @cached_property
    def label_keys(self) -> set[str]:
        return {key for node in self.nodes for key in node.labels}

    @cached_property
    def listed_resources(self) -> set[str]:
        """A kubelet goes on listing a resource, as 0, after its device plugin has gone."""
        return {name for node in self.nodes for name in node.status.allocatable}

    @cached_property
    def resources(self) -> list[str]:
        """Names what some node offers."""
        return sorted(filter(self.offering, self.listed_resources))

    @cached_property
    def managed_service(self) -> str:
        return managed_service(self.label_keys)

    def match(self, spec: PodSpec, ignoring: frozenset[str] = frozenset()) -> Match:
        """`ignoring` names resources that are not to be weighed."""
        key = (shape_of(spec), spec.node_name, ignoring)
        if key not in self._matches:
            self._matches[key] = self._match(spec, ignoring)
        return self._matches[key]

    def selected_by(self, spec: PodSpec) -> NodeSet:
        """Weighs the labels alone."""
        return self.all & ~_union(nodes for _, nodes in self._stopped_by_labels(spec))

    def offering(self, resource: str, thousandths: int = 1) -> NodeSet:
        amounts, at_least = self._ladder(resource)
        return at_least[bisect_left(amounts, thousandths)]

    def most_of(self, resource: str, among: NodeSet) -> int:
        """Gives the largest amount that one of these nodes offers, in thousandths."""
        amounts, _ = self._ladder(resource)
        beyond = bisect_left(
            amounts, True, key=lambda one: not among & self.offering(resource, one)
        )
        return amounts[beyond - 1]

    def meeting(self, expression: SelectorExpression) -> NodeSet:
        split = self._singled_out(expression)
        groups = filter(None, (split, self.all & ~split))
        return _union(one for one in groups if holds(expression, self._one_of(one).labels))

    def where(self, test: Callable[[SchedulableNode], bool]) -> NodeSet:
        return self._grouped(test).get(True, 0)

    def _match(self, spec: PodSpec, ignoring: frozenset[str]) -> Match:
        left = self.all
        stopped: dict[str, NodeSet] = {}

        def without(obstacles: Iterable[tuple[str, NodeSet]]) -> NodeSet:
            nonlocal left
            for reason, nodes in obstacles:
                if left & nodes:
                    stopped[reason] = stopped.get(reason, 0) | left & nodes
                    left &= ~nodes
            return left

        if spec.node_name:
            without([(f"nodeName {spec.node_name}", ~self.by_name.get(spec.node_name, 0))])
        selected = without(self._stopped_by_labels(spec))
        allowed = without(self._tainted(spec.tolerations))
        suiting = without(self._stopped_by_size(spec, ignoring))
        return Match(selected, allowed, suiting, stopped)

    def _stopped_by_labels(self, spec: PodSpec) -> Iterator[tuple[str, NodeSet]]:
        splits = list(map(self._singled_out, expressions(spec)))
        for term in spec.terms or ():
            for field in term.match_fields:
                splits.append(_union(self.by_name.get(name, 0) for name in field.values))
        groups = [self.all] if self.all else []
        for split in splits:
            groups = [part for group in groups for part in (group & split, group & ~split) if part]
        for group in groups:
            if reason := label_obstacle(spec, self._one_of(group)):
                yield reason, group

    def _nodes_singled_out(self, expression: SelectorExpression) -> NodeSet:
        """The expression is true on all of these nodes and on no other, or the other way round."""
        by_value, operands = self._by_value(expression.key), expression.values
        if expression.operator in ("In", "NotIn"):
            return _union(by_value.get(value, 0) for value in operands)
        if expression.operator in COMPARISONS:
            true = (one for one in by_value if satisfies(one, expression.operator, operands))
            return _union(by_value[value] for value in true)
        return _union(by_value.values())

    def _stopped_by_taints(self, tolerations: tuple[Toleration, ...]) -> list[tuple[str, NodeSet]]:
        spec = PodSpec(tolerations=tolerations)
        found = ((taint_obstacle(spec, self._one_of(group)), group) for group in self._by_taints)
        return [(reason, group) for reason, group in found if reason]

    def _stopped_by_size(
        self, spec: PodSpec, ignoring: frozenset[str]
    ) -> Iterator[tuple[str, NodeSet]]:
        requests = requests_of(spec)
        # Devices come first, since their lack says more of a node than its lack of memory does.
        for name in sorted(requests, key=lambda name: ("/" not in name, name)):
            if name not in ignoring and name not in self.unweighed:
                yield f"offers no {name}", ~self.offering(name)
                yield f"offers too little {name}", ~self.offering(name, requests[name])

    def _tally(self, key: str) -> Counter[str]:
        """Counts the nodes that have each value of a label."""
        return Counter({value: nodes.bit_count() for value, nodes in self._by_value(key).items()})

    def _nodes_by_value(self, key: str) -> dict[str, NodeSet]:
        return self._grouped(lambda node: node.labels.get(key))

    @cached_property
    def _by_taints(self) -> list[NodeSet]:
        return list(self._grouped(lambda node: node.spec).values())

    def _ladder_of(self, resource: str) -> tuple[list[int], list[NodeSet]]:
        """Lists the amounts that nodes offer, rising, and the nodes that offer each or more."""
        by_amount = self._grouped(lambda node: capacity_of(node, resource))
        amounts = sorted(by_amount)
        from_the_top = accumulate((by_amount[one] for one in reversed(amounts)), or_, initial=0)
        return amounts, list(from_the_top)[::-1]

    def _grouped(self, trait: Callable[[SchedulableNode], K | None]) -> dict[K, NodeSet]:
        groups: defaultdict[K, NodeSet] = defaultdict(int)
        for place, node in enumerate(self.nodes):
            if (value := trait(node)) is not None:
                groups[value] |= 1 << place
        return dict(groups)

    def _one_of(self, nodes: NodeSet) -> SchedulableNode:
        return self.nodes[nodes.bit_length() - 1]


def places_in(nodes: NodeSet) -> Iterator[int]:
    while nodes:
        lowest = nodes & -nodes
        yield lowest.bit_length() - 1
        nodes ^= lowest


def _union(sets: Iterable[NodeSet]) -> NodeSet:
    return reduce(or_, sets, 0)
