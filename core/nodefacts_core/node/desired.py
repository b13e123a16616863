"""What a node should carry, gathered from its producers in order of precedence."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from nodefacts_core.base.errors import Problem
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.conditions import Condition
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, Output, OutputKey
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.node.protection import Protection
from nodefacts_core.rules.engine import Outcome
from nodefacts_core.rules.model import Rule


@dataclass(slots=True)
class Desired:
    node: LabelledNode
    owned: Ownership
    outputs: dict[OutputKey, Output] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    # Why a key that some maker offered is not among the outputs.
    refused: dict[OutputKey, str] = field(default_factory=dict)
    outcomes: list[tuple[Rule, Outcome]] = field(default_factory=list)
    grace_deadline: int | None = None
    # GPU Operator labels to set where absent. None leaves them as they are.
    operator_keys: frozenset[str] | None = None
    # The key of a start-up taint that has served its purpose.
    lifted_taint: str = ""
    # Changes that the brake holds back.
    braked: frozenset[OutputKey] = frozenset()
    # Keys that stay as the Node has them, whatever the outputs say, with the reason for each.
    deferred: dict[OutputKey, str] = field(default_factory=dict)
    # Another writer is fighting over our records, so for now they stay as they are too.
    keeps_records: bool = False
    # Keys that another writer keeps changing.
    contested: list[Problem] = field(default_factory=list)
    # Listed as ours on the Node, although we could not have written them.
    disowned: list[OutputKey] = field(default_factory=list)
    # None leaves the Node's record of its protected labels as it is.
    protection: Protection | None = None
    # Losses to record for the brake's window, with their time, and the time that it starts at.
    counted: dict[OutputKey, int] = field(default_factory=dict)
    counted_since: float = 0
    _by_letters: dict[OutputKey, list[OutputKey]] | None = field(default=None, compare=False)
    # None leaves the Node's baseline and conditions as they are.
    health: Health | None = None
    conditions: dict[str, Condition] = field(default_factory=dict)
    # The features that a value such as `@memory.numa.node_count` has named.
    referenced: set[str] = field(default_factory=set)

    def values(self, kind: Kind) -> dict[str, str]:
        return {key: out.value for (of, key), out in self.outputs.items() if of is kind}

    def owned_like(self, key: OutputKey) -> list[OutputKey]:
        """The owned keys that differ from this one only in case, spaces and punctuation."""
        if self._by_letters is None:
            self._by_letters = {}
            for owned in self.owned.keys:
                self._by_letters.setdefault(_letters(owned), []).append(owned)
        return self._by_letters.get(_letters(key), [])

    def keep(self, key: OutputKey, because: str) -> bool:
        """Want an owned key as the Node has it now. False if there is nothing to keep."""
        if key not in self.owned.keys or key in self.owned.inherited:
            return False
        kind, name = key
        # The list of taints holds their values, so even a removed one can come back.
        value = self.owned.keys[key] if kind is Kind.TAINT else self.node.values(kind).get(name)
        if value is None:
            return False
        self.outputs[key] = Output(value, because, self.owned.made_by(key), held=True)
        return True

    def keep_all_from(self, maker: str, because: str) -> None:
        self.keep_made_by(lambda other: other == maker, because)

    def defer(self, key: OutputKey, why: str) -> None:
        self.deferred[key] = why

    def keep_made_by(self, is_maker: Callable[[str], bool], because: str) -> None:
        for key, maker in self.owned.makers.items():
            if is_maker(maker):
                self.keep(key, because)

    def refuse(self, key: OutputKey, subject: str, reason: str, *, quietly: bool = False) -> None:
        """`quietly` is for a filter that someone set on purpose, which is no problem."""
        self.refused[key] = reason
        if not quietly:
            self.problems.append(Problem(subject, reason))


def _letters(key: OutputKey) -> OutputKey:
    kind, name = key
    return kind, re.sub("[^a-z0-9]", "", name.lower())
