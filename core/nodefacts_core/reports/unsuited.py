"""Every workload and Pending pod that no node suits, grouped by cause, for `why -A`."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import cache
from typing import NamedTuple, TypedDict

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.constraints import expressions
from nodefacts_core.kube.objects import Pod, PodSpec, SelectorExpression
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.placement.slots import shape_of
from nodefacts_core.reports.claims import claims_of
from nodefacts_core.reports.told import StrandedEvent, still_told
from nodefacts_core.reports.why import as_scheduled, schedulers_word
from nodefacts_core.waiting.label_traps import Trap, is_of_an_empty_pool, label_traps
from nodefacts_core.waiting.matcher import Match, NodeSet
from nodefacts_core.waiting.resource_traps import resource_traps, taints_in_the_way
from nodefacts_core.waiting.roster import LiveWorkload, Name, Outlook, by_itself
from nodefacts_core.waiting.supply import Supply


class Code(StrEnum):
    STRANDED = "stranded"
    LABELS = "labels"
    TAINTS = "taints"
    RESOURCES = "resources"
    CLAIMS = "claims"
    # The Nodes cannot be read, so the scheduler is quoted.
    SCHEDULER = "scheduler"
    EMPTY_POOL = "empty-pool"
    OTHER_HARDWARE = "other-hardware"
    RESTING = "resting"


# No node suits these, and nothing need be wrong.
HARMLESS = (Code.EMPTY_POOL, Code.OTHER_HARDWARE, Code.RESTING)


class Reason(NamedTuple):
    code: Code
    message: str


class WorkloadLine(TypedDict):
    namespace: str
    workload: str
    pendingPods: int


class CauseView(TypedDict):
    code: Code
    isFault: bool
    message: str
    workloads: list[WorkloadLine]


class UnsuitedView(TypedDict):
    # It is None for a user who may not list Nodes.
    nodes: int | None
    workloads: int
    causes: list[CauseView]
    # These pods wait although some node suits them, as for room.
    otherPendingPods: int


class _Entry(NamedTuple):
    reason: Reason
    workload: Workload
    pending: int


def unsuited(workloads: Sequence[LiveWorkload], supply: Supply) -> UnsuitedView:
    judge = _Judge(supply)
    entries = [entry for live in workloads for entry in judge.entries(live)]
    return _view(len(supply.matcher.nodes), workloads, entries)


def unsuited_without_nodes(
    workloads: Sequence[LiveWorkload], events: Mapping[Name, StrandedEvent]
) -> UnsuitedView:
    entries = []
    for live in workloads:
        if live.outlook is Outlook.MAKES_PODS and (told := still_told(live, events)):
            reason = Reason(Code.STRANDED, f"At {told['time']}, nodefacts said: {told['message']}")
            entries.append(_Entry(reason, live.workload, len(live.pending)))
            continue
        for said, pods in group_by(live.pending, schedulers_word).items():
            if said:
                reason = Reason(Code.SCHEDULER, f"The scheduler says: {said}")
                entries.append(_Entry(reason, live.workload, len(pods)))
    return _view(None, workloads, entries)


def _view(
    nodes: int | None, workloads: Sequence[LiveWorkload], entries: Sequence[_Entry]
) -> UnsuitedView:
    causes: list[CauseView] = [
        {
            "code": reason.code,
            "isFault": reason.code not in HARMLESS,
            "message": reason.message,
            "workloads": _lines(alike),
        }
        for reason, alike in group_by(entries, lambda entry: entry.reason).items()
    ]
    order = list(Code)
    causes.sort(key=lambda one: (order.index(one["code"]), -len(one["workloads"]), one["message"]))
    pending = sum(len(live.pending) for live in workloads)
    return {
        "nodes": nodes,
        "workloads": len({w.name for w in workloads if w.outlook is not Outlook.NEEDS_NO_NODE}),
        "causes": causes,
        "otherPendingPods": pending - sum(entry.pending for entry in entries),
    }


def _lines(entries: Iterable[_Entry]) -> list[WorkloadLine]:
    by_name = group_by(entries, lambda one: (one.workload.metadata.namespace, one.workload.title))
    return [
        {"namespace": namespace, "workload": title, "pendingPods": sum(e.pending for e in own)}
        for (namespace, title), own in sorted(by_name.items())
    ]


class _Judge:
    def __init__(self, supply: Supply) -> None:
        self._supply, self._matcher = supply, supply.matcher
        self._reasons: dict[tuple[bytes, str], Reason] = {}
        self._traps: Callable[[SelectorExpression], list[Trap]] = cache(
            lambda expression: list(label_traps(expression, self._matcher, 0))
        )

    def entries(self, live: LiveWorkload) -> Iterator[_Entry]:
        """Pending pods are judged too, since they may differ from the present template."""
        if live.outlook is Outlook.NEEDS_NO_NODE:
            return
        if reason := self._of_workload(live):
            yield _Entry(reason, live.workload, len(live.pending))
            return
        for pods in group_by(live.pending, _likeness).values():
            first, *_ = pods
            if reason := self._of_pod(by_itself(Workload("Pod", first.metadata, first))):
                yield _Entry(reason, live.workload, len(pods))

    def _of_workload(self, live: LiveWorkload) -> Reason | None:
        if (reason := self._of_pod(live)) is None:
            return None
        if stranding := self._supply.strandings.of(live):
            return Reason(
                Code.STRANDED, f"A change of labels has stranded the workload: {stranding}."
            )
        if live.outlook is Outlook.RESTS:
            return Reason(Code.RESTING, reason.message)
        if live.workload.kind == "DaemonSet" and reason.code is not Code.RESOURCES:
            return Reason(Code.OTHER_HARDWARE, reason.message)
        return reason

    def _of_pod(self, live: LiveWorkload) -> Reason | None:
        spec, doubts = as_scheduled(live, self._matcher)
        match = self._matcher.match(spec)
        if match.suiting:
            return self._of_claims(live.workload, match.suiting)
        key = (shape_of(spec), spec.node_name)
        if key not in self._reasons:
            self._reasons[key] = self._of_match(spec, match, doubts)
        return self._reasons[key]

    def _of_match(self, spec: PodSpec, match: Match, doubts: Sequence[Trap]) -> Reason:
        if taints := taints_in_the_way(spec, match, self._matcher):
            return Reason(Code.TAINTS, " ".join((taints, *(trap.message for trap in doubts))))
        if match.allowed:
            traps = resource_traps(spec, match, self._matcher)
            return Reason(Code.RESOURCES, " ".join(trap.message for trap in traps))
        if not match.selected:
            return self._of_labels(spec, match)
        text = f"The nodes that the pod selects are stopped by {_obstacles(match, match.selected)}."
        return Reason(Code.TAINTS, " ".join((text, *(trap.message for trap in doubts))))

    def _of_labels(self, spec: PodSpec, match: Match) -> Reason:
        traps = {one: self._traps(one) for one in expressions(spec)}
        # A trap of one expression may be harmless, as a NotIn of a value that no node has is.
        unmet = [one for one in traps if traps[one] and not self._matcher.meeting(one)]
        if not unmet:
            obstacles = _obstacles(match, self._matcher.all)
            if not obstacles:
                return Reason(Code.LABELS, "The cluster has no node.")
            return Reason(Code.LABELS, f"Every node is stopped by one of these: {obstacles}.")
        text = " ".join(dict.fromkeys(trap.message for one in unmet for trap in traps[one]))
        if any(is_of_an_empty_pool(one, traps[one]) for one in unmet):
            return Reason(Code.EMPTY_POOL, text)
        if stranding := self._supply.strandings.last_change_for(spec):
            text += f" A node used to match: {stranding}."
        return Reason(Code.LABELS, text)

    def _of_claims(self, workload: Workload, suiting: NodeSet) -> Reason | None:
        if not workload.pod.spec.resource_claims:
            return None
        claims = claims_of(workload, self._supply.dra, as_if_idle=True)
        reasons = []
        for node in self._matcher.members(suiting):
            if (reason := claims.obstacle(node)) is None:
                return None
            reasons.append(reason)
        return Reason(
            Code.CLAIMS, f"No node serves the pod's claims: {some(sorted(set(reasons)))}."
        )


def _likeness(pod: Pod) -> tuple[bytes, object]:
    return shape_of(pod.spec), pod.spec.resource_claims


def _obstacles(match: Match, among: NodeSet) -> str:
    sizes = {why: (nodes & among).bit_count() for why, nodes in match.stopped.items()}
    commonest = sorted(filter(sizes.__getitem__, sizes), key=lambda why: -sizes[why])
    return some([f"{why} ({count(sizes[why], 'node')})" for why in commonest])
