"""CPUID leaves into NFD's flag names."""

import struct

from nodefacts_agent.sources.cpu.identity import (
    UNKNOWN_VENDOR,
    X86_VENDORS,
    Identity,
    sanitised,
    with_implied_x86_flags,
)
from nodefacts_agent.sources.cpu.processor import Processor

EAX, EBX, ECX, EDX = range(4)
_X = 0x80000000

# Leaf, subleaf, register, and `bit:NAME` entries. `NAME/OTHER` counts only along with OTHER,
# where the pseudo-flags ymm and zmm say that the system saves those registers.
# Three names that NFD reads from a wrong bit have their right one: AMXFP8, FXSROPT and OSXSAVE.
_BITS = (
    (1, 0, EDX, "0:X87 8:CMPXCHG8 11:SYSEE 15:CMOV 23:MMX 24:FXSR 25:SSE 26:SSE2 28:HTT/smt"),
    (1, 0, ECX, "0:SSE3 1:CLMUL 5:VMX 9:SSSE3 13:CX16 19:SSE4 20:SSE42 22:MOVBE 23:POPCNT"),
    (1, 0, ECX, "25:AESNI 26:XSAVE 27:OSXSAVE 12:FMA3/OSXSAVE 28:AVX/ymm 29:F16C 30:RDRAND"),
    (1, 0, ECX, "31:HYPERVISOR"),
    (7, 0, EBX, "2:SGX 3:BMI1 4:HLE 5:AVX2/AVX 8:BMI2/BMI1 9:ERMS 11:RTM 14:MPX 18:RDSEED 19:ADX"),
    (7, 0, EBX, "16:AVX512F/zmm 17:AVX512DQ/zmm 21:AVX512IFMA/zmm 26:AVX512PF/zmm 29:SHA"),
    (7, 0, EBX, "27:AVX512ER/zmm 28:AVX512CD/zmm 30:AVX512BW/zmm 31:AVX512VL/zmm"),
    (7, 0, ECX, "1:AVX512VBMI/zmm 5:WAITPKG 6:AVX512VBMI2/zmm 7:CETSS 8:GFNI 9:VAES 13:TME"),
    (7, 0, ECX, "10:VPCLMULQDQ 11:AVX512VNNI/zmm 12:AVX512BITALG/zmm 14:AVX512VPOPCNTDQ/zmm"),
    (7, 0, ECX, "23:KEYLOCKER 25:CLDEMOTE 27:MOVDIRI 28:MOVDIR64B 29:ENQCMD 30:SGXLC"),
    (7, 0, EDX, "4:FSRM 8:AVX512VP2INTERSECT/zmm 9:SRBDS_CTRL 10:MD_CLEAR 11:RTM_ALWAYS_ABORT"),
    (7, 0, EDX, "14:SERIALIZE 15:HYBRID_CPU 16:TSXLDTRK 18:PCONFIG 20:CETIBT 22:AMXBF16/zmm"),
    (7, 0, EDX, "23:AVX512FP16/zmm 24:AMXTILE/zmm 25:AMXINT8/zmm 26:IBPB 27:STIBP 28:FLUSH_L1D"),
    (7, 0, EDX, "29:IA32_ARCH_CAP 30:IA32_CORE_CAP 31:SPEC_CTRL_SSBD"),
    (7, 1, EAX, "1:SM3_X86 2:SM4_X86 4:AVXVNNI/AVX 5:AVX512BF16/zmm 7:CMPCCXADD 10:MOVSB_ZL"),
    (7, 1, EAX, "11:STOSB_SHORT 12:CMPSB_SCADBS_SHORT 19:WRMSRNS/zmm 21:AMXFP16/zmm 22:HRESET"),
    (7, 1, EAX, "23:AVXIFMA 26:LAM 27:MSRLIST/zmm"),
    (7, 1, EDX, "4:AVXVNNIINT8 5:AVXNECONVERT 6:AMXTRANSPOSE 7:AMXTF32 8:AMXCOMPLEX"),
    (7, 1, EDX, "10:AVXVNNIINT16 14:PREFETCHI 19:AVX10 21:APX_F"),
    (7, 2, EDX, "0:PSFD 1:IDPRED_CTRL 2:RRSBA_CTRL 4:BHI_CTRL 5:MCDT_NO"),
    (0xD, 1, EAX, "0:XSAVEOPT 1:XSAVEC 2:XGETBV1 3:XSAVES"),
    (0x12, 0, EAX, "12:SGXPQC/SGX"),
    (0x1E, 1, EAX, "4:AMXFP8/AMXTILE"),
    (0x24, 0, EBX, "16:AVX10_128/AVX10 17:AVX10_256/AVX10 18:AVX10_512/AVX10"),
    (_X + 1, 0, ECX, "0:LAHF 2:SVM 5:LZCNT 5:POPCNT 6:SSE4A 10:IBS 11:XOP/AVX 16:FMA4/AVX"),
    (_X + 1, 0, ECX, "22:TOPEXT"),
    (_X + 1, 0, EDX, "11:SYSCALL 20:NX 22:MMXEXT 23:MMX 24:FXSR 25:FXSROPT 27:RDTSCP"),
    (_X + 1, 0, EDX, "30:AMD3DNOWEXT 31:AMD3DNOW"),
    (_X + 7, 0, EBX, "0:MCAOVERFLOW 1:SUCCOR 2:HWA"),
    (_X + 7, 0, EDX, "9:CPBOOST"),
    (_X + 8, 0, EBX, "0:CLZERO 1:MSRIRC 3:INVLPGB 4:RDPRU 8:MCOMMIT 9:WBNOINVD 12:IBPB"),
    (_X + 8, 0, EBX, "13:INT_WBINVD 14:IBRS 15:STIBP 17:STIBP_ALWAYSON 18:IBRS_PREFERRED"),
    (_X + 8, 0, EBX, "19:IBRS_PROVIDES_SMP 20:EFER_LMSLE_UNS 21:TLB_FLUSH_NESTED 23:PPIN"),
    (_X + 8, 0, EBX, "24:SPEC_CTRL_SSBD 27:CPPC 28:PSFD"),
    (_X + 0xA, 0, EDX, "0:SVMNP/SVM 1:LBRVIRT/SVM 2:SVML/SVM 3:NRIPS/SVM 4:TSCRATEMSR/SVM"),
    (_X + 0xA, 0, EDX, "5:VMCBCLEAN/SVM 6:SVMFBASID/SVM 7:SVMDA/SVM 10:SVMPF/SVM 12:SVMPFT/SVM"),
    (_X + 0x1A, 0, EAX, "0:FP128 1:MOVU 2:FP256"),
    (_X + 0x1B, 0, EAX, "0:IBSFFV/IBS 1:IBSFETCHSAM/IBS 2:IBSOPSAM/IBS 3:IBSRDWROPCNT/IBS"),
    (_X + 0x1B, 0, EAX, "4:IBSOPCNT/IBS 5:IBSBRNTRGT/IBS 6:IBSOPCNTEXT/IBS 7:IBSRIPINVALIDCHK/IBS"),
    (_X + 0x1B, 0, EAX, "8:IBS_OPFUSE/IBS 9:IBS_FETCH_CTLX/IBS 10:IBS_OPDATA4/IBS 11:IBS_ZEN4/IBS"),
    (_X + 0x1F, 0, EAX, "0:SME/amd 1:SEV/amd 2:MSR_PAGEFLUSH/amd 3:SEV_ES/amd 4:SEV_SNP/amd"),
    (_X + 0x1F, 0, EAX, "5:VMPL/amd 10:SME_COHERENT/amd 11:SEV_64BIT/amd 12:SEV_RESTRICTED/amd"),
    (_X + 0x1F, 0, EAX, "13:SEV_ALTERNATIVE/amd 14:SEV_DEBUGSWAP/amd 15:IBS_PREVENTHOST/amd"),
    (_X + 0x1F, 0, EAX, "16:VTE/amd 24:VMSA_REGPROT/amd"),
    (_X + 0x21, 0, EAX, "5:TSA_VERW_CLEAR/amd 27:SBPB/amd 28:IBPB_BRTYPE/amd 29:SRSO_NO/amd"),
    (_X + 0x21, 0, EAX, "30:SRSO_USER_KERNEL_NO/amd 31:SRSO_MSR_FIX/amd"),
    (_X + 0x21, 0, ECX, "1:TSA_L1_NO/amd 2:TSA_SQ_NO/amd"),
)
_RDT_BITS = (
    (7, 0, EBX, "12:monitoring 15:allocation"),
    (0xF, 0, EDX, "1:RDTMON/monitoring"),
    (0xF, 1, EDX, "0:RDTCMT/RDTMON 1:total/RDTMON 2:RDTMBM/total"),
    (0x10, 0, EBX, "1:RDTL3CA/allocation 2:RDTL2CA/allocation 3:RDTMBA/allocation"),
)
_FIXED_COUNTERS = ("INSTRUCTIONS", "CYCLES", "REFCYCLES", "TOPDOWN_SLOTS")
_HYPERVISORS = {
    "KVMKVMKVM": "kvm",
    "Linux KVM Hv": "kvm",
    "Microsoft Hv": "msvm",
    "VMwareVMware": "vmware",
    "XenVMMXenVMM": "xenhvm",
    "TCGTCGTCGTCG": "qemu",
    "bhyve bhyve": "bhyve",
    "ACRNACRNACRN": "acrn",
    "QNXQVMBSQG": "qnx",
    "SRESRESRESRE": "sre",
    "Apple VZ": "apple",
}


