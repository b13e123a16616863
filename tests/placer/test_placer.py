"""Gangs, with the real scheduler and Job controller, under the placer's own rights."""

import json

import yaml

from nodefacts_core.placement.gangs import JOB_NAME, PLANNED_NODE, ROLLING_BACK, SCHEDULING_GATE
from tests.support.common import SHARED, eventually, needs_shared
from tests.support.gangs import (
    ASW,
    JOBS,
    PODS,
    TREE,
    add_tree,
    assert_no_slot_is_given_twice,
    bound,
    gang,
    nodes_of,
    occupy,
    phase,
    pod_spec,
    pods_of,
    remove,
    start_placer,
    submit,
    waiting,
)
from tests.support.kube import NODES

POD_A, POD_B = sorted(TREE)[:4], sorted(TREE)[4:]
RELEASE = r"^PATCH /api/v1/namespaces/default/pods/[^/]+$"


def failures(kube, job):
    return kube.get(f"{JOBS}/{job}")["status"].get("failed", 0)


def hold_releases_after(proxy, count):
    fault = proxy.hold(RELEASE)
    fault.spared = count
    return fault


@needs_shared
def test_the_three_scenarios_and_both_fixes(cluster, kube, file):
    cases = SHARED / "topology"
    expected = yaml.safe_load((cases / "expected.yaml").read_text())
    placer = start_placer(cluster)
    for name in ("nodes", "namespace", "cluster-network-topology"):
        kube.kubectl("apply", "-f", cases / f"{name}.yaml")
    kube.kubectl("taint", "nodes", "--all", "node.kubernetes.io/not-ready-")

    for name in ("scenario-1", "scenario-2"):
        answer = cluster.cli_json("fit", "-f", cases / name)
        assert answer["domain"].items() >= expected[name]["domain"].items()
        kube.kubectl("apply", "-f", cases / name)
        nodes = expected[name]["nodes"]
        assert bound(kube, "pi", len(nodes)) == nodes == sorted(answer["nodes"])
        remove(kube, "pi")

    third, folder = expected["scenario-3"], cases / "scenario-3"
    answer = cluster.cli_json("fit", "-f", folder, status=1)
    assert [sorted(fix["nodes"]) for fix in answer["fixes"]] == [f["nodes"] for f in third["fixes"]]
    assert "to PreferGather" in cluster.cli("fit", "-f", folder, status=1).stdout
    kube.kubectl("apply", "-f", folder)
    pods = waiting(kube, "pi", third["pendingPods"], *third["messageContains"])
    assert pods[0]["status"]["conditions"][0]["message"] == answer["message"]
    assert kube.kubectl("get", "pods").stdout.count(" Pending ") == 5
    eventually(lambda: answer["message"] in [e["message"] for e in kube.events("FailedScheduling")])

    topology, job = ((folder / n).read_text() for n in ("sample-network-topology.yaml", "pi.yaml"))
    kube.kubectl("apply", "-f-", input=topology.replace("MustGather", "PreferGather"))
    assert bound(kube, "pi", 5) == third["fixes"][1]["nodes"]
    remove(kube, "pi")
    smaller = f"{topology}---\n{job}".replace(": 5", ": 4").replace('"5"', '"4"')
    kube.kubectl("apply", "-f", file(smaller))
    assert bound(kube, "pi", 4) == third["fixes"][0]["nodes"]
    # Each folder has its Job before its JobNetworkTopology, and no gang went by the older one.
    assert placer.metric("gang_rollbacks_total") == 0


def test_racing_gangs_get_a_domain_each_and_the_third_waits_for_room(cluster, kube):
    add_tree(cluster)
    start_placer(cluster)
    names = ["one", "two", "three"]
    for name in names:
        submit(kube, name, 3)
    eventually(lambda: sorted(len(nodes_of(kube, name)) for name in names) == [0, 3, 3])
    late, *placed = sorted(names, key=lambda name: nodes_of(kube, name))
    waiting(kube, late, 3, "[path:RootNode->pod-a, freeSlotNum:1]")
    said = cluster.cli("why", f"job/{late}", status=1).stdout
    _, cause, *_ = said.split("\n\n")
    assert cause.startswith("Held by a scheduling gate")
    assert "no room for the gang's waiting pods in a domain that the gang may use" in cause
    assert SCHEDULING_GATE in cause
    assert said.count("bestPlan empty") == 1
    assert [{node[0] for node in nodes_of(kube, name)} for name in placed] == [{"a"}, {"b"}]
    tree = cluster.cli_json("topology")["tree"]
    assert [(pod["name"], pod["freeGpus"]) for pod in tree["children"]] == [
        ("pod-a", 1),
        ("pod-b", 1),
    ]
    remove(kube, placed[0])
    assert set(bound(kube, late, 3)) < set(POD_A)
    assert_no_slot_is_given_twice(kube)


