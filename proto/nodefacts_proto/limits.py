"""The bounds that both ends keep to."""

from nodefacts_proto.v1 import facts_pb2

# Facts has no generated stub. Its server takes raw bytes, and a stub would cost every agent memory.
FACTS = facts_pb2.DESCRIPTOR.services_by_name["Facts"].full_name
CONNECT, CONNECT_URGENTLY = f"/{FACTS}/Connect", f"/{FACTS}/ConnectUrgently"
# With UNAVAILABLE, from a follower: dialling again at once may well reach the leader.
ANOTHER_LEADS = "another replica is the leader"
# With UNAVAILABLE too, from a replica that knows of no leader.
NOT_LEADER = "this replica is not the leader"

MAX_SECTIONS = 128
MAX_SECTION_BYTES = 2**20
# All the sections of one node together.
MAX_REPORT_BYTES = 3 * 2**20
MAX_MESSAGE_BYTES = 4 * 2**20
# Parsed, an element costs far more than its bytes on the wire, so they are counted too.
MAX_SECTION_ELEMENTS = 30_000
MAX_REPORT_ELEMENTS = 80_000
# A machine with dozens of NUMA zones needs only a few kB.
MAX_NUMA_BYTES = 64 * 2**10
MAX_NAME_LENGTH = 100
MAX_REASON_LENGTH = 1000


def keepalive(seconds: int) -> tuple[tuple[str, int], ...]:
    """Pings find a dead connection when neither end has anything to say."""
    return (
        ("grpc.keepalive_time_ms", seconds * 1000),
        ("grpc.keepalive_timeout_ms", 10_000),
        ("grpc.http2.ping_timeout_ms", 10_000),
        ("grpc.http2.max_pings_without_data", 0),
    )