def identify(cpu: Processor) -> Identity:
    vendor = X86_VENDORS.get(_spelled(cpu.leaf(0), (EBX, EDX, ECX)), UNKNOWN_VENDOR)
    family, model = _family_and_model(cpu.leaf(1)[EAX])
    conditions = {
        "ymm": cpu.xcr0 & 0x06 == 0x06,
        "zmm": cpu.xcr0 & 0xE6 == 0xE6,
        "amd": vendor == "AMD",
        "smt": vendor in ("Intel", "AMD") and _threads_per_core(cpu, vendor) > 1,
    }
    flags = _decode(cpu, _BITS, {name for name, holds in conditions.items() if holds})
    flags |= _fixed_counters(cpu)
    if "KEYLOCKER" in flags and cpu.leaf(0x19)[EBX] & 0b101 == 0b101:
        flags.add("KEYLOCKERW")
    under_hyper_v = cpu.leaf(0)[EAX] >= 0x20 and cpu.leaf(0x4000000C)[EBX] == 0xBE3
    if under_hyper_v or _spelled(cpu.leaf(0x21), (EBX, EDX, ECX)) == "IntelTDX":
        flags.add("TDX_GUEST")
    avx10 = cpu.leaf(0x24)[EBX] & 0xFF if "AVX10" in flags else 0
    signature = _spelled(cpu.leaf(0x40000000), (EBX, ECX, EDX))
    hypervisor = _HYPERVISORS.get(signature, sanitised(signature) or "unknown")
    return Identity(
        with_implied_x86_flags(flags, vendor, family, model),
        vendor,
        family,
        model,
        hypervisor if "HYPERVISOR" in flags else "none",
        frozenset(_decode(cpu, _RDT_BITS, set())),
        {"AVX10_VERSION": str(avx10)} if avx10 else {},
        _enclave_bytes(cpu) if "SGX" in flags else 0,
        cpu.leaf(0x16)[EAX] & 0xFFFF,
    )


