"""Block devices."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, single
from nodefacts_core.facts.model import Feature

_QUEUE = ("dax", "rotational", "nr_zones", "zoned")


def read_block_devices(host: Host) -> Feature:
    unread: set[str] = set()
    devices = [
        {"name": name, **host.values(f"sys/block/{name}/queue", _QUEUE, unread)}
        for name in host.names("sys/block")
    ]
    return Feature(instances=devices, unread=frozenset(unread))


def readers() -> Iterator[Reader]:
    yield single(
        "storage.block",
        read_block_devices,
        mount="sys",
        never_empty="sys/block",
        subsystems=("block",),
        skip_while_unchanged="sys/block",
    )
