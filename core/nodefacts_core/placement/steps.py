"""The next thing to do for one gang, from its pods and its record alone."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import assert_never

from msgspec.structs import replace as amended

from nodefacts_core.base.text import some
from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.constraints import Volumes, placed_by_another, refusal, unweighed
from nodefacts_core.placement.gangs import (
    MIN_AVAILABLE,
    Assignment,
    Gang,
    Phase,
    Record,
    claimed_node,
)
from nodefacts_core.placement.layers import WAIT_LABEL, JobTopology, Layers
from nodefacts_core.placement.messages import (
    given_up,
    no_fit_message,
    path_text,
    stalled_advice,
    update_advice,
    volume_advice,
)
from nodefacts_core.placement.plans import NoRoom, Room, first_batch, plan_pods, still_fits
from nodefacts_core.placement.search import Placement
from nodefacts_core.placement.slots import Site, wants_accelerator

GATED, UNSCHEDULABLE = "SchedulingGated", "Unschedulable"
_FIRST_BACK_OFF, _LAST_BACK_OFF = 10, 600
MOST_ROLLBACKS = 3
# For a controller to make its next pod, and for `kubectl apply` of a folder to reach the
# JobNetworkTopology after the Job.
_PATIENCE = 5
_NEXT_POD = 2


@dataclass(frozen=True, slots=True)
class Wait:
    # For the condition of the gated pods. Without a reason there is nothing to say.
    reason: str = ""
    message: str = ""
    # Worth an Event.
    is_fault: bool = False
    until: float | None = None


@dataclass(frozen=True, slots=True)
class Start:
    pods: tuple[tuple[Pod, str], ...]
    record: Record


@dataclass(frozen=True, slots=True)
class Note:
    record: Record


@dataclass(frozen=True, slots=True)
class RollBack:
    pods: tuple[Pod, ...]
    record: Record
    why: str = ""


@dataclass(frozen=True, slots=True)
class LetGo:
    """Lift our gate, and choose no node."""

    pods: tuple[Pod, ...]
    why: str


GangStep = Wait | Start | Note | RollBack | LetGo


@dataclass(frozen=True, slots=True)
class ClusterView:
    layers: Layers
    has_node: Callable[[str], bool]
    # The room for pods like these.
    sites: Callable[[Sequence[Pod]], list[Site]]
    bind_timeout: float
    now: float
    neighbours: Collection[Pod] = ()
    volumes: Volumes = field(default_factory=Volumes)

    @property
    def room(self) -> Room:
        return Room(self.layers, self.sites, self.neighbours, self.volumes)


def next_step(gang: Gang, record: Record, job: JobTopology, world: ClusterView) -> GangStep:
    has_started = bool(gang.members or gang.succeeded)
    match record.phase:
        case Phase.ROLLING_BACK:
            return _finish_rollback(gang, record, world)
        case Phase.PLANNED if has_started:
            return _follow_start(gang, record, job, world)
        case Phase.PLANNED | Phase.PLACED | Phase.ROLLED_BACK:
            return _start(gang, amended(record, was_whole=has_started), job, world)
        case _:
            assert_never(record.phase)


def _finish_rollback(gang: Gang, record: Record, world: ClusterView) -> RollBack | Note:
    listed = {one.uid for one in record.pods}
    if left := tuple(pod for pod in gang.pods if pod.metadata.uid in listed):
        return RollBack(left, record)
    return Note(amended(record, phase=Phase.ROLLED_BACK, since=int(world.now), pods=()))


def _follow_start(gang: Gang, record: Record, job: JobTopology, world: ClusterView) -> GangStep:
    """Some pods are released. The gang is placed once all are bound, or else rolled back."""
    listed, members = {one.uid for one in record.pods}, gang.members
    released = [pod for pod in members if pod.metadata.uid in listed]
    homeless = [pod for pod in released if not world.has_node(claimed_node(pod))]
    stuck = homeless or [pod for pod in released if not pod.spec.node_name]
    short = not record.was_whole and len(members) + gang.succeeded < job.workers
    if not (stuck or short):
        return Note(Record(Phase.PLACED, int(world.now), (), record.domain, was_whole=True))
    deadline = record.since + 1 + world.bind_timeout
    # Finishing a release that was cut short comes before any deadline.
    step = Wait() if homeless else _start(gang, record, job, world)
    if not isinstance(step, Wait):
        return step
    if world.now < deadline and not homeless:
        return replace(step, until=deadline)
    return _roll_back(gang, record, stuck, world)


def _roll_back(gang: Gang, record: Record, stuck: Sequence[Pod], world: ClusterView) -> RollBack:
    nodes = sorted(set(map(claimed_node, stuck)))
    why = f"no pod could be bound to {some(nodes)}" if nodes else "the rest of the gang has no room"
    pods = tuple(stuck if record.was_whole else gang.pods)
    undoing = amended(
        record,
        phase=Phase.ROLLING_BACK,
        since=int(world.now),
        pods=tuple(Assignment(pod.metadata.uid) for pod in pods),
        rollbacks=record.rollbacks + 1,
        avoid=tuple(nodes),
    )
    return RollBack(pods, undoing, why)


def _start(gang: Gang, record: Record, job: JobTopology, world: ClusterView) -> GangStep:
    if step := _declined(gang, record, job, world):
        return step
    batch = _batch(gang, record, job, world.now)
    if isinstance(batch, Wait):
        return batch
    if gang.members and (nodes := _recorded_nodes(batch, record, world.room)):
        return _started(batch, nodes, record.domain, record, gang, world)
    must = job.must_depths(world.layers)
    result = plan_pods(batch, must, world.room, gang.members, record.avoid)
    if isinstance(result, NoRoom):
        message = no_fit_message(result.result, result.sites, result.count, job)
        if gang.members:
            message += f" They must join the gang's {len(gang.members)} placed pod(s)."
            message += update_advice(batch)
        message += volume_advice(batch, world.volumes)
        return Wait(UNSCHEDULABLE, message, is_fault=True)
    if world.now < (retry_at := _retry_time(record, result)):
        message = f"the gang was rolled back {record.rollbacks} time(s) and will be tried again"
        return Wait(
            GATED, f"{message}; see the Events of JobNetworkTopology {job.title}", until=retry_at
        )
    return _started(batch, result.nodes, path_text(result.domain), record, gang, world)


def _declined(
    gang: Gang, record: Record, job: JobTopology, world: ClusterView
) -> Wait | LetGo | None:
    gated = gang.gated
    for pod in gated:
        if why := placed_by_another(pod):
            return LetGo(tuple(gated), why)
    if why := refusal(gated, world.volumes):
        # A claim may be bound at any moment, with nothing to say so.
        until = world.now + _PATIENCE if world.volumes.obstacles else None
        return Wait(GATED, f"{why}. The pod stays gated", is_fault=True, until=until)
    # What the plan cannot weigh will go wrong again, where a lost race need not.
    unknown = unweighed(gated)
    if gated and record.rollbacks >= (1 if unknown else MOST_ROLLBACKS):
        return Wait(GATED, given_up(record.rollbacks, unknown, job), is_fault=True)
    return None


def _batch(gang: Gang, record: Record, job: JobTopology, now: float) -> list[Pod] | Wait:
    """The gated pods to start together, or why there are none yet."""
    if not (gated := gang.gated):
        return Wait()
    batch = [pod for pod in gated if len(pod.spec.scheduling_gates) == 1]
    present = len(gang.members) + gang.succeeded
    needed = job.workers - present
    if record.was_whole or needed <= 0:
        # A resumed Job makes its pods one by one. The first must not choose a place for the rest.
        expected = needed if needed > 0 else job.workers
        if (
            not gang.members
            and len(gated) < expected
            and now < (due := gang.last_grown + _PATIENCE)
        ):
            return Wait(GATED, "waiting for the rest of the gang to return", until=due)
        if len(batch) < len(gated) and not gang.members:
            batch = []
        return batch or Wait(GATED, "waiting for the pod's other scheduling gates to be lifted")
    if len(batch) < needed:
        return _incomplete(gang, present + len(batch), job, now)
    first, *_ = batch
    quorum = first.metadata.labels.get(MIN_AVAILABLE, str(job.workers))
    if quorum != str(job.workers) and now < (due := gang.created + _PATIENCE):
        return Wait(GATED, "min-available and workerNum differ; waiting a moment", until=due)
    is_mixed = len(set(map(wants_accelerator, batch))) > 1
    if is_mixed and now < (due := gang.last_grown + _NEXT_POD):
        # workerNum may not count the launcher, and then a worker is still to come.
        return Wait(GATED, "waiting a moment for more of the gang", until=due)
    return first_batch(batch, needed)


def _retry_time(record: Record, placement: Placement) -> float:
    """A rolled-back gang backs off, or it would churn the cluster. A move elsewhere is free."""
    tries = record.rollbacks
    if set(placement.nodes).isdisjoint(record.avoid):
        tries -= 1
    if record.phase is not Phase.ROLLED_BACK or tries <= 0:
        return -math.inf
    back_off: float = _FIRST_BACK_OFF * 2 ** min(tries - 1, 10)
    return record.since + min(back_off, _LAST_BACK_OFF)


def _recorded_nodes(batch: Sequence[Pod], record: Record, room: Room) -> list[str]:
    planned = {one.uid: one.node for one in record.pods}
    nodes = [planned.get(pod.metadata.uid, "") for pod in batch]
    return nodes if all(nodes) and still_fits(batch, nodes, room) else []


def has_room(nodes: Sequence[str], sites: Sequence[Site]) -> bool:
    return Counter(nodes) <= Counter({site.name: site.slots for site in sites})


def _started(
    batch: Sequence[Pod],
    nodes: Sequence[str],
    domain: str,
    record: Record,
    gang: Gang,
    world: ClusterView,
) -> Start:
    pods = tuple(zip(batch, nodes, strict=True))
    members = {pod.metadata.uid for pod in gang.members}
    assigned = (
        *(one for one in record.pods if one.uid in members),
        *(Assignment(pod.metadata.uid, node) for pod, node in pods),
    )
    changes = {"phase": Phase.PLANNED, "since": int(world.now), "pods": assigned, "domain": domain}
    return Start(pods, amended(record, **changes))


def _incomplete(gang: Gang, have: int, job: JobTopology, now: float) -> Wait:
    state = f"{have} of the {job.workers} pods that JobNetworkTopology {job.title} asks for"
    deadline = None if job.wait is None else gang.created + job.wait
    if deadline is None or now < deadline:
        message = f"waiting for the rest of the gang: it has {state}"
        if now < (due := gang.last_grown + _PATIENCE):
            return Wait(GATED, message, until=min(due, deadline or due))
        return Wait(GATED, f"{message}. {stalled_advice(gang)}", is_fault=True, until=deadline)
    return Wait(
        GATED,
        f"timed out: after {job.wait}s ({WAIT_LABEL}) the gang has {state}. It stays gated until "
        "the rest arrive; check that workerNum equals the Job's parallelism",
        is_fault=True,
    )
