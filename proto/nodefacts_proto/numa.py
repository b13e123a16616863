"""Between the wire's Numa message and the core's report."""

from nodefacts_core.numa.report import Amount, NumaReport, TopologyManager, Zone
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb


def encode_numa(report: NumaReport) -> pb.Numa:
    if report.problem:
        return pb.Numa(problem=report.problem)
    message = pb.Numa(
        policy=report.manager.policy,
        scope=report.manager.scope,
        pods_fingerprint=report.fingerprint,
    )
    for zone in report.zones:
        amounts = (pb.Numa.Amount(**one._asdict()) for one in zone.amounts)
        message.zones.add(id=zone.id, distances=zone.distances, amounts=amounts)
    return message


def packed(message: pb.Numa) -> bytes:
    """A master keeps one for each node, and bytes take far less memory than a report."""
    if (size := message.ByteSize()) > limits.MAX_NUMA_BYTES:
        limit = limits.MAX_NUMA_BYTES
        message = pb.Numa(problem=f"its zones take {size:,} bytes, and the limit is {limit:,}")
    return message.SerializeToString()


def problem_in(data: bytes) -> str:
    return pb.Numa.FromString(data).problem[: limits.MAX_REASON_LENGTH]


def unpacked(data: bytes) -> NumaReport:
    message = pb.Numa.FromString(data)
    zones = (
        Zone(zone.id, tuple(zone.distances), tuple(map(_amount, zone.amounts)))
        for zone in message.zones
    )
    manager = TopologyManager(message.policy, message.scope)
    return NumaReport(tuple(zones), manager, message.pods_fingerprint, message.problem)


def _amount(message: pb.Numa.Amount) -> Amount:
    return Amount(message.resource, message.capacity, message.allocatable, message.available)
