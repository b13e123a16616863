"""Swapped and missing rails, in dumps of made-up fabrics and by LLDP."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.reports.fabric import fabric_view
from nodefacts_core.topology.grouping import NodeInputs
from nodefacts_core.topology.locate import locate
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_fakes.hardware.fabric import Fabric, fat_tree
from tests.support.common import SHARED, cli, needs_shared
from tests.support.fabrics import hearing


def faults_of(fabric, unplugged=(), renamed=()):
    text = "".join(fabric.records())
    for old, new in renamed:
        text = text.replace(f'"{old}"', f'"{new}"')
    records = (one for one in text.split("\n\n") if not ("Ca\t" in one and _has(one, unplugged)))
    lines = (line for line in "\n\n".join(records).split("\n") if not _has(line, unplugged))
    dump = parse_ibnetdiscover("\n".join(lines).encode(), "dump")
    found = {}
    for problem in fabric_view(Wiring(infiniband=dump), Config())["problems"]:
        found.setdefault(problem.subject, []).append(problem.message)
    return found


def _has(text, adapters):
    return any(f'"{adapter}"' in text for adapter in adapters)


def under_one_spine(cables):
    fabric = Fabric()
    for number, leaves in enumerate(cables):
        fabric.plug(f"n{number}", [f"leaf{leaf}" for leaf in leaves])
    fabric.join(list(fabric.peers), ["spine"])
    return fabric


@needs_shared
@pytest.mark.parametrize(
    ("case", "words"),
    [
        ("swapped-rails", "n3: swapped rails: mlx5_0 is on leaf1 and mlx5_1 on leaf0"),
        ("swapped-rails", "where its peers have mlx5_0 on leaf0 and mlx5_1 on leaf1"),
        ("missing-rail", "n5: a rail is missing: no link to leaf2, where its peers have mlx5_2"),
    ],
)
def test_the_recorded_cases(case, words):
    said = cli("topology", "--ibnetdiscover", SHARED / f"cabling/{case}.txt", status=1).stdout
    assert words in said


@st.composite
def rail_fabrics(draw):
    sizes = {"pods": (1, 2), "units": (1, 3), "hosts": (3, 9), "rails": (2, 8), "spines": (1, 3)}
    shape = {name: draw(st.integers(*bounds)) for name, bounds in sizes.items()}
    fabric = fat_tree(**shape, cores=2 if shape["pods"] > 1 else 0)
    host = draw(st.sampled_from(sorted(fabric.hosts)))
    return fabric, host, draw(st.permutations(range(shape["rails"])))[:2]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(rail_fabrics())
def test_a_swap_of_two_cables_names_that_host_and_no_other(drawn):
    fabric, host, (one, other) = drawn
    assert faults_of(fabric) == {}
    cables = fabric.hosts[host]
    cables[one], cables[other] = cables[other], cables[one]
    found = faults_of(fabric)
    assert list(found) == [host]
    (fault,), (one, other) = found[host], sorted((one, other))
    is_on, _, belongs = fault.partition(", where its peers have ")
    assert (
        is_on
        == f"swapped rails: mlx5_{one} is on {cables[one]} and mlx5_{other} on {cables[other]}"
    )
    assert belongs.startswith(f"mlx5_{one} on {cables[other]} and mlx5_{other} on {cables[one]};")


@settings(derandomize=True, max_examples=60, deadline=None)
@given(rail_fabrics())
def test_a_missing_cable_names_that_host_and_no_other(drawn):
    fabric, host, (rail, _) = drawn
    ((name, (fault,)),) = faults_of(fabric, [f"{host} mlx5_{rail}"]).items()
    assert name == host
    assert f"no link to {fabric.hosts[host][rail]}, where its peers have mlx5_{rail}" in fault


@pytest.mark.parametrize(
    ("cables", "named"),
    [
        pytest.param("0123 0123 1023 0132", {"n2": 1, "n3": 1}, id="two-hosts-of-four"),
        pytest.param("0123 " * 6 + "1023 1023", {"n6": 1, "n7": 1}, id="one-swap-twice"),
        pytest.param("1023 1023 0123 0123", {"n0": 1, "n1": 1}, id="one-swap-on-half"),
        pytest.param("01 " * 16 + "10 10", {"n16": 1, "n17": 1}, id="two-rails-twice"),
        pytest.param("0123 0123 0123 1230", {"n3": 4}, id="all-cables-moved-on"),
        pytest.param("0123 0123 1123 0023", {"n2": 1, "n3": 1}, id="between-two-hosts"),
        pytest.param("0011 0011 0011 0101", {"n3": 1}, id="two-adapters-on-each-rail"),
    ],
)
def test_other_mistakes(cables, named):
    found = faults_of(under_one_spine(cables.split()))
    assert {host: len(faults) for host, faults in found.items()} == named


def test_a_missing_cable_where_two_adapters_share_a_leaf():
    (fault,) = faults_of(under_one_spine(["0011"] * 4), ["n1 mlx5_3"])["n1"]
    assert "no link to leaf1, where its peers have mlx5_3" in fault


def shuffled(seed, hosts, leaves, cables):
    rng = random.Random(seed)
    return [rng.sample(range(leaves), cables) for _ in range(hosts)]


NOT_BY_RAIL = {
    "top-of-rack": [[host // 8] * 4 for host in range(24)],
    "leaves-filled-in-turn": [[(4 * host + n) // 30 for n in range(4)] for host in range(30)],
    "two-switches-in-either-order": [[host % 2, 1 - host % 2] for host in range(16)],
    "each-host-one-leaf-on": [[(host + n) % 4 for n in range(4)] for host in range(16)],
    "a-ring": [[(host + n) % 8 for n in range(4)] for host in range(32)],
    **{f"any-order-{seed}": shuffled(seed, 8, 4, 4) for seed in range(20)},
    **{f"any-order-of-two-{seed}": shuffled(seed, 18, 2, 2) for seed in range(20)},
    **{f"any-free-port-{seed}": shuffled(seed, 32, 8, 4) for seed in range(20)},
}


def test_a_fabric_that_is_not_cabled_by_rail_raises_nothing():
    raised = [name for name, cables in NOT_BY_RAIL.items() if faults_of(under_one_spine(cables))]
    assert raised == []


def test_a_host_that_names_its_adapters_otherwise_is_not_miscabled():
    names = [(f"n0 mlx5_{rail}", f"n0 mlx5_{rail + 1}") for rail in (3, 2, 1, 0)]
    assert faults_of(under_one_spine(["0123"] * 6), renamed=names) == {}


def test_a_swap_is_heard_by_lldp():
    heard = {f"n{number}": hearing("a", "b", "c", "d") for number in range(4)}
    heard["n2"] = hearing("a", "c", "b", "d")
    nodes = {name: NodeInputs(Facts({"network.lldp": lldp})) for name, lldp in heard.items()}
    positions = locate(nodes, Wiring(), Config(), {}).positions
    assert [name for name in positions if positions[name].faults] == ["n2"]
    assert "eth1 is on c and eth2 on b, where its peers have eth1 on b" in positions["n2"].faults[0]


def test_a_rail_that_most_hosts_lack():
    unplugged = [f"n{number} mlx5_3" for number in range(10)]
    assert set(faults_of(under_one_spine(["0123"] * 18), unplugged)) == {f"n{n}" for n in range(10)}
