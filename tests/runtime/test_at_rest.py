"""What our daemons cost an API server while nothing happens. It needs a server of its own."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import QUICK_ELECTION, Cluster, control_plane
from tests.support.common import NFD, F, eventually
from tests.support.gangs import PODS, start_placer
from tests.support.kube import NAMESPACE, NFD_API

FETCHED = ("apiserver_storage_list_fetched_objects", "apiserver_cache_list_fetched_objects")
# The API server lists a few other kinds for itself.
OURS_TO_WATCH = ("pods", "daemonsets", "nodes", "nodefeature", "configmaps")


def fetched_objects(kube):
    families = text_string_to_metric_families(kube.request("GET", "/metrics").data.decode())
    return {
        (family.name, str(sample.labels)): sample.value
        for family in families
        for sample in family.samples
        if family.name in FETCHED and sample.value
        if any(kind in str(sample.labels) for kind in OURS_TO_WATCH)
    }


def test_no_object_is_read_for_the_master_or_the_placer(tmp_path):
    with control_plane(tmp_path / "plane") as kube, closing(Cluster(kube, tmp_path)) as cluster:
        spec = {"containers": [{"name": "c", "image": "c"}]}
        pods = [{"metadata": {"name": f"p{number}"}, "spec": spec} for number in range(600)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda pod: kube.call("POST", PODS, pod), pods))
        for number in range(40):
            cluster.daemon_set(f"d{number}")
        feature = {"metadata": {"name": "f", "labels": {NFD + "node-name": "n00"}}, "spec": {}}
        feature |= {"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature"}
        cluster.rule("r", {"name": "r", "labels": {"ruled": "1"}})
        start_placer(cluster, "--leader-elect")
        cluster.fleet(2, "t4", "--leader-elect", config=QUICK_ELECTION | {"watchTimeout": "1s"})
        kube.call("POST", f"{NFD_API}/namespaces/{NAMESPACE}/nodefeatures", feature)
        kube.wait_for("n01", {F + "ruled": "1"})

        def ended_watches(requests):
            return {
                (request["user"]["username"].rpartition("-")[2], request["objectRef"]["resource"])
                for request in requests
                if request["verb"] == "watch"
            }

        before, start = fetched_objects(kube), len(cluster.requests())
        assert max(before.values()) >= 600
        expected = {("placer", "pods"), ("master", "daemonsets"), ("master", "nodefeatures")}
        eventually(lambda: expected <= ended_watches(cluster.requests()[start:]))
        # The check for a restored etcd follows each watch.
        eventually(lambda: "/pods?fieldSelector=metadata.name" in str(cluster.requests()[start:]))
        assert fetched_objects(kube) == before
        lists = [one["requestURI"] for one in cluster.requests()[start:] if one["verb"] == "list"]
        assert [uri for uri in lists if "metadata.name%3D-" not in uri] == []
