"""NodeResourceTopology objects, from a real agent and master on a real API server."""

import os
from contextlib import closing

import pytest
import yaml

from nodefacts_core.numa.fingerprint import PodId, fingerprint_of
from nodefacts_proto.v1 import facts_pb2 as pb
from tests.support.cluster import Cluster, control_plane
from tests.support.common import CASES, F, N, cli, eventually, refused
from tests.support.kube import NODES, chart
from tests.support.numa import ALLOCATABLE, GPU, PODS, TwoSockets, device
from tests.support.peers import config_map, topology_updater
from tests.support.wire import facts_of, stream

PLURAL = "noderesourcetopologies"
OBJECTS = f"/apis/topology.node.k8s.io/v1alpha2/{PLURAL}"
CRD = f"/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{PLURAL}.topology.node.k8s.io"
BY_NFD = yaml.safe_load((CASES / "numa/written-by-nfd.yaml").read_text())
# With the path of upstream's CRD in this variable, the tests use that one in place of the chart's.
UPSTREAM_CRD = os.environ.get("NODE_RESOURCE_TOPOLOGY_CRD")


def from_the_chart(kind, name):
    objects = chart("topologyUpdater.enable=true")
    return next(one for one in objects if one["kind"] == kind and name in one["metadata"]["name"])


def install_crd(kube):
    if UPSTREAM_CRD:
        kube.kubectl("apply", "-f", UPSTREAM_CRD)
    else:
        kube.apply(from_the_chart("CustomResourceDefinition", PLURAL))
    eventually(lambda: kube.get(OBJECTS))


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("numa")) as kube:
        kube.apply(from_the_chart("ClusterRole", "nodefacts-master"))
        install_crd(kube)
        kube.plane.start_controllers()
        yield kube


@pytest.fixture
def cluster(plane, tmp_path):
    with closing(Cluster(plane, tmp_path)) as used:
        yield used
    plane.delete(OBJECTS)


@pytest.fixture
def machine(box):
    with closing(TwoSockets(box("t4", "n"))) as made:
        yield made


def start(cluster, machine, *agent_flags, master_flags=("--numa",)):
    master = cluster.master(*master_flags)
    cluster.kube.add_node("n")
    cluster.agent(master, "n", *machine.flags, "--numa", *agent_flags)
    return master


def stored(kube):
    return kube.get(f"{OBJECTS}/n")


def available(kube, zone, resource):
    zones = {one["name"]: one for one in (stored(kube) or {}).get("zones", ())}
    amounts = {one["name"]: one["available"] for one in zones.get(zone, {}).get("resources", ())}
    return amounts.get(resource)


def attribute(kube, name):
    attributes = (stored(kube) or {}).get("attributes", ())
    return next((one["value"] for one in attributes if one["name"] == name), None)


def writes(cluster):
    requests = (r for r in cluster.requests() if r.get("objectRef", {}).get("resource") == PLURAL)
    return [r["verb"] for r in requests if r["verb"] not in ("list", "watch")]


def in_order(found):
    """NFD lists zones and resources in a random order."""
    zones = [
        zone | {"resources": sorted(zone["resources"], key=lambda one: one["name"])}
        for zone in sorted(found["zones"], key=lambda zone: zone["name"])
    ]
    return {key: value for key, value in found.items() if key != "metadata"} | {"zones": zones}


def test_the_object_is_the_one_that_nfds_updater_writes(cluster, kube, machine):
    start(cluster, machine)
    assert in_order(eventually(lambda: stored(kube))) == in_order(BY_NFD)


def test_each_start_of_a_pod_is_one_write_and_none_is_of_the_node(cluster, kube, machine):
    master = start(cluster, machine, "--numa-interval=1h")
    eventually(lambda: stored(kube))
    kube.wait_for("n", {F + "gpu-health": "ok"})
    master.settle("n")
    node_writes = cluster.node_writes()

    machine.start_guaranteed_pod("ml/train-1", 10, 11, 26)
    eventually(lambda: available(kube, "node-1", "cpu") == "9")
    machine.start_ordinary_pod("default/web")
    expected = fingerprint_of(PodId(*p.split("/")) for p in (*PODS, "ml/train-1", "default/web"))
    eventually(lambda: attribute(kube, "nodeTopologyPodsFingerprint") == expected)
    eventually(lambda: master.metric("numa_writes_total") == 3)
    eventually(lambda: writes(cluster) == ["create", "patch", "patch"])
    assert cluster.node_writes() == node_writes


