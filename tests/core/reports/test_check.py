"""Each check, on a sound GPU node with one thing changed."""

import pytest

from nodefacts_core.kube.dra import NO_DRA, dra_objects
from nodefacts_core.kube.objects import ExplainedCondition, Meta, NodeStatus, SchedulableNode
from nodefacts_core.reports.check import CHECKS, check
from nodefacts_core.waiting.roster import workloads_among
from tests.support.common import NFD, OURS, F, N

PRODUCT, COUNT, MEMORY = N + "gpu.product", N + "gpu.count", N + "gpu.memory"
DRIVER, OS, HEALTH = N + "cuda.driver-version.full", F + "system-os_release.", F + "gpu-health"
SOUND = {
    PRODUCT: "L4",
    COUNT: "8",
    MEMORY: "23034",
    DRIVER: "570.1",
    F + "pci-10de.present": "true",
}
SOUND |= {OS + "ID": "ubuntu", OS + "VERSION_ID": "22.04", F + "kernel-version.full": "6.8.0"}
BARE, EIGHT = dict.fromkeys(SOUND), {N + "gpu": "8"}
RDMA, AMD = F + "rdma-health", BARE | {F + "accelerator.vendor": "amd"}
REPLACED = f'{{"v":1,"replaced":{{"{MEMORY}":"24576"}}}}'
MIG_STATE, UPGRADE = N + "mig.config.state", N + "gpu-driver-upgrade-state"
PAUSED = {N + "gpu.deploy.device-plugin": "paused-for-mig-change"}
GFDS_EMPTY = {N + "mig.strategy": "mixed", N + "gpu.replicas": "0"}
CPX_AND_SPX = AMD | {"amd.com/gpu.partitions-mixed": "true"}
CONTROL_PLANE = BARE | {"node-role.kubernetes.io/control-plane": ""}


def node(changes=(), offers=EIGHT, name="n", **records):
    labels = {key: value for key, value in (SOUND | dict(changes)).items() if value is not None}
    meta = Meta(name=name, labels=labels, annotations={OURS + k: v for k, v in records.items()})
    return SchedulableNode(metadata=meta, status=NodeStatus(allocatable=offers))


def with_two_owners():
    subject = node(**{"feature-labels": "gpu-pci"})
    subject.metadata.annotations[NFD + "feature-labels"] = "pci-10de.present"
    return subject


