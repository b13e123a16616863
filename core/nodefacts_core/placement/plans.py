"""From some pods and the cluster's room to a node for each. The placer and `fit` both plan here."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.tallies import lists_by_key
from nodefacts_core.kube.objects import Pod
from nodefacts_core.kube.resources import UNIT
from nodefacts_core.placement.constraints import INSTEAD, Volumes, anti_affinities, as_planned
from nodefacts_core.placement.gangs import claimed_node
from nodefacts_core.placement.layers import Layers
from nodefacts_core.placement.search import NoFit, Placement, free_by_domain, place
from nodefacts_core.placement.slots import (
    Site,
    has_accelerator,
    needs_of,
    shape_of,
    slots_in,
    wants_accelerator,
)

# Every kind of pod costs a pass over the nodes, and every try of a domain a pass over that.
_MOST_KINDS, _MOST_TRIES = 32, 20

# What the plan so far takes, by node.
_Taken = defaultdict[str, Counter[str]]


@dataclass(frozen=True, slots=True)
class Room:
    layers: Layers
    # The room for pods like these.
    sites: Callable[[Sequence[Pod]], list[Site]]
    # The pods of all gangs, for anti-affinity.
    neighbours: Collection[Pod] = ()
    volumes: Volumes = field(default_factory=Volumes)


@dataclass(frozen=True, slots=True)
class NoRoom:
    """It describes the first kind of pod that finds no room."""

    no_fit: NoFit
    sites: Sequence[Site]
    count: int
    # The pods that must gather. Empty if those have room, and it is another that has none.
    gathered: Sequence[Pod] = ()


@dataclass(frozen=True, slots=True)
class _Kind:
    """The pods of a batch that can go to the same nodes and take the same room."""

    indexes: Sequence[int]
    # One of them, as it is planned.
    example: Pod
    needs: Counter[str]
    sites: Sequence[Site]

    def sites_after(self, taken: Mapping[str, Counter[str]]) -> list[Site]:
        return [self._after(s, taken[s.name]) if s.name in taken else s for s in self.sites]

    def _after(self, site: Site, taken: Counter[str]) -> Site:
        if not site.slots:
            return site
        free = {name: amount - taken[name] for name, amount in site.free.items()}
        slots, cause = slots_in(free, self.needs)
        return replace(site, slots=slots, cause=cause, free=free)

    def within(self, names: Collection[str]) -> "_Kind":
        return replace(self, sites=[site for site in self.sites if site.name in names])


def first_batch(pods: Sequence[Pod], count: int) -> list[Pod]:
    """Picks the pods that start together, in order. A pod with no accelerator can join later."""
    if len(pods) <= count:
        return list(pods)
    chosen = sorted(range(len(pods)), key=lambda index: not wants_accelerator(pods[index]))[:count]
    return [pods[index] for index in sorted(chosen)]


def plan_pods(
    pods: Sequence[Pod],
    must: Collection[int],
    room: Room,
    members: Sequence[Pod] = (),
    avoid: Collection[str] = (),
) -> Placement | NoRoom:
    """Chooses a node for each pod. `members` are placed already.

    As far as there is room, it takes none of `avoid`, then one GPU model, and then `ok` nodes.
    """
    kinds = _kinds(pods, room)
    # Only pods with accelerators are gathered, if the gang has any.
    accelerated = list(filter(wants_accelerator, members))
    is_mixed = bool(accelerated) or any(has_accelerator(kind.needs) for kind in kinds)
    placed = [claimed_node(pod) for pod in (accelerated if is_mixed else members)]
    models, unproven = _Models(kinds, placed), _unproven(kinds)

    def plan(of: Sequence[_Kind]) -> Placement | NoRoom:
        return _plan(of, is_mixed, must, room.layers, placed)

    for stuck in dict.fromkeys((frozenset(avoid), frozenset[str]())):
        of_several_models = None
        for shunned in dict.fromkeys((stuck | unproven, stuck)):
            allowed = [_no_slots_in(kind, shunned) for kind in kinds] if shunned else kinds
            if isinstance(found := plan(allowed), NoRoom):
                continue
            if uniform := models.uniform(found, allowed, plan):
                return uniform
            of_several_models = of_several_models or found
        if of_several_models:
            return of_several_models
    return found


class _Models:
    """A gang runs at the speed of its slowest GPU, and its build may not run on another at all."""

    def __init__(self, kinds: Sequence[_Kind], members: Sequence[str]) -> None:
        self._of_node = {s.name: s.model for kind in kinds for s in kind.sites if s.model}
        self._indexes = [i for kind in kinds if has_accelerator(kind.needs) for i in kind.indexes]
        self._of_members = self._on(members)

    def uniform(
        self,
        found: Placement,
        kinds: Sequence[_Kind],
        plan: Callable[[Sequence[_Kind]], Placement | NoRoom],
    ) -> Placement | None:
        """Gives that plan if it has one model, or else the tightest plan that has."""
        used = self._on(found.nodes[index] for index in self._indexes)
        if len(used + self._of_members) <= 1:
            return found
        choices = self._of_members.keys() or set(self._of_node.values())
        plans = (
            plan([_of_model(kind, model) for kind in kinds])
            for model in sorted(choices, key=lambda model: (-used[model], model))
        )
        fitting = (one for one in plans if isinstance(one, Placement))
        return max(fitting, key=lambda one: len(one.domain), default=None)

    def _on(self, nodes: Iterable[str]) -> Counter[str]:
        return Counter(filter(None, map(self._of_node.get, nodes)))


def _of_model(kind: _Kind, model: str) -> _Kind:
    if not has_accelerator(kind.needs):
        return kind
    return _no_slots_in(kind, {site.name for site in kind.sites if site.model != model})


def _unproven(kinds: Sequence[_Kind]) -> frozenset[str]:
    """Names the nodes with room whose health is not known, if there are others."""
    free = [
        site for kind in kinds if has_accelerator(kind.needs) for site in kind.sites if site.slots
    ]
    has_others = any(site.is_ok for site in free)
    return frozenset(site.name for site in free if has_others and not site.is_ok)


def still_fits(pods: Sequence[Pod], nodes: Sequence[str], room: Room) -> bool:
    taken: _Taken = defaultdict(Counter)
    for kind in _kinds(pods, room):
        own = [nodes[index] for index in kind.indexes]
        if not Counter(own) <= Counter({site.name: site.slots for site in kind.sites_after(taken)}):
            return False
        _take(taken, kind, own)
    return True


def _kinds(pods: Sequence[Pod], room: Room) -> list[_Kind]:
    apart = anti_affinities(pods)
    planned = [as_planned(pod, apart, room.volumes) for pod in pods]
    by_shape = lists_by_key((shape_of(pod.spec), index) for index, pod in enumerate(planned))
    if len(by_shape) > _MOST_KINDS:
        raise BadInput(
            f"the gang has {len(by_shape)} pods that differ in requests, selectors or volumes, and "
            f"the placer takes {_MOST_KINDS}; {INSTEAD}"
        )
    namespace = pods[0].metadata.namespace
    near: _Taken = defaultdict(Counter)
    for name, selector in apart.items():
        for pod in room.neighbours:
            if pod.metadata.namespace == namespace and selector.matches(pod.metadata.labels):
                near[claimed_node(pod)][name] = UNIT
    kinds = []
    for indexes in by_shape.values():
        example = planned[indexes[0]]
        kind = _Kind(indexes, example, needs_of(example.spec), room.sites([example]))
        kinds.append(replace(kind, sites=kind.sites_after(near)) if near else kind)
    return kinds


def _no_slots_in(kind: _Kind, names: Collection[str]) -> _Kind:
    sites = [replace(site, slots=0) if site.name in names else site for site in kind.sites]
    return replace(kind, sites=sites)


def _plan(
    kinds: Sequence[_Kind],
    is_mixed: bool,
    must: Collection[int],
    layers: Layers,
    members: Sequence[str],
) -> Placement | NoRoom:
    gathered = [kind for kind in kinds if not is_mixed or has_accelerator(kind.needs)]
    loose = [kind for kind in kinds if is_mixed and not has_accelerator(kind.needs)]
    # The kind with the fewest slots to spare chooses first.
    gathered.sort(key=lambda kind: sum(site.slots for site in kind.sites) - len(kind.indexes))
    found = _gather(gathered, must, layers, members) if gathered else Placement((), ())
    if isinstance(found, NoRoom):
        return replace(found, gathered=[kind.example for kind in gathered])
    indexes = [index for kind in gathered for index in kind.indexes]
    nodes = dict(zip(indexes, found.nodes, strict=True))
    taken: _Taken = defaultdict(Counter)
    for kind in gathered if loose else ():
        _take(taken, kind, [nodes[index] for index in kind.indexes])
    for kind in loose:
        sites = kind.sites_after(taken)
        own = _anywhere(sites, len(kind.indexes), {*found.nodes, *members})
        if len(own) < len(kind.indexes):
            return NoRoom(NoFit((((), len(own)),), 0), sites, len(kind.indexes))
        nodes |= zip(kind.indexes, own, strict=True)
        _take(taken, kind, own)
    return Placement(found.domain, tuple(nodes[index] for index in sorted(nodes)))


def _anywhere(sites: Sequence[Site], count: int, ours: Collection[str]) -> list[str]:
    """A node without accelerators, or else one of the gang's own, takes no other gang's room."""
    nodes: list[str] = []
    for site in sorted(
        sites, key=lambda s: (s.has_accelerators, s.name not in ours, -s.slots, s.name)
    ):
        nodes += [site.name] * min(site.slots, count - len(nodes))
    return nodes


def _gather(
    kinds: Sequence[_Kind], must: Collection[int], layers: Layers, members: Sequence[str]
) -> Placement | NoRoom:
    """Places the kinds together. The plan's nodes are in the order of the kinds."""
    main = max(kinds, key=lambda kind: len(kind.indexes))
    nvlink = next((depth for depth, layer in enumerate(layers, 1) if layer.is_nvlink), None)
    # An NVLink domain may lie under several leaves, and is still nearer than any of them.
    if nvlink and max(must, default=0) <= nvlink:
        switches = [depth for depth in must if depth != nvlink]
        domains = _nvlink_domains(main.sites, nvlink, switches)
        for path, names in _roomy(domains, kinds, members, len(members)):
            inside = [kind.within(names) for kind in kinds]
            if found := _in_the_tree(inside, switches, members):
                return found if len(found.domain) >= nvlink else replace(found, domain=path)
    if found := _in_the_tree(kinds, must, members):
        return found
    for kind in kinds:
        if isinstance(result := place(kind.sites, len(kind.indexes), must, members), NoFit):
            return NoRoom(result, kind.sites, len(kind.indexes))
    # Each kind would fit alone, so there is no smaller size of the gang to suggest.
    no_fit = NoFit(free_by_domain(main.sites, must, members), most=0)
    return NoRoom(no_fit, main.sites, sum(len(kind.indexes) for kind in kinds))


