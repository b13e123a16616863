"""Processors other than x86-64, whose flags are the kernel's HWCAP bits."""

import re
from collections.abc import Mapping

from nodefacts_agent.sources.cpu.cpuinfo import number
from nodefacts_agent.sources.cpu.identity import UNKNOWN_VENDOR, Identity, sanitised

# The names of AT_HWCAP and AT_HWCAP2 from bit 0 up; on ppc64le from bit 31 down.
_NAMES = {
    "aarch64": (
        "FP ASIMD EVTSTRM AES PMULL SHA1 SHA2 CRC32 ATOMICS FPHP ASIMDHP CPUID ASIMDRDM JSCVT "
        "FCMA LRCPC DCPOP SHA3 SM3 SM4 ASIMDDP SHA512 SVE ASIMDFHM DIT USCAT ILRCPC FLAGM SSBS "
        "SB PACA PACG",
        "DCPODP SVE2 SVEAES SVEPMULL SVEBITPERM SVESHA3 SVESM4 FLAGM2 FRINT SVEI8MM SVEF32MM "
        "SVEF64MM SVEBF16 I8MM BF16 DGH RNG BTI MTE ECV AFP RPRES MTE3 SME SMEI16I64 SMEF64F64 "
        "SMEI8I32 SMEF16F32 SMEB16F32 SMEF32F32 SMEFA64 WFXT EBF16 SVEEBF16",
    ),
    "arm": (
        "SWP HALF THUMB 26BIT FASTMUL FPA VFP EDSP JAVA IWMMXT CRUNCH THUMBEE NEON VFPv3 "
        "VFPv3D16 TLS VFPv4 IDIVA IDIVT VFPD32 LPAE EVTSTRM",
        "AES PMULL SHA1 SHA2 CRC32",
    ),
    "s390x": (
        "ESAN3 ZARCH STFLE MSA LDISP EIMM DFP EDAT ETF3EH HIGHGPRS TE VX VXD VXE GS VXE2 VXP "
        "SORT DFLT VXP2 NNPA PCIMIO SIE",
        "",
    ),
    "ppc64le": (
        "PPC32 PPC64 PPC601 ALTIVEC FPU MMU 4xxMAC UCACHE SPE EFPFLOAT EFPDOUBLE NOTB POWER4 "
        "POWER5 POWER5+ CELLBE BOOKE SMT IC_SNOOP ARCH_2_05 PA6T DFP POWER6X ARCH_2_06 VSX "
        "ARCHPMU - - - - TRUE_LE PPCLE",
        "ARCH_2_07 HTM DSCR EBB ISEL TAR VCRYPTO HTM-NOSC ARCH_3_00 IEEE128 DARN SCV "
        "HTM-NO-SUSPEND ARCH_3_1 MMA",
    ),
}
_ARM_VENDORS = {
    0x41: "ARM",
    0x42: "Broadcom",
    0x43: "Cavium",
    0x44: "DEC",
    0x46: "Fujitsu",
    0x49: "Infineon",
    0x4D: "Motorola",
    0x4E: "NVIDIA",
    0x50: "AMCC",
    0x51: "Qualcomm",
    0x56: "Marvell",
    0x69: "Intel",
    0xC0: "Ampere",
}


def identify(
    arch: str, hwcap: tuple[int, int] | None, fields: Mapping[str, str], sysinfo: str
) -> Identity:
    arch = "arm" if arch.startswith("armv") else arch
    flags = _flags(arch, hwcap, fields)
    if arch == "aarch64":
        vendor = _ARM_VENDORS.get(number(fields, "CPU implementer"), UNKNOWN_VENDOR)
        # NFD reports bits 23-16 and 15-0 of the MIDR register.
        family = number(fields, "CPU variant") * 16 + 15
        return Identity(
            flags, vendor, family, number(fields, "CPU part") * 16 + number(fields, "CPU revision")
        )
    if arch == "s390x":
        program = re.search(r"Control Program:\s*(.*\S)", sysinfo)
        return Identity(
            flags,
            sanitised(fields.get("vendor_id", UNKNOWN_VENDOR)),
            fields.get("identification", "0"),
            fields.get("machine", "0"),
            sanitised(program[1]) if program else "none",
        )
    return Identity(flags)


def _flags(arch: str, hwcap: tuple[int, int] | None, fields: Mapping[str, str]) -> frozenset[str]:
    tables = [names.split() for names in _NAMES.get(arch, ("", ""))]
    if hwcap is None:
        listed = (fields.get("Features") or fields.get("features", "")).upper().split()
        return frozenset(name for names in tables for name in names if name.upper() in listed)
    return frozenset(
        name
        for bits, names in zip(hwcap, tables, strict=True)
        for index, name in enumerate(names)
        if name != "-" and bits >> (31 - index if arch == "ppc64le" else index) & 1
    )
