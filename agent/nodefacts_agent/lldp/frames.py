"""One LLDP frame (IEEE 802.1AB), as far as it says who sent it."""

import ipaddress
from collections.abc import Iterator
from dataclasses import dataclass

ETHER_TYPE = 0x88CC
_VLAN_TAGS = (b"\x81\x00", b"\x88\xa8")
_CHASSIS, _PORT, _TTL, _SYSTEM_NAME, _CAPABILITIES = 1, 2, 3, 5, 7
# The subtypes that mean a MAC address and a network address.
_ADDRESS_SUBTYPES = {_CHASSIS: (4, 5), _PORT: (3, 4)}
_BRIDGE_OR_ROUTER = 0x04 | 0x10


@dataclass(frozen=True, slots=True)
class Frame:
    chassis_id: str
    port_id: str
    # Seconds for which it holds. 0 withdraws the neighbour.
    ttl: int
    system_name: str = ""
    bridge: bool = False


def parse_frame(data: bytes) -> Frame | None:
    """Return None for anything that is not a whole LLDP frame."""
    start = 16 if data[12:14] in _VLAN_TAGS else 12
    if data[start : start + 2] != ETHER_TYPE.to_bytes(2):
        return None
    try:
        fields = list(_fields(data[start + 2 :]))
    except EOFError:
        return None
    if [kind for kind, _ in fields[:3]] != [_CHASSIS, _PORT, _TTL]:
        return None
    (_, chassis), (_, port), (_, ttl) = fields[:3]
    if min(len(chassis), len(port), len(ttl)) < 2:
        return None
    optional = dict(reversed(fields[3:]))
    return Frame(
        _identifier(_CHASSIS, chassis),
        _identifier(_PORT, port),
        int.from_bytes(ttl[:2]),
        _text(optional.get(_SYSTEM_NAME, b"")),
        bool(int.from_bytes(optional.get(_CAPABILITIES, b"")[2:4]) & _BRIDGE_OR_ROUTER),
    )


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position + 2 <= len(data):
        kind, length = divmod(int.from_bytes(data[position : position + 2]), 512)
        position += 2 + length
        if kind == 0:
            return
        if position > len(data):
            raise EOFError
        yield kind, data[position - length : position]


def _identifier(kind: int, field: bytes) -> str:
    subtype, value = field[0], field[1:256]
    mac, network = _ADDRESS_SUBTYPES[kind]
    if subtype == network and len(value) in (5, 17):
        return str(ipaddress.ip_address(value[1:]))
    text = _text(value)
    is_binary = (subtype == mac and len(value) == 6) or not text.isprintable() or "\ufffd" in text
    return value.hex(":") if is_binary or not text else text


def _text(value: bytes) -> str:
    return value[:255].rstrip(b"\0").decode(errors="replace").strip()