def _nvlink_domains(
    sites: Sequence[Site], depth: int, must: Collection[int]
) -> dict[tuple[str, ...], set[str]]:
    """Groups nodes by NVLink domain. In a path, a layer that does not bound the gang is empty."""
    bound = max(must, default=0)
    unbound_layers = ["" for _ in range(bound + 1, depth)]
    domains: dict[tuple[str, ...], set[str]] = {}
    for site in sites:
        if name := site.path[depth - 1]:
            path = (*site.path[:bound], *unbound_layers, name)
            domains.setdefault(path, set()).add(site.name)
    return domains


def _roomy(
    domains: Mapping[tuple[str, ...], set[str]],
    kinds: Sequence[_Kind],
    members: Sequence[str],
    present: int,
) -> Iterator[tuple[tuple[str, ...], set[str]]]:
    """Lists the domains with `present` members and slots for each kind, the fullest first."""
    slots = [{site.name: site.slots for site in kind.sites} for kind in kinds]
    found = []
    for path, names in domains.items():
        totals = [sum(of_kind[name] for name in names) for of_kind in slots]
        is_enough = all(total >= len(k.indexes) for total, k in zip(totals, kinds, strict=True))
        if is_enough and sum(member in names for member in members) == present:
            found.append((totals, path))
    return ((path, domains[path]) for _, path in sorted(found)[:_MOST_TRIES])


