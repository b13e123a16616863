"""Events that wake the agent. `make test-node` has the kernel send real ones."""

import pytest

from nodefacts_agent.daemon.triggers import sources_for


@pytest.mark.parametrize(
    ("subsystem", "path", "woken"),
    [
        ("pci", "/devices/pci0000:00/0000:00:04.0", {"pci", "gpu", "network", "accelerator"}),
        ("module", "/module/nvidia_uvm", {"kernel", "cpu", "gpu"}),
        ("net", "/devices/pci0000:00/0000:00:04.0/net/eth1", {"network"}),
        ("net", "/devices/virtual/net/cali12ab", set()),
    ],
)
def test_which_sources_an_event_wakes(subsystem, path, woken):
    assert set(sources_for(subsystem, path)) == woken