FAULTS = [
    pytest.param(node(BARE, {}), "error", "no-discovery-labels", id="a-bare-worker"),
    pytest.param(node(CONTROL_PLANE, {}), "warning", "no-discovery-labels", id="control-plane"),
    pytest.param(node({MEMORY: None}), "error", "gpu-labels-missing", id="no-memory"),
    pytest.param(node({MEMORY: "24Gi"}), "error", "not-a-number", id="memory-with-a-unit"),
    pytest.param(node({F + "pci-10de.present": None}), "error", "pci-label-missing", id="no-pci"),
    pytest.param(node({PRODUCT: "A30-MIG-INVALID", COUNT: "0"}), "error", "mig-invalid", id="mig"),
    pytest.param(node({COUNT: "7"}), "error", "allocatable-mismatch", id="more-are-offered"),
    pytest.param(node({N + "gpu.replicas": "2"}), "error", "allocatable-mismatch", id="unshared"),
    pytest.param(node({HEALTH: "degraded"}), "error", "gpu-degraded", id="a-lost-gpu"),
    pytest.param(node({RDMA: "degraded"}), "error", "rdma-degraded", id="a-port-is-down"),
    pytest.param(node({RDMA: "unknown"}), "warning", "rdma-unreadable", id="no-adapter-shows"),
    pytest.param(node(AMD | {HEALTH: "degraded"}, {}), "error", "gpu-degraded", id="amd-fails"),
    pytest.param(node(AMD | {HEALTH: "unknown"}, {}), "warning", "gpu-unreadable", id="no-amdgpu"),
    pytest.param(node(registered=REPLACED), "warning", "registered-value-replaced", id="a-pool"),
    pytest.param(node({OS + "ID": None}), "warning", "operator-label-missing", id="no-os"),
    pytest.param(node({OS + "ID": "rhel"}), "warning", "operator-label-missing", id="no-major"),
    pytest.param(node(offers={}), "warning", "gpu-not-allocatable", id="no-device-plugin"),
    pytest.param(node({DRIVER: "580.1"}), "warning", "driver-skew", id="another-driver"),
    pytest.param(node({HEALTH: "unknown"}), "warning", "gpu-unreadable", id="nvml-is-silent"),
    pytest.param(node(held=COUNT), "warning", "change-held", id="held"),
    pytest.param(with_two_owners(), "error", "two-owners", id="nfd-is-back"),
    pytest.param(
        node({MIG_STATE: "failed"} | PAUSED), "error", "mig-change-failed", id="mig-fails"
    ),
    pytest.param(node({MIG_STATE: "pending"} | PAUSED), "warning", "mig-change-pending", id="busy"),
    pytest.param(node({MIG_STATE: "rebooting"}), "warning", "mig-change-pending", id="rebooting"),
    pytest.param(node({F + "gpu-mig-pending": "true"}), "warning", "mig-change-pending", id="mode"),
    pytest.param(node({F + "gpu-mig-empty": "true"}), "error", "mig-no-instances", id="empty"),
    pytest.param(node(GFDS_EMPTY, {}), "error", "mig-no-instances", id="empty-by-gfd"),
    pytest.param(node(CPX_AND_SPX, {}), "error", "partitions-differ", id="half-in-cpx"),
    pytest.param(node({UPGRADE: "upgrade-failed"}), "error", "driver-upgrade-failed", id="upgrade"),
    pytest.param(
        node({UPGRADE: "drain-required"}), "warning", "driver-upgrade-unfinished", id="draining"
    ),
    pytest.param(
        node({N + "vgpu.config.state": "failed"}), "error", "mode-change-failed", id="vgpu"
    ),
    pytest.param(node({N + "cc.mode.state": "failed"}), "error", "mode-change-failed", id="cc"),
    pytest.param(node(PAUSED), "warning", "operands-paused", id="a-pause-is-left-over"),
]


def slices(gpus, taint=None):
    devices = [{"name": f"gpu-{index}"} for index in range(gpus)]
    if taint:
        devices[0]["taints"] = [{"key": "gpu.nvidia.com/xid", "effect": taint}]
    spec = {"driver": "gpu.nvidia.com", "nodeName": "n", "devices": devices}
    return dra_objects([{"kind": "ResourceSlice", "spec": spec}], ["ResourceSlice"], "f")


DRA_FAULTS = [
    pytest.param(({}, slices(7)), "error", "gpu-not-in-slices", id="one-is-missing"),
    pytest.param((EIGHT, slices(8)), "error", "gpu-offered-twice", id="beside-the-plugin"),
    pytest.param(({}, slices(8, "NoSchedule")), "error", "gpu-tainted", id="tainted"),
    pytest.param(({}, slices(8, "None")), "warning", "gpu-tainted", id="tainted-without-effect"),
]


@pytest.mark.parametrize(("offered", "severity", "code"), DRA_FAULTS)
def test_one_fault_in_the_slices_gives_one_finding(offered, severity, code):
    by_plugin, dra = offered
    assert found(node(offers=by_plugin), dra) == [("n", severity, code)]


def found(subject, dra=NO_DRA, workloads=()):
    findings = check([node(name="a"), subject, node(name="b")], dra, workloads)["findings"]
    return [(one.node, one.severity, one.code) for one in findings]


@pytest.mark.parametrize(("subject", "severity", "code"), FAULTS)
def test_one_fault_gives_one_finding(subject, severity, code):
    assert found(subject) == [("n", severity, code)]


