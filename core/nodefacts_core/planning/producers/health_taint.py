"""The taint of `health.taint`, which keeps new pods off a node while a check fails."""

from nodefacts_core.config.cluster import Config
from nodefacts_core.node.outputs import Kind, Output, OutputKey
from nodefacts_core.planning.draft import Draft


def health_taint_key(config: Config) -> OutputKey | None:
    if not config.health_taint:
        return None
    return OutputKey(Kind.TAINT, f"{config.health_taint_key}:NoSchedule")


def health_taint(draft: Draft) -> None:
    if (key := health_taint_key(draft.inputs.policy.config)) is None:
        return
    health = draft.health
    failures = (one for verdict in (health.gpu, health.rdma) if verdict for one in verdict.failures)
    if fault := next((one for one in failures if one.is_verified_failure), None):
        draft.outputs[key] = Output("", f"health.taint is set, and {fault} [{fault.check}]")
    elif health.is_incomplete:
        draft.keep(
            key,
            "the Node was already labelled degraded, and not all of its hardware can be read to "
            "find the cause",
        )
