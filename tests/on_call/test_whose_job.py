"""The pods on a device are told of its fault, through a real agent, master and API server."""

import json

import pytest

from nodefacts_master.ledger.pods import BURST
from tests.support.common import F, cli, eventually
from tests.support.health import GPU, PCI, xid
from tests.support.kubelet import from_dra, from_plugin
from tests.support.on_call import EVENTS, OFF_THE_BUS, PODS, episodes, ledger_shows, told
from tests.support.wire import facts_of, instances

FAULT, PROGRAM = ["HardwareFault"], ["GPUProgramError"]
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
FIRST = "0000:10:00"


def names_pods(kube, *pods, **spec):
    def named():
        return [sorted(one["status"].get("pods", ())) for one in episodes(kube, **spec)]

    eventually(lambda: named() == [[f"team/{pod}" for pod in pods]], named)


def pod_reads(cluster):
    return [one for one in cluster.requests() if one.get("objectRef", {}).get("resource") == "pods"]


def test_the_pod_on_the_card_is_told_although_it_dies_at_once(busy, cluster, kube):
    node = busy()
    victim, _ = node.run("victim", 3), node.run("neighbour", 2)
    node.kubelet.dying.add("team/victim")
    node.master.settle(node.name)
    assert (node.kubelet.calls, pod_reads(cluster)) == (0, [])

    node.log(OFF_THE_BUS)
    node.set_gpu(errors={"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"})
    ledger_shows(kube, "open", "open")
    names_pods(kube, "victim", check="xid")
    node.tells(victim=FAULT)
    (event,) = kube.items(EVENTS)
    assert event["involvedObject"]["uid"] == victim["metadata"]["uid"]
    assert f"GPU 3 ({GPU}) on node node" in event["message"]
    # The two checks may find it in one report or in two, and the pod is read once for each.
    # A list of pods is not for the fault: it looks for workloads that the new labels strand.
    named = [one["objectRef"]["name"] for one in pod_reads(cluster) if one["verb"] != "list"]
    assert named in (["victim"], ["victim"] * 2)

    (line,) = cluster.cli_json("faults", "--pod=team/victim", "--since=1h")["faults"][-1:]
    assert line["serial"] == node.gpu()["serial"]
    assert cluster.cli_json("faults", "--pod=team/neighbour")["faults"] == []
    page = node.page()
    assert page["podsAtFaults"] == {GPU: ["team/victim"]}
    assert [one["pods"] for one in page["gpus"]][2:4] == [["team/neighbour"], []]
    # Pods' names are no facts, so no rule and no bug report has them.
    assert "victim" not in json.dumps(node.master.ask("facts", "--node", node.name))


def test_a_fault_that_only_nvml_shows_is_told_too(busy, kube):
    node = busy()
    node.run("victim", 3), node.run("neighbour", 2)
    node.kubelet.refusals = 2
    node.set_gpu(remapped_rows={"failure": True})
    names_pods(kube, "victim")
    node.tells(victim=FAULT)


def test_job_after_job_on_a_card_is_told_and_no_job_of_an_earlier_episode(busy, cluster, kube):
    node = busy()
    node.run("first", 3)
    node.log(xid(79))
    names_pods(kube, "first")
    del node.kubelet.pods["team/first"]
    node.run("second", 3)
    node.log(xid(79))
    names_pods(kube, "first", "second")
    del node.kubelet.pods["team/second"]

    cluster.cli("accept", node.name, "--fault=xid")
    (over,) = ledger_shows(kube, "accepted")
    # Times are in whole seconds, so the next episode must begin in a later one.
    eventually(
        lambda: (
            kube.request("GET", "/version").headers["Date"][17:25]
            != over["status"]["closedAt"][11:19]
        )
    )
    node.run("third", 3)
    node.log(xid(79))
    eventually(
        lambda: episodes(kube)[-1]["status"].get("pods") == ["team/third"], lambda: episodes(kube)
    )
    node.tells(first=FAULT, second=FAULT, third=FAULT)


