"""The next thing to do for one gang, from its pods and its record alone."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from msgspec.structs import replace as amended

from nodefacts_core.base.text import some
from nodefacts_core.kube.kinds import is_batch_job
from nodefacts_core.kube.objects import Pod
from nodefacts_core.placement.constraints import placed_by_another, refusal, unweighed
from nodefacts_core.placement.gangs import (
    MIN_AVAILABLE,
    Assignment,
    Gang,
    Phase,
    Record,
    has_new_owner,
    is_gated,
)
from nodefacts_core.placement.layers import WAIT_LABEL, JobTopology
from nodefacts_core.placement.messages import (
    given_up,
    no_fit_message,
    path_text,
    stalled_advice,
    update_advice,
    volume_advice,
)
from nodefacts_core.placement.plans import NoRoom, Room, first_batch, plan_pods, still_fits
from nodefacts_core.placement.reasons import GATED, no_room_reason
from nodefacts_core.placement.records import (
    LAST_BACK_OFF,
    long_back_off,
    own_record,
    placed,
    retry_time,
)
from nodefacts_core.placement.slots import wants_accelerator

MOST_ROLLBACKS = 3
# For a controller to make its next pod, and for `kubectl apply` of a folder to reach the
# JobNetworkTopology after the Job.
_PATIENCE = 5
# For pods that cannot have succeeded. A StatefulSet makes each again only once it has shut down.
_LONG_PATIENCE = 300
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
    # None if the rollback is recorded and announced already, and only has to be finished.
    why: str | None = None


@dataclass(frozen=True, slots=True)
class LetGo:
    """Lift our scheduling gate, and choose no node."""

    pods: tuple[Pod, ...]
    why: str


GangStep = Wait | Start | Note | RollBack | LetGo


@dataclass(frozen=True, slots=True)
class PlacerView:
    room: Room
    has_node: Callable[[str], bool]
    bind_timeout: float
    now: float
    # Whether the pod with this UID was seen to end without a node.
    never_bound: Callable[[str], bool] = lambda _: False
    # Why some devices that these pods could use are not in `room`.
    uncounted: Callable[[Sequence[Pod]], str] = lambda _: ""


def stays_gated(why: str) -> Wait:
    return Wait(GATED, f"{why}. The pod stays gated", is_fault=True)


def next_step(gang: Gang, stored: Record, job: JobTopology, cluster: PlacerView) -> GangStep:
    record = own_record(gang, stored)
    if record.since > cluster.now + LAST_BACK_OFF:
        # Waits count from this time, so one in the future would make them endless.
        return Note(amended(record, since=int(cluster.now)))
    match record.phase:
        case Phase.ROLLING_BACK:
            return _finish_rollback(gang, record, job, cluster)
        case Phase.PLANNED:
            return _follow_start(gang, record, job, cluster)
        case Phase.PLACED | Phase.ROLLED_BACK:
            is_surplus = gang.present >= job.workers and has_new_owner(gang, stored)
            if is_surplus and cluster.now < (due := gang.last_grown + _PATIENCE):
                return Wait(GATED, "waiting a moment for the rest of a new submission", until=due)
            return _start(gang, _before_a_start(gang, record, job), job, cluster)


def _before_a_start(gang: Gang, record: Record, job: JobTopology) -> Record:
    """A whole gang stays whole. Only if all of it waits to start again is that all or nothing."""
    if gang.present:
        return amended(record, was_whole=True)
    if len(gang.gated) >= job.workers:
        return amended(record, was_whole=False)
    return record


def _listed(gang: Gang, record: Record) -> list[Pod]:
    """The live pods that are being started or rolled back."""
    uids = {one.uid for one in record.pods}
    return [pod for pod in gang.pods if pod.metadata.uid in uids]


def _unbound(pods: Sequence[Pod]) -> list[Pod]:
    return [pod for pod in pods if not pod.spec.node_name]


def _count_bound(gang: Gang, record: Record, cluster: PlacerView) -> int:
    """Counts the record's bound pods. One that has ended counts, unless it was seen to end unbound.

    It may have run and been collected while no placer looked, and then the rest must run on.
    """
    lost = [one for one in record.pods if cluster.never_bound(one.uid)]
    return len(record.pods) - len(lost) - len(_unbound(_listed(gang, record)))


def _finish_rollback(
    gang: Gang, record: Record, job: JobTopology, cluster: PlacerView
) -> RollBack | Note:
    """The stuck pods may have been bound since the rollback was recorded. It then ends here."""
    left = _listed(gang, record)
    if record.was_whole:
        left = _unbound(left)
    if not left:
        ended = amended(record, phase=Phase.ROLLED_BACK, since=int(cluster.now), pods=())
        was_whole = record.was_whole or _may_have_run_unseen(gang, record, job, cluster)
        return Note(amended(ended, was_whole=was_whole))
    is_stuck = not all(map(is_gated, _unbound(left)))
    if not (record.was_whole or is_stuck) and _count_bound(gang, record, cluster) >= job.workers:
        return Note(placed(record, cluster.now))
    return RollBack(tuple(left), record)


def _may_have_run_unseen(gang: Gang, record: Record, job: JobTopology, cluster: PlacerView) -> bool:
    """A rollback's pods that are all gone may have run instead, and then only some may return.

    A Job counts its pods that have succeeded, so only other owners leave this in doubt.
    """
    all_were_bound = _count_bound(gang, record, cluster) == len(record.pods) >= job.workers
    return all_were_bound and not all(map(is_batch_job, record.owners))


def _follow_start(gang: Gang, record: Record, job: JobTopology, cluster: PlacerView) -> GangStep:
    """The gang is placed once all pods of its plan have been bound, or else rolled back."""
    listed = _listed(gang, record)
    has_a_gap = _count_bound(gang, record, cluster) < len(record.pods)
    is_short = not record.was_whole and has_a_gap and gang.present < job.workers
    if not (_unbound(listed) or is_short):
        return Note(placed(record, cluster.now))
    if not (released := [pod for pod in listed if not is_gated(pod)]):
        return _start(gang, _before_a_start(gang, record, job), job, cluster)
    stuck = _unbound(released)
    nodes = _nodes_of(stuck if record.was_whole else released, record)
    if homeless := [pod for pod, node in nodes if not cluster.has_node(node)]:
        return _roll_back(gang, record, homeless, cluster)
    # Finishing a release that was cut short comes before any deadline. Pods beyond the plan wait
    # until the gang is whole, so that none of them can have it rolled back.
    is_unfinished = record.was_whole or is_short or len(released) < len(listed)
    step = _start(gang, record, job, cluster) if is_unfinished else Wait()
    if not isinstance(step, Wait):
        return step
    if record.was_whole and not stuck:
        return Note(placed(record, cluster.now))
    if cluster.now < (deadline := record.since + 1 + cluster.bind_timeout):
        return replace(step, until=deadline)
    return _roll_back(gang, record, stuck, cluster)


def _nodes_of(pods: Sequence[Pod], record: Record) -> list[tuple[Pod, str]]:
    """Each of the record's pods with the node that it is on, or is meant for."""
    planned = {one.uid: one.node for one in record.pods}
    return [(pod, pod.spec.node_name or planned[pod.metadata.uid]) for pod in pods]


