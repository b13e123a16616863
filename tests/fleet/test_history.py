"""A Node's history: its causes, its cost and its bound."""

import random

import pytest
from msgspec.structs import replace

from nodefacts_core.facts.model import Feature, ok
from nodefacts_core.node.history import ValueChange, Why, new_entry, read_history, write_history
from nodefacts_core.node.outputs import Kind, OutputKey
from tests.support.common import OURS, F, N, eventually, match, refused
from tests.support.wire import facts_of, without_its_gpus

DRIVER, SIZE = N + "cuda.driver-version.full", "example.com/size"


def rule(value):
    return {
        "name": "size",
        "labels": {SIZE: value},
        "matchFeatures": match("gpu.device", name="Exists"),
    }


def story(cluster, *arguments):
    entries = cluster.cli_json("history", *arguments)["entries"]
    return [
        (
            entry["cause"],
            entry["by"],
            {one["key"]: (one["before"], one["after"]) for one in entry["changes"]},
        )
        for entry in entries
    ]


def test_a_driver_upgrade_a_rule_edit_and_a_hand_edit(cluster, kube):
    cluster.rule("sizes", rule("small"))
    master, (name,) = cluster.fleet(1, "h100")
    facts = facts_of("h100")
    facts["gpu.driver"] = ok(Feature(attributes={"version": "580.95.05", "cuda_version": "13.0"}))
    master.report(name, facts)
    kube.wait_for(name, {DRIVER: "580.95.05"})
    cluster.rule("sizes", rule("large"))
    kube.wait_for(name, {SIZE: "large"})
    kube.label(name, {N + "gpu.family": "mine"})
    kube.wait_for(name, {N + "gpu.family": "hopper"})
    master.configure({"sources": {"kernel": {"configOpts": ["NUMA", "NO_HZ", "NO_HZ_IDLE"]}}})
    kube.wait_for(name, {F + "kernel-config.NUMA": "true"})
    master.kill()

    first, upgrade, *rest = story(cluster, name)
    assert first == ("first report", "", {})
    assert (upgrade[0], upgrade[2][DRIVER]) == ("facts", ("570.86.15", "580.95.05"))
    assert rest == [
        ("rule edit", "sizes/size", {SIZE: ("small", "large")}),
        ("hand edit", "", {N + "gpu.family": ("mine", "hopper")}),
        ("configuration", "", {F + "kernel-config.NUMA": (None, "true")}),
    ]
    assert len(cluster.node_writes()) == 5
    assert story(cluster, name, "size") == rest[:1]
    said = cluster.cli("history", name).stdout
    assert "a rule was edited (sizes/size)\n  example.com/size  small -> large" in said
    assert "No change of gpu.count" in cluster.cli("history", name, "gpu.count").stdout
    assert "did you mean n00?" in refused("history", "n0", cluster.kubeconfig)

    # A new master can tell these two from what the Node records.
    kube.label(name, {SIZE: "tiny", N + "gpu.family": None})
    master.restart().report(name, facts)
    kube.wait_for(name, {SIZE: "large"})
    assert story(cluster, name)[-1] == (
        "hand edit",
        "",
        {SIZE: ("tiny", "large"), N + "gpu.family": (None, "hopper")},
    )


def test_an_approval_and_an_accept(cluster, kube):
    master, names = cluster.fleet(3, "t4")
    for name in names:
        master.report(name, without_its_gpus("t4"))
        eventually(lambda name=name: name in kube.held() or F + "gpu-pci" not in kube.labels(name))
    cluster.cli("approve")
    kube.wait_for(names[-1], {F + "gpu-pci": None})
    assert story(cluster, names[-1], "gpu-pci")[-1] == (
        "approval",
        "",
        {F + "gpu-pci": ("true", None)},
    )
    cluster.cli("accept", names[-1])
    kube.wait_for(names[-1], {F + "gpu-health": None})
    assert story(cluster, names[-1], "gpu-health")[-1][0] == "accept"


def test_a_record_that_was_edited_into_nonsense(cluster, kube):
    kube.add_node("n", annotations={OURS + "history": '[{"t": "never"}]'})
    assert "has no history" in cluster.cli("history", "n").stdout


def test_a_thousand_changes_stay_within_the_bound():
    rng, record = random.Random(0), None
    for time in range(1000):
        changes = {
            OutputKey(
                rng.choice(list(Kind)), f"example.com/{'k' * rng.randint(1, 63)}{number}"
            ): ValueChange(None, rng.choice('é"\x00x') * rng.randint(0, 1024))
            for number in range(rng.choice((1, 1, 3, 200)))
        }
        entry = new_entry(time, Why.FACTS, rng.choice(("", "r" * 500, "\x01" * 500)), changes)
        record = write_history([*read_history(record), entry])
        assert len(record.encode()) <= 2048
        assert replace(read_history(record)[-1], repeats=0) == entry
        assert len(entry.changes) + entry.more == len(changes)


def test_repeats_of_one_key_are_counted(cluster, kube):
    master, (name,) = cluster.fleet(1)
    for number in range(7):
        master.report(name, facts_of("t4", local={"counter": str(number)}))
        kube.wait_for(name, {F + "counter": str(number)})
    first, *changes = cluster.cli_json("history", name)["entries"]
    assert first["cause"] == "first report"
    assert [one["repeats"] for one in changes] == [2, 0, 0, 0, 0]
    assert changes[-1]["changes"][0]["after"] == "6"
    assert "after 2 changes like it" in cluster.cli("history", name).stdout


def after(record, time, *keys, why=Why.FACTS):
    changes = {
        OutputKey(Kind.LABEL, f"{F}{key}"): ValueChange(str(time - 1), str(time)) for key in keys
    }
    return write_history([*read_history(record), new_entry(time, why, "features.d", changes)])


@pytest.mark.parametrize(
    "choose",
    [
        pytest.param(lambda _: ["counter"], id="one-key"),
        pytest.param(lambda rng: rng.sample("abcdefgh", rng.randint(1, 3)), id="some-of-eight"),
        pytest.param(lambda _: [f"key-{number}" for number in range(60)], id="a-whole-file"),
    ],
)
def test_restless_keys_push_nothing_out(choose):
    rng, record = random.Random(0), None
    for time in range(5):
        record = after(record, time, f"earlier-{time}", why=Why.RULE)
    earlier = read_history(record)
    for time in range(5, 305):
        record = after(record, time, *choose(rng))
    assert read_history(record)[:5] == earlier
    assert sum(1 + entry.repeats for entry in read_history(record)[5:]) == 300


def test_a_fault_and_its_repair_both_stay_in_a_full_history():
    record = None
    for time in range(50):
        record = after(record, time, f"key-{time}")
    record = after(after(record, 50, "gpu-health"), 51, "gpu-health")
    assert [entry.time for entry in read_history(record)[-3:]] == [49, 50, 51]
