"""Which nodes a workload can run on, what stops the others, and the traps that it has met."""

from collections.abc import Iterator, Sequence
from typing import TypedDict

from msgspec.structs import replace

from nodefacts_core.base.text import some
from nodefacts_core.kube.admission import with_resource_tolerations, with_tolerations
from nodefacts_core.kube.constraints import expressions, label_obstacle, not_modelled, obstacle
from nodefacts_core.kube.objects import Pod, PodSpec, Toleration
from nodefacts_core.kube.quantities import written_amount
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.workloads import Workload
from nodefacts_core.placement.gangs import is_gated
from nodefacts_core.placement.reasons import NO_DOMAIN, UNSCHEDULABLE
from nodefacts_core.reports.claims import claims_of
from nodefacts_core.reports.told import Told
from nodefacts_core.waiting.label_traps import Trap, is_of_an_empty_pool, label_traps
from nodefacts_core.waiting.matcher import Matcher, NodeSet
from nodefacts_core.waiting.resource_traps import resource_traps
from nodefacts_core.waiting.roster import LiveWorkload
from nodefacts_core.waiting.supply import Supply

GATE_TRAP = "gated"


class Stopped(TypedDict):
    reason: str
    nodes: list[str]


class RoomView(TypedDict):
    free: list[str]
    byPreemption: list[str]
    full: list[Stopped]


class WhyView(TypedDict):
    workload: str
    # Which of the object's pod templates, for a kind that can have several.
    part: str
    namespace: str
    runsOn: str
    # Its pods in the cluster that have a node, and that have none.
    placedPods: int
    pendingPods: int
    # Why the scheduler has found no node for one of those.
    scheduler: str
    # Its selectors and requests, in words.
    asks: list[str]
    # It is None for a user who may not list Nodes. `events` then stands in for what follows.
    nodes: int | None
    events: list[Told]
    # The nodes that would hold the pod if they were empty.
    matching: list[str]
    stopped: list[Stopped]
    # It is None where the pod has its node, or the other pods are not known.
    room: RoomView | None
    traps: list[Trap]
    notEvaluated: list[str]


class SkippedObject(TypedDict):
    object: str
    # False if its kind is known to make no pods.
    mayMakePods: bool


class WhyViews(TypedDict):
    workloads: list[WhyView]
    skipped: list[SkippedObject]


def without_nodes(live: LiveWorkload, told: Told | None = None) -> WhyView:
    """Gives what a workload and its pods show by themselves."""
    workload, spec = live.workload, live.workload.pod.spec
    return {
        "workload": workload.title,
        "part": workload.part,
        "namespace": workload.metadata.namespace,
        "runsOn": spec.node_name if workload.is_live_pod else "",
        "placedPods": live.placed,
        "pendingPods": len(live.pending),
        "scheduler": next(filter(None, map(schedulers_word, live.pending)), ""),
        "asks": list(_asks(spec)),
        "nodes": None,
        "events": [told] if told else [],
        "matching": [],
        "stopped": [],
        "room": None,
        "traps": list(_gates(next(iter(live.pending), workload.pod))),
        "notEvaluated": [],
    }


def why(live: LiveWorkload, supply: Supply) -> WhyView:
    view, workload, matcher = without_nodes(live), live.workload, supply.matcher
    spec, traps = as_scheduled(live, matcher)
    match, claims = matcher.match(spec), claims_of(workload, supply.dra)
    stopped = {reason: matcher.names(nodes) for reason, nodes in match.stopped.items()}
    matching = []
    for node in matcher.members(match.suiting):
        if reason := claims.obstacle(node):
            stopped.setdefault(reason, []).append(node.name)
        else:
            matching.append(node)
    if stranding := supply.strandings.last_change_for(spec):
        traps.append(Trap("stranded", f"A node no longer suits the pod: {stranding}."))
    traps += _of_selectors(spec, matcher, match.suiting)
    if view["runsOn"]:
        traps += _left_behind(spec, view["runsOn"], matcher, has_another=bool(matching))
    elif supply.occupancy and matching:
        pod = replace(workload.pod, spec=spec)
        found = supply.occupancy.vacancies(pod, matching, matcher.unweighed)
        view["room"] = {
            "free": found.free,
            "byPreemption": found.by_preemption,
            "full": [{"reason": one.reason, "nodes": one.nodes} for one in found.full],
        }
    traps += resource_traps(spec, match, matcher)
    view["nodes"] = len(matcher.nodes)
    view["matching"] = [node.name for node in matching]
    view["stopped"] = [
        {"reason": reason, "nodes": stopped[reason]}
        for reason in sorted(stopped, key=lambda reason: (-len(stopped[reason]), stopped[reason]))
    ]
    view["traps"] = list(dict.fromkeys((*traps, *view["traps"])))
    view["notEvaluated"] = [
        *not_modelled(spec, claims.is_known, is_room_known=view["room"] is not None),
        *_unweighed(workload, matcher),
    ]
    return view