def _in_the_tree(
    kinds: Sequence[_Kind], must: Collection[int], members: Sequence[str]
) -> Placement | None:
    first, *others = kinds
    if not others:
        result = place(first.sites, len(first.indexes), must, members)
        return result if isinstance(result, Placement) else None
    paths = {site.name: (*site.path, site.name) for site in first.sites}
    bound = max(must, default=0)
    at_the_bound = Counter(paths[member][:bound] for member in members if member in paths)
    present = max(at_the_bound.values(), default=0)
    for depth in range(max(map(len, paths.values()), default=0), bound - 1, -1):
        domains: dict[tuple[str, ...], set[str]] = {}
        for name, path in paths.items():
            if all(path[layer - 1] for layer in (*must, depth) if layer):
                domains.setdefault(path[:depth], set()).add(name)
        for path, names in _roomy(domains, kinds, members, present):
            if nodes := _one_after_another([kind.within(names) for kind in kinds], members):
                return Placement(path, tuple(nodes))
    return None


def _one_after_another(kinds: Sequence[_Kind], members: Sequence[str]) -> list[str]:
    nodes: list[str] = []
    taken: _Taken = defaultdict(Counter)
    for kind in kinds:
        result = place(kind.sites_after(taken), len(kind.indexes), (), members)
        if isinstance(result, NoFit):
            return []
        nodes += result.nodes
        _take(taken, kind, result.nodes)
    return nodes


def _take(taken: _Taken, kind: _Kind, nodes: Sequence[str]) -> None:
    for node in nodes:
        taken[node].update(kind.needs)