def test_neither_polls_nor_a_new_master_write_anything(cluster, kube, machine):
    master = start(cluster, machine, "--numa-interval=100ms")
    eventually(lambda: stored(kube))
    master.restart()
    master.settle("n")
    calls = machine.kubelet.calls
    eventually(lambda: machine.kubelet.calls > calls + 5)
    # This change comes after all that, so its write shows that no other is still due.
    machine.kubelet.allocatable = ALLOCATABLE | {"devices": [device(GPU, "GPU-2", 1)]}
    eventually(lambda: available(kube, "node-0", GPU) is None)
    eventually(lambda: master.metric("numa_writes_total") == 1)
    eventually(lambda: writes(cluster) == ["create", "patch"])


def test_nfds_object_is_taken_over_and_hand_edits_are_put_back(cluster, kube, machine):
    uid = kube.get("/api/v1/namespaces/default")["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "Namespace", "name": "default", "uid": uid}
    kube.call("POST", OBJECTS, BY_NFD | {"metadata": {"name": "n", "ownerReferences": [owner]}})
    start(cluster, machine)
    eventually(lambda: [o["kind"] for o in stored(kube)["metadata"]["ownerReferences"]] == ["Node"])
    kube.patch(f"{OBJECTS}/n", {"zones": []})
    eventually(lambda: in_order(stored(kube)) == in_order(BY_NFD))
    kube.delete(f"{OBJECTS}/n")
    assert in_order(eventually(lambda: stored(kube))) == in_order(BY_NFD)


def test_the_object_goes_with_its_node_and_comes_with_the_next(cluster, kube, machine):
    start(cluster, machine)
    eventually(lambda: stored(kube))
    kube.delete(f"{NODES}/n")
    eventually(lambda: stored(kube) is None)
    kube.add_node("n")
    (owner,) = eventually(lambda: stored(kube))["metadata"]["ownerReferences"]
    assert owner["uid"] == kube.node("n")["metadata"]["uid"]


def test_excluded_resources_and_no_fingerprint(cluster, kube, machine):
    excluded = ("*=memory", "n=hugepages-2Mi", "n=hugepages-1Gi", "other=cpu")
    start(cluster, machine, "--no-numa-fingerprint", *(f"--numa-exclude={one}" for one in excluded))
    first, _ = eventually(lambda: stored(kube))["zones"]
    assert [one["name"] for one in first["resources"]] == ["cpu", GPU]
    assert attribute(kube, "nodeTopologyPodsFingerprint") is None
    flags = ("--master=127.0.0.1:1", "--node-name=n", "--fake=t4", "--insecure")
    assert "is not NODE=RESOURCE" in refused("agent", *flags, "--numa-exclude=memory")


def test_a_kubelet_that_is_down_leaves_the_object_and_shows_in_status(cluster, kube, machine):
    master = start(cluster, machine, "--numa-interval=200ms")
    before = eventually(lambda: stored(kube))
    machine.kubelet.close()
    eventually(lambda: master.metric("numa_errors") == 1)
    assert "kubelet's socket" in str(master.status()["n"]["problems"])
    assert stored(kube) == before

    (machine.root / "var/lib/kubelet/config.yaml").write_text("topologyManagerPolicy: best-effort")
    machine.start_kubelet()
    eventually(lambda: attribute(kube, "topologyManagerPolicy") == "best-effort")
    assert master.status()["n"]["problems"] == []


def test_an_agent_that_reports_no_zones_or_too_many_is_named(cluster, kube):
    master, (plain,) = cluster.fleet(1, "t4", "--numa")
    cluster.agent(master, plain, "--fake=t4")
    eventually(lambda: "give the agent the flag --numa" in str(master.status()[plain]["problems"]))

    kube.add_node("n")
    with stream(master.address) as opened:
        opened.send(hello=pb.Hello(node_name="n", reports_numa=True))
        opened.report(facts_of("t4"))
        opened.send(numa=pb.Numa(zones=[pb.Numa.Zone(id=number) for number in range(20_000)]))
        eventually(lambda: "the limit is 65,536" in str(master.status()["n"]["problems"]))
        kube.wait_for("n", {N + "gpu.count": "1"})
    assert stored(kube) is None


@pytest.mark.parametrize("flags", [(), ("--numa", "--dry-run")], ids=["off", "dry-run"])
def test_no_object_is_written_unless_asked(flags, cluster, kube, machine):
    master = start(cluster, machine, "--numa-interval=100ms", master_flags=flags)
    master.settle("n")
    eventually(lambda: machine.kubelet.calls > 10)
    assert (writes(cluster), master.status()["n"]["problems"]) == ([], [])


def test_labels_do_not_wait_for_an_object_that_cannot_be_written(cluster, kube, machine):
    proxy = cluster.proxy()
    master, held = cluster.master("--numa", proxy=proxy), proxy.hold(f"POST .*{PLURAL}")
    kube.add_node("n")
    cluster.agent(master, "n", *machine.flags, "--numa")
    eventually(lambda: held.hits)
    features = machine.root / "etc/kubernetes/node-feature-discovery/features.d"
    features.mkdir(parents=True, exist_ok=True)
    (features / "site").write_text("rack=7\n")
    kube.wait_for("n", {F + "rack": "7"})
    assert stored(kube) is None
    proxy.release(held)
    eventually(lambda: stored(kube))


def test_preflight_says_when_nfds_updater_runs_and_ours_is_off(cluster, kube, machine, file):
    def warnings_of(master):
        return " ".join(cluster.cli_json("preflight", f"--master={master.query}")["warnings"])

    master = start(cluster, machine, master_flags=["--dry-run"])
    master.settle("n")
    assert warnings_of(master) == ""
    kube.create(topology_updater("-sleep-interval=10s"))
    kube.create(config_map("nfd-topology-updater", {"conf": {"excludeList": {"*": ["memory"]}}}))
    assert "DaemonSet default/nfd-topology-updater runs NFD's topology" in warnings_of(master)

    objects = chart(values=file(cluster.cli("preflight", "--values").stdout))
    arguments = str([one["spec"]["template"] for one in objects if one["kind"] == "DaemonSet"])
    assert all(flag in arguments for flag in ("--numa-interval=10s", "--numa-exclude=*=memory"))
    master = cluster.master("--dry-run", "--numa")
    assert warnings_of(master) == ""
    cluster.agent(master, "n", "--fake=t4", "--numa")
    eventually(
        lambda: "of n would not be updated, since there is no kubelet" in warnings_of(master)
    )


def test_prune_deletes_our_objects_and_no_others(cluster, kube, machine):
    master = start(cluster, machine)
    eventually(lambda: stored(kube))
    kube.call("POST", OBJECTS, BY_NFD | {"metadata": {"name": "theirs"}})
    master.kill()
    said = cluster.cli("prune", "--dry-run").stderr
    assert "would delete 1 NodeResourceTopology object" in said
    assert stored(kube)
    cluster.cli("prune")
    assert [one["metadata"]["name"] for one in kube.items(OBJECTS)] == ["theirs"]


def test_without_the_crd_nodes_are_labelled_and_status_says_so(cluster, kube, machine):
    kube.delete(CRD)
    eventually(lambda: kube.get(CRD) is None)
    try:
        master = start(cluster, machine)
        kube.wait_for("n", {N + "gpu.count": "1"})
        said = cli("status", f"--master={master.query}", cluster.kubeconfig, status=(0, 1)).stdout
        assert "NodeResourceTopology objects are not written" in " ".join(said.split())
        assert master.metric("numa_errors") == 1
    finally:
        install_crd(kube)
    eventually(lambda: stored(kube))
    assert master.metric("numa_errors") == 0