def test_a_slot_that_is_taken_before_the_release_costs_only_a_new_plan(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, proxy=proxy)
    fault = proxy.hold("^PATCH .*/jobnetworktopologies/")
    submit(kube, "train", 4)
    eventually(lambda: fault.hits)
    occupy(kube, "a1x")
    proxy.release(fault)
    assert bound(kube, "train", 4) == POD_B
    assert placer.metric("gang_rollbacks_total") == 0


def test_a_competitor_waits_for_reserved_nodes(cluster, kube):
    add_tree(cluster)
    occupy(kube, *POD_B)
    proxy = cluster.proxy()
    start_placer(cluster, proxy=proxy)
    fault = proxy.hold(RELEASE)
    submit(kube, "train", 4)
    eventually(lambda: fault.hits == 4)
    # The scheduler's watch of pods is in order, so it has seen the reservations first.
    kube.call("POST", PODS, {"metadata": {"name": "rival"}, "spec": pod_spec()})
    eventually(lambda: "Unschedulable" in str(kube.get(f"{PODS}/rival")["status"]))
    proxy.release(fault)
    assert bound(kube, "train", 4) == POD_A


def test_a_slot_that_is_taken_during_the_release_rolls_the_job_back_for_free(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, "--bind-timeout=3s", proxy=proxy)
    fault = proxy.hold(RELEASE)
    submit(kube, "train", 4)
    eventually(lambda: fault.hits == 4)
    occupy(kube, "a1x")
    eventually(lambda: kube.get(f"{PODS}/on-a1x")["status"]["phase"] == "Running")
    proxy.release(fault)
    assert bound(kube, "train", 4) == POD_B
    assert placer.metric("gang_rollbacks_total") >= 1
    assert failures(kube, "train") == 0
    eventually(lambda: any("a1x" in event["message"] for event in kube.events("PartlyStarted")))
    assert_no_slot_is_given_twice(kube)


def half_released(cluster, kube):
    """Kills the placer with two of four pods bound. Returns the node of each pod."""
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, proxy=proxy)
    hold_releases_after(proxy, 2)
    submit(kube, "train", 4)
    bound(kube, "train", 2)
    placer.kill()
    pods = pods_of(kube, "train")
    return {p["metadata"]["name"]: p["metadata"]["annotations"][PLANNED_NODE] for p in pods}


def test_a_release_that_a_crash_cut_short_is_finished_as_planned(cluster, kube):
    plan = half_released(cluster, kube)
    start_placer(cluster)
    submit(kube, "next", 4)
    assert bound(kube, "train", 4) == POD_A
    assert {p["metadata"]["name"]: p["spec"]["nodeName"] for p in pods_of(kube, "train")} == plan
    assert bound(kube, "next", 4) == POD_B


def test_a_node_that_is_lost_half_way_moves_the_whole_gang(cluster, kube):
    plan = half_released(cluster, kube)
    kube.delete(f"{NODES}/{min(set(plan.values()) - set(nodes_of(kube, 'train')))}")
    start_placer(cluster, "--bind-timeout=3s")
    assert bound(kube, "train", 4) == POD_B
    assert failures(kube, "train") == 0


def test_a_replacement_joins_its_gang_or_waits(cluster, kube):
    add_tree(cluster)
    start_placer(cluster)
    topology, job = gang("train", 3)
    template = job["spec"]["template"]
    template["metadata"]["labels"]["job-name"] = "train"
    template["spec"]["restartPolicy"] = "Always"
    kube.create(topology)
    spec = {"replicas": 3, "selector": {"matchLabels": {JOB_NAME: "train"}}, "template": template}
    kube.create(job | {"apiVersion": "apps/v1", "kind": "ReplicaSet", "spec": spec})
    lost, *kept = bound(kube, "train", 3)
    eventually(lambda: phase(kube, "train") == ["Placed"])
    (spare,) = set(POD_A) - {lost, *kept}
    occupy(kube, spare)
    kube.delete(f"{NODES}/{lost}")
    (pod,) = (p for p in pods_of(kube, "train") if p["spec"]["nodeName"] == lost)
    kube.delete(f"{PODS}/{pod['metadata']['name']}")
    eventually(lambda: "must join the gang's 2 placed" in json.dumps(pods_of(kube, "train")))
    assert nodes_of(kube, "train") == kept
    kube.delete(f"{PODS}/on-{spare}")
    assert bound(kube, "train", 3) == sorted([*kept, spare])


