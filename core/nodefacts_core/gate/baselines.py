"""What each value on a Node dates from, as far as this master has seen.

Most values date from the node's last review. One that was held, or whose facts were unknown, is
older: judged against the last review, an edit of the policy since then would pass for facts.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.producers.rules import is_undecided


@dataclass(frozen=True, slots=True, eq=False)
class Baseline:
    # None if the value dates from before this master's time.
    policy: Policy | None = None
    # The feature `local.origin`: the place in features.d of each label from there.
    places: Mapping[str, str] = field(default_factory=dict)

    def is_same(self, other: "Baseline") -> bool:
        return self.policy is other.policy and self.places == other.places


class _Unsettled(NamedTuple):
    baseline: Baseline
    # Who last offered a value for the key.
    maker: str | None


class NodeBaselines:
    __slots__ = ("_keys", "_latest", "_rules")

    def __init__(self) -> None:
        self._latest = Baseline()
        self._keys: dict[OutputKey, _Unsettled] = {}
        # The rules that have given no answer on this node since an older review.
        self._rules: dict[str, Baseline] = {}

    def of(self, key: OutputKey, desired: Desired) -> Baseline:
        if key in self._keys:
            return self._keys[key].baseline
        output = desired.outputs.get(key)
        if output and output.maker in self._rules:
            return self._rules[output.maker]
        return self._latest

    def advance(self, desired: Desired, pending: Collection[OutputKey], present: Baseline) -> None:
        """Date all values from this review, apart from those that it has not settled."""
        undecided = {rule.id for rule, outcome in desired.outcomes if is_undecided(rule, outcome)}
        keys = {key: one for key, one in self._keys.items() if one.maker in undecided}
        for key in {*pending, *_kept(desired)} - keys.keys():
            baseline, output = self.of(key, desired), desired.outputs.get(key)
            if not baseline.is_same(present):
                keys[key] = _Unsettled(baseline, output.maker if output else None)
        self._keys = keys
        self._rules = {rule_id: self._rules.get(rule_id, self._latest) for rule_id in undecided}
        self._latest = present

    def written(self, key: OutputKey) -> None:
        self._keys.pop(key, None)


def _kept(desired: Desired) -> list[OutputKey]:
    """The keys that stay as they are, since their facts are unknown."""
    kept = [key for key, output in desired.outputs.items() if output.held]
    if desired.operator_keys is None:
        kept += [(Kind.LABEL, name) for name in desired.owned.seeded]
    return kept
