"""Changes of MIG, partitions and drivers that are stuck, and following a rollout."""

import pytest

from tests.support.common import F, N, eventually
from tests.support.wire import facts_of
from tests.support.workloads import A100, PRODUCT

PARTITION = "amd.com/gpu.compute-memory-partition"
STUCK = ("mig-", "partitions-", "driver-upgrade-", "mode-change-", "operands-")


def stuck(cluster):
    """Gives the findings of `check` that are about a change, by their node."""
    findings = cluster.cli_json("check", status=(0, 1))["findings"]
    found = [one for one in findings if one["code"].startswith(STUCK)]
    assert len({one["node"] for one in found}) == len(found), found
    return {one["node"]: one for one in found}


def start(cluster, machine, **config):
    master = cluster.master(config=config)
    cluster.kube.add_node(machine.name)
    cluster.agent(master, machine.name, *machine.flags)
    master.settle(machine.name)
    return master


# The GPU Operator's labels, the finding and its severity, and words of its next step.
OPERATOR_STATES = {
    "mig-failed": (
        {"mig.config": "all-1g.5gb", "mig.config.state": "failed"},
        ("mig-change-failed", "error", "nvidia-mig-manager"),
    ),
    "mig-pending": (
        {"mig.config.state": "pending", "gpu.deploy.device-plugin": "paused-for-mig-change"},
        ("mig-change-pending", "warning", "reboot"),
    ),
    "upgrade-failed": (
        {"gpu-driver-upgrade-state": "upgrade-failed"},
        ("driver-upgrade-failed", "error", "upgrade-required"),
    ),
    "upgrade-draining": (
        {"gpu-driver-upgrade-state": "drain-required"},
        ("driver-upgrade-unfinished", "warning", "draining"),
    ),
    "vgpu-failed": (
        {"vgpu.config.state": "failed"},
        ("mode-change-failed", "error", "vGPU device manager"),
    ),
    "left-paused": (
        {"mig.config.state": "success", "gpu.deploy.device-plugin": "paused-for-mig-change"},
        ("operands-paused", "warning", "set those labels to true"),
    ),
    "done": ({"mig.config.state": "success", "gpu-driver-upgrade-state": "upgrade-done"}, None),
    "in-line": ({"gpu-driver-upgrade-state": "upgrade-required"}, None),
}


def test_the_operators_stuck_changes_are_findings_with_a_next_step(cluster, kube):
    master = cluster.master()
    for name, (labels, _) in OPERATOR_STATES.items():
        kube.add_node(name, {N + key: value for key, value in labels.items()}, gpus=4)
        master.report(name, facts_of("a100"))
        kube.wait_for(name, {PRODUCT: A100})

    found = stuck(cluster)

    expected = {name: finding for name, (_, finding) in OPERATOR_STATES.items() if finding}
    assert found.keys() == expected.keys()
    lines = {line["name"]: line for line in master.ask("status", cluster.kubeconfig)["nodes"]}
    for name, (code, severity, step) in expected.items():
        assert (found[name]["code"], found[name]["severity"]) == (code, severity)
        assert step in found[name]["remedy"]
        assert code in lines[name]["findings"]
    assert "all-1g.5gb" in found["mig-failed"]["message"]


def test_a_mig_mode_that_waits_for_a_reset_is_a_finding_until_then(cluster, kube, box):
    machine = box("a100")
    master = start(cluster, machine)
    assert stuck(cluster) == {}

    with machine.nvml() as nvml:
        nvml["devices"][1]["mig"] = {"current": 0, "pending": 1}
    kube.wait_for("node", {F + "gpu-mig-pending": "true"})

    assert stuck(cluster)["node"]["code"] == "mig-change-pending"
    modes = [row["mig"] for row in master.ask("inventory", "gpus")]
    assert modes == ["off", "off (on is pending)", "off", "off"]

    with machine.nvml() as nvml:
        nvml["devices"][1]["mig"]["pending"] = 0
    eventually(lambda: stuck(cluster) == {})


@pytest.mark.parametrize("strategy", ["none", "single", "mixed"])
def test_mig_without_instances_is_found_under_every_strategy(cluster, kube, box, strategy):
    machine = box("a100-mig")
    with machine.nvml() as nvml:
        nvml["devices"][0]["mig"] = {"current": 1, "pending": 1, "devices": []}

    master = start(cluster, machine, gpu={"migStrategy": strategy})

    kube.wait_for("node", {F + "gpu-mig-empty": "true"})
    findings = cluster.cli_json("check", status=1)["findings"]
    (finding,) = (one for one in findings if one["code"] == "mig-no-instances")
    assert "Create MIG instances" in finding["remedy"]
    assert "GPU 0 has MIG on and no instances" in str(master.status()["node"])


def test_amd_cards_that_differ_are_named_by_check_and_by_explain(cluster, kube, box):
    machine = box("mi300x")
    master = start(cluster, machine)
    kube.wait_for("node", {PARTITION: "spx_nps1"})
    modes = sorted(machine.root.glob("sys/bus/pci/devices/*/current_compute_partition"))
    assert len(modes) == 8

    for path in modes[:4]:
        machine.write(path.relative_to(machine.root), "CPX\n")
    kube.wait_for("node", {PARTITION: None})

    assert "the node's AMD cards differ" in stuck(cluster)["node"]["message"]
    difference = "the cards differ in their partitions (4 in cpx_nps1, 4 in spx_nps1)"
    eventually(lambda: difference in str(master.explain("node", PARTITION)))

    for path in modes[4:]:
        machine.write(path.relative_to(machine.root), "CPX\n")
    kube.wait_for("node", {PARTITION: "cpx_nps1", "amd.com/gpu.partitions-mixed": None})
    assert stuck(cluster) == {}


def test_history_follows_a_rollout_over_the_nodes_of_a_selector(cluster, kube):
    config = {"gpu": {"migStrategy": "single"}}
    master, names = cluster.fleet(4, "a100", labels={"pool": "training"}, config=config)
    first, second, waiting, elsewhere = names
    kube.label(elsewhere, {"pool": "serving"})
    for name in (first, second, elsewhere):
        master.report(name, facts_of("a100-mig"))
        kube.wait_for(name, {PRODUCT: f"{A100}-MIG-3g.20gb"})
    rollout = ("history", "-l", "pool=training", "gpu.product")

    view = cluster.cli_json(*rollout, "--since", "1h")

    (entry,) = (one for one in view["entries"] if one["changes"][0]["before"])
    assert (view["nodes"], entry["nodes"]) == (3, [first, second])
    assert [(one["before"], one["after"]) for one in entry["changes"]] == [
        (A100, f"{A100}-MIG-3g.20gb")
    ]
    assert view["unchanged"] == [waiting]
    text = cluster.cli(*rollout).stdout
    assert f"2 nodes: {first}, {second}" in text
    assert elsewhere not in text
    later = cluster.cli_json(*rollout, "--since", "2999-01-01")
    assert (later["entries"], later["unchanged"]) == ([], [first, second, waiting])
    assert "no node matches" in cluster.cli("history", "-l", "pool=none", status=1).stderr
