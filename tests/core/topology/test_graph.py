"""Grouping by majority. A host is a lower-case letter, and each capital is one of its leaves."""

import pytest

from nodefacts_core.topology.cabling import cabling_faults
from nodefacts_core.topology.graph import Graph, layers_of


@pytest.mark.parametrize(
    ("cables", "groups", "faults"),
    [
        pytest.param("A A B", {"A": "ab", "B": "c"}, {}, id="one-leaf-each"),
        pytest.param("AB AB CD CD", {"A": "ab", "C": "cd"}, {}, id="rails"),
        pytest.param("AB AB B", {"A": "abc"}, {"c": "a rail is missing"}, id="a-cable-is-down"),
        pytest.param("A AB B", {"A": "ab", "B": "c"}, {"b": "miscabled"}, id="half-is-no-majority"),
        pytest.param("AB ABC C C", {"A": "ab", "C": "cd"}, {"b": "miscabled"}, id="a-stray-cable"),
    ],
)
def test_leaf_groups(cables, groups, faults):
    graph = Graph(dict(zip("abcd", map(frozenset, cables.split()), strict=False)))
    (leaves,) = layers_of(graph)
    assert {group.name: "".join(group.hosts) for group in leaves} == groups
    found = cabling_faults(graph, leaves, ())
    assert {host: found[host][-1].partition(":")[0] for host in found} == faults
