"""The master holds nodes against `expect`. A wrong file must not close or destroy a fleet."""

import pytest
import yaml

from nodefacts_core.health.life import State
from tests.support.common import F, cli, eventually
from tests.support.defects import (
    ADAPTERS,
    DEFECTS,
    PCI,
    as_reported,
    dead_port,
    of_gpus,
    three_gpus,
    tray,
    with_files,
    without,
)
from tests.support.health import Rig
from tests.support.kube import FAULTS, NODES
from tests.support.wire import without_nvml

TAINT = "status-taint.cluster-autoscaler.kubernetes.io/hardware-fault"
GOOD = """
health: {conditions: true, taint: true}
expect:
  - selector: ""
    gpus:
      - {count: 4, model: NVIDIA GB200, ecc: true, nvlinks: 18, vbios: 97.00.82.00.0F}
    ports: [{count: 4, rate: 400}]
    nicFirmware: 28.43.1014
"""


def arrived(box, *plants, config=GOOD):
    rig = Rig(tray(box, "node", *plants))
    rig.configure(config)
    return rig


def conditions(rig):
    return {name: (one.status, one.reason) for name, one in rig.desired.conditions.items()}


@pytest.mark.parametrize(
    ("defect", "level", "labels"),
    [
        ("three-gpus", "fail", ("degraded", "inspect", "ok")),
        ("sixteen-nvlinks-on-all", "fail", ("degraded", "inspect", "ok")),
        ("dead-port", "fail", ("ok", None, "degraded")),
        ("missing-adapter", "fail", ("ok", None, "degraded")),
        ("slow-port", "fail", ("ok", None, "degraded")),
        ("odd-vbios", "warn", ("ok", None, "ok")),
        ("odd-nic-firmware", "warn", ("ok", None, "ok")),
        ("ecc-off", "warn", ("ok", None, "ok")),
        ("another-model", "warn", ("ok", None, "ok")),
    ],
)
def test_a_node_that_arrives_so(defect, level, labels, box):
    rig = arrived(box, DEFECTS[defect][0])
    rig.poll()
    # It is not `ok` even for the one reading that a shortfall waits for.
    assert all(now in (None, later) for now, later in zip(rig.labels, labels, strict=True))
    assert rig.poll() == {("unexpected", level)}
    assert rig.labels == labels
    assert "False" not in {status for status, _ in conditions(rig).values()}
    assert bool(rig.node.taints) is (level == "fail")
    rig.poll(3)
    assert not rig.plan

    rig.configure("health: {taint: true}")
    assert (rig.poll(), rig.labels, list(rig.node.taints)) == (set(), ("ok", None, "ok"), [])


def test_a_sound_node_has_no_fault_and_is_not_written_again(box):
    rig = arrived(box)
    assert (rig.poll(2), rig.labels, bool(rig.plan)) == (set(), ("ok", None, "ok"), False)


def test_a_real_fault_beside_it_still_turns_the_condition_false(box):
    rig = arrived(box, three_gpus)
    rig.poll()
    assert conditions(rig)["GPUHealthy"] == ("Unknown", "Unexpected")
    rig.nvml["devices"][0]["remapped_rows"] = {"failure": True}
    rig.poll()
    assert conditions(rig)["GPUHealthy"] == ("False", "RemapFailure")


def test_what_a_node_has_had_is_left_to_the_baseline(box):
    rig = arrived(box)
    rig.poll()
    dead_port(rig.machine)
    assert rig.poll(3) == set()
    rig.remove(f"{PCI}/0000:12:00.0")
    del rig.nvml["devices"][2]
    assert rig.poll(3) == {("port-down", "fail"), ("gpu-missing", "fail")}
    rig.accept()
    assert (rig.poll(2), rig.labels[::2]) == ({("unexpected", "fail")}, ("degraded", "degraded"))


def test_links_and_ports_get_their_time_to_train_after_a_boot(box):
    rig = arrived(box, dead_port, of_gpus(nvlinks=0), with_files({"proc/uptime": "30.0 0"}))
    assert (rig.poll(3), rig.labels) == (set(), (None, None, None))
    rig.write(f"{ADAPTERS}/mlx5_2/ports/1/state", "4: ACTIVE")
    for gpu in rig.nvml["devices"]:
        gpu["nvlinks"] = 18
    assert (rig.poll(), rig.labels) == (set(), ("ok", None, "ok"))


