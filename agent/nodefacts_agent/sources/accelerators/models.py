"""Which PCI devices are accelerators, and the short names of the usual ones."""

from collections.abc import Mapping
from typing import NamedTuple


class Vendor(NamedTuple):
    name: str
    # By device id.
    models: Mapping[str, str]
    # A device of one of these classes counts even if its id is not listed.
    classes: tuple[str, ...] = ()
    # So does one that has one of these drivers.
    drivers: tuple[str, ...] = ()
    # These device ids are of a chip that shows as several functions of one slot.
    of_several_functions: tuple[str, ...] = ()


def _models(ids_by_name: Mapping[str, str]) -> dict[str, str]:
    return {number: name for name, ids in ids_by_name.items() for number in ids.split()}


_NVIDIA = {
    "V100": "1db1 1db4 1db5 1db6",
    "T4": "1eb8",
    "A100": "20b0 20b2 20b5 20f1",
    "A30": "20b7",
    "A40": "2235",
    "A10": "2236",
    "A10G": "2237",
    "H100": "2321 2330 2331",
    "H200": "2335 233b",
    "GH200": "2342 2348",
    "L40": "26b5",
    "L40S": "26b9",
    "L4": "27b8",
    "B200": "2901",
    "GB200": "2941",
    "B300": "3182",
    "GB300": "31c2",
}
# Each with its virtual function, which is all that a guest sees.
_AMD = {
    "MI100": "738c 738e",
    "MI210": "740f 7410",
    "MI250": "7408 740c",
    "MI300A": "74a0",
    "MI300X": "74a1 74a9 74b5 74bd",
    "MI308X": "74a2 74a8 74b6 74bc",
    "MI325X": "74a5 74b9",
    "MI350X": "75a0 75b0",
    "MI355X": "75a3 75b3",
}
_INTEL = {"Flex_170": "56c0", "Flex_140": "56c1", "Max_1100": "0bda", "Max_1550": "0bd5"}
_GAUDI = {
    "Gaudi1": "1000 1001 1010 1011",
    "Gaudi2": "1020 1021",
    "Gaudi3": "1030 1060 1061 1062 1063",
}
_NEURON = {
    "Inferentia": "7064 7065 7066 7067",
    "Trainium": "7164",
    "Inferentia2": "7264",
    "Trainium2": "7364",
}
_TPU = {
    "TPU-v2-v3": "0027",
    "TPU-v4": "005e",
    "TPU-v5p": "0062",
    "TPU-v5e": "0063",
    "TPU-v6e": "006f",
    "TPU-7x": "0076",
}

# By vendor id. Amazon and Google use theirs for disks and NICs too, and AMD for servers' consoles.
VENDORS = {
    "10de": Vendor("nvidia", _models(_NVIDIA), classes=("03",)),
    "1002": Vendor("amd", _models(_AMD), classes=("0380", "12"), drivers=("amdgpu",)),
    "8086": Vendor("intel", _models(_INTEL), classes=("0300", "0380")),
    "1da3": Vendor("habana", _models(_GAUDI), classes=("12",)),
    "1d0f": Vendor("aws", _models(_NEURON), drivers=("neuron",)),
    "1ae0": Vendor("google", _models(_TPU), of_several_functions=("0076",)),
}
# The graphics that are part of an Intel processor.
INTEGRATED = ("8086", "0000:00:02.0")
