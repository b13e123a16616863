from contextlib import closing

import pytest

from tests.support.cluster import Cluster
from tests.support.common import eventually
from tests.support.gangs import API, JOBS, PODS


@pytest.fixture
def cluster(scheduling_plane, tmp_path):
    kube = scheduling_plane
    with closing(Cluster(kube, tmp_path)) as used:
        yield used
        kube.delete(JOBS)
        for kind in ("deployments", "statefulsets", "replicasets"):
            kube.delete(f"/apis/apps/v1/namespaces/default/{kind}")
    kube.delete(f"{API}/namespaces/default/jobnetworktopologies")
    kube.delete(f"{API}/clusternetworktopologies")
    eventually(lambda: not kube.items(PODS))