def test_why_blames_a_scheduling_gate_only_where_it_is_the_cause(cluster, kube, file):
    add_tree(cluster)
    start_placer(cluster)
    submit(kube, "typo", 2, nodeSelector={"pool": "none"})
    waiting(kube, "typo", 2, "bestPlan empty")
    no_node_suits = cluster.cli("why", "job/typo", status=1).stdout
    assert "No node has the label pool" in no_node_suits
    spec = pod_spec(schedulingGates=[{"name": "example.com/quota"}])
    manifest = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "later"}, "spec": spec}
    no_pod_waits = cluster.cli("why", "-f", file(json.dumps(manifest))).stdout
    for said in (no_node_suits, no_pod_waits):
        assert "Held by" not in said
        assert "while it has the gate" in said


def test_what_cannot_be_placed_stays_gated_and_says_why_until_ungated(cluster, kube):
    add_tree(cluster)
    placer = start_placer(cluster)
    submit(kube, "short", 3, pods=2, wait="1")
    submit(kube, "typo", 1, must="Pod")
    kube.create(gang("orphan", 1)[1])
    submit(kube, "theirs", 1, schedulingGates=[{"name": "example.com/quota"}])
    plain = kube.call("POST", PODS, {"metadata": {"name": "plain"}, "spec": pod_spec()})
    assert "schedulingGates" not in plain["spec"]
    waiting(kube, "short", 2, "timed out", "2 of the 3 pods")
    waiting(kube, "typo", 1, "did you mean PoDTopologyLayer?")
    waiting(kube, "orphan", 1, "there is no JobNetworkTopology default/orphan")
    waiting(kube, "theirs", 1, "waiting")
    orphan = pods_of(kube, "orphan")[0]["metadata"]["name"]
    assert "there is no JobNetworkTopology" in cluster.cli("why", orphan).stdout
    placer.kill()

    _, job = gang("suspended", 1)
    job["metadata"]["labels"], job["spec"]["suspend"] = {ROLLING_BACK: "true"}, True
    kube.create(job)
    planned = cluster.cli_json("ungate", "--dry-run")
    assert (len(planned["pods"]), planned["jobs"]) == (5, ["default/suspended"])
    assert kube.get(f"{JOBS}/suspended")["spec"]["suspend"]
    assert json.dumps([pod["spec"] for pod in kube.items(PODS)]).count(SCHEDULING_GATE) == 5
    assert "Lifted the gate of 5 pods" in cluster.cli("ungate").stdout
    assert not kube.get(f"{JOBS}/suspended")["spec"]["suspend"]
    bound(kube, "short", 2)
    assert pods_of(kube, "theirs")[0]["spec"]["schedulingGates"] == [{"name": "example.com/quota"}]


def test_selectors_hold_and_what_is_not_weighed_is_said(cluster, kube):
    add_tree(cluster)
    start_placer(cluster, "--leader-elect")
    terms = [
        {
            "matchExpressions": [
                {"key": "alibabacloud.com/asw-id", "operator": "In", "values": [asw]}
            ]
        }
        for asw in ("asw-b2", "asw-none")
    ]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    topology, job = gang("train", 2, must="ASW", affinity={"nodeAffinity": required})
    spread = {"maxSkew": 9, "topologyKey": ASW, "whenUnsatisfiable": "DoNotSchedule"}
    job["spec"]["template"]["spec"]["topologySpreadConstraints"] = [spread]
    kube.create(topology)
    kube.create(job)
    assert bound(kube, "train", 2) == ["b2x", "b2y"]
    eventually(lambda: "spread constraints" in str(kube.events("PlacementCaveat")))
    remove(kube, "train")
    eventually(lambda: phase(kube, "train") == [])


def test_fit_says_when_a_job_makes_too_few_pods_or_too_many(cluster, file):
    add_tree(cluster)
    few, many = (file(json.dumps(gang("j", 3, pods)), str(pods)) for pods in (2, 4))
    assert "would never be complete" in cluster.cli("fit", "-f", few, status=1).stdout
    assert "wait for room beside the gang" in cluster.cli("fit", "-f", many).stdout
