"""Workloads as people run them, on the real scheduler and controllers."""

import json

import pytest
import yaml
from kubernetes.client import V1beta1PodGroup

from nodefacts_core.placement.gangs import JOB_NAME
from tests.support.common import CASES, F, N, eventually, refused
from tests.support.gangs import ASW, JOBS, POD, PODS, TOPOLOGIES, bound, gang, pods_of, start_placer

GANGS = CASES / "gangs"


def add_nodes(cluster, nodes, gpus=8):
    for name, labels in nodes.items():
        cluster.kube.add_node(name, {"kubernetes.io/hostname": name} | labels, gpus=gpus)


def describe_layers(cluster):
    cluster.kube.kubectl("apply", "-f-", input=cluster.cli("topology", "--emit=koordinator").stdout)


@pytest.fixture
def units(cluster):
    """Two PoDs, each one switch with six nodes."""
    for unit in "12":
        labels = {"pool": "h100", ASW: f"su-{unit}", POD: f"pod-{unit}"}
        add_nodes(cluster, {f"su{unit}-{number}": labels for number in range(6)})
    describe_layers(cluster)


def members(kube, gang_name="t"):
    pods = kube.items(f"{PODS}?labelSelector={JOB_NAME}%3D{gang_name}")
    return [pod for pod in pods if not pod["metadata"].get("deletionTimestamp")]


def running(kube, count, gang_name="t"):
    def all_run():
        pods = members(kube, gang_name)
        return [pod["status"]["phase"] for pod in pods] == ["Running"] * count and pods

    pods = eventually(all_run, lambda: [pod["status"] for pod in members(kube, gang_name)])
    return sorted(pod["spec"]["nodeName"] for pod in pods)


def says(kube, text, reason="FailedScheduling"):
    eventually(lambda: text in str(kube.events(reason)), lambda: kube.events(reason))


def unit_of(nodes):
    (unit,) = {node.partition("-")[0] for node in nodes}
    return unit


def test_the_cases_that_start_go_where_fit_says_with_one_pod_a_node(units, cluster, kube):
    placer = start_placer(cluster)
    for name, count in (("two-owners", 5), ("host-ports", 4), ("anti-affinity", 4)):
        case = GANGS / f"{name}.yaml"
        answer = cluster.cli_json("fit", "-f", case)
        kube.kubectl("apply", "-f", case)
        nodes = running(kube, count)
        assert nodes == sorted(set(answer["nodes"])), name
        assert unit_of(nodes) == ("su2" if name == "anti-affinity" else "su1")
        kube.kubectl("delete", "-f", case)
        eventually(lambda: not kube.items(PODS))
    assert placer.metric("gang_rollbacks_total") == 0


@pytest.mark.parametrize("name", ["fit-jobset", "fit-pytorchjob"])
def test_fit_reads_the_kinds_of_training_operators(units, cluster, name):
    nodes = cluster.cli_json("fit", "-f", GANGS / f"{name}.yaml")["nodes"]
    assert (len(set(nodes)), unit_of(nodes)) == (4, "su1")


def test_a_rolling_update_finishes_in_the_gangs_domain(units, cluster, kube):
    start_placer(cluster)
    kube.kubectl("apply", "-f", GANGS / "rollout.yaml")
    unit = unit_of(running(kube, 4))
    kube.kubectl("set", "image", "deployment/t", "m=trainer:2")
    kube.kubectl("rollout", "status", "deployment/t", "--timeout=90s")
    assert unit_of(running(kube, 4)) == unit


def test_what_cannot_be_served_is_said_and_costs_one_gang(units, cluster, kube, file):
    placer = start_placer(cluster)
    ordered = GANGS / "sts-ordered.yaml"
    assert "podManagementPolicy: Parallel" in cluster.cli("fit", "-f", ordered, status=1).stdout
    kube.kubectl("apply", "-f", ordered)

    claim = [{"name": "gpus", "resourceClaimName": "gpus"}]
    volume = [{"name": "data", "persistentVolumeClaim": {"claimName": "lost"}}]
    declined = {
        "cannot allocate resource claims; use Kueue": gang("claims", 2, resourceClaims=claim),
        "PersistentVolumeClaim lost does not exist": gang("volume", 2, volumes=volume),
    }
    for text, objects in declined.items():
        answer = cluster.cli_json("fit", "-f", file(json.dumps(objects)), status=1)
        assert text in answer["message"]
        for found in objects:
            kube.create(found)
        says(kube, text)

    topology, job = gang("kueue", 2)
    asks = {"kueue.x-k8s.io/podset-required-topology": ASW}
    job["spec"]["template"]["metadata"]["annotations"] = asks
    kube.create(topology)
    kube.create(job)
    running(kube, 2, "kueue")
    assert not any(pod["spec"].get("affinity") for pod in members(kube, "kueue"))

    topology, job = gang("edited", 2)
    kube.create(topology)
    kube.patch(f"{TOPOLOGIES}/edited/status", {"status": {"gangs": ["x"]}})
    kube.create(gang("deep", 2)[0])
    nested = '{"status": {"gangs": %s}}' % ("[" * 3000 + "]" * 3000)
    patch = ("patch", "jobnetworktopology", "deep", "--subresource=status", "--type=merge")
    kube.kubectl(*patch, "-p", nested)
    kube.create(job)
    says(kube, "JobNetworkTopology edited", "MalformedStatus")
    for found in gang("sound", 2):
        kube.create(found)
    running(kube, 2, "sound")
    kube.kubectl("delete", "jobnetworktopology", "deep")
    says(kube, "podManagementPolicy: Parallel")
    assert placer.metric("gang_rollbacks_total") == 0


