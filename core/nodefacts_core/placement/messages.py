"""Saying why a gang does not fit, in the words that users of Alibaba's scheduler search for."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from nodefacts_core.base.text import count
from nodefacts_core.kube.objects import Pod, SchedulableNode
from nodefacts_core.placement.constraints import INSTEAD, Volumes, claims_of, unweighed
from nodefacts_core.placement.gangs import MIN_AVAILABLE, Gang
from nodefacts_core.placement.layers import MUST, PREFER, JobTopology, Layers, layer_names
from nodefacts_core.placement.models import model_of
from nodefacts_core.placement.plans import NoRoom
from nodefacts_core.placement.slots import wants_accelerator

UNLABELLED = "DefaultTopologyName"
ORDERED = (
    "a StatefulSet makes its next pod only when the last is Ready, so the gang is never complete; "
    "set podManagementPolicy: Parallel"
)
SURGE_ONLY = (
    "a rolling update with maxUnavailable 0 needs room for its new pods beside the old; allow one "
    "to be unavailable, or use the strategy Recreate"
)
# An Event's text is short, so only the roomiest domains and commonest causes are listed.
_MOST_DOMAINS, _MOST_CAUSES = 6, 4


def path_text(path: Sequence[str]) -> str:
    return "->".join(("RootNode", *(step or UNLABELLED for step in path)))


def layer_name(path: Sequence[str], layers: Layers) -> str:
    return ["the whole cluster", *layer_names(layers)][len(path)]


def no_fit_message(result: NoRoom, job: JobTopology) -> str:
    sites, domains = result.sites, result.no_fit.domains
    free = [site.slots for site in sites if site.slots]
    causes = Counter(site.cause for site in sites if not site.slots).most_common(_MOST_CAUSES)
    paths = [f"[path:{path_text(p)}, freeSlotNum:{n}]" for p, n in domains[:_MOST_DOMAINS]]
    if len(domains) > len(paths):
        paths.append(f"and {len(domains) - len(paths)} more")
    rule = MUST if MUST in job.strategies.values() else "capacity"
    facts = (
        f"cluster total nodes:{len(sites)}",
        f"{len(free)} node provide {sum(free)} freeSlot",
        *(f"{number} node unavailable cause {cause}" for cause, number in causes),
        f"job desireNum:{result.count}",
        f"all fail topology paths by {rule} reason: {', '.join(paths)}",
    )
    return (
        f"0/{len(sites)} nodes are available: NetworkTopology bestPlan empty for "
        f"JobNetworkTopology {job.title}. [NetworkTopology begin] {', '.join(facts)} "
        "[NetworkTopology end] `nodefacts fit` lists what would fit."
    )


def looser_strategies(job: JobTopology, layers: Layers) -> Iterator[tuple[str, frozenset[int]]]:
    """Each change of a job that frees one more layer, with the layers that then must gather."""
    names, must = layer_names(layers), job.must_depths(layers)
    relaxed: list[str] = []
    for depth in sorted(must, reverse=True):
        relaxed.append(names[depth - 1])
        must -= {depth}
        yield f"set the strategy of {' and '.join(relaxed)} to {PREFER}", must


def quorum_warning(pod: Pod, job: JobTopology) -> Iterator[str]:
    if (quorum := pod.metadata.labels.get(MIN_AVAILABLE, str(job.workers))) != str(job.workers):
        yield f"min-available is {quorum} and workerNum is {job.workers}; workerNum counts"


def unweighed_warning(pods: Sequence[Pod]) -> Iterator[str]:
    if unknown := unweighed(pods):
        yield f"the placer does not weigh {', '.join(unknown)}; the scheduler may refuse the plan"


def models_warning(placed: Iterable[tuple[Pod, SchedulableNode | None]]) -> Iterator[str]:
    """`placed` has each of a gang's pods with its node, if that still exists."""
    nodes = (node for pod, node in placed if node and wants_accelerator(pod))
    models = Counter(filter(None, (model_of(node.labels) for node in nodes)))
    if len(models) > 1:
        shares = " and ".join(f"{count(n, 'pod')} on {model}" for model, n in models.most_common())
        yield (
            f"the gang spans {len(models)} GPU models, with {shares}, since no one model has room "
            "for it. To wait for one model, add its selector from `nodefacts inventory models`"
        )


def stalled_advice(gang: Gang) -> str:
    """Advises on a gang that is incomplete and has stopped growing."""
    owners = {pod.metadata.controller.kind for pod in gang.pods if pod.metadata.controller}
    if owners == {"StatefulSet"} and len(gang.pods) == 1:
        return f"No more are coming: {ORDERED}"
    if any(len(pod.spec.scheduling_gates) > 1 for pod in gang.pods):
        return "Pods with other scheduling gates do not count until those are lifted"
    return (
        "No more are coming for now; check that workerNum equals the number of pods that are made "
        "before any of them runs"
    )


def update_advice(pods: Sequence[Pod]) -> str:
    is_deployment = any("pod-template-hash" in pod.metadata.labels for pod in pods)
    return f" If this is an update: {SURGE_ONLY}." if is_deployment else ""


def volume_advice(pods: Sequence[Pod], volumes: Volumes) -> str:
    for pod in pods:
        for namespace, name in claims_of(pod):
            if (namespace, name) in volumes.terms:
                return (
                    f" The node affinity of the volume of claim {name} counts too; use a volume "
                    "that every node can reach."
                )
    return ""


def given_up(rollbacks: int, seconds: int, unknown: Sequence[str], job: JobTopology) -> str:
    cause = f"The Events of JobNetworkTopology {job.title} say where it was stuck"
    if unknown:
        cause = f"The placer does not weigh {', '.join(unknown)}; {INSTEAD}"
    return (
        f"the gang was rolled back {rollbacks} time(s), and is tried again {seconds}s after the "
        f"last. A new submission is tried at once. {cause}"
    )
