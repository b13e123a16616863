"""The conditions that follow from a node's health."""

from dataclasses import replace

from nodefacts_core.base.text import printable, timestamp
from nodefacts_core.config.cluster import Config
from nodefacts_core.health.faults import EXPECT
from nodefacts_core.health.life import State
from nodefacts_core.health.verdicts import Health, Status, Verdict
from nodefacts_core.node.model import FALSE, SIGNATURE, TRUE, UNKNOWN, Condition, LabelledNode

SILENT_REASON = "AgentSilent"
_SILENT = Condition(UNKNOWN, SILENT_REASON, f"{SIGNATURE}the node's agent does not report")
_HEALTHY = Condition(TRUE, "NoFault", f"{SIGNATURE}no check fails")
# Its reason is left out, since that changes as the driver comes and goes.
_UNREADABLE = Condition(
    UNKNOWN, "Unreadable", f"{SIGNATURE}the hardware cannot be read; see `nodefacts health`"
)
_HELD = "Held"


def verdicts_by_condition(health: Health, config: Config) -> dict[str, Verdict]:
    if not config.conditions:
        return {}
    both = {config.gpu_condition: health.gpu, config.rdma_condition: health.rdma}
    return {name: verdict for name, verdict in both.items() if verdict}


def wanted_conditions(
    node: LabelledNode, health: Health, config: Config, is_silent: bool, now: float
) -> dict[str, Condition]:
    wanted = {}
    for name, verdict in verdicts_by_condition(health, config).items():
        before = node.conditions.get(name)
        condition = _condition(verdict, before)
        if is_silent:
            condition = _SILENT if verdict.status is Status.UNKNOWN else _unheard(before)
        if condition:
            wanted[name] = _dated(condition, before, now)
    return wanted


def silenced(node: LabelledNode, now: float) -> dict[str, Condition]:
    """Returns the conditions of a silent node of which the master has no facts."""
    return {name: _dated(_unheard(one), one, now) for name, one in node.conditions.items()}


def held(wanted: Condition, before: Condition | None, now: float) -> Condition:
    """Returns what stands in for a condition that the brake keeps from turning False."""
    fault = wanted.message.removeprefix(SIGNATURE)
    message = f"{SIGNATURE}the brake holds this from turning False: {fault}"
    return _dated(Condition(UNKNOWN, _HELD, message), before, now)


def _unheard(before: Condition | None) -> Condition:
    """Silence repairs nothing, and it gives no second reading that could turn a condition False."""
    return before if before and (before.status == FALSE or before.reason == _HELD) else _SILENT


def _condition(verdict: Verdict, before: Condition | None) -> Condition | None:
    match verdict.status:
        case Status.OK:
            return _HEALTHY
        case Status.UNKNOWN:
            return _UNREADABLE
        case Status.PENDING:
            return before
        case Status.DEGRADED:
            return _of_failures(verdict, was_false=before is not None and before.status == FALSE)


def _of_failures(verdict: Verdict, was_false: bool) -> Condition:
    """A repair controller may destroy a node on False, so only a verified failure turns it so."""
    message = f"{SIGNATURE}{printable(verdict.because)[:700]}; remedy: {verdict.remedy}"
    # A wrong expectation would have such a controller replace one sound node after another.
    failures = [one for one in verdict.failures if one.source != EXPECT]
    if not failures:
        return Condition(UNKNOWN, "Unexpected", message)
    for fault in failures:
        is_verified = fault.state in (State.OPEN, State.RECOVERING)
        if is_verified or (was_false and fault.state is State.UNVERIFIED):
            reason = "".join(word.capitalize() for word in fault.check.split("-"))
            return Condition(FALSE, reason, message)
    worst, *_ = failures
    return Condition(UNKNOWN, worst.state.capitalize(), message)


def _dated(condition: Condition, before: Condition | None, now: float) -> Condition:
    if before and before.status == condition.status and before.since:
        return replace(condition, since=before.since)
    return replace(condition, since=timestamp(now))