@pytest.mark.parametrize("code", [13, 31, 94])
def test_a_programs_own_xid_tells_the_pod_so_and_changes_no_verdict(busy, cluster, kube, code):
    node = busy()
    node.run("culprit", 3), node.run("neighbour", 2)
    node.master.settle(node.name)
    writes = len(cluster.node_writes())
    node.log(*[xid(code)] * 3)
    node.tells(culprit=PROGRAM)
    (event,) = kube.items(EVENTS)
    assert f"Xid {code}" in event["message"]
    verdict = "the card needs no repair" if code == 94 else "The card is not at fault"
    assert verdict in event["message"]
    (error,) = node.page()["programErrors"]
    assert (error["device"], error["xid"], error["count"]) == (GPU, code, 3)
    assert "2025" < error["last"] <= event["firstTimestamp"]

    del node.kubelet.pods["team/culprit"]
    node.run("next", 3)
    node.log(xid(code))
    node.tells(culprit=PROGRAM, next=PROGRAM)
    assert (node.standing(), episodes(kube)) == (("ok", None, "True", False), [])
    assert len(cluster.node_writes()) == writes


def test_a_programs_xid_on_a_failing_card_is_not_laid_on_the_program(busy, kube):
    node = busy()
    node.set_gpu(ecc_uncorrected=1)
    ledger_shows(kube, "open")
    eventually(lambda: node.kubelet.calls)
    node.run("late", 3)
    node.log(xid(31))
    node.tells(late=FAULT)


def test_old_lines_are_not_laid_on_the_pods_of_today(busy, kube):
    node = busy()
    node.run("innocent", 3), node.run("marker", 0)
    with node.agent_stopped():
        node.log(xid(13), xid(79))
    ledger_shows(kube, "open")
    node.log(xid(13, slot=FIRST))
    node.tells(marker=PROGRAM)


def swap_minors(machine):
    with machine.nvml() as nvml:
        nvml["devices"][0]["minor"], nvml["devices"][1]["minor"] = 1, 0


def mig(node, gpu, index):
    return node.gpu(gpu)["mig"]["devices"][index]["uuid"]


# Each gives a name on the first GPU and one on the second, whose device file is nvidia0.
NAMES = {
    "nvidia-replicas": lambda node: [f"{node.gpu(gpu)['uuid']}::2" for gpu in (0, 1)],
    "nvidia-mig": lambda node: [mig(node, gpu, 1) for gpu in (0, 1)],
    "nvidia-mig-replicas": lambda node: [f"{mig(node, gpu, 0)}::11" for gpu in (0, 1)],
    "gke": lambda node: ["nvidia1", "nvidia0"],
    "gke-replicas": lambda node: ["nvidia1/vgpu2", "nvidia0/vgpu1"],
    "gke-mig": lambda node: ["nvidia1/gi1", "nvidia0/gi1"],
    "gke-mig-replicas": lambda node: ["nvidia1/gi2/vgpu0", "nvidia0/gi2/vgpu0"],
}


def test_every_plugins_names_are_known_after_the_gpu_has_stopped_answering(busy, kube):
    node = busy("a100-mig", prepare=swap_minors)
    for plugin, names in NAMES.items():
        on_first, on_second = names(node)
        node.run(plugin, from_plugin(on_first))
        node.run(f"{plugin}-neighbour", from_plugin(on_second))
    node.run("other-device", from_plugin("0", resource="rdma/hca"))
    node.kubelet.answering.clear()
    node.set_gpu(0, errors={"nvmlDeviceGetHandleByIndex": "GPU_IS_LOST"})
    # A kubelet that hangs delays no label.
    node.becomes("degraded", "reboot", "False", True)
    node.kubelet.answering.set()
    names_pods(kube, *sorted(NAMES))
    node.tells(**dict.fromkeys(NAMES, FAULT))