def _roll_back(gang: Gang, record: Record, stuck: Sequence[Pod], cluster: PlacerView) -> RollBack:
    nodes = sorted({node for _, node in _nodes_of(stuck, record)})
    why = f"no pod could be bound to {some(nodes)}" if nodes else "the rest of the gang has no room"
    pods = tuple(stuck if record.was_whole else gang.pods)
    listed = [pod.metadata.uid for pod in pods]
    if not record.was_whole:
        # Those that were bound and have ended still count, should the rest be bound after all.
        ended = {one.uid for one in record.pods}.difference(listed)
        listed += sorted(uid for uid in ended if not cluster.never_bound(uid))
    undoing = amended(
        record,
        phase=Phase.ROLLING_BACK,
        since=int(cluster.now),
        pods=tuple(map(Assignment, listed)),
        rollbacks=record.rollbacks + 1,
        avoid=tuple(nodes),
    )
    return RollBack(pods, undoing, why)


def _start(gang: Gang, record: Record, job: JobTopology, cluster: PlacerView) -> GangStep:
    if step := _declined(gang, record, job, cluster):
        return step
    batch = _batch(gang, record, job, cluster.now)
    if isinstance(batch, Wait):
        return batch
    if gang.members and (nodes := _recorded_nodes(batch, record, cluster.room)):
        return _started(batch, nodes, record.domain, record, gang, cluster)
    must = job.must_depths(cluster.room.layers)
    result = plan_pods(batch, must, cluster.room, gang.members, record.avoid)
    if isinstance(result, NoRoom):
        return _without_room(gang, batch, result, job, cluster)
    is_a_move = set(result.nodes).isdisjoint(record.avoid)
    if cluster.now < (retry_at := retry_time(record, is_a_move)):
        message = f"the gang was rolled back {record.rollbacks} time(s) and will be tried again"
        return Wait(
            GATED, f"{message}; see the Events of JobNetworkTopology {job.title}", until=retry_at
        )
    return _started(batch, result.nodes, path_text(result.domain), record, gang, cluster)