def _decode(
    cpu: Processor, table: tuple[tuple[int, int, int, str], ...], known: set[str]
) -> set[str]:
    for leaf, subleaf, register, entries in table:
        for entry in entries.split():
            bit, _, rest = entry.partition(":")
            name, _, needs = rest.partition("/")
            if cpu.leaf(leaf, subleaf)[register] >> int(bit) & 1 and (not needs or needs in known):
                known.add(name)
    return {name for name in known if not name.islower()}


def _spelled(registers: tuple[int, ...], order: tuple[int, int, int]) -> str:
    letters = struct.pack("<3I", *(registers[index] & 0xFFFFFFFF for index in order))
    return letters.decode("latin-1").strip("\0 ")


def _family_and_model(eax: int) -> tuple[int, int]:
    family, model = eax >> 8 & 0xF, eax >> 4 & 0xF
    if family in (6, 0xF):
        model |= eax >> 12 & 0xF0
    return family + (eax >> 20 & 0xFF if family == 0xF else 0), model


def _threads_per_core(cpu: Processor, vendor: str) -> int:
    fallback = (cpu.leaf(_X + 0x1E)[EBX] >> 8 & 0xFF) + 1 if vendor == "AMD" else 1
    return cpu.leaf(0xB)[EBX] & 0xFFFF or fallback


def _fixed_counters(cpu: Processor) -> set[str]:
    eax, unavailable, _, edx = cpu.leaf(0xA)
    version, count = eax & 0xFF, edx & 0x1F
    if version and unavailable:
        names = [name for bit, name in enumerate(_FIXED_COUNTERS) if not unavailable >> bit & 1]
    else:
        names = list(_FIXED_COUNTERS[:count]) if version > 1 and count in (3, 4) else []
    return {f"PMU_FIXEDCOUNTER_{name}" for name in names}


def _enclave_bytes(cpu: Processor) -> int:
    total = 0
    for eax, _, ecx, edx in (cpu.leaf(0x12, subleaf) for subleaf in range(2, 10)):
        if eax & 0xF == 0:
            break
        if eax & 0xF == 1:
            total += (ecx & 0xFFFFF000) + ((edx & 0xFFFFF) << 32)
    return total
