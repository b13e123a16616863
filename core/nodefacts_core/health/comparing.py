"""Holding all of a node's equipment against one expectation."""

from nodefacts_core.health.differences import (
    NO_CLIQUE,
    Comparison,
    Difference,
    OddDevice,
    any_of,
    is_among,
    is_near,
)
from nodefacts_core.health.equipment import Equipment
from nodefacts_core.health.expectation import Expectation
from nodefacts_core.health.gpu_differences import compare_gpus
from nodefacts_core.health.port_differences import compare_ports
from nodefacts_core.health.trait_names import Trait


def compare(has: Equipment, expected: Expectation) -> Comparison:
    found = Comparison()
    _compare_machine(found, has, expected)
    if expected.gpus:
        compare_gpus(found, has.gpus, expected.gpus)
    if expected.ports:
        compare_ports(found, has.ports, expected.ports)
    if expected.nic_firmware:
        odd = [
            OddDevice(adapter.name, adapter.address, firmware)
            for adapter in found.known(Trait.NIC_FIRMWARE, has.adapters) or ()
            if (firmware := found.known(Trait.NIC_FIRMWARE, adapter.firmware))
            if not is_among(firmware, expected.nic_firmware)
        ]
        found.add_devices(Trait.NIC_FIRMWARE, any_of(expected.nic_firmware), odd)
    return found


def _compare_machine(found: Comparison, has: Equipment, expected: Expectation) -> None:
    add = found.differences.append
    for trait, own, accepted in (
        (Trait.MACHINE, has.machine, expected.machine),
        (Trait.BIOS, has.bios, expected.bios),
    ):
        if accepted and (value := found.known(trait, own)) and not is_among(value, accepted):
            add(Difference(trait, value, any_of(accepted)))
    if expected.memory_gib is not None:
        size = found.known(Trait.MEMORY, has.memory_gib)
        if size is not None and not is_near(size, expected.memory_gib):
            add(Difference(Trait.MEMORY, f"{size} GiB", f"{expected.memory_gib} GiB"))
    for trait, number in expected.disks.items():
        # More disks are no difference, since the volumes of pods look like disks too.
        if (disks := found.known(trait, has.disks[trait])) is not None and disks < number:
            add(Difference(trait, str(disks), str(number)))
    if expected.one_clique and found.known(Trait.CLIQUE, has.has_a_clique) is False:
        add(Difference(Trait.CLIQUE, NO_CLIQUE, "one"))
