"""Health from the command line, with no cluster."""

import pytest

from tests.support.common import (
    OURS,
    F,
    cli,
    cli_json,
    labels_of,
    match,
    problems_in,
    refused,
    rule_manifest,
)
from tests.support.health import GPU, PORT, xid


def test_faults_are_listed_by_device_with_the_next_step():
    said = cli("health", "--fake=h100-worn", status=1).stdout
    assert "h100-worn: GPUs degraded, RDMA ok, remedy: replace" in said
    assert "gpu 0000:11:00.0  fail  a bad row of memory could not be remapped" in said
    assert "Next: drain the node and have the GPU replaced." in said
    assert "nic 0000:1e:00.0  warn  its PCIe link is x8, and could be x16" in said
    assert "No fault." in cli("health", "--fake=h100-rdma").stdout


@pytest.mark.parametrize("machine", ["h100-lost", "h100-worn"])
@pytest.mark.parametrize("name", ["host.tar.gz", "host"])
def test_a_snapshot_replays_its_faults(machine, name, tmp_path):
    cli("snapshot", tmp_path / name, f"--fake={machine}")
    (live,) = cli_json("health", f"--fake={machine}", status=1)["nodes"]
    (replayed,) = cli_json("health", "--root", tmp_path / name, status=1)["nodes"]
    assert replayed == live | {"name": str(tmp_path / name)}
    assert labels_of("--root", tmp_path / name) == labels_of(f"--fake={machine}")


def test_a_snapshot_with_the_baseline_replays_missing_hardware(rig, tmp_path):
    rig.write(f"{PORT}/state", "1: DOWN")
    flags = (tmp_path / "host", *rig.machine.flags)
    assert "names no hardware" in refused("snapshot", *flags, "--baseline=8 GPUs")
    cli("snapshot", *flags, "--baseline", rig.node.annotations[OURS + "baseline"])
    assert labels_of("--root", tmp_path / "host")[F + "rdma-health"] == "degraded"


def test_a_snapshot_holds_only_the_drivers_errors_and_names_nobody(rig, tmp_path):
    rig.log("audit: alice logged in", "NVRM: GPU Board Serial Number: 1652323")
    rig.log(*[xid(79, "pid=77, name=secret, project, GPU has fallen off the bus")] * 100)
    cli("snapshot", tmp_path / "host", *rig.machine.flags)
    (record,) = (tmp_path / "host/dev/kmsg").read_text().splitlines()
    assert record == "4,0,0,-;NVRM: Xid (PCI:0000:13:00): 79, GPU has fallen off the bus"


def test_the_kernels_text_stays_text(rig):
    rig.log(xid(79, "\x1b[31mred [bold]"))
    assert r"\x1b[31mred [bold]" in cli("health", *rig.machine.flags, status=1).stdout


def test_a_gpus_file_as_people_write_it(rig, file):
    device = "{name: L4, throttle_reasons: 0x44, remapped_rows: {pending: true}}"
    gpus = file(f"nvml: {{devices: [{device}]}}")
    root = file("ID=x", "root/etc/os-release").parents[1]
    assert labels_of("--root", root, "--gpus", gpus)[F + "gpu-remedy"] == "reset"
    typo = file("nvml: {devices: [{name: L4, remapped_rows: {pendng: true}}]}", "typo")
    assert "pendng" in refused("labels", "--root", root, "--gpus", typo)


def test_rules_see_faults_and_are_told_of_misspellings(file):
    def view(status=0, **expressions):
        rule = {"name": "r", "matchFeatures": match("health.fault", **expressions)}
        rules = file(rule_manifest("r", rule | {"labels": {"example.com/hit": "true"}}))
        return cli_json("labels", "--fake=h100-lost", "--rules", rules, status=status)

    assert "example.com/hit" in view(device=[GPU], check=["xid"], remedy=["reboot"])["labels"]
    assert "example.com/hit" not in view(component=["nic"])["labels"]
    assert "did you mean fail?" in problems_in(view(status=1, level=["failed"]))
    facts = cli_json("facts", "health.fault", "--fake=h100-lost")
    assert len(facts["instances"]["health.fault"]["elements"]) == 2


@pytest.mark.parametrize(
    ("health", "said"),
    [
        ("{disabledChecks: [pcie-widht]}", "did you mean pcie-width?"),
        ("{xids: {Xid94: warn}}", "give its number"),
        ("{xids: {94: fatal}}", "use one of ignore, warn, fail"),
        ("{gpuCondition: Ready}", "Kubernetes itself writes Ready"),
        ("{gpuCondition: GPU Healthy}", "such as GPUHealthy"),
        ("{gpuCondition: RDMAHealthy}", "are the same"),
    ],
)
def test_a_bad_configuration(file, health, said):
    assert said in refused("health", "--fake=t4", "--config", file(f"health: {health}"))
