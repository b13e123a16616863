"""What pods ask beyond room: what the planner can weigh, and what it must decline."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from nodefacts_core.base.errors import BadInput
from nodefacts_core.kube.objects import NodeAffinity, Pod, SelectorTerm, Terms, Volume
from nodefacts_core.kube.selectors import Selector, parse_selector
from nodefacts_core.node.ownership import OURS
from nodefacts_core.placement.gangs import JOB_NAME
from nodefacts_core.placement.slots import ANTI_AFFINITY

HOSTNAME = "kubernetes.io/hostname"
# On a pod, "true" says that any node which suits it otherwise can serve its resource claims.
CLAIMS_FIT_ANYWHERE = f"{OURS}claims-fit-anywhere"
INSTEAD = "use Kueue's topology-aware scheduling or KAI, which read the same labels"
_KUEUE = "kueue.x-k8s.io/"
_KUEUE_ASKS = tuple(
    f"{_KUEUE}podset-{way}-topology" for way in ("required", "preferred", "unconstrained")
)


@dataclass(frozen=True, slots=True)
class Volumes:
    """What is known of the pods' PersistentVolumeClaims, by namespace and name."""

    # The nodes that a bound volume can be reached from, if not from all.
    terms: Mapping[tuple[str, str], tuple[SelectorTerm, ...]] = field(default_factory=dict)
    # Why a claim keeps its pod from being placed.
    obstacles: Mapping[tuple[str, str], str] = field(default_factory=dict)


def claims_of(pod: Pod) -> list[tuple[str, str]]:
    return [claim for volume in pod.spec.volumes if (claim := claim_of(pod, volume))]


def claim_of(pod: Pod, volume: Volume) -> tuple[str, str] | None:
    if volume.persistent_volume_claim:
        return pod.metadata.namespace, volume.persistent_volume_claim.claim_name
    if volume.ephemeral:
        return pod.metadata.namespace, f"{pod.metadata.name or 'POD'}-{volume.name}"
    return None


def placed_by_another(pod: Pod) -> str:
    """Says who else places this pod, if anybody does."""
    has_gate = any(gate.name == f"{_KUEUE}topology" for gate in pod.spec.scheduling_gates)
    if has_gate or not pod.metadata.annotations.keys().isdisjoint(_KUEUE_ASKS):
        other = "Kueue's topology-aware scheduling"
    elif pod.spec.scheduling_group or pod.spec.workload_ref:
        other = "Kubernetes' own gang scheduling"
    else:
        return ""
    return (
        f"{other} places these pods, so the placer leaves them to it; remove the label {JOB_NAME}"
    )


def refusal(pods: Sequence[Pod], volumes: Volumes) -> str:
    """Says why no plan for these pods could be relied on, if that is so."""
    for pod in pods:
        if pod.spec.resource_claims and pod.metadata.annotations.get(CLAIMS_FIT_ANYWHERE) != "true":
            return (
                f"the placer cannot allocate resource claims; {INSTEAD}. If any node can serve "
                f"them, as for an IMEX channel, annotate the pods {CLAIMS_FIT_ANYWHERE}=true"
            )
        for key, _ in _terms_against_itself(pod):
            if key != HOSTNAME:
                return (
                    f"the placer gathers pods, and cannot keep them apart by {key}; use "
                    f"{HOSTNAME} as the topologyKey, or remove the label {JOB_NAME}"
                )
        for claim in claims_of(pod):
            if claim in volumes.obstacles:
                return volumes.obstacles[claim]
    return ""


def unweighed(pods: Iterable[Pod]) -> list[str]:
    """Lists what the scheduler will weigh and the plan has not."""
    names = set()
    for pod in pods:
        spec = pod.spec
        against_others = len(spec.affinity.pod_anti_affinity.required) > len(
            _terms_against_itself(pod)
        )
        if spec.affinity.pod_affinity.required or against_others:
            names.add("inter-pod affinity")
        if any(
            one.when_unsatisfiable == "DoNotSchedule" for one in spec.topology_spread_constraints
        ):
            names.add("spread constraints")
        if spec.resource_claims:
            names.add("resource claims")
    return sorted(names)


def anti_affinities(pods: Iterable[Pod]) -> dict[str, Selector]:
    """Gives each selector whose pods must all be on different nodes, by the name of that need."""
    found = (selector for pod in pods for _, selector in _terms_against_itself(pod))
    return {f"{ANTI_AFFINITY}{selector}": selector for selector in found}


def as_planned(pod: Pod, apart: Mapping[str, Selector], volumes: Volumes) -> Pod:
    """Copies a pod, with its anti-affinity as a request and its volumes' nodes as an affinity."""
    spec = pod.spec
    if needs := [name for name, selector in apart.items() if selector.matches(pod.metadata.labels)]:
        spec = replace(spec, overhead={**spec.overhead, **dict.fromkeys(needs, "1")})
    for claim in claims_of(pod):
        if claim in volumes.terms:
            terms = Terms(node_selector_terms=tuple(_both(spec.terms, volumes.terms[claim])))
            affinity = replace(spec.affinity, node_affinity=NodeAffinity(required=terms))
            spec = replace(spec, affinity=affinity)
    return pod if spec is pod.spec else replace(pod, spec=spec)


def _both(
    own: Sequence[SelectorTerm] | None, others: Sequence[SelectorTerm]
) -> Iterator[SelectorTerm]:
    for one in own or (SelectorTerm(),):
        for other in others:
            yield SelectorTerm(
                match_expressions=(*one.match_expressions, *other.match_expressions),
                match_fields=(*one.match_fields, *other.match_fields),
            )


def _terms_against_itself(pod: Pod) -> list[tuple[str, Selector]]:
    """The topology key and the selector of each anti-affinity term that the pod itself matches."""
    found = []
    for term in pod.spec.affinity.pod_anti_affinity.required:
        selector = _selector(term, pod)
        if selector and selector.matches(pod.metadata.labels):
            found.append((str(term.get("topologyKey")), selector))
    return found


def _selector(term: Any, pod: Pod) -> Selector | None:
    if not isinstance(term, dict) or term.get("labelSelector") is None:
        return None
    if term.get("namespaces") and pod.metadata.namespace not in term["namespaces"]:
        return None
    try:
        return parse_selector(term["labelSelector"], "podAntiAffinity")
    except BadInput:
        return None
