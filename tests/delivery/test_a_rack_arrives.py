"""`expect` and `outliers`, through a real master, with the defects planted in a tray's files."""

import re

import pytest
import yaml

from nodefacts_fakes.hardware.fabric import Fabric
from tests.support.common import cli, eventually, refused
from tests.support.defects import (
    DEFECTS,
    as_reported,
    dead_port,
    in_clique,
    of_gpus,
    three_gpus,
    tray,
)
from tests.support.wire import facts_of, without_nvml


def good_node(master, file, name, *flags):
    said = cli("expect", name, "-l", "rack=r12", *flags, "--master", master.query)
    assert said.stderr == ""
    return file(said.stdout, "rack.yaml")


def outliers(master, *flags, status):
    return cli("outliers", *flags, "--master", master.query, status=status).stdout


@pytest.mark.parametrize("size", [18, 4])
def test_each_defect_is_named_and_nothing_else(size, rack, box, file):
    master, names = rack(size)
    expect = ("--expect", good_node(master, file, names[0], f"--nodes={size}"))
    assert f"{size} nodes checked, and all is as expected" in outliers(master, *expect, status=0)
    assert "0 outliers" in outliers(master, status=0)
    for defect, (plant, trait, level, words) in DEFECTS.items():
        master.report("tray-03", as_reported(tray(box, defect, plant)))
        found = master.ask("outliers", *expect, status=1)["outliers"]
        assert [(one["node"], one["trait"], one["level"]) for one in found] == [
            ("tray-03", trait, level)
        ], defect
        row = rf"tray-03 +({level} +)?{trait} +{re.escape(words)}"
        assert re.search(row, outliers(master, *expect, status=1)), defect
        if size == 18:
            found = master.ask("outliers", status=1)["outliers"]
            assert [(one["node"], one["trait"]) for one in found] == [("tray-03", trait)], defect
            assert re.search(row, outliers(master, status=1)), defect


@pytest.mark.parametrize("size", [1, 6])
def test_a_delivery_that_is_all_wrong_alike(size, rack, box, file):
    master, _ = rack(size, three_gpus, of_gpus(ecc=False))
    sample = cli("expect", *tray(box, "sample").flags, "-l", "rack=r12").stdout
    assert "0 outliers" in outliers(master, status=0)
    said = outliers(master, "--expect", file(sample), status=1)
    assert re.search(r"tray-01.* fail +GPUs +3 \(the GPU at 0000:12:00.0 is missing\) +4\n", said)
    assert re.search(r"tray-01.* warn +ECC +off on GPU 0, GPU 1, GPU 2 +on\n", said)
    assert all(said.count(f"tray-0{number}") == 2 for number in range(1, size + 1))
    assert f": 0 as expected, {size} not." in said


def test_a_node_that_never_joins(rack, kube, file):
    master, names = rack(18, skip=[7])
    expect = good_node(master, file, names[0], "--nodes=18")
    missing = "rack=r12 has 17 nodes, and should have 18 (the names skip tray-07)"
    assert missing in outliers(master, "--expect", expect, status=1)
    assert missing in outliers(master, "--expect", expect, "-l", "rack", status=1)

    master.configure(yaml.safe_load(expect.read_text()))
    assert missing in cli("health", "--master", master.query, status=1).stdout
    assert missing in cli("status", "--master", master.query).stdout

    kube.add_node("tray-07", {"rack": "r12"})
    eventually(lambda: "tray-07" in master.status())
    said = outliers(master, "--expect", expect, status=1)
    assert re.search("tray-07 +the agent does not report", said)
    assert "should have" not in said


def test_what_cannot_be_read_does_not_pass(rack, box, file):
    master, names = rack(2)
    expect = good_node(master, file, names[0])
    master.report(names[1], without_nvml(as_reported(tray(box, "blind"))))
    view = master.ask("outliers", "--expect", expect, status=1)
    assert view["outliers"] == []
    assert view["unchecked"] == {
        names[1]: ["GPU model", "GPU memory", "ECC", "NVLinks of a GPU", "NVLink clique", "VBIOS"]
    }
    line = refused("expect", names[1], "-l", "rack=r12", "--master", master.query, status=1)
    assert "cannot serve as the good node, since its GPUs cannot be read" in line
    nowhere = file("expect: [{selector: rack=r13, gpus: [{count: 4}]}]")
    assert "No node matches" in outliers(master, "--expect", nowhere, status=1)


def test_other_nodes_are_left_alone_and_a_later_entry_wins(rack, kube, box, file):
    master, names = rack(3)
    expect = good_node(master, file, names[0])
    kube.add_node("cpu-1")
    master.report("cpu-1", facts_of("cpu"))
    kube.add_node("spare", {"rack": "r12", "spare": "true"})
    master.report("spare", as_reported(tray(box, "spare", dead_port)))
    master.settle("cpu-1", "spare")
    view = master.ask("outliers", "--expect", expect, status=1)
    assert ([one["node"] for one in view["outliers"]], view["uncovered"]) == (["spare"], 1)
    exception = file("expect: [{selector: spare, ports: [{count: 3}]}]", "spare.yaml")
    assert "4 nodes checked" in outliers(
        master, "--expect", expect, "--expect", exception, status=0
    )


def test_swapped_rails_are_found_although_a_map_places_the_nodes(rack, file):
    fabric, leaves = Fabric(), [f"leaf{rail}" for rail in range(4)]
    fabric.join(leaves, ["spine"])
    for number in range(1, 5):
        fabric.plug(f"tray-{number:02}", leaves)
    fabric.hosts["tray-02"][:2] = ["leaf1", "leaf0"]
    dump, placed = file("".join(fabric.records()), "dump"), file("nodes: {'tray-[01-04]': [a]}")
    master, names = rack(4, flags=(f"--ibnetdiscover={dump}", f"--topology-map={placed}"))
    expect = good_node(master, file, names[0])
    eventually(lambda: master.status()["tray-02"]["problems"])
    said = outliers(master, "--expect", expect, status=1)
    assert re.search("tray-02 +swapped rails: mlx5_0 is on leaf1 .* have mlx5_0 on leaf0", said)
    assert "3 as expected, 1 not" in said


def test_half_of_the_trays_in_another_partition(rack, box, file):
    master, names = rack(6)
    expect = good_node(master, file, names[0])
    for name in names[3:]:
        master.report(name, as_reported(tray(box, name, in_clique(number=2))))
    assert "Split in NVLink clique" in outliers(master, status=0)
    found = master.ask("outliers", "--expect", expect, status=1)["outliers"]
    assert [one["node"] for one in found] == names[3:]


def test_a_good_node_that_is_odd_itself_is_said_to_be(rack):
    master, (name,) = rack(1, DEFECTS["slow-port"][0], DEFECTS["odd-vbios"][0])
    said = cli("expect", name, "-l", "rack=r12", "--master", master.query)
    assert "3 at 400 Gb/s InfiniBand, 1 at 200 Gb/s" in said.stderr
    assert "found 97.00.70.00.01 on GPU 2" in said.stderr
    assert 'vbios: "97.00.82.00.0F"' in said.stdout
