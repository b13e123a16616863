"""What a node would get, in the shape that `labels` prints."""

from typing import Any

from nodefacts_core.base.errors import quoted
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import Kind, Output, taint_json
from nodefacts_core.planning.policy import RDMA_RULES


def labels_view(wanted: Desired, explain: bool = False) -> dict[str, Any]:
    view: dict[str, Any] = {kind.value: dict(sorted(wanted.values(kind).items())) for kind in Kind}
    seeds = (wanted.operator_keys or frozenset()).difference(wanted.node.labels, view["labels"])
    view["labels"] |= dict.fromkeys(sorted(seeds), "true")
    view["taints"] = [taint_json(key, value) for key, value in wanted.values(Kind.TAINT).items()]
    view["problems"] = list(dict.fromkeys(wanted.problems))
    if explain:
        origins: dict[str, dict[str, str]] = {kind.value: {} for kind in Kind}
        for (kind, key), output in sorted(wanted.outputs.items()):
            origins[kind][key] = origin(output)
        origins["labels"] |= dict.fromkeys(sorted(seeds), "gpu.operatorLabels")
        view |= {"origins": origins, "rules": rules_view(wanted)}
    return view


def origin(output: Output) -> str:
    cleaned = output.raw is not None and output.raw != output.value
    return f"{output.because} ({quoted(output.raw or '')})" if cleaned else output.because


def rules_view(wanted: Desired) -> list[dict[str, str]]:
    return [
        {"rule": rule.id, "verdict": outcome.verdict.value, "why": outcome.why}
        for rule, outcome in wanted.outcomes
        if rule not in RDMA_RULES
    ]