def test_a_programs_xid_in_a_mig_instance_is_told_only_to_those_who_share_it(busy, kube):
    node = busy("a100-mig")
    node.run("in-1", from_plugin(mig(node, 0, 0)))
    node.run("in-2", from_plugin(f"{mig(node, 0, 1)}::0"))
    node.run("gke-in-1", from_plugin("nvidia0/gi1"))
    node.run("gke-in-2", from_plugin("nvidia0/gi2"))
    node.log(xid(13, slot=f"{FIRST} GPU-I:02 GPU-CI:00"))
    node.tells(**{"in-2": PROGRAM, "gke-in-2": PROGRAM})
    assert all("one of the 2 pods" in one["message"] for one in kube.items(EVENTS))


def test_amds_plugin_names_cards_and_partitions(busy, kube):
    def partition(machine):
        for number, bus in ((17, 0x13), (18, 0x12)):
            properties = (
                f"simd_count 152\nlocation_id {bus << 8 | 1}\ndrm_render_minor {128 + number}\n"
            )
            machine.write(f"sys/class/kfd/kfd/topology/nodes/{number}/properties", properties)
            machine.write(
                f"sys/devices/platform/amdgpu_xcp_{number}/drm/renderD{128 + number}/dev", ""
            )

    node = busy("mi300x", prepare=partition)
    for name, device in {
        "card": GPU,
        "partition": "amdgpu_xcp_17",
        "other-card": "0000:12:00.0",
        "other-partition": "amdgpu_xcp_18",
    }.items():
        node.run(name, from_plugin(device, resource="amd.com/gpu"))
    node.machine.write(f"{PCI}/{GPU}/ras/aca_umc", "ue: 1\nce: 0\n")
    names_pods(kube, "card", "partition")
    node.tells(card=FAULT, partition=FAULT)


def test_dra_is_resolved_by_the_slice_and_else_by_the_name(busy, cluster, kube):
    node = busy("a100-mig")
    first, second = node.gpu(0)["uuid"], node.gpu(1)["uuid"]
    # The slice wins where a name suggests another card.
    devices = {
        "gpu-1": {"uuid": first},
        "gpu-0": {"uuid": second},
        "part-a": {"uuid": mig(node, 0, 0), "parentUUID": first},
        "part-b": {"uuid": mig(node, 0, 1), "parentUUID": first},
        "by-address": {"resource.kubernetes.io/pciBusID": f"{FIRST}.0"},
    }
    listed = [
        {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}
        for name, attributes in devices.items()
    ]
    pool = {"name": "node", "generation": 1, "resourceSliceCount": 1}
    spec = {"driver": "gpu.nvidia.com", "nodeName": node.name, "pool": pool, "devices": listed}
    kube.call("POST", SLICES, {"metadata": {"name": "gpus"}, "spec": spec})
    cluster.stack.callback(kube.delete, SLICES)
    for name in ("gpu-0", "part-a", "part-b"):
        node.run(name, from_dra(name))
    node.log(xid(31, slot=f"{FIRST} GPU-I:01"))
    node.tells(**{"part-a": PROGRAM})

    for name in ("gpu-1", "by-address", "gpu-0-mig-withdrawn"):
        node.run(name, from_dra(name))
    node.run("channel", from_dra("channel-0", "compute-domain.nvidia.com"))
    node.log(xid(79, slot=FIRST))
    names_pods(kube, "by-address", "gpu-0-mig-withdrawn", "gpu-1", "part-a", "part-b")


def test_a_failed_nvswitch_concerns_every_pod_with_a_gpu(busy, kube):
    node = busy()
    node.run("one", 0), node.run("other", 7)
    node.log("nvidia-nvswitch0: SXid (PCI:0000:18:00.0): 22003, Fatal, Link 1 crumbstore ECC DBE")
    names_pods(kube, "one", "other")


