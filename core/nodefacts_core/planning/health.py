"""A node's health under the policy. It is judged before anything else is derived."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from msgspec import structs

from nodefacts_core.base.errors import Problem
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.catalog import FEATURES
from nodefacts_core.facts.model import TURNED_OFF, Facts
from nodefacts_core.health.faults import EXPECT
from nodefacts_core.health.judge import Context, is_pause_overdue, judge
from nodefacts_core.health.label_names import HEALTH, RDMA_HEALTH
from nodefacts_core.health.machine import is_same_machine
from nodefacts_core.health.reading import Reading
from nodefacts_core.health.record import Past, Stored, read_past, read_record, write_record
from nodefacts_core.health.verdicts import Hardware, Health, Status, Verdict, recorded_health
from nodefacts_core.health.waits import NO_WAITS, Timers, lengths
from nodefacts_core.kube.syntax import INSTANCE_TYPE
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.node.model import FALSE, LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import read_ownership, stored_health
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.doubts import believed_facts
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine

_SILENT = Verdict(Status.UNKNOWN, "the node's agent does not report")
_AS_LABELLED: dict[str, Status] = {Status.OK: Status.OK, Status.UNKNOWN: Status.UNKNOWN}
_LABELS = {Hardware.GPU: HEALTH, Hardware.RDMA: RDMA_HEALTH}
_MOST_MARKS = 20
# It is late enough that the age of a line in the kernel log can be taken from it.
_ANY_TIME = 2**31
_LONG_PAUSE = Problem(
    "gpu",
    "NVML has been paused for over an hour, so it is now probed once in ten minutes; look for an "
    "nvidia.com/gpu.deploy label that says paused-for, or at gpu.deploy.client",
)


def health_of(inputs: Inputs) -> Health:
    node, policy, config = inputs.node, inputs.policy, inputs.policy.config
    facts, has_pause = judged_facts(inputs.facts, policy, node.annotations), is_paused(node.labels)

    def reading_after(past: Past) -> Reading:
        is_honoured = has_pause and not is_pause_overdue(past.record, inputs.cluster_time)
        return policy.readings.result(facts, lambda read: Reading(read, is_honoured), is_honoured)

    past, awaits_identity = read_past(stored_health(node.annotations)), False
    if inputs.remembered and (earlier := read_past(inputs.remembered)).record:
        is_same = is_same_machine(earlier.record, reading_after(earlier), facts)
        past = earlier if is_same else past
        awaits_identity = is_same is None

    waits = NO_WAITS if inputs.is_read_once else lengths(config.interval, config.brake_confirm)
    context = Context(
        Timers(int(inputs.cluster_time), inputs.cluster_time - inputs.facts_age, waits),
        policy.tuning,
        has_pause,
        node.labels.get(INSTANCE_TYPE, ""),
        policy.expectations.of(node.labels),
        [hardware for hardware, key in _LABELS.items() if node.labels.get(key) == Status.OK],
        _shown_degraded(node, config),
        marks_of(node),
    )
    health = judge(reading_after(past), facts, past, context)
    if inputs.is_silent:
        health = replace(health, gpu=_unseen(health.gpu, node, HEALTH))
        health = replace(health, rdma=_unseen(health.rdma, node, RDMA_HEALTH))
    if awaits_identity:
        health = replace(health, awaits_identity=True)
    return _of_sources_that_are_on(health, policy)


def judged_facts(report: Facts, policy: Policy, annotations: Mapping[str, str]) -> Facts:
    facts = believed_facts(report, policy, read_ownership(annotations))
    if not policy.disabled:
        return facts
    # A source that is turned off shows no repair, as an absent section might.
    return Facts(facts | {name: TURNED_OFF for name in FEATURES if not policy.discovers(name)})


def health_alone(facts: Facts, policy: Policy, annotations: Mapping[str, str]) -> Health:
    """Judges a machine that has no Node from one reading. The annotations may hold a baseline."""
    # Health runs no rule, so the engine needs no renderer of templates.
    node, engine = LabelledNode(annotations=annotations), Engine(lambda text, _: text)
    health = health_of(Inputs(node, facts, policy, engine, _ANY_TIME, is_read_once=True))
    # The UUIDs in a snapshot are made up, as the time is here, so no fault is shown with them.
    faults = (structs.replace(fault, uuid="", serial="", since=0) for fault in health.faults)
    unsure = (structs.replace(fault, uuid="", serial="", since=0) for fault in health.unsure)
    return replace(health, faults=tuple(faults), unsure=tuple(unsure))


def health_unreported(node: LabelledNode, policy: Policy, is_silent: bool) -> Health:
    """Returns what the Node's record says, for a master that has no facts of the node."""
    past = read_past(stored_health(node.annotations))
    health = recorded_health(past, policy.tuning)
    verdicts = {}
    for label, verdict in ((HEALTH, health.gpu), (RDMA_HEALTH, health.rdma)):
        if not verdict and label in node.labels:
            # Whoever shows this says itself why there is no report, so it gives no cause.
            verdict = Verdict(_AS_LABELLED.get(node.labels[label], Status.PENDING), "")
        verdicts[label] = _unseen(verdict, node, label) if is_silent else verdict
    health = replace(health, gpu=verdicts[HEALTH], rdma=verdicts[RDMA_HEALTH])
    return _of_sources_that_are_on(health, policy)


