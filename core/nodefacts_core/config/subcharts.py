"""The configuration that NVIDIA's charts give the NFD which they install."""

from typing import Any

from nodefacts_core.config.plugin_setup import OPERATOR_VALUES, PLUGIN_VALUES
from nodefacts_core.parsing.places import Place

_NVIDIAS_VALUES = OPERATOR_VALUES | PLUGIN_VALUES | {"gfd", "devicePlugin"}


def _defaults(*classes: str) -> dict[str, Any]:
    pci = {"deviceClassWhitelist": list(classes), "deviceLabelFields": ["vendor"]}
    return {
        "worker": {"config": {"sources": {"pci": pci}}},
        "master": {"config": {"extraLabelNs": ["nvidia.com"]}},
    }


# By the key of NFD's values: in the GPU Operator's chart, and in the device plugin's.
_DEFAULTS = {
    "node-feature-discovery": _defaults("02", "0200", "0207", "0300", "0302"),
    "nfd": _defaults("02", "03"),
}


def with_chart_defaults(place: Place) -> dict[str, Any] | None:
    """NFD's values as Helm completes them. None unless the place is NFD's in a chart of NVIDIA."""
    beside = place.parent.mapping if place.parent else {}
    is_nvidias = place.key in _DEFAULTS and not _NVIDIAS_VALUES.isdisjoint(beside)
    if not is_nvidias or not {"worker", "master"} & place.mapping.keys():
        return None
    return _coalesced(_DEFAULTS[place.key], place.mapping)


def _coalesced(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """In Helm a key with no value removes the chart's default, and itself with it."""
    values = defaults | given
    for key in defaults.keys() & given.keys():
        if given[key] is None:
            del values[key]
        elif isinstance(defaults[key], dict) and isinstance(given[key], dict):
            values[key] = _coalesced(defaults[key], given[key])
    return values
