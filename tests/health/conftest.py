import pytest

from tests.support.health import Rig
from tests.support.watched import Watched, master_with_taints


@pytest.fixture
def rig(box):
    """Eight H100 and eight InfiniBand ports, seen once in good health."""
    made = Rig(box("h100-rdma"))
    assert made.poll() == set()
    assert made.labels == ("ok", None, "ok")
    return made


@pytest.fixture
def watched(cluster, box):
    """Starts a master and the agent of one node, and returns once that is `ok`."""

    def start(machine="h100-rdma", prepare=lambda machine: None, **config):
        made = box(machine)
        prepare(made)
        return Watched(cluster, master_with_taints(cluster, **config), made).becomes_ok()

    return start