def test_a_pod_on_a_node_that_no_longer_matches_shows_its_workload_to_be_stranded():
    spec = {"nodeSelector": {PRODUCT: "A30"}}
    owner = {"kind": "StatefulSet", "name": "s", "controller": True}
    objects = [
        {"kind": "StatefulSet", "metadata": {"name": "s"}, "spec": {"template": {"spec": spec}}},
        {"kind": "Pod", "metadata": {"ownerReferences": [owner]}, "spec": spec | {"nodeName": "n"}},
    ]
    assert found(node(), workloads=workloads_among(objects[:1], "f")) == []
    assert found(node(), workloads=workloads_among(objects, "f")) == [("n", *STRANDED)]


STRANDED = ("error", "stranded-workload")


def test_every_check_has_a_case():
    cases = {STRANDED, *(case.values[1:] for case in (*FAULTS, *DRA_FAULTS))}
    assert cases == {(one.severity, one.code) for one in CHECKS}


@pytest.mark.parametrize(
    "subject",
    [
        pytest.param(node(), id="sound"),
        pytest.param(node(BARE | {"kubernetes.io/os": "windows"}, {}), id="windows"),
        pytest.param(node({PRODUCT: "NVIDIA-GB10", MEMORY: None}), id="unified-memory"),
        pytest.param(node({N + "gpu.replicas": "2"}, {N + "gpu.shared": "16"}), id="renamed"),
        pytest.param(node({N + "mig-1g.6gb.count": "4"}, {N + "mig-1g.6gb": "4"}), id="all-split"),
        pytest.param(node({COUNT: "6", F + "gpu-mixed": "true"}), id="a-second-model"),
        pytest.param(node({N + "gpu.workload.config": "vm-vgpu"}, {}), id="a-host-for-guests"),
        pytest.param(node({PRODUCT: "T4", DRIVER: "535.1"}), id="another-models-driver"),
        pytest.param(node(held=COUNT, approved=COUNT), id="approved"),
        pytest.param(node({MIG_STATE: "success", UPGRADE: "upgrade-done"}), id="changes-are-done"),
        pytest.param(node({UPGRADE: "upgrade-required"}), id="waits-for-its-turn"),
        pytest.param(
            node({N + "gpu.deploy.nvsm": "paused-for-mig-change"}), id="nvsm-stays-paused"
        ),
    ],
)
def test_nodes_without_a_fault(subject):
    assert found(subject) == []


def test_of_two_drivers_that_are_as_common_the_older_is_flagged():
    nodes = [node({DRIVER: "570.86.15"}, name="old"), node({DRIVER: "570.124.06"}, name="new")]
    assert [finding.node for finding in check(nodes)["findings"]] == ["old"]


def failed(reason, message):
    return ExplainedCondition(type="Any", status="False", reason=reason, message=message)


OF_GPUS, OF_PORTS = failed("Xid", "nodefacts: Xid 79"), failed("PortDown", "nodefacts: mlx5_0")
ALL_EIGHT = {F + "accelerator.vendor": "nvidia", F + "accelerator.count": "8"}


@pytest.mark.parametrize(
    ("labels", "conditions", "said"),
    [
        pytest.param(
            ALL_EIGHT, (), ["a check of its GPUs fails; remedy: reset"], id="none-is-lost"
        ),
        pytest.param(
            ALL_EIGHT | {COUNT: "7"},
            (failed("Xid", "another monitor's"), OF_PORTS),
            ["a check of its GPUs fails; PCI has 8 GPUs and NVML lists 7; remedy: reset"],
            id="one-does-not-answer",
        ),
        pytest.param(
            {RDMA: "degraded"}, (OF_PORTS, OF_GPUS), ["Xid 79", "mlx5_0"], id="conditions"
        ),
    ],
)
def test_a_degraded_node_is_described_as_far_as_it_says(labels, conditions, said):
    meta = node({HEALTH: "degraded", F + "gpu-remedy": "reset"} | labels).metadata
    subject = SchedulableNode(metadata=meta, status=NodeStatus(conditions=conditions))
    findings = check([subject])["findings"]
    assert [one.message for one in findings if one.code.endswith("degraded")] == said