def _without_room(
    gang: Gang, batch: Sequence[Pod], result: NoRoom, job: JobTopology, cluster: PlacerView
) -> Wait:
    if why := cluster.uncounted(batch):
        return stays_gated(why)
    message = no_fit_message(result, job)
    if gang.members:
        message += f" They must join the gang's {len(gang.members)} placed pod(s)."
        message += update_advice(batch)
    message += volume_advice(batch, cluster.room.volumes)
    reason = no_room_reason(result, job.must_depths(cluster.room.layers), cluster.room.layers)
    return Wait(reason, message, is_fault=True)


def _declined(
    gang: Gang, record: Record, job: JobTopology, cluster: PlacerView
) -> Wait | LetGo | None:
    gated = gang.gated
    for pod in gated:
        if why := placed_by_another(pod):
            return LetGo(tuple(gated), why)
    if why := refusal(gated, cluster.room.volumes):
        return stays_gated(why)
    # What the plan cannot weigh will go wrong again, where a lost race need not.
    unknown = unweighed(gated)
    seconds = long_back_off(record, 1 if unknown else MOST_ROLLBACKS)
    if gated and seconds and cluster.now < (until := record.since + seconds):
        message = given_up(record.rollbacks, seconds, unknown, job)
        return Wait(GATED, message, is_fault=True, until=until)
    return None


def _batch(gang: Gang, record: Record, job: JobTopology, now: float) -> list[Pod] | Wait:
    """The gated pods to start together, or why there are none yet."""
    if not (gated := gang.gated):
        return Wait()
    batch = [pod for pod in gated if len(pod.spec.scheduling_gates) == 1]
    needed = job.workers - gang.present
    if record.was_whole or needed <= 0:
        # A resumed Job makes its pods one by one. The first must not choose a place for the rest.
        expected = needed if needed > 0 else job.workers
        can_succeed = any(pod.spec.restart_policy != "Always" for pod in gated)
        due = gang.last_grown + (_PATIENCE if can_succeed else _LONG_PATIENCE)
        if not gang.members and len(gated) < expected and now < due:
            return Wait(GATED, "waiting for the rest of the gang to return", until=due)
        if len(batch) < len(gated) and not gang.members:
            batch = []
        return batch or Wait(GATED, "waiting for the pod's other scheduling gates to be lifted")
    if len(batch) < needed:
        return _incomplete(gang, gang.present + len(batch), job, now)
    first, *_ = batch
    quorum = first.metadata.labels.get(MIN_AVAILABLE, str(job.workers))
    if quorum != str(job.workers) and now < (due := gang.created + _PATIENCE):
        return Wait(GATED, "min-available and workerNum differ; waiting a moment", until=due)
    is_mixed = len(set(map(wants_accelerator, batch))) > 1
    if is_mixed and now < (due := gang.last_grown + _NEXT_POD):
        # workerNum may not count the launcher, and then a worker is still to come.
        return Wait(GATED, "waiting a moment for more of the gang", until=due)
    return first_batch(batch, needed)


def _recorded_nodes(batch: Sequence[Pod], record: Record, room: Room) -> list[str]:
    planned = {one.uid: one.node for one in record.pods}
    nodes = [planned.get(pod.metadata.uid, "") for pod in batch]
    return nodes if all(nodes) and still_fits(batch, nodes, room) else []


def _started(
    batch: Sequence[Pod],
    nodes: Sequence[str],
    domain: str,
    record: Record,
    gang: Gang,
    cluster: PlacerView,
) -> Start:
    pods = tuple(zip(batch, nodes, strict=True))
    members = {pod.metadata.uid for pod in gang.members}
    assigned = (
        *(one for one in record.pods if one.uid in members),
        *(Assignment(pod.metadata.uid, node) for pod, node in pods),
    )
    changes = {
        "phase": Phase.PLANNED,
        "since": int(cluster.now),
        "pods": assigned,
        "domain": domain,
    }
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
