"""The facts of a simulated fleet: ten kinds of hardware under five kernels, at their real size."""

import random
import uuid
from dataclasses import replace

import msgspec

from nodefacts_agent.host.trees import MemoryTree
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.nvml.runner import NoNvml, sections_of
from nodefacts_agent.reading.scanner import Machine, Scanner
from nodefacts_core.facts.catalog import FEATURES, SOURCES
from nodefacts_core.facts.model import ABSENT, Facts, Feature, ok
from nodefacts_core.facts.settings import Settings
from nodefacts_fakes.hardware.catalog import Card, Description, description
from nodefacts_fakes.hardware.gpus import fixed_nvml
from nodefacts_fakes.hardware.sysfs import build, put

KERNELS = (
    *("5.15.0-122-generic", "5.15.0-130-generic", "6.5.0-45-generic"),
    *("6.8.0-51-generic", "6.8.0-1021-nvidia"),
)
# A shipped machine, and how many GPUs to give it if not its own number.
SHAPES = (
    *(("h100", 0), ("a100", 0), ("t4", 0), ("gb200", 0), ("cpu", 0)),
    *(("h100", 4), ("a100", 2), ("t4", 3), ("a100-mig", 0), ("mixed", 0)),
)
KERNEL_OPTIONS = 6441
_SYLLABLES = ("NET", "USB", "SND", "DRM", "FS", "CRYPTO", "SCSI", "I2C", "SENSORS", "VIDEO", "NF")
# A two-socket server lists about this many bridges and parts of its processors.
_CHIPSET = [
    Card(pci_class=kind, vendor="8086", device=f"{0x3450 + number:04x}", count=6)
    for number, kind in enumerate(("060400", "088000", "110100") * 7)
]


def shape_of(index: int) -> tuple[int, int]:
    return index % len(SHAPES), index // len(SHAPES) % len(KERNELS)


def describe(shape: int, kernel: int) -> Description:
    name, gpus = SHAPES[shape]
    machine = description(name)
    cards = [msgspec.structs.replace(c, count=gpus) if c.gpu and gpus else c for c in machine.pci]
    modules = [*machine.modules, *(f"driver_{number}" for number in range(120))]
    return msgspec.structs.replace(
        machine, kernel=KERNELS[kernel], pci=cards + _CHIPSET, modules=modules
    )


def build_shape(shape: int, kernel: int) -> tuple[MemoryTree, Reading | None]:
    machine = describe(shape, kernel)
    tree, reading = build(machine, "")
    put(tree, "boot", {f"config-{machine.kernel}": _kernel_config(kernel)})
    built_in = "\n".join(f"kernel/drivers/core_{number}.ko" for number in range(240))
    put(tree, f"lib/modules/{machine.kernel}", {"modules.builtin": built_in})
    return tree, reading


async def read_shape(shape: int, kernel: int) -> Facts:
    """Read a simulated machine's facts through the agent's own readers."""
    tree, reading = build_shape(shape, kernel)
    scanner = Scanner(Machine(tree, False, fixed_nvml(None)))
    facts = Facts(await scanner.read_files(SOURCES, Settings()))
    # An agent sends every section, since one that is left out is unknown.
    return Facts(dict.fromkeys(FEATURES, ABSENT) | facts | sections_of(reading or NoNvml(), facts))


def _kernel_config(kernel: int) -> str:
    """Made-up options, as many as a distribution has, and a few real ones for rules."""
    names, values = random.Random(0), random.Random(kernel)
    real = {"NO_HZ": "y", "NO_HZ_IDLE": "y", "NUMA": "y", "INFINIBAND": "m", "VFIO_PCI": "m"}
    made_up = {
        f"{'_'.join(names.sample(_SYLLABLES, 2))}_{number:X}": values.choice("ymm")
        for number in range(KERNEL_OPTIONS - len(real))
    }
    return "\n".join(f"CONFIG_{name}={value}" for name, value in (real | made_up).items())


def personalised(shared: Facts, node: str) -> Facts:
    """Add what no two machines have in common: a name, a boot, UUIDs, and pods' interfaces."""
    own = random.Random(node)
    facts = Facts(shared)
    facts["system.name"] = ok(Feature(attributes={"nodename": node}))
    facts["health.boot"] = ok(Feature(attributes={"id": str(uuid.UUID(int=own.getrandbits(128)))}))
    veths = ({"name": f"veth{own.getrandbits(32):08x}", "mtu": "1450"} for _ in range(12))
    facts["network.virtual"] = ok(Feature(instances=[*facts.instances("network.virtual"), *veths]))
    if identity := facts["gpu.identity"].feature:
        ids = [
            {
                **gpu,
                "uuid": f"GPU-{uuid.UUID(int=own.getrandbits(128))}",
                "serial": str(own.randrange(10**12, 10**13)),
            }
            for gpu in identity.instances or ()
        ]
        facts["gpu.identity"] = ok(replace(identity, instances=ids))
    return facts
