"""Which pods a fault or a program's error concerns, and what each is told."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from nodefacts_core.facts.jobs import Jobs, Occasion, Received, Sighting
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.checks import Component, Level
from nodefacts_core.health.faults import EXPECT, Fault
from nodefacts_core.health.life import State
from nodefacts_core.health.record import Record
from nodefacts_core.kube.dra import ResourceSlice, SliceDevice
from nodefacts_core.kube.objects import Meta, Part
from nodefacts_core.ledger.cards import cards_in
from nodefacts_core.ledger.entries import card_of

# The GPU confines this error of its memory to the program that has met it.
_CONTAINED = 94
# A state is read once a minute, so a pod that it has ended may be over for this long when sighted.
_DEAD_FOR = 120
# The kubelet starts a pod and gives it its devices at about the same time.
_STARTING = 2
_HANDOVER = 120


class Held(NamedTuple):
    """A sighting whose device is known."""

    seen: Sighting
    address: str
    # The UUID of a MIG device that DRA has given. The agent has told those of a plugin apart.
    mig: str = ""

    @property
    def pod(self) -> str:
        return f"{self.seen.namespace}/{self.seen.pod}"


def devices_by_name(slices: Iterable[ResourceSlice]) -> dict[str, SliceDevice]:
    """Their names are written as in a sighting. A pool's latest generation wins."""
    specs = sorted((one.spec for one in slices), key=lambda spec: spec.pool.generation)
    return {
        f"{spec.driver} {spec.pool.name} {device.name}": device
        for spec in specs
        for device in spec.devices
    }


def held_devices(
    sightings: Iterable[Sighting], record: Record, in_slices: Mapping[str, SliceDevice]
) -> Iterator[Held]:
    """A driver may take a failed device out of its slice at once. Then its name has to do."""
    addresses = cards_in(record) | {one.uuid: one.device for one in record.faults if one.uuid}
    for seen in sightings:
        if (device := in_slices.get(seen.dra)) is None:
            held = Held(seen, seen.device)
        elif parent := device.attribute("parentUUID"):
            held = Held(seen, addresses.get(parent, ""), device.attribute("uuid"))
        else:
            on_pci = device.attribute("pciBusID") or device.attribute("pciAddr")
            held = Held(seen, addresses.get(device.attribute("uuid"), on_pci))
        if held.address and (seen.occasion is not Occasion.PROGRAM_ERROR or _is_hit(held)):
            yield held


def _is_hit(held: Held) -> bool:
    migs = held.seen.xid_migs.split()
    return held.address == held.seen.xid_device and not (migs and held.mig not in ("", *migs))


class Reason(StrEnum):
    HARDWARE_FAULT = "HardwareFault"
    PROGRAM_ERROR = "GPUProgramError"


class Notice(NamedTuple):
    seen: Sighting
    reason: Reason
    message: str
    # A pod is told once for each occasion.
    occasion: str
    # The episodes whose objects name the pod.
    episodes: tuple[str, ...] = ()


def notices_for(
    node: str,
    record: Record,
    faults: Sequence[Fault],
    holders: Sequence[Held],
    sighted: Mapping[Sighting, Received],
) -> Iterator[Notice]:
    gpus = {place for part in record.devices.values() for place in part if "/" not in place}
    for held in holders:
        received = sighted[held.seen]
        if received.is_inherited and _is_of_an_earlier_fault(held.seen, record, sighted):
            continue
        is_of_a_program = held.seen.occasion is Occasion.PROGRAM_ERROR
        concerning = [
            one
            for one in faults
            if _is_since(one, received) and _concerns(one, held.address, gpus)
            # A program's error on a failing card may well be the card's doing.
            if not is_of_a_program or one.level is Level.FAIL or one.code == held.seen.xid
        ]
        if concerning:
            yield _of_faults(node, record, held, concerning)
        elif is_of_a_program and not any(
            _concerns(one, held.address, gpus) for one in _failures_at(received, record, faults)
        ):
            sharing = {one.pod for one in holders if _error_of(one) == _error_of(held)}
            yield _of_program(node, held, len(sharing))


def _is_since(fault: Fault, received: Received) -> bool:
    """The last leader has told the pods of a fault that began well before the handover."""
    return fault.since <= received.at and not (
        received.is_inherited and received.at - fault.since > _HANDOVER
    )


def _is_of_an_earlier_fault(seen: Sighting, record: Record, others: Iterable[Sighting]) -> bool:
    """Says so of a sighting whose age the leader does not know, where another time shows it."""
    if any(one.occasion is Occasion.FAULT and one.time > seen.time + _HANDOVER for one in others):
        return True
    return any(one.fault.since - _HANDOVER < seen.time < one.at - _HANDOVER for one in record.ended)


