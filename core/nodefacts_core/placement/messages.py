"""Saying why a gang does not fit, in the words that users of Alibaba's scheduler search for."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.gangs import MIN_AVAILABLE
from nodefacts_core.placement.layers import MUST, NODE_LAYER, PREFER, JobTopology, Layers
from nodefacts_core.placement.search import NoFit, Placement, place
from nodefacts_core.placement.slots import Site

UNLABELLED = "DefaultTopologyName"
# An Event's text is short, so only the roomiest domains and commonest causes are listed.
_MOST_DOMAINS, _MOST_CAUSES = 6, 4


def path_text(path: Sequence[str]) -> str:
    return "->".join(("RootNode", *(step or UNLABELLED for step in path)))


def layer_name(path: Sequence[str], layers: Layers) -> str:
    return ["the whole cluster", *(layer.name for layer in layers), NODE_LAYER][len(path)]


def no_fit_message(result: NoFit, sites: Sequence[Site], count: int, job: JobTopology) -> str:
    free = [site.slots for site in sites if site.slots]
    causes = Counter(site.cause for site in sites if not site.slots).most_common(_MOST_CAUSES)
    paths = [f"[path:{path_text(p)}, freeSlotNum:{n}]" for p, n in result.domains[:_MOST_DOMAINS]]
    if len(result.domains) > len(paths):
        paths.append(f"and {len(result.domains) - len(paths)} more")
    rule = MUST if MUST in job.strategies.values() else "capacity"
    facts = (
        f"cluster total nodes:{len(sites)}",
        f"{len(free)} node provide {sum(free)} freeSlot",
        *(f"{number} node unavailable cause {cause}" for cause, number in causes),
        f"job desireNum:{count}",
        f"all fail topology paths by {rule} reason: {', '.join(paths)}",
    )
    return (
        f"0/{len(sites)} nodes are available: NetworkTopology bestPlan empty for "
        f"JobNetworkTopology {job.title}. [NetworkTopology begin] {', '.join(facts)} "
        "[NetworkTopology end] `nodefacts fit` lists what would fit."
    )


def fixes(
    result: NoFit, sites: Sequence[Site], idle: Sequence[Site], job: JobTopology, layers: Layers
) -> Iterator[tuple[str, Placement]]:
    """Changes that were each planned and found to work. `idle` is the cluster with no pods."""
    must = job.must_depths(layers)
    options = []
    if result.most:
        change = f"set workerNum, parallelism and min-available to {result.most}"
        options.append((change, place(sites, result.most, must)))
    names = [*(layer.name for layer in layers), NODE_LAYER]
    relaxed: list[str] = []
    for depth in sorted(must, reverse=True):
        relaxed.append(names[depth - 1])
        looser = replace(job, strategies={**job.strategies, **dict.fromkeys(relaxed, PREFER)})
        if isinstance(found := place(sites, job.workers, looser.must_depths(layers)), Placement):
            options.append((f"set the strategy of {' and '.join(relaxed)} to {PREFER}", found))
            break
    options.append(("wait for running pods to end", place(idle, job.workers, must)))
    return ((change, found) for change, found in options if isinstance(found, Placement))


def quorum_warning(pod: Pod, job: JobTopology) -> Iterator[str]:
    if (quorum := pod.metadata.labels.get(MIN_AVAILABLE, str(job.workers))) != str(job.workers):
        yield f"min-available is {quorum} and workerNum is {job.workers}; workerNum counts"
