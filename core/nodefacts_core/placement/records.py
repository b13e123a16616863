"""A gang's stored record: reading it, whose it is, and for how long it counts."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace as amended

from nodefacts_core.kube.kinds import is_batch_job
from nodefacts_core.kube.objects import BatchJob, Owner, Pod
from nodefacts_core.placement.gangs import PLANNED_NODE, Gang, Phase, Record

# A Deployment has a new owner after each update, so only so many earlier ones are kept.
_MOST_EARLIER_OWNERS = 100
# Only Jobs are watched. Any other owner that has had no pods for so long is taken to be gone.
_UNSEEN_OWNER_LIFE = 3600
_FIRST_BACK_OFF, _FIRST_LONG_BACK_OFF, LAST_BACK_OFF = 10, 60, 600


class Stored(NamedTuple):
    # By the gang's key.
    records: dict[str, Record]
    # Something else is there too, which is ignored.
    is_malformed: bool


def read_records(gangs: object) -> Stored:
    """Reads `status.gangs` of a JobNetworkTopology, whatever that holds."""
    if not isinstance(gangs, dict):
        return Stored({}, is_malformed=bool(gangs))
    records = {}
    for key, found in gangs.items():
        with suppress(msgspec.ValidationError):
            records[key] = msgspec.convert(found, Record)
    return Stored(records, is_malformed=len(records) < len(gangs))


def own_record(gang: Gang, stored: Record) -> Record:
    """The record with the gang's present owners, or a fresh one if it is another submission's.

    A key may be made of names alone, which a later submission can use again. UIDs tell them apart.
    """
    owners = tuple(dict.fromkeys(map(_owner_of, gang.pods)))
    if _is_of_another(stored, gang):
        return Record(owners=owners)
    present = set(owners)
    earlier = [owner for owner in stored.owners if owner not in present]
    return amended(stored, owners=(*owners, *earlier[:_MOST_EARLIER_OWNERS]))


def _is_of_another(stored: Record, gang: Gang) -> bool:
    if not (stored.owners and gang.pods):
        return False
    known = {owner.uid for owner in stored.owners} | {one.uid for one in stored.pods}
    return not any(pod.metadata.uid in known or _owner_of(pod).uid in known for pod in gang.pods)


def _owner_of(pod: Pod) -> Owner:
    """A bare pod stands for itself, with no kind."""
    if owner := pod.metadata.controller:
        return Owner(api_version=owner.api_version, kind=owner.kind, uid=owner.uid)
    return Owner(uid=pod.metadata.uid)


def placed(record: Record, now: float) -> Record:
    return Record(Phase.PLACED, int(now), (), record.domain, was_whole=True, owners=record.owners)


def while_waiting(gang: Gang, stored: Record | None, now: float) -> Record | None:
    """What to store for a gang that takes no step, or None if what is stored will do."""
    record = own_record(gang, stored or Record())
    if stored is None or _is_of_another(stored, gang):
        # A running gang whose record was lost needs one again, before its pods are collected.
        is_running = bool(gang.members) and all(map(_is_bound_as_planned, gang.members))
        return placed(record, now) if is_running else None
    listed = {one.uid for one in record.pods}
    if record.phase is Phase.PLANNED and listed.isdisjoint(p.metadata.uid for p in gang.members):
        # A gang that waits with no pod released must not keep nodes reserved.
        return amended(record, phase=Phase.ROLLED_BACK, pods=())
    # A record that names no owner would pass to the next submission under its key.
    return record if record.owners and not stored.owners else None


def _is_bound_as_planned(pod: Pod) -> bool:
    return pod.spec.node_name == pod.metadata.annotations.get(PLANNED_NODE)


def is_spent(record: Record, jobs: Mapping[str, BatchJob], seconds_without_pods: float) -> bool:
    """Whether no owner of a gang without pods will make another. `jobs` are by their UIDs."""

    def may_return(owner: Owner) -> bool:
        if is_batch_job(owner):
            return owner.uid in jobs and not jobs[owner.uid].finished
        return bool(owner.kind) and seconds_without_pods < _UNSEEN_OWNER_LIFE

    if not record.owners:
        return seconds_without_pods >= _UNSEEN_OWNER_LIFE
    return not any(map(may_return, record.owners))


def retry_time(record: Record, is_a_move: bool) -> float:
    """A rolled-back gang backs off, or it would churn the cluster. A move elsewhere is free."""
    tries = record.rollbacks - 1 if is_a_move else record.rollbacks
    if record.phase is not Phase.ROLLED_BACK or tries <= 0:
        return -math.inf
    return record.since + _doubled(_FIRST_BACK_OFF, tries - 1)


def long_back_off(record: Record, most_rollbacks: int) -> int:
    """The seconds for which a gang is given up, from its last rollback on."""
    if record.phase is not Phase.ROLLED_BACK or record.rollbacks < most_rollbacks:
        return 0
    return _doubled(_FIRST_LONG_BACK_OFF, record.rollbacks - most_rollbacks)


def _doubled(seconds: int, times: int) -> int:
    return min(seconds << min(times, 10), LAST_BACK_OFF)