def marks_of(node: LabelledNode) -> tuple[str, ...]:
    """Returns the names of our taints on a Node, and of our conditions that are False."""
    if not (node.taints or node.conditions):
        return ()
    owned = read_ownership(node.annotations).keys
    taints = [name for name in node.values(Kind.TAINT) if OutputKey(Kind.TAINT, name) in owned]
    failed = [name for name, one in node.conditions.items() if one.status == FALSE]
    return tuple(sorted((*taints, *failed))[:_MOST_MARKS])


def record_to_hand_on(node: LabelledNode) -> Stored:
    """Returns the record of a Node that goes. Its successor gets its taints back at once."""
    stored = stored_health(node.annotations)
    if (record := read_record(stored.health)) is None or not record.faults:
        return stored
    record = structs.replace(record, lifted=record.lifted or marks_of(node))
    return stored._replace(health=write_record(record))


def health_problems(health: Health) -> Iterator[Problem]:
    if health.is_pause_overdue:
        yield _LONG_PAUSE
    for fault in health.faults:
        subject = fault.check if fault.source == EXPECT else fault.component.value
        yield Problem(subject, f"{fault}; {fault.next_step}")


def _unseen(verdict: Verdict | None, node: LabelledNode, label: str) -> Verdict | None:
    """Nobody has looked at the node lately, which takes `ok` away and repairs nothing."""
    if verdict is None:
        return None
    if verdict.status is Status.DEGRADED:
        return verdict._replace(but_for_faults=Status.UNKNOWN)
    is_kept = verdict.status is Status.PENDING and node.labels.get(label) == Status.DEGRADED
    return verdict if is_kept else _SILENT


def _of_sources_that_are_on(health: Health, policy: Policy) -> Health:
    # The source `gpu` is NVIDIA's, so AMD's cards are judged without it.
    if "gpu" in policy.disabled and not health.is_of_amd_alone:
        health = replace(health, gpu=None)
    if "health" in policy.disabled:
        health = replace(health, rdma=None)
    return health


def _shown_degraded(node: LabelledNode, config: Config) -> list[Hardware]:
    def is_degraded(label: str, condition: str) -> bool:
        is_false = condition in node.conditions and node.conditions[condition].status == FALSE
        return is_false or node.labels.get(label) == Status.DEGRADED

    shown = {
        Hardware.GPU: is_degraded(HEALTH, config.gpu_condition),
        Hardware.RDMA: is_degraded(RDMA_HEALTH, config.rdma_condition),
    }
    return [hardware for hardware, degraded in shown.items() if degraded]
