"""Which nodes a gang takes first, which devices count, and what autoscalers are told."""

import pytest

from nodefacts_core.kube.dra import NO_DRA, dra_objects
from nodefacts_core.kube.objects import SchedulableNode
from nodefacts_core.kube.workloads import convert
from nodefacts_core.placement.gangs import SCHEDULING_GATE
from nodefacts_core.placement.layers import Layer
from nodefacts_core.placement.plans import Room, plan_pods
from nodefacts_core.placement.reasons import no_room_reason, reason_for
from nodefacts_core.placement.slots import sites_for
from nodefacts_core.reports.fit import offers_beside
from nodefacts_core.reports.free_gpus import tree_with_free_gpus
from tests.support.common import F
from tests.support.pods import asking_for, node_affinity, pod

GPU, DRIVER = "nvidia.com/gpu", "gpu.nvidia.com"
LAYERS = (Layer("Rack", ("rack",)),)
RACK, NODE = 1, 2
OK, UNKNOWN = {F + "gpu-health": "ok"}, {F + "gpu-health": "unknown"}


def node(name, labels=None, gpus=1, ready="True", **spec):
    """The first letter of its name is its rack."""
    status = {
        "allocatable": {GPU: str(gpus), "pods": "110"},
        "conditions": [{"type": "Ready", "status": ready}],
    }
    meta = {"name": name, "labels": {"rack": name[0]} | (labels or {})}
    return convert({"metadata": meta, "spec": spec, "status": status}, SchedulableNode, name)


def workers(count, **spec):
    return [pod(f"w{number}", **asking_for(GPU), **spec) for number in range(count)]


def plan(pods, nodes, must=(), **how):
    room = Room(LAYERS, lambda like: sites_for([p.spec for p in like], nodes, lambda _: {}, LAYERS))
    return plan_pods(pods, must, room, **how)


@pytest.mark.parametrize(
    ("labels", "count", "how", "expected"),
    [
        pytest.param({"a1": UNKNOWN, "a2": OK}, 1, {}, "a2", id="in-one-rack"),
        pytest.param({"a1": {}, "a2": OK}, 1, {}, "a2", id="before-a-node-with-no-verdict"),
        pytest.param(
            {"a1": OK | {F + "rdma-health": "unknown"}, "a2": OK}, 1, {}, "a2", id="rdma-too"
        ),
        pytest.param({"a1": UNKNOWN, "b1": OK, "b2": OK}, 1, {}, "b1", id="before-the-fullest"),
        pytest.param({"a1": OK, "a2": UNKNOWN, "b1": OK}, 2, {}, "a1 b1", id="before-the-nearest"),
        pytest.param(
            {"a1": OK, "a2": UNKNOWN, "b1": OK},
            2,
            {"must": [RACK]},
            "a1 a2",
            id="but-within-the-bound",
        ),
        pytest.param(
            {"a1": UNKNOWN, "a2": UNKNOWN, "a3": OK}, 2, {}, "a1 a3", id="as-few-others-as-will-do"
        ),
        pytest.param(
            {"a1": UNKNOWN, "a2": UNKNOWN, "b1": UNKNOWN, "b2": OK},
            2,
            {"must": [RACK]},
            "b1 b2",
            id="the-rack-with-the-fewest",
        ),
        pytest.param({"a1": UNKNOWN, "a2": UNKNOWN}, 2, {}, "a1 a2", id="none-is-ok"),
        pytest.param(
            {"a1": OK, "a2": UNKNOWN}, 1, {"avoid": ["a1"]}, "a2", id="not-where-it-was-stuck"
        ),
    ],
)
def test_ok_nodes_are_taken_first(labels, count, how, expected):
    nodes = [node(name, own) for name, own in labels.items()]
    assert " ".join(plan(workers(count), nodes, **how).nodes) == expected


H100, A100 = ({GPU + ".product": name} | OK for name in ("H100", "A100"))


