"""Whether a change of labels has taken away the last node that a workload could use.

A workload that no node has ever suited is not stranded. It may wait for a pool that is scaled to
zero, or be meant for other hardware.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cache, cached_property
from typing import NamedTuple

from msgspec.structs import replace

from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.kube.constraints import expressions, label_obstacle, lasting_taints
from nodefacts_core.kube.objects import Affinity, Meta, NodeSpec, PodSpec, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.node.label_changes import LabelChange, recorded_changes
from nodefacts_core.placement.slots import capacity_of, shape_of
from nodefacts_core.waiting.described import count_key, describes, replicas_key
from nodefacts_core.waiting.matcher import Matcher, NodeSet, places_in
from nodefacts_core.waiting.roster import LiveWorkload, Outlook
from nodefacts_core.waiting.stranding import Stranding

# The master knows the API server's time to about this many seconds.
_CLOCK_SLACK = 2
# A label with more values than this describes single nodes, so each of its changes ends a value.
_MOST_VALUES_OF_A_CLASS = 20


class Departure(NamedTuple):
    """A node that has been deleted, as in a scale-down."""

    node: SchedulableNode
    time: int


class Strandings:
    """Holds workloads against the nodes as they are, and as they were before some changes."""

    def __init__(
        self,
        matcher: Matcher,
        changes: Iterable[LabelChange] | None = None,
        departures: Sequence[Departure] = (),
    ) -> None:
        """The changes come in the order of their writes. By default the Nodes' history has them."""
        self._matcher, self._given, self._departures = matcher, changes, departures
        self._past = cache(self._past_of)
        self._once_offering = cache(self._nodes_once_offering)
        self._last_changes: dict[tuple[bytes, str], Stranding | None] = {}

    def of(self, live: LiveWorkload) -> Stranding | None:
        """Gives a stranding only if the workload makes pods, and is older than the change."""
        spec = live.likely_spec
        if live.outlook is not Outlook.MAKES_PODS or self._matcher.match(spec).suiting:
            return None
        found = self.last_change_for(spec)
        if not (found and found.change and _was_made_by(live.workload.metadata, found.change.time)):
            return self._left_behind(live)
        # A change in the history may be weeks older than the drain of the nodes that were left.
        if self._given is None and found.node not in live.homes:
            return None if self._at_rest.match(spec).suiting else found
        return found

    def has_a_value_gone(self) -> bool:
        """Whether some change has taken the last node of a class."""
        for change in self._changes:
            for key, one in change.values.items():
                values = self._matcher.tally(key)
                if one.before not in values and len(values) <= _MOST_VALUES_OF_A_CLASS:
                    return True
        return False

    def last_change_for(self, spec: PodSpec) -> Stranding | None:
        """Finds the last change that took a node from such a pod, if no node suits it now."""
        if (key := (shape_of(spec), spec.node_name)) not in self._last_changes:
            self._last_changes[key] = self._last_change_for(spec)
        return self._last_changes[key]

    def _last_change_for(self, spec: PodSpec) -> Stranding | None:
        if self._matcher.match(spec).suiting:
            return None
        change = self._of_selected_labels(spec) or self._of_offered_resources(spec)
        if change is None or self._had_a_peer(spec, change.time):
            return None
        return Stranding(change.node, change)

    def _of_selected_labels(self, spec: PodSpec) -> LabelChange | None:
        keys = frozenset(expression.key for expression in expressions(spec))
        changes, past = self._past(keys)
        if not (once_selected := past.selected_by(spec)):
            return None
        lost = self._usable(spec) & ~self._matcher.selected_by(spec)
        for place in sorted(places_in(once_selected), reverse=True):
            change = changes[place]
            if lost & self._matcher.by_name[change.node]:
                return None if self._has_a_peer(spec, self._nodes[change.node]) else change
        return None

    def _of_offered_resources(self, spec: PodSpec) -> LabelChange | None:
        """A pod that asks for a GPU or a MIG profile needs no selector to be stranded."""
        for resource in (name for name in requests_of(spec) if name.startswith(NVIDIA)):
            changes, past = self._past(frozenset({count_key(resource), replicas_key(resource)}))
            match = self._matcher.match(spec)
            if not changes or match.allowed & self._matcher.offering(resource):
                continue
            if any(describes(node, resource) for node in self._matcher.members(match.allowed)):
                continue
            usable = self._usable(spec) & match.selected
            for change, earlier in zip(changes[::-1], past.nodes[::-1], strict=True):
                node = self._nodes[change.node]
                has_lost_it = describes(earlier, resource) and not describes(node, resource)
                if has_lost_it and usable & self._matcher.by_name[node.name]:
                    return change
        return None

    def _left_behind(self, live: LiveWorkload) -> Stranding | None:
        spec = live.likely_spec
        for node in filter(None, map(self._nodes.get, sorted(live.homes))):
            if obstacle := label_obstacle(spec, node):
                return (
                    None if self._has_a_peer(spec, node) else Stranding(node.name, None, obstacle)
                )
        return None

    def _usable(self, spec: PodSpec) -> NodeSet:
        """Gives the nodes that the pod could use if their labels suited it."""
        anywhere = replace(spec, node_selector={}, affinity=Affinity())
        usable = self._at_rest.match(anywhere).allowed
        for name, amount in requests_of(spec).items():
            # A node offers no GPU while its MIG layout changes, so that does not count against it.
            paused = self._once_offering(name) & ~self._matcher.offering(name)
            usable &= self._matcher.offering(name, amount) | paused
        return usable

    def _nodes_once_offering(self, resource: str) -> NodeSet:
        """A resource that no node lists may come from DRA, and so from any node."""
        if resource not in self._matcher.listed_resources:
            return self._matcher.all
        key = count_key(resource)
        changed = {self._changes[place].node for place in self._places.get(key, ())}
        return self._matcher.where(
            lambda node: (
                resource in node.status.allocatable or key in node.labels or node.name in changed
            )
        )

    def _has_a_peer(self, spec: PodSpec, node: SchedulableNode) -> bool:
        """What the node does not offer is not asked of others, since it may come from DRA."""
        lacking = frozenset(name for name in requests_of(spec) if not capacity_of(node, name))
        return bool(self._matcher.match(spec, ignoring=lacking).suiting)

    def _had_a_peer(self, spec: PodSpec, time: int) -> bool:
        """Whether a node that has gone since then would have suited the pod."""
        places = places_in(self._departed.match(spec).suiting)
        return any(self._departures[place].time >= time for place in places)

    def _past_of(self, keys: frozenset[str]) -> tuple[list[LabelChange], Matcher]:
        """Lists the changes of these labels by time, each with its node as it was just before."""
        touching = sorted({place for key in keys for place in self._places.get(key, ())})
        all_changes = (self._changes[place] for place in touching)
        states: list[tuple[LabelChange, SchedulableNode]] = []
        for name, own in group_by(all_changes, lambda change: change.node).items():
            present = self._nodes[name].labels
            labels = {key: present[key] for key in keys if key in present}
            for change in reversed(own):
                values = {key: one for key, one in change.values.items() if key in keys}
                labels = labels | {key: one.before or "" for key, one in values.items()}
                earlier = SchedulableNode(metadata=Meta(name=name, labels=labels))
                states.append((change._replace(values=values), earlier))
        # Of one node's changes in the same second, the later must stay the later.
        states.reverse()
        states.sort(key=lambda state: (state[0].time, state[0].node))
        return [change for change, _ in states], Matcher([earlier for _, earlier in states])

    @cached_property
    def _at_rest(self) -> Matcher:
        """It has the same nodes in the same order, so its sets are those of the first."""
        return Matcher(
            list(map(_without_passing_taints, self._matcher.nodes)), self._matcher.unweighed
        )

    @cached_property
    def _departed(self) -> Matcher:
        return Matcher([_without_passing_taints(departure.node) for departure in self._departures])

    @cached_property
    def _nodes(self) -> dict[str, SchedulableNode]:
        return {node.name: node for node in self._matcher.nodes}

    @cached_property
    def _changes(self) -> Sequence[LabelChange]:
        if self._given is not None:
            return [change for change in self._given if change.node in self._nodes]
        nodes = self._matcher.nodes
        return [one for n in nodes for one in recorded_changes(n.name, n.metadata.annotations)]

    @cached_property
    def _places(self) -> dict[str, list[int]]:
        """Gives the places of each label's changes."""
        changes = enumerate(self._changes)
        return lists_by_key((key, place) for place, change in changes for key in change.values)


def _without_passing_taints(node: SchedulableNode) -> SchedulableNode:
    """A node has them while it is worked on, which is just when its labels change."""
    return replace(node, spec=NodeSpec(taints=tuple(lasting_taints(node))))


def _was_made_by(meta: Meta, time: int) -> bool:
    try:
        return (
            datetime.fromisoformat(meta.creation_timestamp or "").timestamp() <= time + _CLOCK_SLACK
        )
    except ValueError:
        # An owner that is known only by its pods has no date.
        return True
