import pytest

from tests.support.common import F, eventually
from tests.support.defects import as_reported, tray


@pytest.fixture
def rack(cluster, kube, box):
    """Returns a master and the names of so many trays, each with what its plants give it.

    With real agents, `defects` has more plants for single trays.
    """

    def deliver(size, *plants, flags=(), config=None, skip=(), agents=False, defects=None):
        master, facts = cluster.master(*flags, config=config), as_reported(tray(box, "t", *plants))
        names = [f"tray-{number:02}" for number in range(1, size + 1) if number not in skip]
        master.says("each keeps its labels until")
        for name in names:
            if agents:
                machine = tray(box, name, *plants, *(defects or {}).get(name, ()))
                kube.add_node(name, {"rack": "r12"}, gpus=len(machine.cards()))
                cluster.agent(master, name, *machine.flags)
            else:
                kube.add_node(name, {"rack": "r12"})
                master.report(name, facts)
        master.settle(*names)
        eventually(lambda: all(F + "gpu-health" in kube.labels(name) for name in names))
        return master, names

    return deliver