@pytest.mark.parametrize(
    "folder", ["var/lib/k0s/kubelet", "var/snap/microk8s/common/var/lib/kubelet"]
)
def test_the_socket_is_found_where_distributions_put_it(busy, folder):
    node = busy("t4", kubelet_root=folder)
    node.run("job", 0)
    assert node.page()["gpus"][0]["pods"] == ["team/job"]


def test_without_a_socket_health_works_and_says_what_is_missing(busy, cluster, kube):
    node = busy(kubelet_root="data/kubelet")
    node.run("job", 3)
    node.log(xid(79))
    node.becomes("degraded", "reboot", "False", True)
    (episode,) = ledger_shows(kube, "open")
    missing = "there is no kubelet's socket at /var/lib/kubelet/pod-resources/kubelet.sock"
    assert missing in episode["status"]["podsUnknown"]
    for words in (["status"], ["status", node.name]):
        assert missing in cli(*words, "--master", node.master.query).stdout
    assert missing in cluster.cli("faults").stdout

    node.agent.command.append("--kubelet-root=/data/kubelet")
    node.restart_agent()
    node.log(xid(79))
    node.tells(job=FAULT)
    eventually(lambda: "podsUnknown" not in episodes(kube)[0]["status"])


def test_only_pods_that_were_there_are_told(busy, kube):
    def ended(phase, at):
        state = {"terminated": {"exitCode": 1, "finishedAt": at}}
        container = {"name": "main", "image": "i", "imageID": "", "state": state}
        return {"phase": phase, "containerStatuses": [container]}

    node = busy()
    node.run("elsewhere", 3, on="another-node")
    node.run("long-done", 3, **ended("Succeeded", "2020-01-01T00:00:00Z"))
    node.run("successor", 3, startTime="2100-01-01T00:00:00Z")
    node.run("deleted", 3)
    kube.delete(f"{PODS}/deleted")
    node.run("killed", 3, **ended("Failed", "2100-01-01T00:00:00Z"))
    node.log(xid(79))
    names_pods(kube, "deleted", "killed", "successor")
    node.tells(killed=FAULT)


def test_one_call_serves_a_storm(busy, kube):
    node = busy()
    node.run("job", 3)
    node.log(*[xid(13), xid(79)] * 5000, xid(54))
    eventually(lambda: len(episodes(kube)) == 2)
    node.tells(job=FAULT)
    assert node.kubelet.calls <= 5


def test_a_node_has_only_so_many_pods_looked_up(cluster, kube, team):
    master, _ = cluster.fleet(2, "t4")
    spec = {"nodeName": "n01", "containers": [{"name": "main", "image": "i"}]}
    kube.call("POST", PODS, {"metadata": {"name": "honest"}, "spec": spec})

    def claiming(*pods):
        seen = {"type": "pod", "namespace": "team", "device": f"{FIRST}.0", "occasion": "program"}
        seen |= {"time": "2000000000", "xid": "13", "xid_device": f"{FIRST}.0"}
        return facts_of("t4", health_jobs=instances(*(seen | {"pod": pod} for pod in pods)))

    master.report(
        "n00", claiming("honest", "../../nodes/n01", *(f"made-up-{n}" for n in range(700)))
    )
    eventually(lambda: len(pod_reads(cluster)) >= BURST)
    master.report("n01", claiming("honest"))
    eventually(lambda: told(kube) == {"honest": PROGRAM})
    (event,) = kube.items(EVENTS)
    assert "of node n01" in event["message"]
    assert len(pod_reads(cluster)) < 2 * BURST


def test_without_the_right_to_pods_they_are_named_and_not_told(busy, cluster, kube):
    cluster.revoke("get", "pods")
    node = busy()
    node.run("job", 3)
    node.log(xid(79))
    names_pods(kube, "job")
    assert "may not read pods" in cli("status", "--master", node.master.query).stdout
    assert (node.master.ready, told(kube)) == (True, {})
    assert kube.labels(node.name)[F + "gpu-health"] == "degraded"
