"""Which pods an answer of the kubelet puts on which devices, and for how long that is reported."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from nodefacts_agent.jobs.kubelet import Holding
from nodefacts_agent.jobs.names import DeviceNames, Part
from nodefacts_agent.signals.job_lines import NewLine
from nodefacts_core.facts.jobs import MOST_ROWS, Occasion, Sighting

# A sighting outlasts the longest wait of a fault, and an outage of the master.
_KEPT_FOR = {Occasion.FAULT: 1800, Occasion.PROGRAM_ERROR: 1800, Occasion.QUESTION: 30}
# A pod whose device another has now is dropped sooner, so that no later fault is laid on it.
_KEPT_BESIDE_ANOTHER = 120
# The rest of the section is for the counts of programs' errors.
_MOST = MOST_ROWS * 3 // 4


def sightings_of(
    holdings: Sequence[Holding],
    names: DeviceNames,
    occasions: Collection[Occasion],
    program_errors: Collection[NewLine],
    now: int,
) -> Iterator[Sighting]:
    """At a fault every pod with a device is sighted, since only the master knows what it hits."""
    for holding in holdings:
        part = names.part_of(holding)
        if not (part or holding.driver):
            continue
        seen = Sighting(
            namespace=holding.namespace,
            pod=holding.pod,
            device=part.address if part else "",
            dra=f"{holding.driver} {holding.pool} {holding.device}" if holding.driver else "",
            occasion=Occasion.PROGRAM_ERROR,
            time=now,
        )
        yield from (replace(seen, occasion=occasion) for occasion in occasions)
        for line in program_errors:
            hit = Part(line.device, line.instance)
            # Only the master can say for sure which card a device of DRA is.
            if holding.driver or (part and _overlaps(part, hit)):
                migs = " ".join(names.migs_of(hit))
                yield replace(seen, xid=line.code, xid_device=line.device, xid_migs=migs)


def _overlaps(one: Part, other: Part) -> bool:
    instances = {one.instance, other.instance} - {None}
    return one.address == other.address and len(instances) <= 1


def merged(earlier: Sequence[Sighting], new: Sequence[Sighting], now: int) -> tuple[Sighting, ...]:
    """An earlier sighting stays when its pod has left the kubelet's list, as a dead one does."""
    again = {replace(one, time=0) for one in new}
    taken = {(one.device, one.dra) for one in new if one.occasion is Occasion.FAULT}

    def stays(one: Sighting) -> bool:
        is_succeeded = one.occasion is Occasion.FAULT and (one.device, one.dra) in taken
        lasts = _KEPT_BESIDE_ANOTHER if is_succeeded else _KEPT_FOR[one.occasion]
        return abs(now - one.time) < lasts and replace(one, time=0) not in again

    # Where there are too many, those of faults are kept first.
    together = dict.fromkeys((*filter(stays, earlier), *new))
    return tuple(sorted(together, key=lambda one: one.occasion is Occasion.FAULT)[-_MOST:])
