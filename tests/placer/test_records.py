"""A gang is judged by its record, through the placer's absence and the collection of its pods."""

import json
import time

import pytest

from nodefacts_core.placement.gangs import PLANNED_NODE
from tests.support.common import eventually
from tests.support.gangs import (
    JOBS,
    PODS,
    TOPOLOGIES,
    TREE,
    add_tree,
    bound,
    gang,
    occupy,
    phase,
    pods_of,
    records,
    remove,
    scheduler_outage,
    start_placer,
    waiting,
)
from tests.support.kube import NODES

RECORDING = "^PATCH .*/jobnetworktopologies/"


def retrying(name, workers, **options):
    topology, job = gang(name, workers, **options)
    job["spec"] |= {"backoffLimit": 6, "completionMode": "Indexed", "completions": workers}
    return topology, job


def operated(cluster, workers):
    """Gives the pod of a gang whose owner is not a Job. The test plays its operator."""
    kube, (topology, job) = cluster.kube, gang("operated", workers)
    kube.create(topology)
    maker = kube.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "operated"}})
    cluster.stack.callback(kube.delete, f"{kube.path_of(maker)}/operated")
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": "operated", "controller": True}
    template = job["spec"]["template"]
    template["metadata"] |= {
        "generateName": "operated-",
        "ownerReferences": [owner | {"uid": maker["metadata"]["uid"]}],
    }
    template["metadata"]["labels"]["job-name"] = "operated"
    return template


def uids(pods):
    return {pod["metadata"]["uid"] for pod in pods}


def running(kube, job, count):
    def all_run():
        pods = [pod for pod in pods_of(kube, job) if pod["status"]["phase"] == "Running"]
        return len(pods) == count and pods

    return eventually(all_run, lambda: [pod["status"] for pod in pods_of(kube, job)])


def end(kube, pod, how):
    kube.patch(f"{PODS}/{pod['metadata']['name']}/status", {"status": {"phase": how}})


def edit_record(kube, job, **fields):
    (key,) = records(kube, job)
    kube.patch(f"{TOPOLOGIES}/{job}/status", {"status": {"gangs": {key: fields}}})


def age_record(kube, job, seconds):
    """As the releases write it, with no owners, and as if so much time had passed."""
    edit_record(kube, job, since=int(time.time()) - seconds, owners=None)


def test_a_pod_that_fails_in_the_placers_absence_is_the_only_one_replaced(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, proxy=proxy)
    proxy.hold(RECORDING).spared = 1
    for found in retrying("train", 4):
        kube.create(found)
    failing, *others = running(kube, "train", 4)
    placer.kill()
    assert phase(kube, "train") == ["Planned"]
    end(kube, failing, "Failed")
    age_record(kube, "train", 33)
    placer = start_placer(cluster)
    assert uids(others) < uids(running(kube, "train", 4))
    assert placer.metric("gang_rollbacks_total") == 0


def test_a_replacement_starts_after_the_others_succeeded_and_were_collected(cluster, kube):
    """One gang's owner is a Job. The other's is an operator, which this test plays."""
    add_tree(cluster)
    placer = start_placer(cluster)
    template = operated(cluster, 3)
    for found in retrying("train", 3):
        kube.create(found)
    for _ in range(3):
        kube.call("POST", PODS, template)

    for name in ("train", "operated"):
        *done, failing = running(kube, name, 3)
        eventually(lambda name=name: phase(kube, name) == ["Placed"])
        for pod in done:
            end(kube, pod, "Succeeded")
            kube.delete(f"{NODES}/{pod['spec']['nodeName']}")
            kube.delete(f"{PODS}/{pod['metadata']['name']}")
        end(kube, failing, "Failed")
        kube.delete(f"{PODS}/{failing['metadata']['name']}")
    placer.kill()
    start_placer(cluster)
    kube.call("POST", PODS, template)
    running(kube, "operated", 1)
    running(kube, "train", 1)