def test_losing_sight_repairs_nothing_and_no_taint_keeps_a_driver_away(box):
    rig = arrived(box, dead_port, of_gpus(nvlinks=16))
    rig.poll(2)
    rig.nvml = None
    rig.poll(2)
    assert [fault.state for fault in rig.faults] == [State.OPEN] * 2
    for bus in range(0x10, 0x14):
        rig.remove(f"{PCI}/0000:{bus:x}:00.0/driver")
    rig.remove(ADAPTERS)
    rig.reboot()
    rig.poll(2)
    assert [one.state for one in rig.faults if one.check == "unexpected"] == [State.UNVERIFIED] * 2
    assert (rig.labels[::2], list(rig.node.taints)) == (("degraded", "degraded"), [])


def test_adapters_that_wait_for_their_driver_are_no_shortfall(box):
    rig = arrived(box)
    rig.remove(ADAPTERS)
    assert ("unexpected", "fail") not in rig.poll(5)


def to_vfio(rig):
    rig.remove(f"{ADAPTERS}/mlx5_3")
    rig.remove(f"{PCI}/0000:17:00.0/driver")
    (rig.root / PCI / "0000:17:00.0/driver").symlink_to("../../drivers/vfio-pci")


@pytest.mark.parametrize(
    "hide", [to_vfio, lambda rig: rig.remove(f"{ADAPTERS}/mlx5_3")], ids=["a-guest", "a-pod"]
)
def test_an_adapter_that_another_has_is_no_shortfall(hide, box):
    hide(rig := arrived(box))
    assert (rig.poll(5), rig.labels[2]) == (set(), "ok")


def test_accepting_a_card_that_has_no_driver_does_not_meet_the_expectation(box):
    rig = arrived(box)
    rig.remove(f"{PCI}/0000:12:00.0/driver")
    del rig.nvml["devices"][2]
    assert rig.poll(4) == {("gpu-lost", "fail")}
    rig.accept()
    assert (rig.poll(4), rig.labels[0]) == ({("unexpected", "fail")}, "degraded")


def test_a_gpu_that_has_no_link_to_count_falls_short(box):
    rig = arrived(box, of_gpus(nvlinks=None))
    assert rig.poll(2) == {("unexpected", "fail")}


def test_a_shortfall_stays_one_fault_while_its_ports_change(box):
    port = f"{ADAPTERS}/mlx5_0/ports/1"
    other = f"{port}/state"
    rig = arrived(
        box, dead_port, with_files({other: "1: DOWN", f"{port}/phys_state": "2: Polling"})
    )
    rig.poll(2)
    (before,) = rig.faults
    rig.write(other, "2: INIT")
    rig.poll()
    assert not rig.plan
    rig.write(other, "4: ACTIVE")
    rig.poll()
    assert ([one.episode for one in rig.faults], bool(rig.node.taints)) == ([before.episode], True)


def test_a_node_with_only_its_management_nic_falls_short(box):
    rig = arrived(box, without(ADAPTERS, *(f"{PCI}/0000:{bus}:00.0" for bus in range(14, 18))))
    assert (rig.poll(2), rig.labels[2]) == ({("unexpected", "fail")}, "degraded")


def health_of(kube, names, label="gpu-health"):
    return [kube.labels(name).get(F + label) for name in names]


@pytest.mark.parametrize(
    ("wrong", "label"),
    [({"gpus": [{"count": 8}]}, "gpu-health"), ({"ports": [{"count": 8}]}, "rdma-health")],
    ids=["gpus", "ports"],
)
def test_an_edit_that_fails_many_shows_in_diff_and_is_held(wrong, label, rack, cluster, kube, file):
    config = {
        "core": {"sleepInterval": "1s"},
        "health": {"conditions": True, "taint": True},
        "brake": {"settle": "2s"},
    }
    master, names = rack(6, config=config, agents=True)
    edited = config | {"expect": [{"selector": "rack=r12", **wrong}]}
    said = cli(
        "diff",
        "--config",
        file(yaml.safe_dump(edited)),
        "--master",
        master.query,
        cluster.kubeconfig,
    ).stdout
    assert f"~ {F}{label}=ok -> degraded" in said
    assert f"The brake would hold the change of {F}{label} on 6 nodes" in said
    assert "expected 8, and found 4" in said

    master.configure(edited)
    eventually(lambda: all(len(node["held"]) == 2 for node in master.status().values()))
    assert health_of(kube, names, label) == ["ok"] * 6
    assert health_of(kube, names, "gpu-remedy") == [None] * 6
    assert not any(kube.node(name)["spec"].get("taints") for name in names)
    assert (
        f"the brake keeps the label {F}{label}"
        in cli("health", "--master", master.query, status=1).stdout
    )

    master.configure(config)
    eventually(lambda: not any(node["held"] for node in master.status().values()))
    assert health_of(kube, names, label) == ["ok"] * 6

    master.configure(edited)
    eventually(lambda: all(len(node["held"]) == 2 for node in master.status().values()))
    cluster.cli("approve")
    eventually(lambda: health_of(kube, names, label) == ["degraded"] * 6)
    for name in names:
        eventually(lambda name=name: TAINT in str(kube.node(name)["spec"].get("taints")))
        assert "False" not in {one["status"] for one in kube.node(name)["status"]["conditions"]}
    assert master.ask("status")["incidents"] == []


