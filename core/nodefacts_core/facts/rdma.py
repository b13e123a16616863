"""What the agent and the labelers must read alike in the facts of RDMA adapters."""

from nodefacts_core.facts.model import Facts, Instance

# Soft-RoCE, soft-iWARP, and the management device that XDR cards add beside their own.
_NO_HARDWARE = ("rxe", "siw", "smi")


def is_hardware(adapter: str) -> bool:
    return not adapter.startswith(_NO_HARDWARE)


def hardware_ports(facts: Facts) -> list[Instance]:
    ports = facts.instances("network.infiniband")
    return [port for port in ports if is_hardware(port.get("name", ""))]
