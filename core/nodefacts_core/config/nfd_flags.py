"""The flags of nfd-master and nfd-worker, and the configuration keys that they stand for."""

from collections.abc import Mapping, Sequence
from typing import Any

from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.go_flags import parse_go_flags

PROGRAMS = ("nfd-master", "nfd-worker")

_SWITCHES = ("enable-taints", "no-publish")
# Flags whose value is a list with commas.
_LISTS = ("extra-label-ns", "deny-label-ns", "feature-sources", "label-sources")
_KEYS = {
    "nfd-master": {
        "enable-taints": "enableTaints",
        "extra-label-ns": "extraLabelNs",
        "deny-label-ns": "denyLabelNs",
        "label-whitelist": "labelWhiteList",
        "no-publish": "noPublish",
        "resync-period": "resyncPeriod",
        "nfd-api-parallelism": "nfdApiParallelism",
    },
    "nfd-worker": {
        "feature-sources": "core.featureSources",
        "label-sources": "core.labelSources",
        "label-whitelist": "core.labelWhiteList",
        "no-publish": "core.noPublish",
        "sleep-interval": "core.sleepInterval",
    },
}


def parse_flags(arguments: Sequence[str]) -> dict[str, str]:
    return parse_go_flags(arguments, _SWITCHES)


def flag_settings(program: str, flags: Mapping[str, str], where: str) -> dict[str, Any]:
    """The document that sets what the flags set. A flag of its own wins over `-options`."""
    document = parse_mapping(flags.get("options", ""), f"{where}: -options")
    for flag, path in _KEYS[program].items():
        if flag not in flags:
            continue
        value: object = flags[flag]
        if flag in _LISTS:
            value = [word for word in flags[flag].split(",") if word]
        elif flag in _SWITCHES:
            value = "true" if flags[flag].lower() in ("1", "t", "true") else "false"
        for key in reversed(path.split(".")):
            value = {key: value}
        document = merged(document, value)
    return document


def merged(earlier: Any, later: Any) -> Any:
    """Mappings are merged key by key. Of any other two values the later wins."""
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: merged(earlier.get(key), value) for key, value in later.items()}