def test_a_fleet_of_one_needs_no_approval(rack, kube):
    master, names = rack(1, three_gpus)
    assert health_of(kube, names) == ["ok"]
    master.configure({"expect": [{"selector": "rack=r12", "gpus": [{"count": 4}]}]})
    eventually(lambda: health_of(kube, names) == ["degraded"])
    (fault,) = eventually(lambda: kube.get(FAULTS)["items"])
    assert fault["spec"]["detail"] == "GPUs: expected 4, and found 3"


def test_a_delivery_that_joins_all_wrong_is_never_ok(rack, kube):
    config = {"expect": [{"selector": "rack=r12", "gpus": [{"count": 4}]}]}
    master, names = rack(6, three_gpus, config=config)
    assert health_of(kube, names) == ["degraded"] * 6
    assert "6 nodes: 6 failing" in cli("health", "--master", master.query, status=1).stdout


def with_a_wrong_file_held(rack):
    master, names = rack(6)
    wrong = [{"selector": "rack=r12", "gpus": [{"count": 8}]}]
    master.configure({"expect": wrong, "health": {"taint": True}})
    eventually(lambda: all(len(node["held"]) == 2 for node in master.status().values()))
    return master, names


def test_a_hold_outlasts_a_loss_of_sight(rack, kube, box):
    master, names = with_a_wrong_file_held(rack)
    seen = as_reported(tray(box, "sound"))
    for facts, health in ((without_nvml(seen), "unknown"), (seen, "ok")):
        for name in names:
            master.report(name, facts)
        eventually(lambda health=health: health_of(kube, names) == [health] * 6)
        assert health_of(kube, names, "gpu-remedy") == [None] * 6
    assert all(len(node["held"]) == 2 for node in master.status().values())


def test_a_hold_outlasts_its_master(rack, kube, box):
    master, names = with_a_wrong_file_held(rack)
    seen = as_reported(tray(box, "sound"))
    master.restart()
    for name in names:
        master.report(name, seen)
    master.settle(*names)
    assert all(len(node["held"]) == 2 for node in master.status().values())
    assert health_of(kube, names) == ["ok"] * 6


def test_a_real_failure_does_not_wait_behind_the_hold(rack, kube, box):
    master, names = with_a_wrong_file_held(rack)
    master.report(
        names[0], as_reported(tray(box, "worn", of_gpus(0, remapped_rows={"failure": True})))
    )
    eventually(lambda: health_of(kube, names) == ["degraded", *["ok"] * 5])
    assert health_of(kube, names[:1], "gpu-remedy") == ["replace"]
    eventually(lambda: kube.node(names[0])["spec"].get("taints"))
    assert not any(kube.node(name)["spec"].get("taints") for name in names[1:])


def test_all_that_one_edit_fails_is_weighed_together(rack, kube):
    master, names = rack(6, config={"core": {"sleepInterval": "1h"}})
    expect = [
        {"selector": "rack", "gpus": [{"count": 4, "nvlinks": 19}]},
        {"selector": "rack,first", "gpus": [{"count": 5}]},
    ]
    kube.patch(f"{NODES}/{names[0]}", {"metadata": {"labels": {"first": "true"}}})
    master.configure({"core": {"sleepInterval": "1h"}, "expect": expect})
    eventually(lambda: all(node["held"] for node in master.status().values()))
    assert health_of(kube, names) == ["ok"] * 6
    assert {gpu["health"] for gpu in master.ask("inventory", "gpus", "-l", "!first")} == {"fail"}
