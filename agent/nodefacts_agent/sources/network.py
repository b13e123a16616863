"""Network interfaces, physical and virtual, and RDMA adapters."""

from collections.abc import Iterator
from functools import partial

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources import pci
from nodefacts_agent.sources.adapters import ADAPTERS, INTERFACES, Adapters, Role
from nodefacts_agent.sources.base import Absent, Reader, single
from nodefacts_core.facts.model import Feature
from nodefacts_core.facts.settings import Settings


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


def read_ports(adapters: Adapters, host: Host) -> Feature:
    ports = []
    unread: set[str] = set()
    for name, _address, role, numbers in adapters.read(host):
        if role not in (Role.JOBS, Role.SOFTWARE):
            continue
        folder = f"{ADAPTERS}/{name}"
        guid = (host.optional(f"{folder}/node_guid") or "").replace(":", "").lower()
        for port in numbers:
            link = host.values(f"{folder}/ports/{port}", ("link_layer", "state", "rate"), unread)
            # These read `4: ACTIVE` and `400 Gb/sec (4X NDR)`.
            link |= {"state": link["state"].rpartition(" ")[2]} if "state" in link else {}
            link |= {"rate": link["rate"].partition(" ")[0]} if "rate" in link else {}
            ports.append({"name": name, "node_guid": guid, "port": port, **link})
    if not ports:
        raise Absent
    return Feature(instances=ports, unread=frozenset(unread))


def read_cards(adapters: Adapters, host: Host) -> Feature:
    cards = []
    for name, address, _role, _ports in adapters.for_jobs(host):
        files = host.values(f"{ADAPTERS}/{name}", ("fw_ver", "board_id", "hca_type"), set())
        card = {"firmware" if file == "fw_ver" else file: text for file, text in files.items()}
        if address and host.exists(f"{pci.DEVICES}/{address}"):
            card |= {"address": address, **pci.path_to(host, address)}
            if interfaces := host.names_if_any(f"{pci.DEVICES}/{address}/net"):
                card["interface"] = min(interfaces, key=len)
        cards.append({"name": name, **card})
    if not cards:
        raise Absent
    return Feature(instances=cards)


def read_driver(host: Host) -> Feature:
    # The kernel's own mlx5_core has no version.
    if not (version := host.optional("sys/module/mlx5_core/version")):
        raise Absent
    return Feature(attributes={"mofed_version": version})


def readers() -> Iterator[Reader]:
    yield Reader(
        ("network.device", "network.virtual"),
        read_interfaces,
        mount="sys",
        never_empty=INTERFACES,
        subsystems=("net", "pci", "usb"),
    )
    adapters = Adapters()
    ports, cards = partial(read_ports, adapters), partial(read_cards, adapters)
    yield single("network.infiniband", ports, mount="sys", subsystems=("infiniband",))
    yield single("network.adapter", cards, mount="sys")
    yield single("network.driver", read_driver, mount="sys")
