"""The sections that health is judged from, each decoded into a typed value."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from typing import NamedTuple

from nodefacts_core.base.text import integer
from nodefacts_core.facts.model import Facts, Instance, SectionState
from nodefacts_core.health.checks import CHECKS, Component
from nodefacts_core.health.faults import LONGEST_NAME, NO_LINE, Probed

_CHECK_OF_FLAG = {row.flag: check for check, row in CHECKS.items() if row.flag}
_COMPONENTS = {component.value: component for component in Component}


class Boot(NamedTuple):
    """The section `health.boot`. An agent from before it sends none."""

    id: str
    # The machine booted so lately that ports may still train.
    is_starting: bool
    # The sequence number of the line with which NVIDIA's driver was last loaded.
    driver_line: int


class PcieLink(NamedTuple):
    width: int
    widest: int


class Fabric(NamedTuple):
    state: str
    status: str
    health_mask: int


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


class Card(NamedTuple):
    """An instance of `health.pci`."""

    component: Component | None
    driver: str
    pcie: PcieLink | None
    # The severity of a new uncorrectable PCIe error.
    aer: str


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
    return GpuState(
        device=gpu_name(state),
        model=device.get("name", ""),
        has_mig="true" in (device.get("mig_enabled"), device.get("mig_pending")),
        flags=_flags(state),
        recovery_action=_number(state, "recovery_action"),
        slowdown=state.get("slowdown", ""),
        slowing=state.get("slowing", ""),
        nvlinks=_number(state, "nvlinks_up"),
        fabric=Fabric(fabric.get("state", ""), fabric.get("status", "SUCCESS"), mask)
        if fabric
        else None,
        is_training=state.get("settling") == "true",
        is_starting=state.get("starting") == "true",
        pcie=_pcie_link(state),
    )


def cards_of(facts: Facts) -> dict[str, Card]:
    return {
        card.get("device", "")[:LONGEST_NAME]: Card(
            _COMPONENTS.get(card.get("component", "")),
            card.get("driver", ""),
            _pcie_link(card),
            card.get("aer", ""),
        )
        for card in facts.instances("health.pci")
    }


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


def _pcie_link(card: Instance) -> PcieLink | None:
    width, widest = _number(card, "link_width"), _number(card, "max_link_width")
    return PcieLink(width, widest) if width and widest else None
