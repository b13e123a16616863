"""Parsers for the values of configuration keys that need more than a plain type."""

import math
import re
from typing import Any

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.config.topology import GROUP_LAYERS
from nodefacts_core.health.checks import CHECKS, Level
from nodefacts_core.kube.syntax import (
    KUBELETS_CONDITIONS,
    QUARANTINE_TAINT,
    STATUS_TAINT_NS,
    is_key,
    is_kubernetes_own,
)
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.patterns import Pattern, compile_pattern

FALLBACKS = ("named", "single", "empty")
# The plugin's own chart has this default too.
USUAL_FALLBACKS = ("named", "single")


def as_interval(value: Any, where: str) -> float:
    seconds = fields.as_seconds(value, where)
    return max(seconds, 1) if seconds > 0 else 0


def as_wait(value: Any, where: str) -> float:
    seconds = fields.as_seconds(value, where)
    if seconds < 0:
        raise BadInput(f"{where} cannot be negative; 0s turns the wait off")
    return seconds


def as_pattern(value: Any, where: str) -> Pattern | None:
    source = fields.as_text(value, where)
    try:
        return compile_pattern(source) if source else None
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None


def as_switch_pattern(value: Any, where: str) -> Pattern | None:
    pattern = as_pattern(value, where)
    if pattern and not (pattern.group_names and GROUP_LAYERS.keys() >= set(pattern.group_names)):
        raise BadInput(
            f"{where} needs groups named asw, pod, core or tier0 to tier7, and no others; "
            "for example ^(?P<pod>pod[0-9]+)-"
        )
    return pattern


def as_classes(value: Any, where: str) -> tuple[str, ...]:
    classes = tuple(word.lower().removeprefix("0x") for word in fields.as_words(value, where))
    for entry in classes:
        if not re.fullmatch("[0-9a-f]{1,4}", entry):
            raise BadInput(
                f"{where}: {quoted(entry)} is not a device class; "
                "use up to four hex digits, such as 03 or 0302"
            )
    return classes


def as_fallbacks(value: Any, where: str) -> tuple[str, ...]:
    words = fields.as_words(value, where)
    return tuple(fields.as_choice(word, where, FALLBACKS) for word in words)


def as_share(value: Any, where: str) -> float:
    word = fields.as_word(value, where)
    match = re.fullmatch(r"(?P<number>[0-9]{1,3}(?:\.[0-9]+)?) ?(?P<percent>%?)", word)
    share = float(match["number"]) if match else math.inf
    if match and match["percent"]:
        share /= 100
    if share > 1:
        raise BadInput(f"{where} is {quoted(word)}; use a share such as 10% or 0.1")
    return share


def as_taint_key(value: Any, where: str) -> str:
    word = fields.as_word(value, where)
    if word and not is_key(word):
        raise BadInput(
            f"{where} is {quoted(word)}; give only the key, such as example.com/starting"
        )
    return word


def as_own_taint_key(value: Any, where: str) -> str:
    """A taint under Kubernetes' own names could never be lifted, since we remove no such key."""
    word = fields.as_word(value, where)
    namespace, slash, _ = word.partition("/")
    is_reserved = is_kubernetes_own(namespace) and namespace != STATUS_TAINT_NS
    if not (slash and is_key(word)) or is_reserved or word == QUARANTINE_TAINT:
        raise BadInput(
            f"{where} is {quoted(word)}; give a key of your own with no effect, such as "
            f"example.com/hardware-fault or {STATUS_TAINT_NS}/hardware-fault"
        )
    return word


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