def nodes_to_weigh(workloads: Sequence[LiveWorkload], supply: Supply) -> list[str]:
    """Names the nodes whose pods must be known, to say which have room for these workloads."""
    suiting = 0
    for live in workloads:
        if not (live.workload.is_live_pod and live.placed):
            spec, _ = as_scheduled(live, supply.matcher)
            suiting |= supply.matcher.match(spec).suiting
    return supply.matcher.names(suiting)


def is_waiting(view: WhyView) -> bool:
    """A manifest, or a workload whose pods all have nodes, can do without room for one more."""
    if view["nodes"] is None:
        return bool(view["pendingPods"] or view["events"])
    if not view["matching"]:
        return True
    if (room := view["room"]) and view["pendingPods"] and not room["free"]:
        return not room["byPreemption"]
    return bool(view["scheduler"])


def schedulers_word(pod: Pod) -> str:
    condition = pod.scheduling
    is_refused = condition.status == "False" and condition.reason in (UNSCHEDULABLE, NO_DOMAIN)
    return condition.message if is_refused else ""


def as_scheduled(live: LiveWorkload, matcher: Matcher) -> tuple[PodSpec, list[Trap]]:
    """Gives the pod as it will come to the scheduler, and a trap where that is in doubt."""
    spec = live.spec
    # On a pod that exists, nodeName is the scheduler's answer. In a manifest it is a demand.
    if live.workload.is_live_pod:
        return replace(spec, node_name=""), []
    if spec.node_name:
        # Such a pod goes straight to its kubelet, which heeds only the taints that evict.
        return with_tolerations(spec, [Toleration(operator="Exists", effect="NoSchedule")]), []
    admitted = with_resource_tolerations(spec)
    match = matcher.match(spec)
    gained = matcher.match(admitted).allowed & ~match.allowed
    taints = [why.removeprefix("taint ") for why, nodes in match.stopped.items() if nodes & gained]
    if not taints:
        return spec, []
    adds = (
        f"The manifest does not tolerate the taint {some(sorted(taints))}. The admission plugin "
        "ExtendedResourceToleration (GKE, EKS, AKS) adds this toleration to pods that ask for "
        "the resource."
    )
    if service := matcher.managed_service:
        message = f"{adds} These are {service} nodes, so the toleration is assumed to be added."
        return admitted, [Trap("tolerated-at-admission", message)]
    message = (
        f"{adds} If this cluster has that plugin, the taint stops nothing; if not, add the "
        "toleration."
    )
    return spec, [Trap("tolerated-at-admission", message)]


def _asks(spec: PodSpec) -> Iterator[str]:
    yield from (f"nodeSelector {key}={value}" for key, value in spec.node_selector.items())
    terms = [(*one.match_expressions, *one.match_fields) for one in spec.terms or ()]
    if terms:
        yield "affinity " + "; or ".join(" and ".join(map(str, term)) for term in terms)
    for name, amount in requests_of(spec).items():
        if name != "pods":
            yield f"{name}: {written_amount(name, amount)}"


def _of_selectors(spec: PodSpec, matcher: Matcher, suiting: NodeSet) -> Iterator[Trap]:
    for expression in expressions(spec):
        traps = list(label_traps(expression, matcher, suiting))
        yield from traps
        if not (suiting or matcher.meeting(expression)) and is_of_an_empty_pool(expression, traps):
            message = (
                f"If {expression} is a pool that is scaled to zero, its autoscaler adds a node."
            )
            yield Trap("empty-pool", message)


def _left_behind(spec: PodSpec, name: str, matcher: Matcher, has_another: bool) -> Iterator[Trap]:
    home = next(matcher.members(matcher.by_name.get(name, 0)), None)
    if reason := obstacle(spec, home) if home else "the node is gone":
        after = "have to go to another node" if has_another else "stay Pending"
        stays = "Labels are checked only when a pod is placed, so this pod stays, but a"
        start = stays if home and label_obstacle(spec, home) else "A"
        yield Trap(
            "node-no-longer-matches",
            f"The pod's node {name} no longer matches ({reason}). "
            f"{start} replacement would {after}.",
        )


def _gates(pod: Pod) -> Iterator[Trap]:
    gates = [gate.name for gate in pod.spec.scheduling_gates]
    if not gates:
        return
    message = f"The scheduler ignores the pod while it has the gate {some(gates)}."
    if is_gated(pod) and schedulers_word(pod):
        # The condition's own words are long, and the view has them under `scheduler`.
        is_for_a_domain = pod.scheduling.reason == NO_DOMAIN
        where = "in a domain that the gang may use" if is_for_a_domain else "on the nodes"
        message = f"The placer finds no room for the gang's waiting pods {where}. {message}"
    elif said := pod.scheduling.message:
        message += f" Its condition says: {said}"
    yield Trap(GATE_TRAP, message)


def _unweighed(workload: Workload, matcher: Matcher) -> Iterator[str]:
    spec = workload.pod.spec
    for name in sorted(requests_of(spec).keys() & matcher.unweighed):
        yield f"the devices that a DeviceClass offers as {name}"
    if spec.runtime_class_name and not workload.is_live_pod:
        yield f"what the RuntimeClass {spec.runtime_class_name} adds"
    if spec.scheduler_name != "default-scheduler":
        yield f"the rules of the scheduler {spec.scheduler_name}"
