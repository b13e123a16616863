"""The chart's schema: `values_schema.json`, with a part for `config` made from the table of keys.

Helm then refuses what the master would, before it reaches the cluster. An unknown key passes,
since the master only warns of it.
"""

import json
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from nodefacts_core.config import values
from nodefacts_core.config.cluster import KEYS
from nodefacts_core.config.expect import parse_expectations
from nodefacts_core.config.table import ConfigKey
from nodefacts_core.config.topology import KEY_SETS, parse_keys
from nodefacts_core.health.checks import CHECKS, Level
from nodefacts_core.kube.selectors import parse_selector
from nodefacts_core.kube.syntax import (
    FEATURE_NS,
    KUBELETS_CONDITIONS,
    QUARANTINE_TAINT,
    STATUS_TAINT_NS,
)
from nodefacts_core.parsing import fields
from nodefacts_core.rules.parse import parse_worker_rules

Schema = dict[str, Any]

_SCALARS = ["string", "number", "boolean", "null"]
_DURATION = r"(([0-9]+\.?[0-9]*|\.[0-9]+)(ns|us|µs|ms|s|m|h))+"
_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*"
_KUBERNETES_OWN = r"(.*\.)?kubernetes\.io/.*"
_OURS_ALL_THE_SAME = rf"({STATUS_TAINT_NS}|(.*\.)?{FEATURE_NS})/.*"


def _text(pattern: str, *other_types: str, **bounds: int) -> Schema:
    return {"type": ["string", *other_types, "null"], "pattern": f"^ *({pattern}) *$", **bounds}


def _choice(words: Iterable[str]) -> Schema:
    return {"enum": [*words, None]}


def _list_of(item: Schema) -> Schema:
    return {"type": ["array", "null"], "items": item}


_ANY_TEXT = {"type": "string"}
_ZERO = {"minimum": 0, "maximum": 0}
_SECONDS = _text(f"0|[+-]?{_DURATION}", "integer", **_ZERO)
_REGULAR_EXPRESSION = {"type": _SCALARS, "format": "regex"}
# What each parser of the table accepts. A test holds each against its parser.
_SCHEMAS: dict[object, Schema] = {
    fields.as_bool: _text("(?i)true|false|yes|no|on|off|y|n", "boolean"),
    fields.as_count: _text(r"\+?0*[1-9][0-9]*", "integer", minimum=1, maximum=10**9 - 1),
    fields.as_seconds: _SECONDS,
    fields.as_period: _text(rf"\+?{_DURATION}") | {"not": _text("[^1-9]*") | {"type": "string"}},
    fields.as_word: {"type": _SCALARS},
    fields.as_words: _list_of(_text(r"[!-+\--:<-~]*", "number", "boolean")),
    values.as_interval: _SECONDS,
    values.as_wait: _text(rf"0|\+?{_DURATION}", "integer", **_ZERO),
    values.as_pattern: _REGULAR_EXPRESSION,
    values.as_switch_pattern: _text(r"|.*\(\?P?<(asw|pod|core|tier[0-7])>.*") | {"format": "regex"},
    values.as_classes: _list_of(
        _text("(?i)(0x)?[0-9a-f]{1,4}|")
        | {"description": "Quote each class: Helm reads 0300 as the number 192."}
    ),
    values.as_fallbacks: _list_of(_choice(values.FALLBACKS)),
    values.as_share: _text(
        r"0(\.[0-9]+)?|1(\.0+)?|([0-9]{1,2}(\.[0-9]+)?|100(\.0+)?) ?%",
        "number",
        minimum=0,
        maximum=1,
    ),
    values.as_taint_key: _text(f"|({_DOMAIN}/)?{_NAME}", "number", "boolean", minimum=0),
    values.as_own_taint_key: _text(f"{_DOMAIN}/{_NAME}")
    | {"anyOf": [{"not": _text(_KUBERNETES_OWN) | _ANY_TEXT}, _text(_OURS_ALL_THE_SAME)]}
    | {"not": {"const": QUARANTINE_TAINT}},
    values.as_checks: _list_of(_choice(CHECKS)),
    values.as_condition_type: _text(f"({_DOMAIN}/)?{_NAME}", "number", "boolean", minimum=0)
    | {"not": {"enum": sorted(KUBELETS_CONDITIONS)}},
    values.as_xid_levels: {
        "type": ["object", "null"],
        "patternProperties": {"^[0-9]{1,6}$": {"enum": [level.value for level in Level]}},
        "additionalProperties": False,
    },
    parse_keys: {
        "anyOf": [
            _choice(KEY_SETS),
            _list_of(_text(f"{_DOMAIN}/{_NAME}")) | {"uniqueItems": True},
        ]
    },
    # For what is inside these three, the chart restarts the masters, and a rollout then fails.
    parse_selector: {"type": ["object", "null"]},
    parse_expectations: _list_of({"type": "object"}),
    parse_worker_rules: _list_of({"type": ["object", "null"]}),
}


def _schema_of(key: ConfigKey) -> Schema:
    if not isinstance(key.parse, partial):
        return _SCHEMAS[key.parse]
    if key.parse.func is fields.as_choice:
        return _choice(key.parse.keywords["choices"])
    return _SCHEMAS[key.parse.func]


def config_schema() -> Schema:
    top = _group()
    for path, key in KEYS.items():
        if isinstance(key, ConfigKey):
            _add(top, path.split("."), _schema_of(key))
    # The master also finds its keys where NFD's chart has them.
    of_nfd = {"properties": {"config": {"anyOf": [{"$ref": "#/properties/config"}, _ANY_TEXT]}}}
    return top | {"properties": {"master": of_nfd, "worker": of_nfd}}


def _group() -> Schema:
    return {"type": ["object", "null"], "patternProperties": {}}


def _add(group: Schema, words: Sequence[str], schema: Schema) -> None:
    """The master reads a key in any case, and also with dots in place of nesting."""
    for length in range(1, len(words) + 1):
        pattern = "(?i)^{}$".format(r"\.".join(words[:length]))
        if rest := words[length:]:
            _add(group["patternProperties"].setdefault(pattern, _group()), rest, schema)
        else:
            group["patternProperties"][pattern] = schema


def _with_parts(schema: Schema, parts: dict[str, Schema]) -> Schema:
    """Adds the properties of the definitions that `$parts` names, here and in every property.

    A `$ref` cannot do this, since `additionalProperties` sees only the properties beside it.
    """
    properties = dict(schema.get("properties", {}))
    for name in schema.get("$parts", ()):
        properties |= parts[name]
    if not properties:
        return schema
    whole = {name: _with_parts(one, parts) for name, one in properties.items()}
    return {key: value for key, value in schema.items() if key != "$parts"} | {"properties": whole}


def values_schema() -> str:
    written = json.loads(Path(__file__).with_suffix(".json").read_text())
    parts = written.pop("definitions")
    schema = _with_parts(written, parts)
    schema["properties"]["config"] = config_schema()
    return json.dumps({"$comment": "Generated by `make generate`."} | schema, indent=1) + "\n"
