"""A node's health under the policy, and the conditions that follow from it."""

from collections.abc import Mapping
from dataclasses import replace

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.text import printable, timestamp
from nodefacts_core.config.cluster import Config
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.baseline import read_baseline
from nodefacts_core.health.checks import CHECKS, Remedy, Tuning
from nodefacts_core.health.verdicts import Health, Shown, Status, Verdict, judge
from nodefacts_core.labelers.health import HEALTH, RDMA_HEALTH, REMEDY
from nodefacts_core.labelers.nvidia.operator import is_paused
from nodefacts_core.node.model import FALSE, SIGNATURE, TRUE, UNKNOWN, Condition, LabelledNode
from nodefacts_core.node.ownership import BASELINE, Ownership
from nodefacts_core.planning.doubts import believed_facts
from nodefacts_core.planning.policy import Policy

_REMEDIES = {remedy.value: remedy for remedy in Remedy}
_SILENT = Condition(UNKNOWN, "AgentSilent", f"{SIGNATURE}the node's agent does not report")
_HEALTHY = Condition(TRUE, "NoFault", f"{SIGNATURE}no check fails")
# Its reason is left out, since that changes as the driver comes and goes.
_UNREADABLE = Condition(
    UNKNOWN, "Unreadable", f"{SIGNATURE}the hardware cannot be read; see `nodefacts health`"
)


def health_of(node: LabelledNode, facts: Facts, policy: Policy) -> Health:
    record, paused = node.annotations.get(BASELINE), is_paused(node.labels)
    shown = _shown(node, policy.config)

    def judged(read: Facts) -> Health:
        health = judge(read, read_baseline(record), _tuning(policy), shown, paused)
        # The source `gpu` is NVIDIA's, so AMD's cards are judged without it.
        if "gpu" in policy.disabled and not health.is_of_amd_alone:
            health = replace(health, gpu=None)
        if "health" in policy.disabled:
            health = replace(health, rdma=None)
        return health

    return policy.judgements.result(facts, judged, (record, shown, paused))


def health_alone(facts: Facts, policy: Policy, annotations: Mapping[str, str]) -> Health:
    """The health of a machine that has no Node. The annotations may hold a baseline."""
    believed = believed_facts(facts, policy, Ownership())
    return health_of(LabelledNode(annotations=annotations), believed, policy)


def _tuning(policy: Policy) -> Tuning:
    # Without the source `health`, only what the source `gpu` shows by itself is judged.
    if "health" in policy.disabled:
        return Tuning(frozenset(CHECKS.keys() - {"gpu-lost"}) | policy.config.disabled_checks)
    return Tuning(policy.config.disabled_checks, dict(policy.config.xid_levels))


def _shown(node: LabelledNode, config: Config) -> Shown:
    def is_degraded(label: str, condition: str) -> bool:
        is_false = condition in node.conditions and node.conditions[condition].status == FALSE
        return is_false or node.labels.get(label) == Status.DEGRADED

    return Shown(
        is_degraded(HEALTH, config.gpu_condition),
        _REMEDIES.get(node.labels.get(REMEDY, "")),
        is_degraded(RDMA_HEALTH, config.rdma_condition),
    )


def fault_problems(health: Health) -> list[Problem]:
    return [
        Problem(fault.component.value, f"{fault}; {fault.next_step}")
        for fault in health.assessment.confirmed
    ]


def verdicts_by_condition(health: Health, config: Config) -> dict[str, Verdict]:
    if not config.conditions:
        return {}
    both = {config.gpu_condition: health.gpu, config.rdma_condition: health.rdma}
    return {name: verdict for name, verdict in both.items() if verdict}


def wanted_conditions(
    node: LabelledNode, health: Health, config: Config, is_silent: bool, now: float
) -> dict[str, Condition]:
    if is_silent and config.conditions:
        return silenced(node, now)
    wanted = {}
    for name, verdict in verdicts_by_condition(health, config).items():
        if condition := _condition(verdict) or node.conditions.get(name):
            wanted[name] = _dated(condition, node.conditions.get(name), now)
    return wanted


def silenced(node: LabelledNode, now: float) -> dict[str, Condition]:
    return {name: _dated(_SILENT, before, now) for name, before in node.conditions.items()}


def _condition(verdict: Verdict) -> Condition | None:
    if verdict.status is Status.DEGRADED:
        worst, *_ = verdict.failures
        reason = "".join(word.capitalize() for word in worst.check.split("-"))
        message = f"{printable(verdict.because)[:700]}; remedy: {verdict.remedy}"
        return Condition(FALSE, reason, SIGNATURE + message)
    return {Status.OK: _HEALTHY, Status.UNKNOWN: _UNREADABLE}.get(verdict.status)


def _dated(condition: Condition, before: Condition | None, now: float) -> Condition:
    if before and before.status == condition.status and before.since:
        return replace(condition, since=before.since)
    return replace(condition, since=timestamp(now))
