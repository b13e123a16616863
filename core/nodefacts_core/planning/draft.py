"""The outputs of one run of `derive`, as its producers and filters work on them."""

import re
from dataclasses import dataclass, field
from functools import cached_property

from nodefacts_core.base.errors import Problem
from nodefacts_core.base.tallies import group_by
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.verdicts import Health
from nodefacts_core.node.outputs import Kind, Output, OutputKey, Producer
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.rules.engine import Outcome
from nodefacts_core.rules.model import Rule


@dataclass
class Draft:
    """It never leaves `derive`, which returns a `Desired` with the same fields."""

    inputs: Inputs
    owned: Ownership
    health: Health
    # The node's own facts, which rules in the worker's style see.
    facts: Facts
    # What labelers see: the same, without the attributes that are only for rules.
    impersonal: Facts
    # What NodeFeatureRules see. Their producer adds `rule.matched` to it.
    published: Facts
    problems: list[Problem] = field(default_factory=list)
    outputs: dict[OutputKey, Output] = field(default_factory=dict)
    refused: dict[OutputKey, str] = field(default_factory=dict)
    outcomes: list[tuple[Rule, Outcome]] = field(default_factory=list)
    referenced: set[str] = field(default_factory=set)
    grace_deadline: int | None = None

    def keep(self, key: OutputKey, because: str) -> bool:
        """Want an owned key as the Node has it now. Returns False if there is nothing to keep."""
        if key not in self.owned.keys or key in self.owned.inherited:
            return False
        # The list of taints holds their values, so even a removed one can come back.
        value = self.owned.keys[key] if key.kind is Kind.TAINT else self.inputs.node.value(key)
        if value is None:
            return False
        self.outputs[key] = Output(value, because, self.owned.producer_of(key), is_kept=True)
        return True

    def keep_all_from(self, producer: Producer, because: str) -> None:
        for key, recorded in self.owned.producers.items():
            if recorded == producer:
                self.keep(key, because)

    def refuse(self, key: OutputKey, subject: str, reason: str, *, quietly: bool = False) -> None:
        """`quietly` is for a filter that someone set on purpose, which is no problem."""
        self.refused[key] = reason
        if not quietly:
            self.problems.append(Problem(subject, reason))

    def owned_like(self, key: OutputKey) -> list[OutputKey]:
        """The owned keys that differ from this one only in case, spaces and punctuation."""
        return self._owned_by_letters.get(_letters(key), [])

    @cached_property
    def _owned_by_letters(self) -> dict[OutputKey, list[OutputKey]]:
        return group_by(self.owned.keys, _letters)


def _letters(key: OutputKey) -> OutputKey:
    return OutputKey(key.kind, re.sub("[^a-z0-9]", "", key.name.lower()))
