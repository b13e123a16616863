"""Whether a change of labels has taken away the last node that a workload could use.

A workload that no node has ever suited is not stranded. It may wait for a pool that is scaled to
zero, or be meant for other hardware.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, cached_property

from nodefacts_core.base.tallies import group_by, lists_by_key
from nodefacts_core.kube.admission import with_resource_tolerations
from nodefacts_core.kube.constraints import expressions, label_obstacle, lasting_taints, tolerates
from nodefacts_core.kube.objects import Meta, PodSpec, SchedulableNode
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.syntax import NVIDIA
from nodefacts_core.node.history import ValueChange, cause_in_words, time_of
from nodefacts_core.node.label_changes import LabelChange, recorded_changes
from nodefacts_core.placement.slots import capacity_of
from nodefacts_core.waiting.matcher import Matcher, places_in
from nodefacts_core.waiting.roster import LiveWorkload, Outlook

# The reason of the Event.
STRANDED = "Stranded"
# The master knows the API server's time to about this many seconds.
_CLOCK_SLACK = 2
# What has happened to a GPU whose name gains or loses one of these.
_NAME_PARTS = {"-MIG-": "a MIG change", "-SHARED": "a change of GPU sharing"}


@dataclass(frozen=True, slots=True)
class Stranding:
    node: str
    # It has only the labels that the workload needs. It is None where the write is not known, and
    # a pod shows that the node has once suited it.
    change: LabelChange | None
    # What keeps the workload off the node now.
    obstacle: str = ""

    def __str__(self) -> str:
        if self.change is None:
            return f"its pods run on {self.node}, which no longer matches ({self.obstacle})"
        change = self.change
        values = ", and ".join(_in_words(key, one) for key, one in change.values.items())
        causes = [*_gpu_changes(change.values), cause_in_words(change.why, change.producer)]
        return f"on {self.node}, {values} at {time_of(change.time)}. Cause: {'; '.join(causes)}"


def _in_words(key: str, change: ValueChange) -> str:
    before, after = (value or '""' for value in (change.before, change.after))
    if change.after is None:
        return f"{key}={before} was removed"
    return f"{key} changed from {before} to {after}"


def _gpu_changes(values: Mapping[str, ValueChange]) -> Iterator[str]:
    for part, words in _NAME_PARTS.items():
        for key, change in values.items():
            is_of_a_slice = part == "-MIG-" and key.startswith(f"{NVIDIA}mig-")
            if is_of_a_slice or part in f"{change.before} {change.after}":
                yield words
                break


def event_message(live: LiveWorkload, stranding: Stranding) -> str:
    workload = live.workload
    return (
        f"No node suits this {workload.kind} any more: {stranding}. New pods get no node until "
        "you change what it selects or asks for, or the node's change is undone."
    )


class Strandings:
    """Holds workloads against the nodes as they are, and as they were before some changes."""

    def __init__(self, matcher: Matcher, changes: Iterable[LabelChange] | None = None) -> None:
        """The changes come in the order of their writes. By default the Nodes' history has them."""
        self._matcher, self._given = matcher, changes
        self._past = cache(self._past_of)

    def of(self, live: LiveWorkload) -> Stranding | None:
        """Gives a stranding only if the workload makes pods, and is older than the change."""
        if live.outlook is not Outlook.MAKES_PODS or self._is_served(live.spec):
            return None
        found = self.last_change_for(live.spec)
        if found and found.change and _was_made_by(live.workload.metadata, found.change.time):
            return found
        return self._left_behind(live)

    def has_a_value_gone(self) -> bool:
        """Whether some change has taken a value that no node has now."""
        values = (
            (key, one.before) for change in self._changes for key, one in change.values.items()
        )
        return any(value not in self._matcher.tally(key) for key, value in values)

    def last_change_for(self, spec: PodSpec) -> Stranding | None:
        """Finds the last change that took a node from such a pod, if no node suits it now."""
        if self._is_served(spec):
            return None
        spec = with_resource_tolerations(spec)
        change = self._of_selected_labels(spec) or self._of_offered_resources(spec)
        return Stranding(change.node, change) if change else None

    def _is_served(self, spec: PodSpec) -> bool:
        return bool(self._matcher.match(spec).suiting)

    def _of_selected_labels(self, spec: PodSpec) -> LabelChange | None:
        keys = frozenset(expression.key for expression in expressions(spec))
        changes, past = self._past(keys)
        for place in sorted(places_in(past.selected_by(spec)), reverse=True):
            node = self._nodes[changes[place].node]
            if label_obstacle(spec, node) and _could_use(spec, node):
                return None if self._has_a_peer(spec, node) else changes[place]
        return None

    def _of_offered_resources(self, spec: PodSpec) -> LabelChange | None:
        """A pod that asks for a GPU or a MIG profile needs no selector to be stranded."""
        for resource in (name for name in requests_of(spec) if name.startswith(NVIDIA)):
            stem = resource.removesuffix(".shared")
            changes, past = self._past(frozenset({f"{stem}.count", f"{stem}.replicas"}))
            match = self._matcher.match(spec)
            if not changes or match.allowed & self._matcher.offering(resource):
                continue
            if any(_describes(stem, node) for node in self._matcher.members(match.allowed)):
                continue
            for change, earlier in zip(changes[::-1], past.nodes[::-1], strict=True):
                node = self._nodes[change.node]
                has_lost_it = _describes(stem, earlier) and not _describes(stem, node)
                if has_lost_it and not label_obstacle(spec, node) and _could_use(spec, node):
                    return change
        return None

    def _left_behind(self, live: LiveWorkload) -> Stranding | None:
        spec = with_resource_tolerations(live.spec)
        for node in filter(None, map(self._nodes.get, sorted(live.homes))):
            if obstacle := label_obstacle(spec, node):
                return (
                    None if self._has_a_peer(spec, node) else Stranding(node.name, None, obstacle)
                )
        return None

    def _has_a_peer(self, spec: PodSpec, node: SchedulableNode) -> bool:
        """What the node does not offer is not asked of others, since it may come from DRA."""
        lacking = frozenset(name for name in requests_of(spec) if not capacity_of(node, name))
        return bool(self._matcher.match(spec, ignoring=lacking).suiting)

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


def _could_use(spec: PodSpec, node: SchedulableNode) -> bool:
    """A node offers no GPU while its MIG layout changes, so that does not count against it."""
    # A node has its other taints while it is worked on, which is just when its labels change.
    if not all(tolerates(spec, taint) for taint in lasting_taints(node)):
        return False
    requests = requests_of(spec).items()
    is_too_small = any(0 < capacity_of(node, name) < amount for name, amount in requests)
    return spec.node_name in ("", node.name) and not is_too_small


def _describes(resource: str, node: SchedulableNode) -> bool:
    """GPUs that are all split by MIG keep their count, and have no replicas."""
    return f"{resource}.count" in node.labels and node.labels.get(f"{resource}.replicas") != "0"


def _was_made_by(meta: Meta, time: int) -> bool:
    try:
        return (
            datetime.fromisoformat(meta.creation_timestamp or "").timestamp() <= time + _CLOCK_SLACK
        )
    except ValueError:
        # An owner that is known only by its pods has no date.
        return True
