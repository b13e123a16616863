"""Block devices."""

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import single
from nodefacts_core.facts.model import Feature

_QUEUE = ("dax", "rotational", "nr_zones", "zoned")


def read_block_devices(host: Host) -> Feature:
    unread: set[str] = set()
    devices = [
        {"name": name, **host.values(f"sys/block/{name}/queue", _QUEUE, unread)}
        for name in host.names("sys/block")
    ]
    return Feature(instances=devices, unread=frozenset(unread))


READERS = (
    single(
        "storage.block",
        read_block_devices,
        "sys",
        listing="sys/block",
        subsystems=("block",),
        watched="sys/block",
    ),
)
