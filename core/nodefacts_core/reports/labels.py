"""What a node would get, in the shape that `labels` prints."""

from typing import NotRequired, TypedDict

from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.node.outputs import Kind, Output, taint_json
from nodefacts_core.node.ownership import LISTS
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.policy import RDMA_RULES


class RuleVerdict(TypedDict):
    rule: str
    verdict: str
    why: str


class GroupLine(TypedDict):
    group: str
    # None if that hangs on unknown facts or a broken rule.
    member: bool | None


class LabelsView(TypedDict):
    labels: dict[str, str]
    annotations: dict[str, str]
    extendedResources: dict[str, str]
    taints: list[dict[str, str]]
    problems: list[Problem]
    # With --explain: where each key comes from, by kind, and how each rule fared.
    origins: NotRequired[dict[str, dict[str, str]]]
    rules: NotRequired[list[RuleVerdict]]
    # For each NodeFeatureGroup in the given files.
    groups: NotRequired[list[GroupLine]]
    # The given rules that cannot be used. They decide the exit status, and are not printed again.
    unusableRules: NotRequired[list[str]]
    # For a recording: why each check that it cannot answer has no answer.
    unchecked: NotRequired[dict[str, str]]
    # From a master: what is doubtful in the proposed files.
    warnings: NotRequired[list[str]]


def labels_view(desired: Desired, explain: bool = False) -> LabelsView:
    def in_order(kind: Kind) -> dict[str, str]:
        return dict(sorted(desired.values(kind).items()))

    labels = in_order(Kind.LABEL)
    seeds = sorted((desired.operator_keys or frozenset()).difference(desired.node.labels, labels))
    view: LabelsView = {
        "labels": labels | dict.fromkeys(seeds, "true"),
        "annotations": in_order(Kind.ANNOTATION),
        "extendedResources": in_order(Kind.RESOURCE),
        "taints": [taint_json(key, value) for key, value in desired.values(Kind.TAINT).items()],
        "problems": list(dict.fromkeys(desired.problems)),
    }
    if explain:
        origins: dict[str, dict[str, str]] = {kind.value: {} for kind in LISTS}
        for key, output in sorted(desired.outputs.items()):
            origins[key.kind][key.name] = origin(output)
        origins["labels"] |= dict.fromkeys(seeds, "gpu.operatorLabels")
        view["origins"], view["rules"] = origins, rules_view(desired)
    return view


def origin(output: Output) -> str:
    cleaned = output.raw is not None and output.raw != output.value
    return f"{output.because} ({quoted(output.raw or '')})" if cleaned else output.because


def rules_view(desired: Desired) -> list[RuleVerdict]:
    return [
        {"rule": rule.id, "verdict": outcome.verdict.value, "why": outcome.why}
        for rule, outcome in desired.outcomes
        if rule not in RDMA_RULES
    ]
