"""Network interfaces: those with a device behind them, and the virtual ones."""

from nodefacts_agent.host import Host
from nodefacts_agent.sources.base import Reader
from nodefacts_core.catalog import Settings
from nodefacts_core.facts import Feature

INTERFACES = "sys/class/net"


def read_interfaces(host: Host, _: Settings) -> dict[str, Feature]:
    physical, virtual = [], []
    unread: set[str] = set()
    for name in host.names(INTERFACES):
        if name == "bonding_masters":
            continue
        folder = f"{INTERFACES}/{name}"
        # Drivers have many ways of failing to give a speed, and none of them is a fault.
        link = {"name": name, **host.values(folder, ("operstate", "speed", "mtu"), set())}
        if host.exists(f"{folder}/device"):
            sriov = host.values(f"{folder}/device", ("sriov_numvfs", "sriov_totalvfs"), unread)
            physical.append(link | sriov)
        else:
            virtual.append(link)
    return {
        "network.device": Feature(instances=physical, unread=frozenset(unread)),
        "network.virtual": Feature(instances=virtual),
    }


READERS = (Reader(("network.device", "network.virtual"), read_interfaces, "sys"),)
