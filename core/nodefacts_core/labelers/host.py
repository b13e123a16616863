"""The labels of NFD's built-in sources."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from nodefacts_core.base.tallies import group_by
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.catalog import PCI_FIELDS, SPECS, USB_FIELDS, source_of
from nodefacts_core.facts.model import Facts, Instance
from nodefacts_core.kube.syntax import FEATURE
from nodefacts_core.labelers.base import Keep, Label, fact_label

OPERATOR_PCI_CLASSES = ("02", "0200", "0207", "0300", "0302")
DEFAULT_PCI_CLASSES = ("03", "0b40", "12")
_SECURITY_COUNTS = ("sgx.epc", "tdx.total_keys", "sev.asids", "sev.encrypted_state_ids")
_OS_FIELDS = (
    *("ID", "VERSION_ID", "VERSION_ID.major", "VERSION_ID.minor"),
    # OpenShift's NFD adds these, and there the driver's DaemonSet selects on the first.
    *("OSTREE_VERSION", "RHEL_VERSION", "OPENSHIFT_VERSION"),
)

# The rest of a label's name after the labeler's prefix, its value, and the detail behind it.
Made = Iterable[tuple[str, str, str]]


@dataclass(frozen=True, slots=True)
class HostLabeler:
    feature: str
    # Every label of this labeler, and none of another, starts with this.
    prefix: str
    make: Callable[[Facts, str, Config], Made]

    @property
    def source(self) -> str:
        return source_of(self.feature)

    def claims(self, label: str) -> bool:
        return label.startswith(FEATURE + self.prefix)

    def __call__(self, facts: Facts, config: Config) -> Iterator[Label | Keep]:
        prefix = FEATURE + self.prefix
        # It is handed only its own section, which is all that its labels are remembered by.
        own = Facts({self.feature: facts[self.feature]})
        for rest, value, detail in self.make(own, self.feature, config):
            yield fact_label(prefix + rest, value, self.feature, detail)
        if facts.unread(self.feature):
            yield Keep(prefix, f"{self.feature} could not be read")


def _elements(wanted: Callable[[str], bool] = bool) -> Callable[[Facts, str, Config], Made]:
    def make(facts: Facts, feature: str, _: Config) -> Made:
        return [(key, text, key) for key, text in facts.attributes(feature).items() if wanted(key)]

    return make


def _element(name: str, *, only_if_true: bool) -> Callable[[Facts, str, Config], Made]:
    def make(facts: Facts, feature: str, _: Config) -> Made:
        value = facts.attributes(feature).get(name)
        return [] if value is None or (only_if_true and value != "true") else [("", value, name)]

    return make


def _cpuid(facts: Facts, feature: str, config: Config) -> Made:
    flags = facts.flags(feature)
    if config.cpuid_whitelist:
        flags = flags.intersection(config.cpuid_whitelist)
    else:
        flags = flags.difference(config.cpuid_blacklist)
    yield from ((flag, "true", flag) for flag in sorted(flags))
    yield from ((key, text, key) for key, text in facts.attributes(feature).items())


def _kernel_config(facts: Facts, feature: str, config: Config) -> Made:
    options = facts.attributes(feature)
    for name in config.kconfig_options:
        if (value := options.get(name)) is not None:
            yield name, "true" if value in ("y", "m") else value, f"CONFIG_{name}={value}"


def _nvdimm(facts: Facts, feature: str, _: Config) -> Made:
    devices = facts.instances(feature)
    if devices:
        yield "present", "true", f"{len(devices)} device(s)"
    if any(device.get("devtype") == "nd_dax" for device in devices):
        yield "dax", "true", "a device of type nd_dax"


def _sriov(facts: Facts, feature: str, _: Config) -> Made:
    for rest, attribute in (("capable", "sriov_totalvfs"), ("configured", "sriov_numvfs")):
        for device in facts.instances(feature):
            count = device.get(attribute, "")
            if count.isdecimal() and count.strip("0"):
                yield rest, "true", f"{device.get('name')} has {attribute}={count}"
                break


def _solid_state(facts: Facts, feature: str, _: Config) -> Made:
    disks = (disk for disk in facts.instances(feature) if disk.get("rotational") == "0")
    if disk := next(disks, None):
        yield "", "true", f"{disk.get('name')} has rotational=0"


def pci_schemes(config: Config) -> list[tuple[tuple[str, ...], Sequence[str]]]:
    """The class whitelists in force, each with the fields that name its labels."""
    default_fields = ["class", "vendor"]
    if config.pci_classes is None and config.pci_fields is None:
        return [(DEFAULT_PCI_CLASSES, default_fields), (OPERATOR_PCI_CLASSES, ["vendor"])]
    classes = DEFAULT_PCI_CLASSES if config.pci_classes is None else config.pci_classes
    return [(classes, [f for f in PCI_FIELDS if f in (config.pci_fields or ())] or default_fields)]


def _pci(facts: Facts, feature: str, config: Config) -> Made:
    for classes, fields in pci_schemes(config):
        for name, devices in _grouped(facts.instances(feature), classes, fields).items():
            yield f"{name}.present", "true", _count(devices)
            if capable := [device for device in devices if "sriov_totalvfs" in device]:
                yield f"{name}.sriov.capable", "true", f"{_count(capable)} with sriov_totalvfs"


def _usb(facts: Facts, feature: str, config: Config) -> Made:
    fields = [f for f in USB_FIELDS if f in config.usb_fields] or ["class", "vendor", "device"]
    for name, devices in _grouped(facts.instances(feature), config.usb_classes, fields).items():
        yield f"{name}.present", "true", _count(devices)


def _grouped(
    devices: Iterable[Instance], classes: tuple[str, ...], fields: Sequence[str]
) -> dict[str, list[Instance]]:
    listed = (device for device in devices if device.get("class", "").startswith(classes))
    return group_by(listed, lambda device: "_".join(device.get(f, "") for f in fields))


def _count(devices: Sequence[Instance]) -> str:
    classes = ", ".join(sorted({device["class"] for device in devices}))
    noun = "device" if len(devices) == 1 else "devices"
    return f"{len(devices)} {noun} of class {classes}"


LABELERS = (
    *(
        HostLabeler(spec.name, spec.label_prefix, _elements())
        for spec in SPECS.values()
        if spec.label_prefix
    ),
    HostLabeler("cpu.cpuid", "cpu-cpuid.", _cpuid),
    HostLabeler(
        "cpu.security", "cpu-security.", _elements(lambda key: key not in _SECURITY_COUNTS)
    ),
    HostLabeler(
        "cpu.topology",
        "cpu-hardware_multithreading",
        _element("hardware_multithreading", only_if_true=False),
    ),
    HostLabeler("kernel.config", "kernel-config.", _kernel_config),
    HostLabeler("kernel.selinux", "kernel-selinux.enabled", _element("enabled", only_if_true=True)),
    HostLabeler("memory.numa", "memory-numa", _element("is_numa", only_if_true=True)),
    HostLabeler("memory.nv", "memory-nv.", _nvdimm),
    HostLabeler("memory.swap", "memory-swap", _element("enabled", only_if_true=True)),
    HostLabeler("network.device", "network-sriov.", _sriov),
    HostLabeler("pci.device", "pci-", _pci),
    HostLabeler("storage.block", "storage-nonrotationaldisk", _solid_state),
    HostLabeler("system.osrelease", "system-os_release.", _elements(lambda key: key in _OS_FIELDS)),
    HostLabeler("usb.device", "usb-", _usb),
)
