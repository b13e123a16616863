"""The planner against brute force."""

from collections import Counter
from itertools import combinations

from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_core.kube.objects import PodSpec
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.search import NoFit, Placement, free_by_domain, place
from nodefacts_core.placement.slots import Site

names = st.sampled_from(["p", "q", ""])
trees = (
    st.integers(0, 3)
    .flatmap(
        lambda depth: st.lists(
            st.tuples(st.tuples(*[names] * depth), st.integers(0, 3)), min_size=1, max_size=6
        )
    )
    .map(lambda found: [Site(f"n{index}", *site) for index, site in enumerate(found)])
)


def gathered(sites):
    """The depths at which these nodes are all in one domain that has a name."""
    paths = {(*site.path, site.name) for site in sites}
    first = min(paths)
    shared = (d for d in range(1, len(first) + 1) if len({path[:d] for path in paths}) == 1)
    return {0, *(depth for depth in shared if first[depth - 1])}


@settings(max_examples=600)
@given(trees, st.integers(1, 5), st.data())
def test_a_placement_is_found_if_one_exists_and_at_the_lowest_layer(sites, count, data):
    must = data.draw(st.sets(st.integers(1, len(sites[0].path) + 1), max_size=2))
    slots = [site for site in sites for _ in range(site.slots)]
    choices = [gathered(chosen) for chosen in set(combinations(slots, count))]
    lowest = max((max(depths) for depths in choices if must <= depths), default=None)
    result = place(sites, count, must)
    assert result == place(reversed(sites), count, must)
    if lowest is None:
        assert isinstance(result, NoFit)
        assert not result.most or isinstance(place(sites, result.most, must), Placement)
        assert isinstance(place(sites, result.most + 1, must), NoFit)
        assert free_by_domain(sites, must, ()) == result.domains
        return
    assert len(result.nodes) == count
    assert Counter(result.nodes) <= Counter(site.name for site in slots)
    depths = gathered(site for site in sites if site.name in result.nodes)
    assert must <= depths
    assert max(depths) == len(result.domain) == lowest


def racks(**sizes):
    return [Site(f"{rack}{n}", (rack,), 1) for rack, size in sizes.items() for n in range(size)]


def test_the_tightest_domain_is_chosen_and_large_gaps_stay_whole():
    assert place(racks(a=4, b=2, c=3), 2, ()).nodes == ("b0", "b1")
    assert place(racks(a=4, b=2, c=3), 6, ()).nodes == ("a0", "a1", "a2", "a3", "b0", "b1")


def test_new_pods_join_the_placed_ones():
    sites = [Site("taken", ("a",), 0), *racks(a=2, b=3)]
    assert place(sites, 1, {1}, ["taken"]).nodes == ("a0",)
    assert place(sites, 3, {1}, ["taken"]) == NoFit(((("a",), 2),), 2)


def test_requests_count_sidecars_init_containers_and_overhead():
    def cpu(amount, **more):
        return {"resources": {"limits": {"cpu": amount}}, **more}

    spec = {
        "initContainers": [cpu("1", restartPolicy="Always"), cpu("4")],
        "containers": [cpu("2"), cpu("500m")],
        "overhead": {"cpu": "100m"},
    }
    assert requests_of(convert(spec, PodSpec, "spec")) == {"cpu": 5100, "pods": 1000}
