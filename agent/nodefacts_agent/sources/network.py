"""Network interfaces, physical and virtual, and RDMA adapters."""

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Absent, Reader, single
from nodefacts_core.facts.model import Feature
from nodefacts_core.facts.settings import Settings

INTERFACES = "sys/class/net"
ADAPTERS = "sys/class/infiniband"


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


def read_adapters(host: Host) -> Feature:
    ports = []
    unread: set[str] = set()
    for name in host.names_if_any(ADAPTERS):
        folder = f"{ADAPTERS}/{name}"
        # Virtual functions come and go with pods, and no cable of their own leads to them.
        if host.link_name(f"{folder}/device/physfn") is not None:
            continue
        guid = (host.optional(f"{folder}/node_guid") or "").replace(":", "").lower()
        for port in host.names_if_any(f"{folder}/ports"):
            link = host.values(f"{folder}/ports/{port}", ("link_layer", "state", "rate"), unread)
            # These read `4: ACTIVE` and `400 Gb/sec (4X NDR)`.
            link |= {"state": link["state"].rpartition(" ")[2]} if "state" in link else {}
            link |= {"rate": link["rate"].partition(" ")[0]} if "rate" in link else {}
            ports.append({"name": name, "node_guid": guid, "port": port, **link})
    if not ports:
        raise Absent
    return Feature(instances=ports, unread=frozenset(unread))


READERS = (
    Reader(
        ("network.device", "network.virtual"),
        read_interfaces,
        "sys",
        listing=INTERFACES,
        subsystems=("net", "pci", "usb"),
    ),
    single("network.infiniband", read_adapters, "sys", subsystems=("infiniband",)),
)
