"""The labels of NFD's built-in sources, one section at a time."""

import pytest

from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok, unknown
from nodefacts_core.labelers.base import Keep
from nodefacts_core.labelers.host import LABELERS
from tests.support.common import F
from tests.support.wire import instances

GPU = {"class": "0302", "vendor": "10de", "device": "2330"}
NIC = {"class": "0207", "vendor": "15b3", "sriov_totalvfs": "8"}
CORAL = {"class": "fe", "vendor": "1a6e", "device": "089a"}
CAPABLE = ["network-sriov.capable"]


def findings(feature, section, **config):
    facts = Facts({feature: section})
    return [found for labeler in LABELERS for found in labeler(facts, Config(**config))]


def labels(feature, section, **config):
    return {one.key.removeprefix(F): one.value for one in findings(feature, section, **config)}


@pytest.mark.parametrize(
    ("feature", "attributes", "expected"),
    [
        pytest.param("cpu.model", {"id": "a+b"}, {"cpu-model.id": "a_b"}, id="made-legal"),
        pytest.param("kernel.config", {"NO_HZ": "m"}, {"kernel-config.NO_HZ": "true"}, id="module"),
        pytest.param("kernel.config", {"X86": "y"}, {}, id="an-option-that-is-not-listed"),
        pytest.param("kernel.selinux", {"enabled": "false"}, {}, id="selinux-not-enforcing"),
        pytest.param("memory.numa", {"is_numa": "true"}, {"memory-numa": "true"}, id="numa"),
        pytest.param("memory.swap", {"enabled": "false"}, {}, id="no-swap"),
        pytest.param("cpu.security", {"sev.asids": "509"}, {}, id="a-count-is-no-label"),
        pytest.param("system.osrelease", {"ID": "ol"}, {"system-os_release.ID": "ol"}, id="os-id"),
        pytest.param("system.osrelease", {"NAME": "Oracle"}, {}, id="other-os-fields"),
    ],
)
def test_labels_from_attributes(feature, attributes, expected):
    assert labels(feature, ok(Feature(attributes=attributes))) == expected


@pytest.mark.parametrize(
    ("feature", "device", "names"),
    [
        pytest.param("network.device", {"sriov_totalvfs": "10"}, CAPABLE, id="can-have-vfs"),
        pytest.param("network.device", {"sriov_numvfs": "0"}, [], id="has-no-vfs"),
        pytest.param("storage.block", {"rotational": "0"}, ["storage-nonrotationaldisk"], id="ssd"),
        pytest.param("storage.block", {"rotational": "1"}, [], id="hard-disk"),
        pytest.param("memory.nv", {"devtype": "nd_pmem"}, ["memory-nv.present"], id="no-dax"),
        pytest.param("usb.device", CORAL, ["usb-fe_1a6e_089a.present"], id="usb-accelerator"),
        pytest.param("usb.device", CORAL | {"class": "09"}, [], id="usb-hub"),
    ],
)
def test_labels_from_instances(feature, device, names):
    assert labels(feature, instances(device)) == dict.fromkeys(names, "true")


@pytest.mark.parametrize(
    ("device", "config", "names"),
    [
        pytest.param(GPU, {}, ["0302_10de.present", "10de.present"], id="nfds-and-the-operators"),
        pytest.param(NIC, {}, ["15b3.present", "15b3.sriov.capable"], id="a-nic-by-vendor-only"),
        pytest.param(GPU | {"class": "0680"}, {}, [], id="an-nvswitch-is-no-gpu"),
        pytest.param(GPU, {"pci_classes": ("03",)}, ["0302_10de.present"], id="a-class-prefix"),
        pytest.param(GPU, {"pci_classes": ()}, [], id="an-empty-whitelist"),
        pytest.param(GPU, {"pci_fields": ("device", "vendor")}, ["10de_2330.present"], id="order"),
    ],
)
def test_pci(device, config, names):
    assert labels("pci.device", instances(device), **config) == {f"pci-{n}": "true" for n in names}


@pytest.mark.parametrize(
    ("config", "flag"),
    [
        pytest.param({}, "AVX2", id="common-flags-are-left-out"),
        pytest.param({"cpuid_blacklist": ("AVX2",)}, "SSE2", id="a-blacklist-replaces-the-default"),
        pytest.param({"cpuid_whitelist": ("SSE2",)}, "SSE2", id="a-whitelist-beats-the-blacklist"),
    ],
)
def test_cpu_flags(config, flag):
    section = ok(Feature(flags=frozenset({"AVX2", "SSE2"})))
    assert labels("cpu.cpuid", section, **config) == {f"cpu-cpuid.{flag}": "true"}


def test_only_a_section_that_could_not_be_read_keeps_its_labels():
    assert findings("pci.device", ABSENT) == []
    kept = Keep(F + "pci-", "pci.device could not be read")
    assert findings("pci.device", unknown("EIO")) == [kept]
