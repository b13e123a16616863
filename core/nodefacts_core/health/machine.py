"""Which machine and which cards a reading is of, and whether a record is of the same."""

from collections.abc import Mapping

from nodefacts_core.facts.model import Facts
from nodefacts_core.health.baseline import Baseline
from nodefacts_core.health.faults import LONGEST_NAME, PORTS, Fault
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import Device, Machine, Record
from nodefacts_core.health.sections import boot_of

# These are by the part of the baseline, and by the name that a device has there.
Identities = Mapping[str, Mapping[str, Device]]


def identities_of(reading: Reading, facts: Facts) -> Identities:
    """Returns the devices that answer now."""
    found = {vendor.name: vendor.identities(facts) for vendor in reading.vendors}
    return found | {PORTS: reading.ports.identities(facts)}


def next_machine(
    record: Record, reading: Reading, facts: Facts, instance_type: str, is_new_boot: bool
) -> Machine:
    """What cannot be read now stays as it was."""
    before, dmi = (
        record.machine,
        facts.attributes("gpu.machine") or facts.attributes("system.dmiid"),
    )
    # A resize takes a boot, and the label may change before or after the agent reports that boot.
    # Taken in at any other time, it would start a baseline from the old machine's facts.
    is_resized = is_new_boot or any(_is_missing_since_boot(one, record) for one in record.faults)
    is_taken = bool(instance_type) and (is_resized or not before.instance_type)
    return Machine(
        dmi.get("product_name", "")[:100] or before.product,
        instance_type if is_taken else before.instance_type,
        next((vendor.model for vendor in reading.vendors if vendor.model), before.gpu_model),
        facts.attributes("system.dmiid").get("bios_version", "")[:LONGEST_NAME] or before.bios,
    )


def _is_missing_since_boot(fault: Fault, record: Record) -> bool:
    return fault.check == "gpu-missing" and fault.since == record.boot_seen


def is_of_another_type(record: Record, now: Machine, reading: Reading, seen: Identities) -> bool:
    """Whether the machine's type or the model of its GPUs has changed."""

    def differs(before: str, after: str) -> bool:
        return bool(before) and before != after

    was = record.machine
    if differs(was.product, now.product) or differs(was.instance_type, now.instance_type):
        return True
    had = {part: devices for part, devices in record.devices.items() if part != PORTS}
    # The name alone does not tell, since a new driver may give the same cards another.
    if differs(was.gpu_model, now.gpu_model) and _are_all_others(_uuids(had), _uuids(seen)):
        return True
    kinds: set[str] = set()
    for vendor in reading.vendors:
        present = vendor.present(was_on_pci=True)
        if present is None and vendor.name in had:
            return False
        kinds.update((present or {}).values())
    kinds_before = {device.kind for devices in had.values() for device in devices.values()}
    return _are_all_others(kinds_before - {""}, kinds - {""})


def is_same_machine(record: Record, reading: Reading, facts: Facts) -> bool | None:
    """Returns None while nothing that both have can tell."""
    if record.boot and record.boot == boot_of(facts).id:
        return True
    had, has = _uuids(record.devices), _uuids(identities_of(reading, facts))
    if not had.isdisjoint(has):
        return True
    is_all_read = not any(vendor.unreadable for vendor in reading.vendors_with_gpus(Baseline()))
    return False if had and has and is_all_read else None


def are_of_one_machine(one: Record, other: Record) -> bool:
    is_one_boot = bool(one.boot) and one.boot == other.boot
    return is_one_boot or not _uuids(one.devices).isdisjoint(_uuids(other.devices))


def _are_all_others(before: set[str], after: set[str]) -> bool:
    return bool(before and after) and before.isdisjoint(after)


def _uuids(devices: Identities) -> set[str]:
    return {device.uuid for part in devices.values() for device in part.values() if device.uuid}
