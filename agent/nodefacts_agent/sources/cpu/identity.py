"""The facts about a processor that do not change while the machine is up."""

import re
from dataclasses import dataclass, field

_LEVELS = (
    "CMOV CMPXCHG8 X87 FXSR MMX SSE SSE2",
    "CX16 LAHF POPCNT SSE3 SSE4 SSE42 SSSE3",
    "AVX AVX2 BMI1 BMI2 F16C FMA3 LZCNT MOVBE OSXSAVE",
    "AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL",
)
X86_VENDORS = {
    "GenuineIntel": "Intel",
    "AuthenticAMD": "AMD",
    "HygonGenuine": "Hygon",
    "CentaurHauls": "VIA",
}
UNKNOWN_VENDOR = "VendorUnknown"


@dataclass(frozen=True)
class Identity:
    flags: frozenset[str]
    vendor: str = UNKNOWN_VENDOR
    family: int | str = 0
    model: int | str = 0
    hypervisor: str = "none"
    rdt: frozenset[str] = frozenset()
    attributes: dict[str, str] = field(default_factory=dict)
    sgx_epc_bytes: int = 0
    base_mhz: int = 0


def sanitised(text: str) -> str:
    return re.sub(r"[^-A-Za-z0-9_.]+", "_", text)


def with_implied_x86_flags(flags: set[str], vendor: str, family: int, model: int) -> frozenset[str]:
    """Add the flags that follow from the model and from other flags."""
    for level, needed in enumerate(_LEVELS, 1):
        if not flags.issuperset(needed.split()):
            break
        flags.add(f"X86_64_V{level}")
    slow_intel = vendor == "Intel" and family == 6 and model < 60
    slow_amd = vendor == "AMD" and (family, model) < (23, 49)
    if "AVX" in flags and (slow_intel or slow_amd):
        flags.add("AVXSLOW")
    immune_zen5 = family == 0x1A and (model <= 0x4F or 0x60 <= model <= 0x7F)
    if vendor == "AMD" and (family < 0x19 or immune_zen5):
        flags |= {"TSA_L1_NO", "TSA_SQ_NO"}
    return frozenset(flags)
