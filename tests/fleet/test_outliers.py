"""A simulated fleet of several makes, with seeded oddities."""

import random
from dataclasses import replace

import pytest

from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok
from nodefacts_core.fleet.member import Member
from nodefacts_core.fleet.outliers import Comparison
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.verdicts import Health
from tests.support.common import cli
from tests.support.wire import facts_of, instances, without_nvml


def with_attribute(feature, **values):
    def change(facts):
        return {feature: ok(Feature(attributes={**facts.attributes(feature), **values}))}

    return change


def with_element(feature, index, **values):
    def change(facts):
        listed = list(facts.instances(feature))
        listed[index] = {**listed[index], **values}
        return {feature: ok(replace(facts[feature].feature, instances=listed))}

    return change


def without_last(*features):
    return lambda facts: {name: instances(*facts.instances(name)[:-1]) for name in features}


def with_iommu(facts):
    devices = ({**one, "iommu_group/type": "DMA"} for one in facts.instances("pci.device"))
    return {"pci.device": instances(*devices)}


SHORT = without_last("accelerator.device", "gpu.pci", "gpu.device", "gpu.state")
ODDITIES = [
    ("GPUs", SHORT),
    ("GPUs", without_last("gpu.device")),
    ("NVLinks of a GPU", with_element("gpu.device", 2, nvlink_count="17")),
    ("GPU PCIe width", with_element("health.pci", 1, link_width="8")),
    ("NIC PCIe width", with_element("health.pci", 13, link_width="4")),
    ("active RDMA ports", with_element("network.infiniband", 1, state="DOWN", rate="10")),
    ("active RDMA ports", without_last("network.infiniband", "network.adapter")),
    ("RDMA rate", with_element("network.infiniband", 1, rate="200")),
    ("VBIOS", with_element("gpu.device", 0, vbios="96.00.30.00.01")),
    ("driver", with_attribute("gpu.driver", version="535.1")),
    ("NIC firmware", with_element("network.adapter", 4, firmware="28.39.1002")),
    ("kernel", with_attribute("kernel.version", full="5.4.0")),
    ("BIOS", with_attribute("system.dmiid", bios_version="1.0")),
    ("memory", with_attribute("memory.size", total_gib="1953")),
    ("IOMMU", with_iommu),
]
HARMLESS = [
    with_attribute("memory.size", total_gib="2014"),
    with_element("gpu.device", 0, mig_enabled="true", nvlink_count="0"),
    without_nvml,
    lambda facts: without_nvml(facts, pending=True),
]


def machine(name, *changes):
    facts = facts_of(name)
    for change in (with_attribute("system.dmiid", bios_version="2.1"), *changes):
        facts = Facts(facts | change(facts))
    return facts


def compared(fleet):
    comparison = Comparison()
    for number, facts in enumerate(fleet):
        comparison.add(facts if isinstance(facts, Member) else Member(f"n{number:03}", {}, facts))
    return comparison.view()


@pytest.mark.parametrize("seed", range(3))
def test_each_oddity_is_found_and_nothing_else(seed):
    fleet = [(machine("h100-rdma", change), trait) for trait, change in ODDITIES]
    fleet += [(machine("h100-rdma", change), None) for change in HARMLESS]
    fleet += [(machine("mi300x", with_attribute("amd.driver", version="6.2")), "driver")]
    for name, size in {
        "h100-rdma": 20,
        "mi300x": 7,
        "a100": 6,
        "gaudi": 5,
        "cpu": 9,
        "t4": 2,
    }.items():
        fleet += [(machine(name), None)] * size
    random.Random(seed).shuffle(fleet)
    view = compared(facts for facts, _ in fleet)
    seeded = [(f"n{number:03}", trait) for number, (_, trait) in enumerate(fleet) if trait]
    assert [(one["node"], one["trait"]) for one in view["outliers"]] == seeded
    assert view["splits"] == []
    assert sorted(make["nodes"] for make in view["makes"]) == [2, 5, 6, 8, 9, 39]


@pytest.mark.parametrize(
    ("old", "new", "outliers", "splits"),
    [
        (3, 1, 0, 0),
        (4, 1, 1, 0),
        (3, 2, 0, 1),
        (15, 5, 0, 1),
        (200, 200, 0, 1),
        (900, 100, 0, 1),
        (990, 10, 10, 0),
    ],
)
def test_a_rollout(old, new, outliers, splits):
    upgraded = machine("a100", with_attribute("gpu.driver", version="580.1"))
    view = compared([machine("a100")] * old + [upgraded] * new)
    assert (len(view["outliers"]), len(view["splits"])) == (outliers, splits)


def test_an_odd_node_during_a_rollout_and_nodes_that_all_differ():
    def having(versions):
        return compared(machine("a100", with_attribute("gpu.driver", version=v)) for v in versions)

    view = having(["570"] * 10 + ["580"] * 9 + ["470"])
    assert [(one["value"], one["usual"], one["nodesWithUsual"]) for one in view["outliers"]] == [
        ("470", "570", 10)
    ]
    assert view["splits"][0]["values"] == [
        {"value": "570", "nodes": 10, "names": [f"n{number:03}" for number in range(10)]},
        {"value": "580", "nodes": 9, "names": [f"n{number:03}" for number in range(10, 19)]},
    ]
    assert having(map(str, range(10)))["outliers"] == []


def test_a_node_that_has_lost_its_only_gpu_keeps_its_make():
    bare = Facts(
        machine("t4") | dict.fromkeys(("accelerator.device", "gpu.pci", "gpu.device"), ABSENT)
    )
    had_one = Health(baseline=Baseline({"nvidia": {"0000:10:00.0": 0}}))
    view = compared([*[machine("t4")] * 5, Member("lost", {}, bare, had_one), *[bare] * 5])
    assert [(one["node"], one["value"], one["usual"]) for one in view["outliers"]] == [
        ("lost", "0", "1")
    ]


def test_through_a_master(cluster, kube):
    master, names = cluster.fleet(6, "h100-rdma", labels={"pool": "a"})
    kube.add_node("silent")
    assert "All alike." in cli("outliers", "--master", master.query).stdout
    master.report(names[2], Facts(facts_of("h100-rdma") | SHORT(facts_of("h100-rdma"))))
    said = cli("outliers", "--master", master.query, status=1).stdout
    assert "n02   GPUs        7 (the GPU at 0000:17:00.0 is missing)  8 (5 nodes)" in said
    assert "have not reported: silent" in said
    assert master.ask("outliers", "-l", "pool!=a")["makes"] == []
