"""Fabrics as sites cable them: what is not the compute fabric moves no compute node."""

import random

import pytest

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.facts.model import Facts
from nodefacts_core.topology.grouping import NodeInputs
from nodefacts_core.topology.locate import locate
from nodefacts_core.topology.sources.files import Wiring
from nodefacts_core.topology.sources.ibnetdiscover import parse_ibnetdiscover
from nodefacts_fakes.hardware.fabric import fat_tree
from nodefacts_master.policy.files import wiring_files
from tests.support.common import CASES

FABRICS = CASES / "fabrics"


def located(names, wiring=Wiring(), config="", labels=None):  # noqa: B008
    nodes = {name: NodeInputs(Facts(), labels=labels or {}) for name in names}
    return locate(nodes, wiring, parse_config([("c", config.encode())])[0], {})[0]


def outcome(names, records, config=""):
    dump = parse_ibnetdiscover("".join(records).encode(), "dump")
    found = located(names, Wiring(infiniband=dump), config)
    return {name: (position.path, position.faults) for name, position in found.items()}


def some_of(rng, switches):
    return rng.sample(switches, rng.randint(1, min(len(switches), 2)))


def add_management(fabric, rng, top):
    for number in range(rng.randint(1, 2)):
        tier = rng.choice(["spine", top])
        fabric.plug(f"ufm{number}", some_of(rng, fabric.switches(tier)))


def add_a_login_node_on_a_leaf(fabric, rng, top):
    fabric.plug("login", [rng.choice(fabric.switches("leaf"))])


def add_storage_servers_on_the_top(fabric, rng, top):
    for number in range(rng.randint(1, 4)):
        fabric.plug(f"oss{number}", some_of(rng, fabric.switches(top)))


def add_a_storage_switch_with_servers(fabric, rng, top):
    fabric.join(["servers"], fabric.switches(top))
    for number in range(rng.randint(1, 4)):
        fabric.plug(f"mds{number}", ["servers"])


def add_a_storage_switch_that_all_share(fabric, rng, top):
    shared = [f"storage{number}" for number in range(rng.randint(1, 2))]
    fabric.join(shared, rng.choice([[], fabric.switches(top)]))
    for host in [*(name for name in fabric.hosts if name.startswith("gpu")), "nas"]:
        fabric.plug(host, shared)


def add_a_storage_fabric_of_its_own(fabric, rng, top):
    for host in fabric.hosts:
        rack = f"store-{host.rpartition('-')[0]}"
        if rack not in fabric.peers:
            fabric.join([rack], ["store"])
        fabric.plug(host, [rack])


ADDITIONS = (
    add_management,
    add_a_login_node_on_a_leaf,
    add_storage_servers_on_the_top,
    add_a_storage_switch_with_servers,
    add_a_storage_switch_that_all_share,
)


@pytest.mark.parametrize("tiers", [2, 3])
def test_other_hosts_and_the_order_of_the_dump_move_no_compute_node(tiers):
    for seed in range(150):
        rng = random.Random(seed)
        shape = {
            "pods": 1 if tiers == 2 else rng.randint(2, 3),
            "units": rng.randint(2, 3),
            "hosts": rng.randint(3, 8),
            "rails": rng.choice([1, 2, 4, 8]),
            "spines": rng.randint(1, 4),
            "cores": 0 if tiers == 2 else rng.randint(1, 2),
            "planes": rng.random() < 0.5,
        }
        fabric = fat_tree(**shape)
        right = {}
        for name in fabric.hosts:
            _, pod, unit, _ = name.split("-")
            right[name] = ((f"{pod}-{unit}-leaf0", f"{pod}-spine0", "core0-0")[:tiers], ())
        assert outcome(right, fabric.records()) == right, (seed, shape)
        added = rng.sample(ADDITIONS, rng.randint(1, len(ADDITIONS)))
        for add in added:
            add(fabric, rng, "spine" if tiers == 2 else "core")
        records = list(fabric.records())
        rng.shuffle(records)
        assert outcome(right, records) == right, (seed, shape, [add.__name__ for add in added])


