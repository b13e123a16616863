"""The kernel's filter for a socket that is bound to all protocols."""

import ctypes
import socket
import struct
from contextlib import suppress

from nodefacts_agent.lldp.frames import ETHER_TYPE

_SO_ATTACH_FILTER, SOL_PACKET, _PACKET_IGNORE_OUTGOING = 26, 263, 23
_LOAD_WORD, _LOAD_HALF, _JUMP_IF_EQUAL, _RETURN = 0x20, 0x28, 0x15, 0x06
# SKF_AD_OFF + SKF_AD_PKTTYPE
_PACKET_TYPE = 0xFFFFF004
# Classic BPF: the operation, how far to jump if true and if false, and the operand.
_PROGRAM = (
    (_LOAD_HALF, 0, 0, 12),
    (_JUMP_IF_EQUAL, 0, 3, ETHER_TYPE),
    (_LOAD_WORD, 0, 0, _PACKET_TYPE),
    (_JUMP_IF_EQUAL, 1, 0, socket.PACKET_OUTGOING),
    (_RETURN, 0, 0, 65535),
    (_RETURN, 0, 0, 0),
)


def keep_only_lldp(raw: socket.socket) -> None:
    """Let only incoming LLDP frames through, since the host may run an LLDP daemon of its own."""
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in _PROGRAM))
    program = struct.pack("HP", len(_PROGRAM), ctypes.addressof(code))
    raw.setsockopt(socket.SOL_SOCKET, _SO_ATTACH_FILTER, program)
    # Since Linux 4.20, this spares the kernel a copy of every frame that the host sends.
    with suppress(OSError):
        raw.setsockopt(SOL_PACKET, _PACKET_IGNORE_OUTGOING, 1)
