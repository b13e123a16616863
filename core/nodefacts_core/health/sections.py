"""The sections that health is judged from, each decoded into a typed value."""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from nodefacts_core.base.text import integer
from nodefacts_core.facts.model import Facts, Instance, SectionState
from nodefacts_core.health.checks import CHECKS, Component
from nodefacts_core.health.faults import LONGEST_NAME, NO_LINE, Probed

# The `state` of a port whose adapter fails the question.
NO_ANSWER = "not answering"
_CHECK_OF_FLAG = {row.flag: check for check, row in CHECKS.items() if row.flag}
_COMPONENTS = {one.value: one for one in (Component.GPU, Component.NVSWITCH, Component.NIC)}
_POSITIVE = re.compile(r"[1-9][0-9]{0,3}(?:\.[0-9])?")


class Boot(NamedTuple):
    """The section `health.boot`. An agent from before it sends none."""

    id: str
    # The machine booted so lately that ports may still train.
    is_starting: bool
    # The sequence number of the line with which NVIDIA's driver was last loaded.
    driver_line: int


class PcieLink(NamedTuple):
    """A link's lanes or its GT/s: what it has, and what both of its ends can do."""

    now: float
    most: float


class Fabric(NamedTuple):
    state: str
    status: str
    health_mask: int
    # The driver's own summary: healthy, unhealthy or limited. Older drivers give none.
    health: str


class GpuState(NamedTuple):
    """What `gpu.state`, `gpu.device` and `gpu.fabric` say of a GPU. None is no answer."""

    device: str
    model: str
    has_mig: bool
    # Whether each check that is a flag finds its fault. One that has no answer is left out.
    flags: Mapping[str, bool]
    recovery_action: int | None
    # The reason for a slowdown in much of the last ten minutes, and for one in this probe.
    slowdown: str
    slowing: str
    nvlinks: int | None
    fabric: Fabric | None
    # Its links may be training, and the machine's or the driver's start is the reason for that.
    is_training: bool
    is_starting: bool
    pcie: PcieLink | None
    # NVML says that it is passed through or virtual.
    is_in_guest: bool
    # It reaches the processor over NVLink-C2C, and not over PCIe.
    is_on_c2c: bool


class RdmaFunction(StrEnum):
    """What mlx5 has made of a card. It is known only while some such card has no RDMA device."""

    UNKNOWN = ""
    PRESENT = "present"
    # The driver runs the card without RDMA, as it does the second port of a bond.
    DISABLED = "disabled"
    # The driver keeps the card and runs nothing on it, as it does after a fatal error.
    UNLOADED = "unloaded"


class Uplink(NamedTuple):
    """A link between a card's switch and the root that is narrower or slower than it could be."""

    ends: str
    width: PcieLink | None
    speed: PcieLink | None


class Card(NamedTuple):
    """An instance of `health.pci`."""

    component: Component | None
    # Its class, vendor and device id. An older agent sends none.
    model: str
    driver: str
    # The addresses of the bridges above it.
    bridges: tuple[str, ...]
    # It is an adapter that serves no job, such as one that manages NVSwitches.
    has_other_role: bool
    # Its registers read as all ones, or its link has no lanes.
    is_unreachable: bool
    has_no_lanes: bool
    width: PcieLink | None
    speed: PcieLink | None
    uplink: Uplink | None
    rdma_function: RdmaFunction
    # The severity of a new uncorrectable PCIe error.
    aer: str

    @property
    def vendor(self) -> str:
        return self.model.partition(":")[2].partition(":")[0]


class Link(StrEnum):
    UP = "up"
    # It is down, for a time that only the Node's record knows.
    DROPPED = "dropped"
    # It has not come up in the time that a boot allows.
    DOWN = "down"
    UNREADABLE = "unreadable"


class Port(NamedTuple):
    """An instance of `health.port`."""

    device: str
    adapter: str
    number: str
    link: Link
    state: str
    # Its whole Gb/s, and the rate as the kernel writes it.
    rate: int
    written_rate: str
    is_training: bool
    flags: Mapping[str, bool]
    # Its cable has a signal, and no subnet manager has made the port active.
    is_stuck: bool
    # Its count of symbol errors is full or cannot be read, so it shows no rise.
    is_counter_blind: bool
    # Its firmware gives the port's state.
    is_answering: bool

    @property
    def title(self) -> str:
        return f"{self.adapter} port {self.number}"


class LogEvent(NamedTuple):
    """An instance of `health.log`: one kind of line, with its repeats folded."""

    kind: str
    device: str
    code: int
    severity: str
    recovery_action: int | None
    text: str
    # The sequence numbers of its first and last line.
    first: int
    last: int
    # The seconds that the last line had been in the log when the agent read it.
    age: int
    probed: Probed
    # An older agent sends no sequence numbers, and may not know yet whether a line is an old one.
    is_numbered: bool
    may_be_mended: bool


def boot_of(facts: Facts) -> Boot:
    boot = facts.attributes("health.boot") if facts["health.boot"].state is SectionState.OK else {}
    driver_line = _number(boot, "driver_line")
    return Boot(
        boot.get("id", "")[:LONGEST_NAME],
        boot.get("starting") == "true",
        NO_LINE if driver_line is None else driver_line,
    )


def gpu_name(gpu: Instance) -> str:
    return (gpu.get("pci_address") or f"GPU {gpu.get('index', '?')}")[:LONGEST_NAME]


