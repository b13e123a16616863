"""Parsers for the keys under `health`."""

import re
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.health.checks import CHECKS, Level
from nodefacts_core.kube.syntax import KUBELETS_CONDITIONS, is_key
from nodefacts_core.parsing import fields


def as_checks(value: Any, where: str) -> frozenset[str]:
    names = fields.as_words(value, where)
    for name in names:
        if name not in CHECKS:
            hint = did_you_mean(name, CHECKS) or f"; the checks are {', '.join(CHECKS)}"
            raise BadInput(f"{where}: there is no check {quoted(name)}{hint}")
    return frozenset(names)


def as_xid_levels(value: Any, where: str) -> tuple[tuple[int, Level], ...]:
    levels = {}
    for code, level in fields.as_mapping(value, where).items():
        if not re.fullmatch("[0-9]{1,6}", code.strip()):
            raise BadInput(
                f"{where}: {quoted(code)} is not an Xid; give its number, as in 94: warn"
            )
        levels[int(code)] = Level(fields.as_choice(level, f"{where}.{code}", list(Level)))
    return tuple(sorted(levels.items()))


def as_condition_type(value: Any, where: str) -> str:
    word = fields.as_word(value, where)
    if word in KUBELETS_CONDITIONS:
        raise BadInput(f"{where}: Kubernetes itself writes {word}; choose another type")
    if not is_key(word):
        raise BadInput(f"{where} is {quoted(word)}; give a condition's type, such as GPUHealthy")
    return word
