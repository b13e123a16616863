import pytest

from tests.support.kubelet import USUAL_ROOT
from tests.support.on_call import EVENTS, PODS, TEAM, Busy

HEALTH = {"conditions": True, "taint": True, "silence": "1h"}


@pytest.fixture
def team(cluster, kube):
    kube.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": TEAM}})
    account = {"name": "default", "namespace": TEAM}
    kube.apply({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": account})
    for path in (EVENTS, PODS):
        cluster.stack.callback(kube.delete, path)


@pytest.fixture
def busy(cluster, box, team):
    """Starts a node with a kubelet, and returns once it is `ok`. All nodes share one master."""
    masters = []

    def start(
        machine="h100-rdma", name="node", prepare=None, kubelet_root=USUAL_ROOT, health=(), **config
    ):
        made = box(machine, name)
        if prepare:
            prepare(made)
        if not masters:
            masters.append(cluster.master(config={"health": HEALTH | dict(health)} | config))
        return Busy(cluster, masters[0], made, kubelet_root).becomes_ok()

    return start