def add_storage_for_odd_and_even_hosts(fabric, rng, top):
    fabric.join(["even", "odd"], fabric.switches(top))
    for name in list(fabric.hosts):
        fabric.plug(name, ["odd" if int(name[-1]) % 2 else "even"])


@pytest.mark.parametrize("rails", [1, 2, 4])
@pytest.mark.parametrize(
    "add", [add_a_storage_fabric_of_its_own, add_storage_for_odd_and_even_hosts]
)
def test_other_ways_of_cabling_storage(add, rails):
    fabric = fat_tree(pods=2, units=2, hosts=8, rails=rails, spines=2, cores=2)
    right = outcome(fabric.hosts, fabric.records())
    add(fabric, None, "core")
    assert outcome(right, fabric.records()) == right


@pytest.mark.parametrize("peer", ["p1-u0-leaf0", "p1-spine0", "core0-1"])
def test_a_stray_cable_between_switches_is_reported_and_moves_nobody(peer):
    fabric = fat_tree(pods=2, units=2, hosts=4, rails=4, spines=2, cores=2)
    right = outcome(fabric.hosts, fabric.records())
    fabric.join(["p0-u0-leaf1"], [peer])
    found = outcome(right, fabric.records())
    assert [path for path, _ in found.values()] == [path for path, _ in right.values()]
    assert f"its leaf p0-u0-leaf1 is cabled to {peer}" in str(found["gpu-p0-u0-0"])


@pytest.mark.parametrize(
    "config", ["topology: {ignoreSwitches: aux}", "topology: {ignoreAdapters: mlx5_1}"]
)
def test_a_setting_leaves_out_what_the_structure_cannot_tell(config):
    fabric = fat_tree(pods=1, units=2, hosts=3, rails=1, spines=1)
    names = list(fabric.hosts)
    right = outcome(names, fabric.records())
    for name in names:
        fabric.plug(name, [f"aux{name[-1]}"])
    assert outcome(names, fabric.records()) != right
    assert outcome(names, fabric.records(), config) == right


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("ufm-on-spines.txt", {"h-01": "leaf0 spine0", "h-04": "leaf1 spine0", "ufm01": ""}),
        ("storage-leaf.txt", {"n0": "leaf1 spine", "n2": "leaf1 spine", "n5": "leaf2 spine"}),
        ("no-topology.conf", {"h-01": "su1 top", "h-17": "", "h-63": ""}),
        ("empty-switch.conf", {"h-16": "su1 top"}),
        ("block.conf", {"gb-18": "[rack1]", "gb-19": "[rack2]"}),
        ("topology.yaml", {"h-01": "su1 top", "h-17": "su2 top", "gb-36": "[rack2]"}),
    ],
)
def test_the_cases(file, expected):
    dump, slurm = (FABRICS / file, None) if file.endswith(".txt") else (None, FABRICS / file)
    found = located(expected, wiring_files(None, dump, slurm).value)
    shown = {
        name: " ".join(position.path) + (f"[{position.block}]" if position.block else "")
        for name, position in found.items()
    }
    assert shown == expected
    assert not any(position.faults for position in found.values())


def aws(*names):
    return {f"topology.k8s.aws/network-node-layer-{n}": name for n, name in enumerate(names, 1)}


def oci(*names):
    keys = ("local_block_id", "network_block_id", "hpc_island_id")
    return {f"oci.oraclecloud.com/rdma.{key}": name for key, name in zip(keys, names, strict=True)}


@pytest.mark.parametrize(
    ("labels", "path"),
    [
        pytest.param(aws("a", "b", "c"), ("c", "b", "a"), id="aws"),
        pytest.param(aws("a", "b", "c", "d"), ("d", "c", "b", "a"), id="aws-with-four-layers"),
        pytest.param(oci("l", "n", "i"), ("l", "n", "i"), id="oci"),
        pytest.param(oci(*["no-imds-data"] * 3), (), id="a-placeholder"),
    ],
)
def test_cloud_labels(labels, path):
    found = located(["n"], config="topology: {cloudLabels: true}", labels=labels)
    assert found["n"].path == path
