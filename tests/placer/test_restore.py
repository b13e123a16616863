"""The placer after etcd is restored. It needs a control plane of its own."""

from contextlib import closing

from tests.support.cluster import Cluster, control_plane
from tests.support.common import eventually
from tests.support.gangs import GANG_NAME, JOB_NAME, PODS, add_tree, gang, pod_spec, start_placer


def start_gang(kube, name):
    """Bare pods, since no controller runs here. Waits until the placer has released them."""
    kube.create(gang(name, 2)[0])
    for number in range(2):
        metadata = {"name": f"{name}-{number}", "labels": {JOB_NAME: name, GANG_NAME: name}}
        assert kube.call("POST", PODS, {"metadata": metadata, "spec": pod_spec()})["spec"][
            "schedulingGates"
        ]
    eventually(lambda: not any(pod["spec"].get("schedulingGates") for pod in kube.items(PODS)))


def test_the_placer_carries_on_after_etcd_is_restored(tmp_path):
    with control_plane(tmp_path / "plane") as kube, closing(Cluster(kube, tmp_path)) as cluster:
        add_tree(cluster)
        start_placer(cluster)
        kube.plane.back_up()
        for number in range(300):
            kube.label("a1x", {"churn": str(number)})
        start_gang(kube, "before")
        # A starting API server refuses everyone until it has loaded its roles.
        cluster.expects_refusals = True
        kube.plane.restore()
        kube.plane.wait_until_ready()
        start_gang(kube, "after")
        assert [pod["metadata"]["name"] for pod in kube.items(PODS)] == ["after-0", "after-1"]
