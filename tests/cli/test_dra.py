"""`check`, `why` and gpu.clique beside NVIDIA's DRA driver, on the API server's own objects."""

import json

import pytest

from tests.support.common import N, eventually
from tests.support.kube import NODES, Refused
from tests.support.wire import facts_of

API, DRIVER, CLIQUE = "resource.k8s.io/v1", "gpu.nvidia.com", N + "gpu.clique"


@pytest.fixture
def make(cluster, kube):
    def create(kind, name, spec):
        found = {"apiVersion": API, "kind": kind, "metadata": {"name": name}, "spec": spec}
        kube.create(found)
        cluster.stack.callback(kube.delete, path := f"{kube.path_of(found)}/{name}")
        return path

    return create


def slice_of(node, uuids, slices=1):
    devices = [
        {
            "name": f"gpu-{index}",
            "attributes": {"type": {"string": "gpu"}, "uuid": {"string": uuid}},
        }
        for index, uuid in uuids.items()
    ]
    pool = {"name": node, "generation": 1, "resourceSliceCount": slices}
    return {"driver": DRIVER, "nodeName": node, "pool": pool, "devices": devices}


def findings(cluster, status):
    found = cluster.cli_json("check", status=status)["findings"]
    return {(one["node"], one["code"]): one["message"] for one in found}


def test_check_names_the_gpu_that_the_slices_lack(cluster, kube, make):
    master, (whole, short, publishing, twice) = cluster.fleet(4, "h100", "--leader-elect")
    gpus = facts_of("h100").instances("gpu.device")
    uuids = {int(gpu["index"]): gpu["uuid"] for gpu in facts_of("h100").instances("gpu.identity")}
    fewer = {index: uuid for index, uuid in uuids.items() if index != 5}
    make("ResourceSlice", whole, slice_of(whole, uuids))
    make("ResourceSlice", short, slice_of(short, fewer))
    make("ResourceSlice", publishing, slice_of(publishing, fewer, slices=2))
    make("ResourceSlice", twice, slice_of(twice, uuids))
    offered = {N + "gpu": "8"}
    kube.patch(f"{NODES}/{twice}/status", {"status": {"capacity": offered, "allocatable": offered}})
    found = findings(cluster, status=1)
    assert found.keys() == {(short, "gpu-not-in-slices"), (twice, "gpu-offered-twice")}
    assert found[short, "gpu-not-in-slices"] == (
        "PCI 8, NVML 8, allocatable 0, ResourceSlices 7: "
        f"the ResourceSlices lack {uuids[5]} at {gpus[5]['pci_address']}"
    )
    master.stop()
    assert findings(cluster, status=1)[short, "gpu-not-in-slices"].endswith("lack gpu-5")


def test_why_counts_the_free_devices_of_a_class(cluster, kube, make, file):
    for name in ("one", "two", "none"):
        kube.add_node(name)
    make("ResourceSlice", "one", slice_of("one", {0: "GPU-a"}))
    make("ResourceSlice", "two", slice_of("two", {0: "GPU-b", 1: "GPU-c"}))
    make(
        "DeviceClass",
        DRIVER,
        {"selectors": [{"cel": {"expression": f"device.driver == '{DRIVER}'"}}]},
    )

    def claim(count, device_class=DRIVER):
        exactly = {"deviceClassName": device_class, "count": count}
        return {"devices": {"requests": [{"name": "gpu", "exactly": exactly}]}}

    def why(template, status):
        claims = [{"name": "gpu", "resourceClaimTemplateName": template}]
        spec = {"containers": [{"name": "c", "image": "c"}], "resourceClaims": claims}
        pod = file(json.dumps({"kind": "Pod", "metadata": {"name": "p"}, "spec": spec}))
        (view,) = cluster.cli_json("why", "-f", pod, status=status)["workloads"]
        return view["matching"], {node: s["reason"] for s in view["stopped"] for node in s["nodes"]}

    make("ResourceClaimTemplate", "pair", {"spec": claim(2)})
    make("ResourceClaimTemplate", "typo", {"spec": claim(1, "gpu.nvidia.co")})
    matching, stopped = why("pair", status=0)
    assert matching == ["two"]
    assert "1 of 1 are free" in stopped["one"]
    assert "no ResourceSlice offers" in stopped["none"]
    assert "did you mean" in why("typo", status=1)[1]["two"]
    assert "there is no ResourceClaimTemplate" in why("absent", status=1)[1]["two"]

    result = {"request": "gpu", "driver": DRIVER, "pool": "two", "device": "gpu-1"}
    allocation = {"allocation": {"devices": {"results": [result]}}}
    kube.patch(f"{make('ResourceClaim', 'taken', claim(1))}/status", {"status": allocation})
    assert "1 allocated" in why("pair", status=1)[1]["two"]


def test_the_clique_label_has_a_second_writer_with_no_fight_and_no_gap(cluster, kube):
    # The API server keeps no managedFields for a Node that was made with no fields at all.
    master, (name,) = cluster.fleet(1, "gb200", labels={"kubernetes.io/os": "linux"})
    watch = cluster.watch()
    ours = kube.labels(name)[CLIQUE]

    def as_dra_driver(value):
        path = f"{NODES}/{name}?fieldManager=compute-domain-kubelet-plugin"
        kube.patch(path, {"metadata": {"labels": {CLIQUE: value}}})

    as_dra_driver("theirs.1")
    eventually(lambda: "the DRA driver has set it" in str(master.status()[name]["problems"]))
    master.settle(name)
    assert kube.labels(name)[CLIQUE] == "theirs.1"
    as_dra_driver(ours)
    eventually(lambda: not master.status()[name]["problems"])
    with pytest.raises(Refused, match=CLIQUE):
        as_dra_driver(None)  # As it does when it stops.
    assert [state["metadata"]["labels"][CLIQUE] for state in watch.history()[name]] == [
        ours,
        "theirs.1",
        ours,
    ]


def test_why_knows_a_shared_pools_nodes_and_a_template_that_is_yet_to_be_made(
    cluster, kube, make, file
):
    kube.add_node("near", {"rack": "a"})
    kube.add_node("far")
    in_rack = {"matchExpressions": [{"key": "rack", "operator": "Exists"}]}
    shared = slice_of("pool", {0: "GPU-a"}) | {"nodeSelector": {"nodeSelectorTerms": [in_rack]}}
    make("ResourceSlice", "pool", shared | {"nodeName": None})
    make("DeviceClass", "any", {})
    request = {"name": "gpu", "exactly": {"deviceClassName": "any"}}
    make("ResourceClaimTemplate", "gpu", {"spec": {"devices": {"requests": [request]}}})
    claims = [{"name": name, "resourceClaimTemplateName": name} for name in ("gpu", "channel")]
    domain = {"channel": {"resourceClaimTemplate": {"name": "channel"}}}
    objects = [
        {"kind": "Pod", "spec": {"containers": [{"name": "c"}], "resourceClaims": claims}},
        {"kind": "ComputeDomain", "spec": domain},
    ]
    manifest = file(json.dumps({"kind": "List", "items": objects}))
    (view,) = cluster.cli_json("why", "-f", manifest)["workloads"]
    assert view["matching"] == ["near"]