@pytest.mark.parametrize(
    ("labels", "count", "how", "expected"),
    [
        pytest.param({"a1": A100, "a2": H100, "a3": H100}, 2, {}, "a2 a3", id="in-one-rack"),
        pytest.param({"a1": A100, "a2": H100, "b1": H100}, 2, {}, "a2 b1", id="before-the-nearest"),
        pytest.param(
            {"a1": A100, "a2": H100, "b1": H100},
            2,
            {"must": [RACK]},
            "a1 a2",
            id="but-within-the-bound",
        ),
        pytest.param(
            {"a1": A100, "a2": H100, "b1": H100, "c1": A100, "c2": A100, "c3": H100},
            2,
            {},
            "c1 c2",
            id="the-model-that-lies-nearest",
        ),
        pytest.param(
            {"a1": A100, "a2": H100, "a3": H100 | UNKNOWN}, 2, {}, "a2 a3", id="before-ok-nodes"
        ),
        pytest.param(
            {"a1": A100, "a2": H100, "a3": H100},
            2,
            {"avoid": ["a3"]},
            "a1 a2",
            id="not-where-it-was-stuck",
        ),
        pytest.param(
            {"a1": A100, "a2": H100, "a3": H100}, 3, {}, "a1 a2 a3", id="no-model-has-room"
        ),
        pytest.param(
            {"a1": A100, "a2": H100, "b1": H100},
            1,
            {"members": [pod("m", nodeName="b1", **asking_for(GPU))], "avoid": ["b1"]},
            "a2",
            id="a-replacement-takes-its-gangs-model",
        ),
    ],
)
def test_a_gang_keeps_to_one_model(labels, count, how, expected):
    nodes = [node(name, own) for name, own in labels.items()]
    assert " ".join(plan(workers(count), nodes, **how).nodes) == expected


def in_racks(*terms):
    expressions = ({"key": "rack", "operator": "In", "values": list(racks)} for racks in terms)
    return node_affinity(*({"matchExpressions": [one]} for one in expressions))


@pytest.mark.parametrize(
    ("pods", "must", "expected"),
    [
        pytest.param(workers(3), [], "Unschedulable", id="any-node-will-do"),
        pytest.param(workers(3), [RACK], "NoDomainHasRoom", id="a-new-node-may-be-in-any-rack"),
        pytest.param(
            workers(3, nodeSelector={"rack": "a"}), [RACK], "Unschedulable", id="selected"
        ),
        pytest.param(workers(3, affinity=in_racks("a")), [RACK], "Unschedulable", id="by-affinity"),
        pytest.param(
            workers(3, affinity=in_racks("ab")), [RACK], "NoDomainHasRoom", id="two-values"
        ),
        pytest.param(
            workers(3, affinity=in_racks("a", "b")), [RACK], "NoDomainHasRoom", id="two-terms"
        ),
        pytest.param(
            workers(2, nodeSelector={"rack": "a"}), [NODE], "NoDomainHasRoom", id="one-node"
        ),
        pytest.param(
            [*workers(1), pod("launcher", nodeSelector={"pool": "cpu"})],
            [RACK],
            "Unschedulable",
            id="only-the-launcher-lacks-room",
        ),
    ],
)
def test_autoscalers_are_called_only_where_a_new_node_helps(pods, must, expected):
    assert no_room_reason(plan(pods, [node("a1"), node("b1")], must), must, LAYERS) == expected


def test_no_node_is_bought_for_a_pod_behind_another_gate():
    assert reason_for(pod("a", [SCHEDULING_GATE]), "Unschedulable") == "Unschedulable"
    assert reason_for(pod("a", [SCHEDULING_GATE, "quota"]), "Unschedulable") == "SchedulingGated"


def taint(key, effect="NoSchedule"):
    return {"taints": [{"key": key, "effect": effect}]}


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        pytest.param({}, 5, id="less-what-pods-take"),
        pytest.param({"labels": UNKNOWN}, 5, id="unknown"),
        pytest.param({"labels": {F + "gpu-health": "degraded"}}, 0, id="degraded"),
        pytest.param({"labels": {F + "rdma-health": "degraded"}}, 0, id="rdma-degraded"),
        pytest.param({"unschedulable": True}, 0, id="cordoned"),
        pytest.param({"ready": "Unknown"}, 0, id="not-ready"),
        pytest.param(taint("example.com/repair"), 0, id="tainted"),
        pytest.param(taint("example.com/repair", "NoExecute"), 0, id="being-emptied"),
        pytest.param(taint("example.com/repair", "PreferNoSchedule"), 5, id="only-a-preference"),
        pytest.param(taint(GPU), 5, id="kept-for-gpu-pods"),
    ],
)
def test_free_gpus_are_those_that_a_gang_could_take(how, expected):
    running = [pod("p", nodeName="a1", **asking_for(GPU, 3))]
    tree = tree_with_free_gpus([node("a1", gpus=8, **how)], running, NO_DRA, LAYERS)
    assert (tree["freeGpus"], tree["gpus"]) == (expected, 8)


