"""The processor: flags, model, topology, power management and confidential computing."""

from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, single, text
from nodefacts_agent.sources.cpu import cpuinfo, hwcap, x86
from nodefacts_agent.sources.cpu.identity import Identity
from nodefacts_agent.sources.cpu.processor import processor_of
from nodefacts_core.facts.model import Feature
from nodefacts_core.facts.settings import Settings

_CPUS = "sys/bus/cpu/devices"
_SYSTEM = "sys/devices/system/cpu"
# /proc/cpuinfo repeats itself for every thread, and reading all of it is slow on a large machine.
_CPUINFO_BYTES = 32768


def _identity(host: Host) -> Identity:
    processor = processor_of(host)
    if processor and processor.leaves:
        return x86.identify(processor)
    fields = cpuinfo.parse(host.read_bytes("proc/cpuinfo", _CPUINFO_BYTES).decode(errors="replace"))
    arch = processor.arch if processor else _arch_of(fields)
    if arch == "x86_64":
        return cpuinfo.identify_x86(fields)
    sysinfo = host.optional("proc/sysinfo") if arch == "s390x" else ""
    return hwcap.identify(arch, processor.hwcap if processor else None, fields, sysinfo or "")


def _arch_of(fields: dict[str, str]) -> str:
    if "CPU implementer" in fields or "Features" in fields:
        return "arm" if "vfp" in fields.get("Features", "").split() else "aarch64"
    if fields.get("vendor_id", "").startswith("IBM"):
        return "s390x"
    return "x86_64" if "flags" in fields or "vendor_id" in fields else "unknown"


def _identity_if_any(host: Host) -> Identity:
    try:
        return _identity(host)
    except FileNotFoundError:
        return Identity(frozenset())


def read_identity(host: Host, _: Settings) -> dict[str, Feature]:
    cpu = _identity(host)
    model = {"vendor_id": cpu.vendor, "family": str(cpu.family), "id": str(cpu.model)}
    return {
        "cpu.cpuid": Feature(flags=cpu.flags, attributes=cpu.attributes),
        "cpu.model": Feature(attributes=model | {"hypervisor": cpu.hypervisor}),
    }


def read_capabilities(host: Host, _: Settings) -> dict[str, Feature]:
    """What the processor can do and the system has turned on; a module can change that."""
    cpu = _identity_if_any(host)
    rdt = dict.fromkeys(cpu.rdt, "true")
    classes = host.optional("sys/fs/resctrl/info/L3/num_closids") if "RDTL3CA" in rdt else None
    if classes and classes.isdecimal():
        rdt["RDTL3CA_NUM_CLOSID"] = str(int(classes) - 1)
    has_gzip = host.exists("sys/devices/vio/ibm,compression-v1/nx_gzip_caps")
    return {
        "cpu.rdt": Feature(attributes=rdt),
        "cpu.security": Feature(attributes=_security(host, cpu)),
        "cpu.sst": Feature(attributes={"bf.enabled": "true"} if _speed_select(host, cpu) else {}),
        "cpu.coprocessor": Feature(attributes={"nx_gzip": "true"} if has_gzip else {}),
    }


def _security(host: Host, cpu: Identity) -> dict[str, str]:
    def is_on(path: str) -> bool:
        return (host.optional(path) or "").startswith(("1", "Y"))

    enabled = {
        "sgx.enabled": cpu.sgx_epc_bytes > 0,
        "tdx.enabled": is_on("sys/module/kvm_intel/parameters/tdx"),
        "tdx.protected": "TDX_GUEST" in cpu.flags,
        "sev.enabled": is_on("sys/module/kvm_amd/parameters/sev"),
        "sev.es.enabled": is_on("sys/module/kvm_amd/parameters/sev_es"),
        "sev.snp.enabled": is_on("sys/module/kvm_amd/parameters/sev_snp"),
        "se.enabled": is_on("sys/firmware/uv/prot_virt_host"),
    }
    elements = {name: "true" for name, on in enabled.items() if on}
    if cpu.sgx_epc_bytes:
        elements["sgx.epc"] = str(cpu.sgx_epc_bytes)
    for switch, element, resource in (
        ("tdx.enabled", "tdx.total_keys", "tdx"),
        ("sev.enabled", "sev.asids", "sev"),
        ("sev.es.enabled", "sev.encrypted_state_ids", "sev_es"),
    ):
        if enabled[switch] and (capacity := _capacities(host).get(resource)):
            elements[element] = capacity
    return elements


def _capacities(host: Host) -> dict[str, str]:
    listing = host.optional("sys/fs/cgroup/misc.capacity")
    listing = listing or host.optional("sys/fs/cgroup/misc/misc.capacity") or ""
    return {words[0]: words[1] for words in map(str.split, listing.split("\n")) if len(words) == 2}


def _speed_select(host: Host, cpu: Identity) -> bool:
    for name in host.names_if_any(_CPUS) if cpu.base_mhz else ():
        kilohertz = host.optional(f"{_CPUS}/{name}/cpufreq/base_frequency") or ""
        if kilohertz.isdecimal() and int(kilohertz) // 1000 > cpu.base_mhz:
            return True
    return False


def read_topology(host: Host) -> Feature:
    sockets, threaded = set(), False
    for name in host.names(_CPUS):
        # An offline CPU has no topology, and says nothing about the others.
        if (socket := host.optional(f"{_CPUS}/{name}/topology/physical_package_id")) is not None:
            sockets.add(socket)
        if not threaded:
            siblings = host.optional(f"{_CPUS}/{name}/topology/thread_siblings_list") or ""
            threaded = "," in siblings or "-" in siblings
    topology = {"hardware_multithreading": text(threaded), "socket_count": str(len(sockets))}
    return Feature(attributes=topology if sockets else {})


def read_cstate(host: Host) -> Feature:
    if host.optional(f"{_SYSTEM}/cpuidle/current_driver") != "intel_idle":
        return Feature(attributes={})
    deepest = host.read("sys/module/intel_idle/parameters/max_cstate")
    return Feature(attributes={"enabled": text(deepest.isdecimal() and int(deepest) > 0)})


def read_pstate(host: Host) -> Feature:
    status = host.optional(f"{_SYSTEM}/intel_pstate/status")
    if status in (None, "off"):
        return Feature(attributes={})
    pstate = {"status": str(status)}
    if (no_turbo := host.optional(f"{_SYSTEM}/intel_pstate/no_turbo")) is not None:
        pstate["turbo"] = text(no_turbo.startswith("0"))
    governors = set()
    for policy in host.names_if_any(f"{_SYSTEM}/cpufreq") if status == "active" else ():
        folder = f"{_SYSTEM}/cpufreq/{policy}"
        # A policy whose CPUs are all offline answers EBUSY.
        if host.values(folder, ["affected_cpus"], set()).get("affected_cpus"):
            governors.add(host.optional(f"{folder}/scaling_governor"))
    if len(governors) == 1 and (governor := governors.pop()):
        pstate["scaling_governor"] = governor
    return Feature(attributes=pstate)


def readers() -> Iterator[Reader]:
    yield Reader(("cpu.cpuid", "cpu.model"), read_identity, mount="proc", fixed_until_reboot=True)
    yield Reader(
        ("cpu.rdt", "cpu.security", "cpu.sst", "cpu.coprocessor"),
        read_capabilities,
        mount="sys",
        subsystems=("module",),
    )
    yield single(
        "cpu.topology", read_topology, mount="sys", subsystems=("cpu",), skip_while_unchanged=_CPUS
    )
    yield single("cpu.cstate", read_cstate, mount="sys")
    yield single("cpu.pstate", read_pstate, mount="sys")
