"""The fake machines that ship with nodefacts, as described in `machines/*.yaml`."""

from functools import cache
from importlib.resources import files
from typing import Any

import msgspec

from nodefacts_agent.nvml.reading import NvmlDevice
from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.fields import as_struct

_FOLDER = files("nodefacts_fakes.hardware") / "machines"


class _StrictStruct(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Card(_StrictStruct, kw_only=True):
    """Describes `count` PCI devices of one kind."""

    pci_class: str = msgspec.field(name="class")
    vendor: str
    device: str
    count: int = 1
    driver: str = ""
    # What NVML says of each. Its address and UUID are filled in.
    gpu: NvmlDevice | None = None
    # For a network card: the prefix of its interfaces' names, and its speed in Mbit/s.
    interface: str = ""
    speed: int = 25000
    virtual_functions: int = 0
    # For an RDMA adapter: InfiniBand or Ethernet.
    link_layer: str = ""
    # The lanes of its PCIe link. 0 leaves the link's files out.
    lanes: int = 0
    # Card number N of each such kind is behind the PCIe switch number N.
    switched: bool = False
    # More files in its folder.
    files: dict[str, str] = {}
    # For an AMD GPU: the properties of its KFD node.
    kfd: dict[str, int] = {}


class Driver(_StrictStruct, kw_only=True):
    version: str
    cuda: int


class Description(_StrictStruct, kw_only=True):
    about: str
    product: str
    kernel: str
    os: dict[str, str]
    # The lines of one processor in /proc/cpuinfo.
    cpuinfo: dict[str, str]
    sockets: int
    cores: int
    threads_per_core: int
    memory_gib: int
    pci: list[Card]
    modules: list[str] = []
    driver: Driver | None = None
    # What device plugins other than NVIDIA's offer.
    resources: dict[str, str] = {}
    # The kernel's messages, other answers of NVML by a GPU's index, and more or other files.
    kernel_log: list[str] = []
    gpu_faults: dict[int, dict[str, Any]] = {}
    files: dict[str, str] = {}

    @property
    def gpus(self) -> list[NvmlDevice]:
        return [card.gpu for card in self.pci if card.gpu for _ in range(card.count)]


def machine_names() -> list[str]:
    return sorted(entry.name.removesuffix(".yaml") for entry in _FOLDER.iterdir())


@cache
def description(name: str) -> Description:
    if name not in (names := machine_names()):
        hint = did_you_mean(name, names) or "."
        raise BadInput(
            f"no fake machine is named {quoted(name)}{hint} There are: {', '.join(names)}"
        )
    return as_struct(_document(name), Description, name)


def _document(name: str) -> dict[str, Any]:
    """`like` names a machine whose keys hold unless they are given again."""
    document = parse_mapping((_FOLDER / f"{name}.yaml").read_bytes(), name)
    return _document(document.pop("like")) | document if "like" in document else document
