"""What a pod takes of a node, in thousandths of each resource's unit."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from nodefacts_core.kube.objects import PodSpec, Resources
from nodefacts_core.kube.quantities import parse_quantity

GPU = "nvidia.com/gpu"
UNIT = 1000


@lru_cache(maxsize=4096)
def thousandths(quantity: str) -> int:
    return int((parse_quantity(quantity) or 0) * UNIT)


def requests_of(spec: PodSpec) -> Counter[str]:
    """Adds requests up as the scheduler does: sidecars run beside all that starts after them."""
    sidecars: Counter[str] = Counter()
    starting: Counter[str] = Counter()
    for container in spec.init_containers:
        starting |= sidecars + _requested(container.resources)
        if container.restart_policy == "Always":
            sidecars += _requested(container.resources)
    total = sum((_requested(c.resources) for c in spec.containers), sidecars) | starting
    for name, amount in _amounts(spec.resources.limits).items():
        total.setdefault(name, amount)
    for name, amount in _amounts(spec.resources.requests).items():
        total[name] = amount
    return total + _amounts(spec.overhead) + Counter(pods=UNIT)


def _requested(resources: Resources) -> Counter[str]:
    # In a template the API server has not yet copied the limits to the requests.
    return _amounts({**resources.limits, **resources.requests})


def _amounts(quantities: Mapping[str, str]) -> Counter[str]:
    return Counter({name: thousandths(text) for name, text in quantities.items()})
