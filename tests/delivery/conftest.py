import pytest

from tests.support.common import F, eventually
from tests.support.defects import as_reported, tray


@pytest.fixture
def rack(cluster, kube, box):
    """Returns a master and the names of so many trays, each with what its plants give it."""

    def deliver(size, *plants, flags=(), config=None, skip=(), agents=False):
        master, facts = cluster.master(*flags, config=config), as_reported(tray(box, "t", *plants))
        names = [f"tray-{number:02}" for number in range(1, size + 1) if number not in skip]
        master.says("each keeps its labels until")
        for name in names:
            kube.add_node(name, {"rack": "r12"})
            if agents:
                cluster.agent(master, name, *tray(box, name, *plants).flags)
            else:
                master.report(name, facts)
        master.settle(*names)
        eventually(lambda: all(F + "gpu-health" in kube.labels(name) for name in names))
        return master, names

    return deliver