def test_a_bound_volume_draws_the_gang_to_its_nodes(units, cluster, kube):
    start_placer(cluster)
    term = {"matchExpressions": [{"key": ASW, "operator": "In", "values": ["su-2"]}]}
    shared = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
    volume = shared | {
        "capacity": {"storage": "1Gi"},
        "local": {"path": "/data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
    }
    claim = shared | {"volumeName": "data", "resources": {"requests": {"storage": "1Gi"}}}
    meta = {"name": "data", "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    for kind, spec in (("PersistentVolume", volume), ("PersistentVolumeClaim", claim)):
        found = {"apiVersion": "v1", "kind": kind, "metadata": meta, "spec": spec}
        kube.kubectl("create", "-f-", input=json.dumps(found))
    mounts = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
    for found in gang("t", 2, volumes=mounts):
        kube.create(found)
    assert unit_of(running(kube, 2)) == "su2"


def test_fit_foresees_the_claims_that_a_controller_will_make(units, cluster, kube, file):
    local = {"provisioner": "kubernetes.io/no-provisioner"}
    for name, more in (("local", local), ("anywhere", {"provisioner": "example.com/csi"})):
        head = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass"}
        found = head | {"metadata": {"name": name}, "volumeBindingMode": "WaitForFirstConsumer"}
        kube.kubectl("create", "-f-", input=json.dumps(found | more))
    topology, stateful = yaml.safe_load_all((GANGS / "sts-ordered.yaml").read_text())
    stateful["spec"]["podManagementPolicy"] = "Parallel"
    for name, status in (("local", 1), ("anywhere", 0)):
        template = {"metadata": {"name": "data"}, "spec": {"storageClassName": name}}
        stateful["spec"]["volumeClaimTemplates"] = [template]
        volumes = [{"name": "data", "ephemeral": {"volumeClaimTemplate": template}}]
        for objects in ([topology, stateful], gang("t", 2, volumes=volumes)):
            said = cluster.cli("fit", "-f", file(json.dumps(objects)), status=status).stdout
            assert ("on only some nodes" in said) == (name == "local")


def whole_nodes(name, workers, gpus=8, **options):
    topology, job = gang(name, workers, **options)
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"][N + "gpu"] = gpus
    return topology, job


@pytest.mark.parametrize("worker_num", [7, 6])
def test_a_launcher_goes_by_its_own_selector_and_degraded_nodes_are_avoided(
    units, cluster, kube, file, worker_num
):
    start_placer(cluster, "--no-nominate")
    add_nodes(cluster, {"cpu": {"pool": "cpu"}}, gpus=0)
    kube.label("su1-0", {F + "gpu-health": "degraded"})
    topology, workers = whole_nodes("t", worker_num, pods=6)
    _, launcher = gang("t", 1, nodeSelector={"pool": "cpu"})
    launcher["metadata"]["name"] = "launcher"
    del launcher["spec"]["template"]["spec"]["containers"][0]["resources"]
    assert cluster.cli_json("fit", "-f", file(json.dumps([topology, launcher, workers])))["fits"]
    for found in (topology, launcher, workers):
        kube.create(found)
    assert running(kube, 7) == ["cpu", *(f"su2-{number}" for number in range(6))]


def test_a_resumed_job_starts_the_rest_together(units, cluster, kube):
    start_placer(cluster)
    topology, job = whole_nodes("t", 6)
    job["spec"] |= {"completionMode": "Indexed", "completions": 6}
    kube.create(topology)
    kube.create(job)
    assert unit_of(running(kube, 6)) == "su1"
    done = pods_of(kube, "t")[0]["metadata"]["name"]
    kube.patch(f"{PODS}/{done}/status", {"status": {"phase": "Succeeded"}})
    eventually(lambda: kube.get(f"{JOBS}/t")["status"].get("succeeded"))
    kube.patch(f"{JOBS}/t", {"spec": {"suspend": True}})
    eventually(lambda: len(kube.items(PODS)) == 1)
    # The fullest domain now has room for one pod, and not for five.
    for number in range(3):
        kube.patch(f"/api/v1/nodes/su1-{number}", {"spec": {"unschedulable": True}})
    kube.patch(f"{JOBS}/t", {"spec": {"suspend": False}})
    assert sum(node.startswith("su2") for node in bound(kube, "t", 6)) == 5


def test_fit_says_which_room_does_not_count_and_that_the_job_runs_already(cluster, kube, file):
    add_nodes(cluster, {"placed": {ASW: "su", POD: "pod"}, "a": {}, "b": {}}, gpus=4)
    describe_layers(cluster)
    start_placer(cluster)
    manifest = file(json.dumps(whole_nodes("two", 2, gpus=4)))
    (warning,) = cluster.cli_json("fit", "-f", manifest, status=1)["warnings"]
    assert f"the room on a, b does not count, since a node without the label {POD}" in warning

    for found in (objects := whole_nodes("one", 1, gpus=2)):
        kube.create(found)
    running(kube, 1, "one")
    (warning,) = cluster.cli_json("fit", "-f", file(json.dumps(objects)))["warnings"]
    assert warning == "pods of one already run on placed; this answer is for a further gang"


def test_a_gang_takes_one_nvlink_domain_whenever_one_has_room(cluster, kube):
    # Each rack's nodes are spread over both switches, so that the switches alone would mislead.
    nodes = {
        f"rack{rack}-{number:02}": {ASW: f"su-{number % 2}", POD: "pod"}
        for rack in "12"
        for number in range(18)
    }
    add_nodes(cluster, nodes, gpus=4)
    # These layers are the ones of a cluster that has no domains.
    describe_layers(cluster)
    for name in nodes:
        kube.label(name, {N + "gpu.clique": name.partition("-")[0]})
    start_placer(cluster)
    racks = []
    for name, size in (("small", 3), ("first", 16), ("second", 15)):
        for found in whole_nodes(name, size, gpus=4):
            kube.create(found)
        racks.append(unit_of(running(kube, size, name)))
    assert racks == ["rack1", "rack2", "rack1"]

    def emitted(consumer):
        return yaml.safe_load(cluster.cli("topology", f"--emit={consumer}").stdout)

    levels = [POD, ASW, N + "gpu.clique", "kubernetes.io/hostname"]
    for consumer in ("kueue", "kai"):
        assert [level["nodeLabel"] for level in emitted(consumer)["spec"]["levels"]] == levels
    assert N + "gpu.clique" in str(emitted("koordinator"))
    lowest = [one["spec"] for one in emitted("volcano")["items"] if one["spec"]["tier"] == 1]
    for spec in lowest:
        unit_of(member["selector"]["exactMatch"]["name"] for member in spec["members"])
    assert sum(len(spec["members"]) for spec in lowest) == 36
    assert "BlockSizes=18" in cluster.cli("topology", "--emit=slurm-block").stdout
    assert "would divide 2 NVLink domains" in cluster.cli("topology", "--emit=volcano").stderr
    kube.label("rack1-00", {N + "gpu.clique": None})
    assert "would ignore 1 node" in cluster.cli("topology", "--emit=kueue").stderr

    assert "The placer uses those nodes" in cluster.cli("topology", "--emit=koordinator").stderr

    def pod_group(size, *flags):
        result = cluster.cli(
            "topology", "--emit=podgroup", "--gang=train", f"--pods={size}", *flags
        )
        # No API server here serves this version, so the client's model of it is the judge.
        found = V1beta1PodGroup.from_dict(document := yaml.safe_load(result.stdout))
        assert found.model_dump(by_alias=True, exclude_none=True) == document
        assert (found.metadata.name, found.spec.scheduling_policy.gang.min_count) == ("train", size)
        (constraint,) = found.spec.scheduling_constraints.topology
        return constraint.key, result.stderr

    key, warnings = pod_group(18)
    assert (key, "cannot use 1 node" in warnings, "share" in warnings) == (
        N + "gpu.clique",
        True,
        False,
    )
    assert "is on more than 18 nodes" in pod_group(19)[1]
    assert pod_group(19, f"--keys={POD}") == (POD, "")
    assert "give its name in --gang" in refused("topology", "--emit=podgroup", cluster.kubeconfig)
    assert "only for --emit podgroup" in refused("topology", "--pods=2", cluster.kubeconfig)
