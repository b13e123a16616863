"""From what all nodes hear, and the operator's files, to a path for each."""

import pytest

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.model import Facts, unknown
from nodefacts_core.topology.grouping import NodeInputs
from nodefacts_core.topology.locate import locate
from nodefacts_core.topology.position import NOWHERE
from nodefacts_core.topology.sources.files import Wiring, parse_topology_map
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_core.topology.sources.slurm import parse_topology_conf
from tests.support.fabrics import hearing, ibnetdiscover
from tests.support.wire import instances

PATTERN = "topology: {switchPattern: '^(?P<pod>pod[0-9])-'}"


def located(cables, config="", before=None, **wiring):
    nodes = {
        name: NodeInputs(
            leaves if isinstance(leaves, Facts) else Facts({"network.lldp": hearing(*leaves)}),
            carried=(before or {}).get(name, NOWHERE),
        )
        for name, leaves in cables.items()
    }
    return locate(nodes, Wiring(**wiring), parse_config([("c", config.encode())])[0], {})[0]


def paths(positions):
    return {name: position.path for name, position in positions.items()}


@pytest.fixture
def rails():
    return {f"{r}{n}": [f"pod1-{r}-{rail}" for rail in range(4)] for r in "ab" for n in range(4)}


def test_upper_layers_are_never_guessed(rails):
    assert set(paths(located(rails)).values()) == {("pod1-a-0",), ("pod1-b-0",)}
    assert located(rails, PATTERN)["b2"].path == ("pod1-b-0", "pod1")
    mapped = parse_topology_map(b"switches:\n  pod1-b-[0-3]: [east, hall-1]", "m")
    assert located(rails, PATTERN, map=mapped)["b2"].path == ("pod1-b-0", "east", "hall-1")


def test_a_bad_cable_is_reported_and_moves_nobody(rails):
    right = paths(located(rails))
    rails["a1"][0] = "pod1-b-0"
    del rails["b3"][2]
    found = located(rails)
    assert paths(found) == right
    faults = {
        name: " ".join(position.faults) for name, position in found.items() if position.faults
    }
    assert faults.keys() == {"a1", "b3"}
    assert "miscabled: a link goes to pod1-b-0" in faults["a1"]
    assert "a rail is missing: no link to pod1-b-2" in faults["b3"]


def test_a_group_keeps_its_name_when_that_switch_dies(rails):
    before = located(rails)
    rails = {name: leaves[1:] for name, leaves in rails.items()}
    assert paths(located(rails, before=before)) == paths(before)
    assert located(rails, "topology: {stableNames: false}", before)["a0"].path == ("pod1-a-1",)


def test_a_node_that_moves_gets_its_new_racks_name(rails):
    before = located(rails)
    assert located(rails | {"a0": rails["b0"]}, before=before)["a0"].path == ("pod1-b-0",)


def test_a_management_switch_does_not_join_the_racks():
    def node(leaf):
        links = hearing("management", leaf).feature.instances
        heard = instances(links[0], {**links[1], "rdma": "true"})
        return Facts({"network.lldp": heard, "pci.device": instances({"vendor": "15b3"})})

    assert paths(located({"a": node("one"), "b": node("two")})) == {"a": ("one",), "b": ("two",)}


def test_silence_is_not_a_position():
    assert located({"a": Facts({"network.lldp": unknown("listening")})})["a"].unsure
    assert located({"a": Facts()})["a"] == NOWHERE


def test_the_map_wins_and_a_disagreement_is_said():
    mapped = parse_topology_map(b"nodes: {a: [two, pod]}", "m")
    found = located({"a": ["one"], "b": ["two"]}, map=mapped)["a"]
    assert found.path == ("two", "pod")
    assert "LLDP hears one" in found.faults[0]


def test_slurm_names_hosts_by_their_short_names():
    text = b"SwitchName=s0 Nodes=c[01-02]\nSwitchName=s1 Nodes=c03\nSwitchName=top Switches=s[0-1]"
    nodes = dict.fromkeys(["c02.example.com", "c03", "other"], Facts())
    found = located(nodes, slurm=parse_topology_conf(text, "t"))
    assert paths(found) == {"c02.example.com": ("s0", "top"), "c03": ("s1", "top"), "other": ()}


def test_an_adapter_that_names_no_host_is_matched_by_its_guid():
    dump = ibnetdiscover({"leaf1": ["MT4129 ConnectX7"], "leaf2": ["b mlx5_0"]})
    adapters = Facts({"network.infiniband": instances({"node_guid": f"{0xA00:016x}"})})
    found = located({"a": adapters, "b": Facts()}, infiniband=parse_ibnetdiscover(dump, "d"))
    assert paths(found) == {"a": ("leaf1", "spine"), "b": ("leaf2", "spine")}


def test_cloud_labels_are_used_only_when_asked_for():
    labels = {f"topology.k8s.aws/network-node-layer-{n}": f"nn-{n}" for n in (1, 2, 3)}
    for text, path in ((b"", ()), (b"topology: {cloudLabels: true}", ("nn-3", "nn-2", "nn-1"))):
        config = parse_config([("c", text)])[0]
        assert locate({"a": NodeInputs(Facts(), labels)}, Wiring(), config, {})[0]["a"].path == path
