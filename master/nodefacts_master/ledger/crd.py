"""The definition of HardwareFault. The chart's copy is generated from here."""

from nodefacts_core.ledger.episode import GROUP, KIND, PLURAL
from nodefacts_runtime.kube.crd import TEXT, Schema, definition, list_of, record


def _text(about: str) -> Schema:
    return TEXT | {"description": about}


def _time(about: str) -> Schema:
    return _text(about) | {"format": "date-time"}


def _column(name: str, path: str, kind: str = "string", wide: bool = False) -> Schema:
    return {"name": name, "type": kind, "jsonPath": path} | ({"priority": 1} if wide else {})


_CARD = {
    "component": _text("gpu, nvswitch, nic, memory, disk or pcie."),
    "address": _text("Its PCI address."),
    "name": _text("A GPU's index, or an adapter's name."),
    "model": TEXT,
    "uuid": _text("A GPU's UUID, or an adapter's GUID."),
    "serial": TEXT,
    "firmware": _text("A GPU's VBIOS, or an adapter's firmware."),
}
_SPEC = {
    "node": TEXT,
    "check": TEXT,
    "level": _text("fail or warn. It is the worst that the episode has had."),
    "remedy": _text("inspect, reset, reboot or replace."),
    "openedAt": _time("When the evidence was first seen."),
    "detail": TEXT,
    "xid": {"type": "integer"},
    "devices": list_of(record(_CARD)),
    "evidence": list_of(_text("An error line of the kernel for the device.")),
    "versions": record({"driver": TEXT, "kernel": TEXT, "bios": TEXT}),
    "machine": _text("The machine's DMI product."),
    "boot": _text("The id of the boot in which it began."),
    "nvlinkDomain": TEXT,
    "switch": _text("The port's own switch where that is known, and else the node's."),
}
_STATUS = {
    "state": _text("The fault's state in its Node's record, or closed."),
    "closedAt": _time("It is left out while the episode is open."),
    "closedBecause": _text(
        "recovered, reset, rebooted, replaced, accepted, node-deleted or record-lost."
    ),
    "pods": list_of(_text("A pod that had the device, as namespace/name.")),
    "podsUnknown": _text("Why the pods could not be named."),
}
_COLUMNS = [
    _column("Node", ".spec.node"),
    _column("Device", ".spec.devices[0].address"),
    _column("Serial", ".spec.devices[0].serial"),
    _column("Check", ".spec.check"),
    _column("Level", ".spec.level"),
    _column("Remedy", ".spec.remedy"),
    _column("State", ".status.state"),
    _column("Opened", ".spec.openedAt", "date"),
    _column("Because", ".status.closedBecause", wide=True),
    _column("Pods", ".status.pods", wide=True),
    _column("UUID", ".spec.devices[0].uuid", wide=True),
    _column("Detail", ".spec.detail", wide=True),
]

LEDGER_CRD = definition(
    GROUP,
    KIND,
    PLURAL,
    "Cluster",
    "One episode of a hardware fault. Only the master of nodefacts writes it.",
    record(_SPEC, "node", "check", "level", "remedy", "openedAt"),
    record(_STATUS),
    short="hwf",
    # The status is no subresource, so that one write does for an episode.
    version={
        "additionalPrinterColumns": _COLUMNS,
        "selectableFields": [{"jsonPath": ".spec.node"}, {"jsonPath": ".status.state"}],
    },
)
