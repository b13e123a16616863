"""The key `expect`: making it from a machine, reading it, and what it makes of odd machines."""

import pytest
import yaml

from nodefacts_core.config.cluster import parse_config
from nodefacts_core.fleet.cliques import Tray, strays_among
from nodefacts_core.fleet.headcount import headcount
from nodefacts_core.health.comparing import compare
from nodefacts_core.health.equipment import Equipment, FittedGpu, FittedPort, Presence
from nodefacts_core.health.expectation import Expectations
from tests.support.common import cli, cli_json, refused
from tests.support.recorded import H100, H200

SOUND = ("t4", "a100", "a100-mig", "h100-rdma", "gb200-rdma", "mixed", "mi300x", "gaudi", "cpu")
NOTHING = Equipment(*[None] * len(Equipment._fields))


def entries(text):
    return parse_config([("file", f"expect: [{text}]".encode())])[0].expectations


@pytest.mark.parametrize(
    "machine",
    [*(f"--fake={name}" for name in SOUND), *(f"--root={p}/snapshot.tar.gz" for p in (H100, H200))],
    ids=[*SOUND, "real-h100", "real-h200"],
)
def test_a_machine_meets_its_own_expectation_and_another_does_not(machine, file):
    text = cli("expect", machine, "-l", "").stdout
    # A reader that types its values, as Helm does, finds the same.
    assert yaml.safe_load(text) == cli_json("expect", machine, "-l", "")

    def checks(flag):
        (node,) = cli_json("health", flag, "--config", file(text), status=(0, 1))["nodes"]
        return {fault["check"] for fault in node["faults"]}

    assert checks(machine) == set()
    assert checks("--fake=t4" if "gaudi" in machine else "--fake=gaudi") == {"unexpected"}


@pytest.mark.parametrize(
    ("machine", "why"),
    [("h100-lost", "fails the check"), ("no-driver", "its GPUs cannot be read")],
)
def test_a_machine_that_is_not_good(machine, why):
    assert why in refused("expect", f"--fake={machine}", "-l", "a=b", status=1)


def test_the_real_h200_has_no_rdma_card_to_wait_for():
    assert cli("expect", f"--root={H200}/snapshot.tar.gz", "-l", "").stderr == ""


@pytest.mark.parametrize("model", ["Tesla\xa0T4", "Tesla-T4", "tesla t4"])
def test_a_model_as_a_web_page_or_its_label_spells_it(model, file):
    text = cli("expect", "--fake=t4", "-l", "").stdout.replace("Tesla T4", model)
    assert model in text
    assert "No fault." in cli("health", "--fake=t4", "--config", file(text)).stdout


def test_a_selector_that_a_defect_would_change_is_warned_of():
    said = cli("expect", "--fake=t4", "-l", "nvidia.com/gpu.count=1").stderr
    assert "nvidia.com/gpu.count describes the hardware" in said


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("enableTaints: true", "has no entry under the key `expect`"),
        ("expect: {selector: a=b}", "must be a list"),
        ("expect: [{nodes: 3}]", "needs a selector"),
        ("expect: [{selector: {matchLabels: {a: b}}}]", "needs a selector"),
        ("expect: [{selector: 'a b'}]", "is not a label selector"),
        ("expect: [{selector: feature.node.kubernetes.io/gpu-health=ok}]", "would stop matching"),
        ("expect: [{selector: a, gpus: 8}]", "`- count: 8`"),
        ("expect: [{selector: a, gpus: [{model: T4}]}]", "has no count"),
        ("expect: [{selector: a, gpus: [{count: 8, nvlink: 18}]}]", "did you mean nvlinks?"),
        ("expect: [{selector: a, gpus: [{count: 8, memoryMiB: 80GB}]}]", "use a whole number"),
        ("expect: [{selector: a, gpus: [{count: 72}]}]", "the number that one node has"),
        ("expect: [{selector: a, disks: {sata: 2}}]", "unknown field 'sata'"),
    ],
)
def test_a_file_that_would_check_less_than_it_seems_to(text, words, file):
    assert words in refused("outliers", "--expect", file(text))


TWO_KINDS = "{count: 2, rate: 400, adapters: [a, b]}, {count: 1, rate: 200, adapters: [c]}"