WHOLE_GPUS = f"device.driver == '{DRIVER}' && device.attributes['{DRIVER}'].type == 'gpu'"


def device_class(expression=WHOLE_GPUS, name="gpus", resource=GPU, created="2026"):
    spec = {"selectors": [{"cel": {"expression": expression}}], "extendedResourceName": resource}
    meta = {"name": name, "creationTimestamp": created}
    return {"kind": "DeviceClass", "metadata": meta, "spec": spec}


def gpu_slice(slices=1, on="a1", driver=DRIVER, **first):
    """Four GPUs and a MIG device. `first` has further fields of the first GPU."""
    devices = [
        {"name": f"d{index}", "attributes": {"type": {"string": kind}}}
        for index, kind in enumerate(["gpu"] * 4 + ["mig"])
    ]
    devices[0] |= first
    pool = {"name": "a1", "resourceSliceCount": slices}
    spec = {"driver": driver, "nodeName": on, "pool": pool, "devices": devices}
    return {"kind": "ResourceSlice", "spec": spec}


def claim(made_for=None):
    """It holds the first GPU."""
    meta = {"namespace": "ns"}
    if made_for:
        meta["annotations"] = {"resource.kubernetes.io/extended-resource-claim": "true"}
        meta["ownerReferences"] = [{"name": made_for, "uid": made_for, "controller": True}]
    results = [{"driver": DRIVER, "pool": "a1", "device": "d0"}]
    status = {"allocation": {"devices": {"results": results}}}
    return {"kind": "ResourceClaim", "metadata": meta, "status": status}


CLASS, SLICE = device_class(), gpu_slice()
MIG_CLASS = device_class(WHOLE_GPUS.replace("'gpu'", "'mig'"), "mig", created="2027")


@pytest.mark.parametrize(
    ("objects", "plugin", "free", "uncounted"),
    [
        pytest.param([CLASS, SLICE], 0, 3, "", id="less-what-pods-request"),
        pytest.param([CLASS, SLICE], 8, 7, "", id="the-device-plugin-wins"),
        pytest.param([device_class(resource=""), SLICE], 0, 0, "", id="the-class-names-none"),
        pytest.param([CLASS, gpu_slice(driver="b.io")], 0, 0, "", id="another-driver"),
        pytest.param([CLASS, MIG_CLASS, SLICE], 0, 0, "", id="the-newest-class-wins"),
        pytest.param([CLASS, SLICE, claim()], 0, 2, "", id="held-by-a-claim"),
        pytest.param([CLASS, SLICE, claim("p")], 0, 3, "", id="a-request-counts-once"),
        pytest.param([CLASS, SLICE, claim("gone")], 0, 2, "", id="not-yet-given-back"),
        pytest.param([CLASS, gpu_slice(**taint("xid"))], 0, 2, "", id="a-tainted-device"),
        pytest.param([CLASS, gpu_slice(slices=2)], 0, 0, "", id="an-incomplete-pool"),
        pytest.param(
            [CLASS, gpu_slice(consumesCounters=[{}])], 0, 2, "partitioned", id="partitions"
        ),
        pytest.param([CLASS, gpu_slice(on="")], 0, 0, "shared", id="a-pool-of-many-nodes"),
        pytest.param(
            [device_class(f"{WHOLE_GPUS} || true"), SLICE], 0, 0, "selector", id="other-cel"
        ),
    ],
)
def test_devices_of_a_class_count_as_its_extended_resource(objects, plugin, free, uncounted):
    nodes, dra = [node("a1", gpus=plugin)], dra_objects(objects, (), "test")
    running = [pod("p", nodeName="a1", **asking_for(GPU))]
    assert tree_with_free_gpus(nodes, running, dra, LAYERS)["freeGpus"] == free
    why = offers_beside(running, nodes, dra, [GPU]).uncounted
    assert uncounted in why
    assert bool(why) == bool(uncounted)


def test_a_class_can_be_asked_for_by_its_name():
    name = "deviceclass.resource.kubernetes.io/gpus"
    dra = dra_objects([device_class(resource=""), SLICE], (), "test")
    (offering,) = offers_beside([], [node("a1")], dra, [name]).nodes
    assert offering.status.allocatable[name] == "4"
