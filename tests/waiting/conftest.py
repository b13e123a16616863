from contextlib import closing

import pytest

from tests.support.cluster import Cluster
from tests.support.common import eventually
from tests.support.workloads import OTHER, TEAM

# An owner comes before what it makes, or it would make that again.
WORKLOADS = (
    "/apis/batch/v1/namespaces/{}/cronjobs",
    "/apis/batch/v1/namespaces/{}/jobs",
    "/apis/apps/v1/namespaces/{}/deployments",
    "/apis/apps/v1/namespaces/{}/statefulsets",
    "/apis/apps/v1/namespaces/{}/daemonsets",
    "/apis/apps/v1/namespaces/{}/replicasets",
    "/api/v1/namespaces/{}/pods",
)


@pytest.fixture(scope="session")
def teams(scheduling_plane):
    kube = scheduling_plane
    for team in (TEAM, OTHER):
        kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": team}})
        eventually(lambda team=team: kube.get(f"/api/v1/namespaces/{team}/serviceaccounts/default"))
    return kube


@pytest.fixture
def cluster(teams, tmp_path):
    kube = teams
    paths = [path.format(team) for team in (TEAM, OTHER) for path in WORKLOADS]

    def is_cleared():
        left = [path for path in paths if kube.items(path)]
        for path in left:
            kube.delete(path)
        return not left

    with closing(Cluster(kube, tmp_path)) as used:
        yield used
        eventually(is_cleared)
    for team in (TEAM, OTHER):
        kube.delete(f"/api/v1/namespaces/{team}/events")
