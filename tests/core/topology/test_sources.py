"""Reading hosts and switches from Slurm, clouds and LLDP."""

import re

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.parsing.patterns import compile_pattern
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.sources.cloud import cloud_path
from nodefacts_core.topology.sources.hostlist import expand
from nodefacts_core.topology.sources.lldp import fabric_neighbours, name_switches
from nodefacts_core.topology.sources.slurm import parse_topology_conf
from tests.support.wire import instances

AWS, GCP = "topology.k8s.aws/network-node-layer-", "cloud.google.com/gce-topology-"
MANAGEMENT = {"interface": "eno1", "chassis_id": "mgmt", "bridge": "true"}
RAIL = {"interface": "ens1", "chassis_id": "leaf", "bridge": "true", "rdma": "true"}
STATION = RAIL | {"chassis_id": "host", "bridge": "false"}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        pytest.param("c[08-10,12],d", ["c08", "c09", "c10", "c12", "d"], id="padded"),
        pytest.param("c[9-10]-ib", ["c9-ib", "c10-ib"], id="unpadded-with-a-suffix"),
        pytest.param("r[1-2]n[1-2]", ["r1n1", "r1n2", "r2n1", "r2n2"], id="two-ranges"),
    ],
)
def test_host_lists(text, names):
    assert expand(text, "f") == names


@pytest.mark.parametrize(
    "line",
    [
        pytest.param("switchname=s nodes=c1 LinkSpeed=9 # rack 1", id="any-case-and-a-comment"),
        pytest.param('SwitchName = s Nodes = "c1"', id="spaces-and-quotes"),
        pytest.param("SwitchName=s \\\r\n  Nodes=c1", id="a-continued-line"),
    ],
)
def test_slurms_spellings(line):
    graph = parse_topology_conf(f"SwitchName=top Switches=s\n{line}".encode(), "f")
    assert (graph.hosts, graph.parents) == ({"c1": {"s"}}, {"s": {"top"}})
    assert graph.tiers == {"s": 0, "top": 1}


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        pytest.param("SwitchName=s Nodes=c[4-1]", "not a range", id="a-reversed-range"),
        pytest.param("SwitchName=s Nodes=c[1-4", "not a list", id="an-open-bracket"),
        pytest.param("SwitchName=s Nodes=r[1-999]n[1-999]", "200,000", id="too-many-hosts"),
        pytest.param("SwitchName=s Nodes=a\nSwitchName=s Nodes=b", "line 2.*twice", id="twice"),
        pytest.param("SwitchName=s Switches=t", "not defined", id="an-unknown-switch"),
        pytest.param("SwitchName=s Switches=s", "below itself", id="a-loop"),
        pytest.param('BlockName="b Nodes=a"', "one quote", id="quotes-around-two-fields"),
        pytest.param("Include more.conf", "line 1.*more.conf", id="an-include-not-followed"),
    ],
)
def test_slurm_files_that_are_refused(text, hint):
    with pytest.raises(BadInput, match=hint):
        parse_topology_conf(text.encode(), "f")


@pytest.mark.parametrize(
    ("labels", "path"),
    [
        pytest.param({AWS + "1": "c", AWS + "2": "b", AWS + "3": "a"}, ("a", "b", "c"), id="aws"),
        pytest.param({GCP + "block": "b"}, ("", "b"), id="a-missing-layer-keeps-its-place"),
        pytest.param({"topology.kubernetes.io/zone": "z"}, (), id="a-zone-is-no-path"),
    ],
)
def test_cloud_paths(labels, path):
    assert cloud_path(labels) == path


@pytest.mark.parametrize(
    ("heard", "vendor", "pattern", "switches", "faults"),
    [
        pytest.param([MANAGEMENT], "8086", None, ["mgmt"], 0, id="without-rdma-all-count"),
        pytest.param([MANAGEMENT], "15b3", None, [], 1, id="rdma-on-pci-and-only-management"),
        pytest.param([MANAGEMENT, RAIL], "15b3", "^eno", ["mgmt"], 0, id="the-pattern-overrides"),
        pytest.param([STATION, RAIL], "15b3", None, ["leaf"], 0, id="a-bridge-beats-a-station"),
        pytest.param([RAIL, RAIL | {"chassis_id": "x"}], "15b3", None, [], 1, id="two-bridges"),
    ],
)
def test_the_neighbours_that_count(heard, vendor, pattern, switches, faults):
    facts = Facts({"network.lldp": instances(*heard), "pci.device": instances({"vendor": vendor})})
    config = Config(fabric_interfaces=pattern and compile_pattern(pattern))
    neighbours, problems = fabric_neighbours(facts, config)
    assert ([one["chassis_id"] for one in neighbours], len(problems)) == (switches, faults)


@pytest.mark.parametrize(
    ("heard", "pattern"),
    [
        pytest.param([("0a:01", "")], "0a-01", id="a-nameless-switch-goes-by-its-chassis"),
        pytest.param([("0a:01", "a"), ("0a:01", "a"), ("0a:01", "b")], "a", id="being-renamed"),
        pytest.param([("0a:01", "a"), ("0a:02", "a")], "a-[0-9a-f]+", id="two-with-one-name"),
    ],
)
def test_the_names_of_switches(heard, pattern):
    names = name_switches([{"chassis_id": chassis, "system_name": name}] for chassis, name in heard)
    legal, _ = names["0a:01"]
    assert re.fullmatch(pattern, legal)


def test_names_that_cleaning_would_join_stay_apart():
    assert len({as_name(text) for text in ("leaf_1", "leaf 1", "leaf/1")}) == 3
