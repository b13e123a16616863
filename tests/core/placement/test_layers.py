"""The cluster's layers, and those that a job must gather in."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.placement.layers import JobTopology, parse_cluster_topology

NODE = "NodeTopologyLayer"


def layers(parents):
    entries = [
        {"topologyLayer": name, "parentTopologyLayer": parent, "labelKey": ["a.io/key"]}
        for name, parent in parents.items()
    ]
    return parse_cluster_topology({"spec": {"networkTopologySpec": entries}})


@pytest.mark.parametrize(
    ("strategies", "depths"),
    [
        pytest.param({"pod": "MustGather", "asw": "PreferGather"}, {1}, id="the-top-layer"),
        pytest.param({"asw": "MustGather", NODE: "MustGather"}, {2, 3}, id="down-to-one-node"),
    ],
)
def test_depths_follow_the_parents_and_not_the_list(strategies, depths):
    cluster = layers({"asw": "pod", NODE: "asw", "pod": "ClusterTopologyLayer"})
    assert JobTopology("ns", "job", 2, strategies).must_depths(cluster) == depths


@pytest.mark.parametrize(
    ("parents", "hint"),
    [
        pytest.param({"asw": ""}, "has no NodeTopologyLayer", id="no-bottom"),
        pytest.param({NODE: "asw"}, "is not defined", id="an-unknown-parent"),
        pytest.param({NODE: "asw", "asw": "pod", "pod": "asw"}, "own ancestor", id="a-loop"),
        pytest.param({NODE: "asw", "asw": "", "pod": ""}, "is not above", id="a-loose-layer"),
    ],
)
def test_layers_that_form_no_chain(parents, hint):
    with pytest.raises(BadInput, match=hint):
        layers(parents)