def test_a_gang_that_was_given_up_is_tried_again_and_a_new_submission_at_once(cluster, kube):
    add_tree(cluster)
    start_placer(cluster, "--bind-timeout=1s")
    # What the placer cannot weigh has it give up after one rollback, where others take three.
    spread = {
        "maxSkew": 9,
        "topologyKey": "alibabacloud.com/asw-id",
        "whenUnsatisfiable": "DoNotSchedule",
    }
    jobs = {}
    with scheduler_outage(kube):
        for name in ("patient", "again"):
            topology, jobs[name] = gang(name, 2, topologySpreadConstraints=[spread])
            labels = jobs[name]["spec"]["template"]["metadata"]["labels"]
            labels["training.kubeflow.org/job-name"] = name
            kube.create(topology)
            kube.create(jobs[name])
        for name in jobs:
            waiting(kube, name, 2, "rolled back 1 time(s), and is tried again 60s after")

    # The count is raised so that inheriting it would outlast this test.
    edit_record(kube, "again", rollbacks=9)
    stale = records(kube, "again")
    remove(kube, "again")
    eventually(lambda: not records(kube, "again"))
    # The record of an owner that the placer cannot watch would still be there.
    (record,) = stale.values()
    record["owners"][0] |= {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob"}
    kube.patch(f"{TOPOLOGIES}/again/status", {"status": {"gangs": stale}})
    kube.create(jobs["again"])
    bound(kube, "again", 2)

    waiting(kube, "patient", 2, "is tried again")
    age_record(kube, "patient", 58)
    bound(kube, "patient", 2)


@pytest.mark.parametrize("trouble", ["the-placer-stops", "its-watch-stalls"])
def test_a_gang_that_is_bound_after_all_is_not_rolled_back(cluster, kube, trouble):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, "--bind-timeout=1s", proxy=proxy)
    is_stopped = trouble == "the-placer-stops"
    held = proxy.hold("^GET .*/jobs/train" if is_stopped else "^GET .*/pods/train")
    with scheduler_outage(kube):
        for found in gang("train", 2):
            kube.create(found)
        eventually(lambda: held.hits)
        if is_stopped:
            placer.kill()
        else:
            proxy.fail("^GET /api/v1/pods.*watch=true", None, float("inf"))
            proxy.cut()
    pods = running(kube, "train", 2)
    assert phase(kube, "train") == ["RollingBack" if is_stopped else "Planned"]
    proxy.release(held)
    if is_stopped:
        start_placer(cluster)
    eventually(lambda: phase(kube, "train") == ["Placed"])
    assert uids(pods_of(kube, "train")) == uids(pods)
    assert not kube.get(f"{JOBS}/train")["spec"]["suspend"]


def test_a_pod_that_succeeded_before_the_rollback_counts_as_bound(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, "--bind-timeout=5s", proxy=proxy)
    held = proxy.hold("^GET .*/jobs/train")
    with scheduler_outage(kube):
        for found in retrying("train", 3):
            kube.create(found)
        first, *_ = eventually(
            lambda: [
                pod for pod in pods_of(kube, "train") if not pod["spec"].get("schedulingGates")
            ]
        )
        name, node = first["metadata"]["name"], first["metadata"]["annotations"][PLANNED_NODE]
        binding = {"metadata": {"name": name}, "target": {"name": node}}
        kube.call("POST", f"{PODS}/{name}/binding", binding)
        running(kube, "train", 1)
        end(kube, first, "Succeeded")
        eventually(lambda: held.hits)
        placer.kill()
    others = running(kube, "train", 2)
    assert phase(kube, "train") == ["RollingBack"]
    proxy.release(held)
    start_placer(cluster)
    eventually(lambda: phase(kube, "train") == ["Placed"])
    assert uids(running(kube, "train", 2)) == uids(others)


def test_a_gang_that_ran_and_was_collected_before_its_rollback_gets_its_replacement(cluster, kube):
    add_tree(cluster)
    proxy = cluster.proxy()
    placer = start_placer(cluster, "--bind-timeout=1s", proxy=proxy)
    held, template = proxy.hold("^DELETE .*/pods/"), operated(cluster, 3)
    with scheduler_outage(kube):
        for _ in range(3):
            kube.call("POST", PODS, template)
        eventually(lambda: held.hits)
        placer.kill()
    pods = running(kube, "operated", 3)
    for pod, how in zip(pods, ("Succeeded", "Succeeded", "Failed"), strict=True):
        end(kube, pod, how)
        kube.delete(f"{PODS}/{pod['metadata']['name']}")
    assert phase(kube, "operated") == ["RollingBack"]
    start_placer(cluster)
    kube.call("POST", PODS, template)
    running(kube, "operated", 1)


def test_a_second_submission_of_several_jobs_is_a_gang_of_its_own(cluster, kube):
    add_tree(cluster)
    start_placer(cluster)
    kube.create(gang("halves", 4)[0])
    for submissions, names in enumerate((("a1", "b1"), ("a2", "b2")), 1):
        for name in names:
            _, job = retrying("halves", 2)
            job["metadata"]["name"] = name
            kube.create(job)
        for name in names:
            running(kube, name, 2)
        eventually(
            lambda submissions=submissions: phase(kube, "halves") == ["Placed"] * submissions
        )


def test_a_pod_that_is_deleted_unbound_leaves_its_gang_partly_started(cluster, kube):
    add_tree(cluster)
    occupy(kube, *sorted(TREE)[4:])
    proxy = cluster.proxy()
    start_placer(cluster, "--bind-timeout=2s", proxy=proxy)
    held = proxy.hold(r"^PATCH /api/v1/namespaces/default/pods/[^/]+$")
    held.spared = 3
    for found in retrying("train", 4):
        kube.create(found)
    bound(kube, "train", 3)
    (last,) = (pod for pod in pods_of(kube, "train") if not pod["spec"].get("nodeName"))
    kube.delete(f"{PODS}/{last['metadata']['name']}")
    proxy.release(held)
    eventually(lambda: "has no room" in json.dumps(kube.events("PartlyStarted")))