def gpu_states(facts: Facts) -> dict[str, GpuState]:
    """They are by device. These may be NVML's last answers, and not its present ones."""
    devices = {gpu.get("index"): gpu for gpu in facts.instances("gpu.device")}
    fabrics = {fabric.get("index"): fabric for fabric in facts.instances("gpu.fabric")}
    return {
        gpu_name(state): _gpu_state(state, devices[index], fabrics.get(index))
        for state in facts.instances("gpu.state")
        if (index := state.get("index")) in devices
    }


def _gpu_state(state: Instance, device: Instance, fabric: Instance | None) -> GpuState:
    mask = _number(state, "fabric_health_mask") or 0
    summary = state.get("fabric_health", "")
    return GpuState(
        device=gpu_name(state),
        model=device.get("name", ""),
        has_mig="true" in (device.get("mig_enabled"), device.get("mig_pending")),
        flags=_flags(state),
        recovery_action=_number(state, "recovery_action"),
        slowdown=state.get("slowdown", ""),
        slowing=state.get("slowing", ""),
        nvlinks=_number(state, "nvlinks_up"),
        fabric=Fabric(fabric.get("state", ""), fabric.get("status", "SUCCESS"), mask, summary)
        if fabric
        else None,
        is_training=state.get("settling") == "true",
        is_starting=state.get("starting") == "true",
        pcie=_pcie_link(state, "link_width"),
        is_in_guest="virtualization" in state,
        is_on_c2c=state.get("host_link") == "c2c",
    )


def cards_of(facts: Facts) -> dict[str, Card]:
    cards = facts.instances("health.pci")
    return {card.get("device", "")[:LONGEST_NAME]: _card(card) for card in cards}


def _card(card: Instance) -> Card:
    _root, *bridges = card.get("pci_path", "").split("/")
    uplink = None
    if ends := card.get("uplink"):
        uplink = Uplink(ends, _pcie_link(card, "uplink_width"), _pcie_link(card, "uplink_speed"))
    function = card.get("rdma_function", "")
    return Card(
        component=_COMPONENTS.get(card.get("component", "")),
        model=card.get("model", ""),
        driver=card.get("driver", ""),
        bridges=tuple(bridges),
        has_other_role="role" in card,
        is_unreachable=card.get("link") == "unreachable",
        has_no_lanes=card.get("link") == "down",
        width=_pcie_link(card, "link_width"),
        speed=_pcie_link(card, "link_speed"),
        uplink=uplink,
        rdma_function=RdmaFunction(function if function in tuple(RdmaFunction) else ""),
        aer=card.get("aer", ""),
    )


def ports_of(facts: Facts) -> dict[str, Port]:
    """They go by the PCI address where there is one, since udev and drivers rename adapters."""
    ports = map(_port, facts.instances("health.port"))
    return {f"{port.device}/{port.number}": port for port in ports}


def _port(port: Instance) -> Port:
    if "state" not in port:
        link = Link.UNREADABLE
    else:
        link = {"down": Link.DOWN, "dropped": Link.DROPPED}.get(port.get("link", ""), Link.UP)
    whole, _, _ = port.get("rate", "").partition(".")
    return Port(
        device=(port.get("device") or port.get("name", "?"))[:LONGEST_NAME],
        adapter=port.get("name", ""),
        number=port.get("port", "")[:LONGEST_NAME],
        link=link,
        state=", ".join(port[name] for name in ("state", "phys_state") if name in port),
        rate=integer(whole) or 0,
        written_rate=port.get("rate", ""),
        is_training=port.get("settling") == "true",
        flags=_flags(port),
        is_stuck=port.get("state") in ("INIT", "ARMED") and port.get("phys_state") == "LinkUp",
        is_counter_blind="symbol_counter" in port,
        is_answering=port.get("state", NO_ANSWER) != NO_ANSWER,
    )


def log_events(facts: Facts, boot: Boot) -> Iterator[LogEvent]:
    """Only the lines of the present boot count."""
    for event in facts.instances("health.log"):
        last = _number(event, "last")
        # An agent that sends no sequence numbers says itself what has recovered.
        recovered = event.get("recovered") if last is None else None
        if event.get("boot", "")[:LONGEST_NAME] != boot.id or recovered == "true":
            continue
        probed = event.get("probed", "")
        yield LogEvent(
            kind=event.get("kind", ""),
            device=event.get("device", "")[:LONGEST_NAME],
            code=_number(event, "code") or 0,
            severity=event.get("severity", ""),
            recovery_action=_number(event, "recovery_action"),
            text=event.get("text", ""),
            first=_number(event, "first") or 0,
            last=last or 0,
            age=max(_number(event, "age") or 0, 0),
            probed=Probed(probed) if probed in tuple(Probed) else Probed.NOT_YET,
            is_numbered=last is not None,
            may_be_mended=recovered == "unknown",
        )


def _number(instance: Instance, name: str) -> int | None:
    return integer(instance[name]) if name in instance else None


def _flags(instance: Instance) -> dict[str, bool]:
    answered = (flag for flag in instance if flag in _CHECK_OF_FLAG)
    return {_CHECK_OF_FLAG[flag]: instance[flag] == "true" for flag in answered}


def _pcie_link(card: Instance, name: str) -> PcieLink | None:
    now, most = card.get(name, ""), card.get(f"max_{name}", "")
    is_known = _POSITIVE.fullmatch(now) and _POSITIVE.fullmatch(most)
    return PcieLink(float(now), float(most)) if is_known else None