@pytest.mark.parametrize(
    ("rates", "found"),
    [
        pytest.param({"a": 400, "b": 400, "c": 200, "d": None}, [], id="a-port-with-no-cable"),
        pytest.param({"w": 400, "x": 200, "y": 400}, [], id="other-names"),
        pytest.param({"a": 800, "b": 400, "c": 400, "d": 100}, [], id="more-and-faster"),
        pytest.param({"c": 200, "a": 400, "b": 200}, ["200 Gb/s on b port 1"], id="a-slow-rail"),
        pytest.param(
            {"a": 400, "b": None, "c": 200, "d": None}, ["2 (b port 1 is down)"], id="a-dead-rail"
        ),
        pytest.param({"a": 400, "c": 200}, ["2 (b is missing)"], id="no-adapter"),
        pytest.param(
            {"a": 400, "b": None, "c": 200, "d": 400}, ["3 (b port 1 is down)"], id="a-spare-is-up"
        ),
        pytest.param(
            {"a": None, "b": 100, "c": 200},
            ["2 (a port 1 is down)", "100 Gb/s on b port 1"],
            id="one-dead-and-one-slow",
        ),
    ],
)
def test_ports_of_two_rates(rates, found):
    ports = [FittedPort(n, "1", "", "ACTIVE" if r else "DOWN", r or 10) for n, r in rates.items()]
    (expected,) = entries(f"{{selector: '', ports: [{TWO_KINDS}]}}")
    differences = compare(NOTHING._replace(ports=ports), expected).differences
    assert [str(one).partition(" found ")[2] for one in differences] == found


@pytest.mark.parametrize(
    ("models", "found"),
    [
        ("BAA", []),
        ("AAA", ["GPU model: expected B, and found A on GPU 2"]),
        ("ACB", ["GPU model: expected A, and found C on GPU 1"]),
        ("AB", ["GPUs: expected 3, and found 2"]),
        ("AABB", ["GPUs: expected 3, and found 4"]),
    ],
)
def test_gpus_of_two_kinds(models, found):
    gpus = [FittedGpu(f"GPU {n}", "", Presence.SEEN, model) for n, model in enumerate(models)]
    (expected,) = entries("{selector: '', gpus: [{count: 2, model: A}, {count: 1, model: B}]}")
    assert list(map(str, compare(NOTHING._replace(gpus=gpus), expected).differences)) == found


@pytest.mark.parametrize(
    ("trays", "strays"),
    [
        pytest.param({"A.1": 18, "B.1": 18, "C.1": 17}, [], id="racks"),
        pytest.param({"A.1": 9, "A.2": 9}, [], id="a-rack-in-two-halves"),
        pytest.param({"A.1": 14, "A.2": 4}, [], id="a-small-partition"),
        pytest.param({"A.1": 18, "B.1": 1}, [], id="the-first-tray-of-the-next-rack"),
        pytest.param({"A.1": 16, "B.1": 2}, [], id="parts-of-two-racks"),
        pytest.param({f"{n}.1": 1 for n in range(8)}, [], id="each-its-own-domain"),
        pytest.param({"A.1": 9, "B.1": 6, "C.1": 5, "D.1": 1}, [], id="parts-of-a-clouds-racks"),
        pytest.param({"A.1": 16, "A.2": 1, "A.3": 1}, ["A.2", "A.3"], id="two-strays"),
        pytest.param({"A.1": 18, "B.1": 17, "C.1": 1}, ["C.1"], id="a-lone-tray-and-a-gap"),
        pytest.param({"A.1 r1": 17, "B.1 r1": 1, "B.1 r2": 18}, ["B.1"], id="in-the-next-racks"),
    ],
)
def test_cliques(trays, strays):
    listed = [text.partition(" ") for text, number in trays.items() for _ in range(number)]
    made = [Tray(str(n), rack, clique, 4, ()) for n, (clique, _, rack) in enumerate(listed)]
    assert [one.clique for one in strays_among(made)] == strays


@pytest.mark.parametrize(
    ("names", "skipped"),
    [
        ("n08 n09 n11", ["n10"]),
        ("n8.a n10.a n11.a", ["n9.a"]),
        ("n1 n2 n3", []),
        ("ip-10-0-7 ip-10-0-90 ip-10-0-201", []),
        ("a1 b3 b4", []),
    ],
)
def test_the_name_of_a_missing_node(names, skipped):
    expectations = Expectations(entries("{selector: 'rack in (a,b),!spare', nodes: 4}"))
    labels = {name: {"rack": "a"} for name in names.split()} | {"x": {"rack": "a", "spare": ""}}
    (group,) = headcount(expectations, labels)
    assert (group["nodes"], group["skippedNames"]) == (3, skipped)
