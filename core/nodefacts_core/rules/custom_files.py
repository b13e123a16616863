"""The rules in a node's custom.d. The master runs them, so what they may cost is bounded."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.catalog import BACKREFERENCES
from nodefacts_core.facts.model import Facts
from nodefacts_core.parsing.documents import count_values, parse_documents
from nodefacts_core.parsing.patterns import compile_pattern
from nodefacts_core.rules.expressions import RuleExpression
from nodefacts_core.rules.model import CUSTOM_D, Rule
from nodefacts_core.rules.parse import parse_custom_d_rules

# Each limit is for all of one node's files together.
MAX_CHARACTERS = 128 * 1024
MAX_VALUES = 20_000
MAX_RULES = 1000
MAX_PATTERN_SIZE = 20_000
MAX_STEPS = 300_000
_PATTERN_STEPS = 5
_INSTEAD = "move rules to a NodeFeatureRule"

# A file's rules, or what is wrong with it.
Parsed = tuple[Rule, ...] | str


@dataclass(slots=True)
class _Room:
    characters: int = MAX_CHARACTERS
    values: int = MAX_VALUES
    rules: int = MAX_RULES
    pattern_size: int = MAX_PATTERN_SIZE


def node_rules(facts: Facts) -> dict[str, Parsed]:
    """Each file of a node by its path, in the order in which they run."""
    files = facts.attributes("custom.file")
    if not files:
        return {}
    in_order = sorted(files, key=lambda path: path.split("/"))
    parsed = dict(_parse_files(tuple((path, files[path]) for path in in_order)))
    steps_left, matched = MAX_STEPS, 0
    for path, rules in parsed.items():
        if isinstance(rules, str):
            continue
        matched += sum(len(rule.labels) + len(rule.vars) for rule in rules)
        if (steps := _steps(rules, facts, matched)) > steps_left:
            limit = f"more than {MAX_STEPS:,} comparisons on this node"
            parsed[path] = f"{CUSTOM_D}/{path} is not run: the files take {limit}; {_INSTEAD}"
        else:
            steps_left -= steps
    return parsed


@lru_cache(maxsize=64)
def _parse_files(files: tuple[tuple[str, str], ...]) -> Mapping[str, Parsed]:
    room = _Room()
    parsed: dict[str, Parsed] = {}
    for path, text in files:
        try:
            parsed[path] = _parse_file(f"{CUSTOM_D}/{path}", text, room)
        except BadInput as error:
            parsed[path] = str(error)
    return parsed


def _parse_file(owner: str, text: str, room: _Room) -> tuple[Rule, ...]:
    if len(text) > room.characters:
        raise BadInput(
            f"{owner} is not run: the files have more than {MAX_CHARACTERS >> 10} KiB; {_INSTEAD}"
        )
    room.characters -= len(text)
    if (values := count_values(text, owner, room.values)) > room.values:
        raise BadInput(
            f"{owner} is not run: the files have more than {MAX_VALUES:,} values; {_INSTEAD}"
        )
    room.values -= values
    documents = parse_documents(text, owner)
    for source in _patterns_in(documents):
        if room.pattern_size > 0:
            room.pattern_size -= _pattern_size(source)
        if room.pattern_size <= 0:
            limit = f"{MAX_PATTERN_SIZE:,} instructions"
            raise BadInput(f"{owner} is not run: the files' patterns exceed {limit}; {_INSTEAD}")
    bodies = []
    for document in documents:
        bodies += document if isinstance(document, list) else [document]
    if len(bodies) > room.rules:
        raise BadInput(
            f"{owner} is not run: the files have more than {MAX_RULES:,} rules; {_INSTEAD}"
        )
    room.rules -= len(bodies)
    return parse_custom_d_rules(bodies, owner)


def _patterns_in(value: Any) -> Iterator[str]:
    # The keys of a rule may be in any case.
    keys = {key.lower(): item for key, item in value.items()} if isinstance(value, dict) else {}
    if keys.get("op") == "InRegexp":
        operands = keys.get("value")
        listed = operands if isinstance(operands, list) else [operands]
        yield from (operand for operand in listed if isinstance(operand, str))
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _patterns_in(inner)


def _pattern_size(source: str) -> int:
    with suppress(BadInput):
        return compile_pattern(source).size
    # Finding out that a pattern is too large for RE2 takes as long as compiling a large one.
    return MAX_PATTERN_SIZE // 10


def _steps(rules: Sequence[Rule], facts: Facts, backreferences: int) -> int:
    """Estimates how many comparisons the rules make, if none of them stops early."""
    steps = 0
    for rule in rules:
        for term in rule.terms():
            feature = facts[term.feature].feature
            size = backreferences if term.feature == BACKREFERENCES else 0
            size += feature.size if feature else 0
            instances, attributes = facts.instances(term.feature), facts.attributes(term.feature)
            if term.name:
                steps += size * _cost(term.name)
            if rule.templated or term.feature == BACKREFERENCES:
                steps += size
            steps += 1 + len(instances)
            for element, expression in (term.expressions or {}).items():
                values = size // 4 if instances else len(attributes.get(element, "")) // 100
                steps += (1 + values) * _cost(expression)
    return steps


def _cost(expression: RuleExpression) -> int:
    if expression.op == "InRegexp":
        return _PATTERN_STEPS * len(expression.operands)
    return 1
