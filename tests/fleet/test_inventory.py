"""`inventory`, through a real master."""

import csv
import io

import pytest
import yaml

from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.model import Feature, ok
from nodefacts_core.kube.selectors import parse_selector_text
from nodefacts_fakes.hardware.fleet_facts import personalised
from tests.support.common import cli, eventually, refused
from tests.support.wire import facts_of, instances

HOSTILE = '=HYPERLINK("x"),\x1b[2J\n"é"'


def test_nodes_gpus_and_nics_in_every_format(cluster, kube):
    master = cluster.master()
    heard = instances({"interface": "roce1", "chassis_id": "aa", "system_name": "leaf-7"})
    fleet = {
        "amd": facts_of("mi300x", network_lldp=heard),
        "lost": facts_of("h100-lost"),
        "mig": facts_of("a100-mig"),
        "odd": facts_of("cpu", system_dmiid=ok(Feature(attributes={"product_name": HOSTILE}))),
    }
    for name in (*fleet, "silent"):
        kube.add_node(name, {"pool": name})
    eventually(lambda: len(master.status()) == 5)
    for name, facts in fleet.items():
        master.report(name, facts)
    master.settle(*fleet)

    def text(*arguments):
        return cli("inventory", *arguments, "--master", master.query).stdout

    gpus = master.ask("inventory", "gpus")
    assert [gpu["node"] for gpu in gpus] == ["amd"] * 8 + ["lost"] * 8 + ["mig"] * 2 + ["silent"]
    assert gpus[-1]["report"] == "none"
    assert gpus[9] == gpus[9] | {
        "vendor": "nvidia",
        "index": "1",
        "model": "NVIDIA H100 80GB HBM3",
        "pci_address": "0000:11:00.0",
        "vbios": "96.00.74.00.01",
        "driver": "570.86.15",
        "memory_mib": "81559",
        "mig": "off",
        "numa_node": "0",
        "health": "ok",
        "nic": "mlx5_1",
        "nic_distance": "PIX",
    }
    assert gpus[9]["uuid"].startswith("GPU-")
    assert gpus[9]["serial"].isdecimal()
    assert (gpus[11]["pci_address"], gpus[11]["health"]) == ("0000:13:00.0", "fail")
    assert (gpus[0]["model"], gpus[0]["mig"], gpus[0]["driver"]) == (
        "AMD Instinct MI300X OAM",
        "SPX",
        "6.10.5",
    )
    assert " x " in gpus[16]["mig"]

    nics = master.ask(
        "inventory", "nics", "-l", "pool in (amd)", "--columns=name,firmware,rate-gbps,switch"
    )
    assert nics[1] == {
        "name": "mlx5_1",
        "firmware": "28.43.1014",
        "rate_gbps": "400",
        "switch": "leaf-7",
    }
    assert [nic["name"] for nic in nics[8:]] == ["eth0"]

    nodes = master.ask("inventory")
    assert [(node["gpus"], node["gpu_health"]) for node in nodes] == [
        ("8", "ok"),
        ("8", "degraded"),
        ("2", "ok"),
        ("0", ""),
        ("", ""),
    ]
    assert nodes[3]["machine"] == HOSTILE
    escaped = r'=HYPERLINK("x"),\x1b[2J\n"é"'
    nodes[3]["machine"] = escaped
    assert yaml.safe_load(text("-oyaml")) == nodes
    assert escaped in text()
    assert text().endswith("(not reported)\n")
    nodes[3]["machine"] = f"'{escaped}"
    assert list(csv.DictReader(io.StringIO(text("-ocsv")))) == nodes
    assert "'pool=none'" in refused("inventory", "-lpool=none", "--master", master.query, status=1)
    assert "did you mean vbios?" in refused("inventory", "gpus", "--columns=vbois")
    assert "GPU0" in cli("affinity", "amd", "--master", master.query).stdout


def test_serial_numbers_cost_one_section_for_each_node(cluster, kube):
    master, counts = cluster.master(), []
    for name in ("a", "b", "c"):
        facts = personalised(facts_of("h100-rdma"), name)
        kube.add_node(name)
        eventually(lambda name=name: name in master.status())
        master.report(name, facts)
        counts.append(master.metric("sections"))
    # Its name, its boot, its pods' interfaces, and the identities of its GPUs.
    assert counts[2] - counts[1] == 4


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("", True),
        ("a=1", True),
        ("a==1, example.com/b", True),
        ("a!=1", False),
        ("c!=1", True),
        ("a in (2, 1),!c", True),
        ("a notin (1)", False),
        ("example.com/b=", True),
        ("!a", False),
    ],
)
def test_a_selector(text, matches):
    assert parse_selector_text(text).matches({"a": "1", "example.com/b": ""}) == matches


@pytest.mark.parametrize("text", ["a=1,", "a in 1", "a:1", "=1", "a=" + "x" * 5000])
def test_a_bad_selector(text):
    with pytest.raises(BadInput, match="not a label selector"):
        parse_selector_text(text)
