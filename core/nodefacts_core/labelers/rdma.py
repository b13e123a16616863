"""The labels of RDMA adapters, whoever makes them."""

from collections.abc import Iterator

from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import integer
from nodefacts_core.facts.devices import hardware_ports
from nodefacts_core.facts.model import Facts
from nodefacts_core.kube.syntax import FEATURE, NVIDIA
from nodefacts_core.labelers.base import Keep, LabelerFinding, Subject, fact_label

# `rdma.capable` and `rdma.available` come from built-in rules, as in NFD.
PREFIX = f"{FEATURE}rdma."
MOFED = f"{NVIDIA}mofed.version"
_PORTS = "network.infiniband"
# EFA has neither.
_LINK_LAYERS = {"InfiniBand": "infiniband", "Ethernet": "ethernet"}


def rdma_labels(subject: Subject) -> Iterator[LabelerFinding]:
    facts = subject.facts
    if version := facts.attributes("network.driver").get("mofed_version"):
        yield fact_label(MOFED, version, "network.driver", "the version of mlx5_core")
    if facts.unread("network.driver") or subject.health.are_adapters_away:
        yield Keep(MOFED, "the adapters' driver cannot be read now")
    if facts.unread(_PORTS) or subject.health.are_adapters_away:
        yield Keep(PREFIX, "the RDMA adapters cannot be read now")
    else:
        yield from _port_labels(facts)


def _port_labels(facts: Facts) -> Iterator[LabelerFinding]:
    ports = hardware_ports(facts)
    by_layer = group_by(ports, lambda port: _LINK_LAYERS.get(port.get("link_layer", ""), "other"))
    if not by_layer:
        return
    usual = max(by_layer, key=lambda layer: (len(by_layer[layer]), layer))
    yield fact_label(f"{PREFIX}present", "true", _PORTS, "an adapter")
    yield fact_label(f"{PREFIX}ports", str(len(ports)), _PORTS, "all ports, up or down")
    yield fact_label(f"{PREFIX}link-layer", usual, _PORTS, "the link layer of most ports")
    for layer, ports in by_layer.items():
        yield fact_label(f"{PREFIX}{layer}.ports", str(len(ports)), _PORTS, "up or down")
        # A port that is down shows a rate that means nothing.
        active = (port for port in ports if port.get("state") == "ACTIVE")
        rates = [integer(port.get("rate", "").partition(".")[0]) or 0 for port in active]
        if rates:
            yield fact_label(
                f"{PREFIX}{layer}.rate",
                str(max(rates)),
                _PORTS,
                "the highest rate of an active port, in Gb/s",
            )
        else:
            yield Keep(f"{PREFIX}{layer}.rate", "no such port is active now")
