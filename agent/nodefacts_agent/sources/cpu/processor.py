"""Asking the running processor, or reading what a snapshot recorded of it."""

import ctypes
import mmap
import os
from functools import cache
from typing import NamedTuple

import msgspec

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Unreadable

RECORD = "nodefacts/processor.json"

# void cpuid(u32 leaf, u32 subleaf, u32 out[4]), in the System V calling convention.
_CPUID = bytes.fromhex(
    "53"  # push rbx
    "4989d0 89f8 89f1"  # r8 = out; eax = leaf; ecx = subleaf
    "0fa2"  # cpuid
    "418900 41895804 41894808 4189500c"  # out[0..3] = eax, ebx, ecx, edx
    "5b c3"  # pop rbx; ret
)
# u32 xcr0(void)
_XGETBV = bytes.fromhex("31c9 0f01d0 c3")
_HYPERVISOR, _EXTENDED = 0x40000000, 0x80000000
# Only the leaves that are used, so that a snapshot holds no serial number.
_LEAVES = (
    *((leaf, 0) for leaf in (0, 1, 7, 0xA, 0xB, 0xF, 0x10, 0x12, 0x16, 0x19, 0x21, 0x24)),
    *((7, 1), (7, 2), (0xD, 1), (0xF, 1), (0x1E, 1)),
    *((0x12, subleaf) for subleaf in range(2, 10)),
    *((_HYPERVISOR + leaf, 0) for leaf in (0, 0xC)),
    *((_EXTENDED + leaf, 0) for leaf in (1, 7, 8, 0xA, 0x1A, 0x1B, 0x1E, 0x1F, 0x21)),
)
_AT_HWCAP, _AT_HWCAP2 = 16, 26


class Processor(msgspec.Struct, frozen=True, omit_defaults=True):
    arch: str
    # EAX, EBX, ECX and EDX by "leaf.subleaf" in hex. Empty where the instruction cannot run.
    leaves: dict[str, tuple[int, int, int, int]] = {}
    xcr0: int = 0
    hwcap: tuple[int, int] | None = None

    def leaf(self, leaf: int, subleaf: int = 0) -> tuple[int, int, int, int]:
        return self.leaves.get(f"{leaf:x}.{subleaf:x}", (0, 0, 0, 0))


def processor_of(host: Host) -> Processor | None:
    """A fixture that recorded nothing gives None: the machine at hand must not leak into it."""
    if host.live:
        return running_processor()
    try:
        return msgspec.json.decode(host.read_bytes(RECORD), type=Processor)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise Unreadable(f"/{RECORD} is damaged ({error}); take the snapshot again") from None


@cache
def running_processor() -> Processor:
    arch = os.uname().machine
    libc = ctypes.CDLL(None)
    if arch != "x86_64":
        libc.getauxval.restype = ctypes.c_ulong
        return Processor(arch, hwcap=(libc.getauxval(_AT_HWCAP), libc.getauxval(_AT_HWCAP2)))
    with mmap.mmap(-1, mmap.PAGESIZE, flags=mmap.MAP_PRIVATE) as page:
        page.write(_CPUID + _XGETBV)
        address = ctypes.addressof(ctypes.c_char.from_buffer(page))
        if libc.mprotect(ctypes.c_void_p(address), mmap.PAGESIZE, mmap.PROT_READ | mmap.PROT_EXEC):
            return Processor(arch)  # SELinux may forbid executable memory.
        return _ask(arch, address)


class _Registers(NamedTuple):
    eax: int
    ebx: int
    ecx: int
    edx: int


def _ask(arch: str, address: int) -> Processor:
    number = ctypes.c_uint32
    instruction = ctypes.CFUNCTYPE(None, number, number, ctypes.POINTER(number))(address)

    def cpuid(leaf: int, subleaf: int = 0) -> _Registers:
        out = (number * 4)()
        instruction(leaf, subleaf, out)
        return _Registers(*out)

    # Past its highest leaf a processor answers with another leaf's bits, not with zeros.
    features = cpuid(1).ecx
    highest = {base: cpuid(base).eax for base in (0, _EXTENDED)}
    highest[_HYPERVISOR] = max(cpuid(_HYPERVISOR).eax, _HYPERVISOR) if features >> 31 else 0
    leaves: dict[str, tuple[int, int, int, int]] = {
        f"{leaf:x}.{subleaf:x}": cpuid(leaf, subleaf)
        for leaf, subleaf in _LEAVES
        if leaf <= highest[leaf & 0xC0000000] and (leaf != 7 or subleaf <= cpuid(7).eax)
    }
    # XGETBV is an illegal instruction unless the system has turned XSAVE on.
    xcr0 = ctypes.CFUNCTYPE(number)(address + len(_CPUID))() if features >> 27 & 1 else 0
    return Processor(arch, leaves, xcr0)
