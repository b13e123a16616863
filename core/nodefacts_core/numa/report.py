"""What an agent tells the master about its NUMA zones."""

from typing import NamedTuple


class Amount(NamedTuple):
    """One resource of one zone: CPUs, bytes or devices."""

    resource: str
    capacity: int
    allocatable: int
    available: int


class Zone(NamedTuple):
    id: int
    # The distance to each zone of the machine, in the order of their ids.
    distances: tuple[int, ...]
    amounts: tuple[Amount, ...]


class TopologyManager(NamedTuple):
    """The kubelet's settings. The defaults are the kubelet's own."""

    policy: str = "none"
    scope: str = "container"


class NumaReport(NamedTuple):
    zones: tuple[Zone, ...] = ()
    manager: TopologyManager = TopologyManager()
    # It is empty if the fingerprint is turned off.
    fingerprint: str = ""
    # Why the zones could not be read. A report with a problem has nothing else.
    problem: str = ""
