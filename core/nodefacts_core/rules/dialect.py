"""How NFD's worker decodes rules: keys in any case, and unknown ones by where the rule stands."""

from collections.abc import Sequence
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.parsing.fields import as_list
from nodefacts_core.parsing.loose import MOST_HINTS, MapOf, Struct, UnknownKey, known_part

MATCH_ON = "matchOn is the form that NFD dropped in 0.15"
REWRITE = "rewrite the rule with matchFeatures"

_EXPRESSION = Struct(dict.fromkeys(("op", "value", "type")))
_TERM = Struct({"feature": None, "matchExpressions": MapOf(_EXPRESSION), "matchName": _EXPRESSION})
_OUTPUTS = ("labels", "labelsTemplate", "vars", "varsTemplate")
_RULE = Struct(
    {
        **dict.fromkeys(("name", *_OUTPUTS)),
        "matchFeatures": _TERM,
        "matchAny": Struct({"matchFeatures": _TERM}),
    }
)
_ONLY_IN_OBJECTS = ("annotations", "extendedResources", "taints")


def of_config(value: Any, where: str) -> tuple[list[Any], list[str]]:
    """The rules of sources.custom without the keys that NFD skips there, and warnings."""
    bodies, warnings = [], list[str]()
    for given in as_list(value, where):
        body, skipped = known_part(given, _RULE, where)
        bodies.append(body)
        if isinstance(body, dict) and len(warnings) < MOST_HINTS:
            warnings += [f"{_place(body, where)}: {text}" for text in _explained(body, skipped)]
    return bodies, warnings


def of_custom_d(given: Any, where: str) -> tuple[Any, str]:
    """Gives a rule and a warning. An unknown key refuses the file, unless it is an expression's."""
    body, skipped = known_part(given, _RULE, where)
    if refused := [one for one in skipped if one.struct is not _EXPRESSION]:
        is_old = any(map(_is_match_on, refused))
        cause = f"{MATCH_ON}; {REWRITE}" if is_old else _described(refused[0])
        raise BadInput(f"{_place(body, where)}: {cause}. As in NFD, the whole file is not run")
    return body, str(skipped[0]) if skipped else ""


def _place(body: Any, where: str) -> str:
    name = body.get("name") if isinstance(body, dict) else None
    return f"{where}: rule {quoted(str(name or 'unnamed'))}"


def _is_match_on(skipped: UnknownKey) -> bool:
    return not skipped.above and skipped.key.lower() == "matchon"


def _described(skipped: UnknownKey) -> str:
    if not skipped.above and skipped.key in _ONLY_IN_OBJECTS:
        return f"{skipped.key} has no effect here; move the rule to a NodeFeatureRule"
    return str(skipped)


def _explained(body: dict[str, Any], skipped: Sequence[UnknownKey]) -> list[str]:
    has_outputs = any(body.get(key) for key in _OUTPUTS)
    if not has_outputs and any(map(_is_match_on, skipped)):
        return [f"{MATCH_ON}, so the rule is skipped; {REWRITE}"]
    texts = [
        f"{MATCH_ON}, and is skipped; {REWRITE}" if _is_match_on(one) else _described(one)
        for one in skipped
    ]
    if texts and has_outputs and not (body.get("matchFeatures") or body.get("matchAny")):
        texts.append("it has no matchFeatures or matchAny, so it matches every node, as in NFD")
    return texts
