"""/proc/cpuinfo, and the stand-in that it gives for the CPUID instruction on x86-64."""

import re
from collections.abc import Mapping

from nodefacts_agent.sources.cpu.identity import (
    UNKNOWN_VENDOR,
    X86_VENDORS,
    Identity,
    with_implied_x86_flags,
)

# Every field that is used, on any architecture. A snapshot keeps these and no others.
FIELDS = (
    *("vendor_id", "cpu family", "model", "flags", "siblings", "cpu cores"),
    *("Features", "CPU implementer", "CPU architecture", "CPU variant", "CPU part", "CPU revision"),
    *("features", "identification", "machine"),
)

_SAME = (
    "adx avx avx2 avx512bw avx512cd avx512dq avx512er avx512f avx512ifma avx512pf avx512vbmi "
    "avx512vl bmi1 bmi2 cldemote clzero cmov cppc cx16 enqcmd erms f16c flush_l1d fma4 fsrm fxsr "
    "gfni hle hypervisor ibpb ibs lam md_clear mmx mmxext movbe movdir64b movdiri mpx nx pconfig "
    "popcnt rdpru rdrand rdseed rdtscp rtm serialize sev sev_es sev_snp sgx sme sse sse2 sse4a "
    "ssse3 stibp succor svm syscall tdx_guest tme tsxldtrk vaes vmx vpclmulqdq waitpkg wbnoinvd "
    "xgetbv1 xop xsave xsavec xsaveopt xsaves"
)
_WITHOUT_UNDERSCORE = (
    "amx_bf16 amx_int8 amx_tile avx_vnni avx512_bf16 avx512_bitalg avx512_fp16 avx512_vbmi2 "
    "avx512_vnni avx512_vp2intersect avx512_vpopcntdq sgx_lc vmcb_clean fxsr_opt"
)
_RENAMED = (
    "fpu:X87 cx8:CMPXCHG8 sep:SYSEE pni:SSE3 sse4_1:SSE4 sse4_2:SSE42 aes:AESNI pclmulqdq:CLMUL "
    "fma:FMA3 sha_ni:SHA abm:LZCNT lahf_lm:LAHF arch_capabilities:IA32_ARCH_CAP topoext:TOPEXT "
    "cpb:CPBOOST irperf:MSRIRC overflow_recov:MCAOVERFLOW amd_ppin:PPIN 3dnow:AMD3DNOW "
    "3dnowext:AMD3DNOWEXT npt:SVMNP lbrv:LBRVIRT svm_lock:SVML nrip_save:NRIPS "
    "tsc_scale:TSCRATEMSR flushbyasid:SVMFBASID decodeassists:SVMDA pausefilter:SVMPF "
    "pfthreshold:SVMPFT debug_swap:SEV_DEBUGSWAP ssbd:SPEC_CTRL_SSBD ibt:CETIBT user_shstk:CETSS"
)
_RDT = {
    "RDTMON": {"cqm_llc"},
    "RDTCMT": {"cqm_occup_llc"},
    "RDTMBM": {"cqm_mbm_total", "cqm_mbm_local"},
    "RDTL3CA": {"cat_l3"},
    "RDTL2CA": {"cat_l2"},
    "RDTMBA": {"mba"},
}


def parse(text: str) -> dict[str, str]:
    """The first value of each field, except `machine`, of which NFD takes the last."""
    fields: dict[str, str] = {}
    for line in text.split("\n"):
        name, colon, value = (part.strip() for part in line.partition(":"))
        if colon and name in FIELDS and (name not in fields or name == "machine"):
            fields[name] = value
    return fields


def number(fields: Mapping[str, str], name: str) -> int:
    text = fields.get(name, "")
    if re.fullmatch("0x[0-9a-fA-F]{1,8}", text):
        return int(text, 16)
    return int(text) if re.fullmatch("[0-9]{1,9}", text) else 0


def identify_x86(fields: Mapping[str, str]) -> Identity:
    listed = set(fields.get("flags", "").split())
    names = {name: name.upper() for name in _SAME.split()}
    names |= {name: name.replace("_", "").upper() for name in _WITHOUT_UNDERSCORE.split()}
    names |= dict(pair.split(":") for pair in _RENAMED.split())
    flags = {names[name] for name in listed if name in names}
    vendor = X86_VENDORS.get(fields.get("vendor_id", ""), UNKNOWN_VENDOR)
    family, model = number(fields, "cpu family"), number(fields, "model")
    inferred = {
        # The kernel lists xsave only when it has turned it on.
        "OSXSAVE": "xsave" in listed,
        "HTT": number(fields, "siblings") > number(fields, "cpu cores") > 0,
        # On Intel hardware the kernel's ibrs comes from another bit than the one meant here.
        "IBRS": "ibrs" in listed and (vendor == "AMD" or "hypervisor" in listed),
    }
    flags |= {name for name, holds in inferred.items() if holds}
    return Identity(
        with_implied_x86_flags(flags, vendor, family, model),
        vendor,
        family,
        model,
        "unknown" if "HYPERVISOR" in flags else "none",
        frozenset(name for name, needs in _RDT.items() if needs <= listed),
    )