def _failures_at(received: Received, record: Record, faults: Sequence[Fault]) -> list[Fault]:
    """Returns those that may have been open at a sighting. No program is blamed beside one."""
    accepted = (one for one in record.faults if one.state is State.ACCEPTED)
    ended = (one.fault for one in record.ended if received.is_inherited or one.at > received.at)
    return [one for one in (*faults, *accepted, *ended) if one.level is Level.FAIL]


def _concerns(fault: Fault, address: str, gpus: set[str]) -> bool:
    """A failure of an NVSwitch ends every job on its board."""
    is_of_the_board = fault.component is Component.NVSWITCH and fault.level is Level.FAIL
    is_on_it = fault.device == address or (is_of_the_board and address in gpus)
    # Nothing has happened to a job on a card that has always been other than expected.
    return is_on_it and fault.source != EXPECT


def _error_of(held: Held) -> tuple[object, ...]:
    return held.seen.xid, held.seen.xid_device, held.seen.xid_migs, held.seen.time


def _of_faults(node: str, record: Record, held: Held, faults: Sequence[Fault]) -> Notice:
    """One failure shows in several checks. The pod is told of the first, in the kernel's words."""
    fault = min(faults, key=lambda one: (one.level is not Level.FAIL, one.since, not one.code))
    card = card_of(fault, record, Facts())
    if fault.component is Component.NVSWITCH:
        what = f"The NVSwitch {card} between this pod's GPUs on node {node}"
    else:
        what = f"This pod's {card} on node {node}"
    verdict = "has failed" if fault.level is Level.FAIL else "has a warning"
    message = (
        f"{what} {verdict}: {fault.detail} [{fault.check}]. This is a hardware fault. See "
        f"`nodefacts faults --pod {held.pod}`."
    )
    episodes = tuple(one.episode for one in faults)
    return Notice(held.seen, Reason.HARDWARE_FAULT, message, fault.episode, episodes)


def _of_program(node: str, held: Held, sharing: int) -> Notice:
    xid, whose = held.seen.xid, "This pod's program"
    if sharing > 1:
        whose = f"The program of one of the {sharing} pods that share the GPU"
    if xid == _CONTAINED:
        cause = (
            "has hit a memory error, which the GPU has contained. The error ends the program, but "
            "the card needs no repair. Start the program again"
        )
    else:
        cause = (
            "has caused the error, for example by an illegal memory access. The card is not at "
            "fault, so look at the program's log"
        )
    message = f"The GPU at {held.address} of node {node} has logged Xid {xid}. {whose} {cause}."
    return Notice(held.seen, Reason.PROGRAM_ERROR, message, f"{held.address} {xid}")


class _Terminated(Part, frozen=True):
    finished_at: datetime | None = None


class _ContainerState(Part, frozen=True):
    terminated: _Terminated = _Terminated()


class _ContainerStatus(Part, frozen=True):
    state: _ContainerState = _ContainerState()
    restart_count: int = 0


class _PodStatus(Part, frozen=True):
    phase: str = ""
    start_time: datetime | None = None
    container_statuses: tuple[_ContainerStatus, ...] = ()


class _PodSpec(Part, frozen=True):
    node_name: str = ""


class SightedPod(Part, frozen=True):
    """The fields of a pod that show whether it was there. Its times are by its node's clock."""

    metadata: Meta
    spec: _PodSpec = _PodSpec()
    status: _PodStatus = _PodStatus()

    @property
    def restarts(self) -> int:
        return sum(one.restart_count for one in self.status.container_statuses)


class Presence(StrEnum):
    THERE = "there"
    # The pod that was sighted is gone, so it can be named and cannot be told.
    GONE = "gone"
    NOT_THERE = "not there"


def presence_of(pod: SightedPod | None, node: str, seen: Sighting) -> Presence:
    if pod is None:
        return Presence.GONE
    status = pod.status
    # A StatefulSet or a JobSet gives a pod's name to its successor.
    if not pod.spec.node_name or (
        status.start_time and status.start_time.timestamp() > seen.time + _STARTING
    ):
        return Presence.GONE
    if pod.spec.node_name != node:
        return Presence.NOT_THERE
    if status.phase not in ("Succeeded", "Failed"):
        return Presence.THERE
    # Before Kubernetes 1.34, the kubelet also lists pods that have long finished.
    ends = (one.state.terminated.finished_at for one in status.container_statuses)
    ended = max((at.timestamp() for at in ends if at), default=None)
    if ended is None:
        return Presence.THERE if status.phase == "Failed" else Presence.NOT_THERE
    allowance = (
        _DEAD_FOR if status.phase == "Failed" and seen.occasion is Occasion.FAULT else _STARTING
    )
    return Presence.THERE if ended >= seen.time - allowance else Presence.NOT_THERE


def why_unknown(jobs: Jobs | None) -> str:
    """Says why a node's agent can name no pod, if it cannot."""
    return (
        jobs.problem
        if jobs
        else "the node's agent is too old to name pods, or the source `health` is turned off"
    )
