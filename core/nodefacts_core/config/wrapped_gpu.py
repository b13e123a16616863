"""Finding the device plugin's files in a ConfigMap, in Helm values or in a release."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.parsing.documents import parse_documents, parse_mapping
from nodefacts_core.parsing.places import AT, Place, ambiguity, picked, places_in, split_name

_SOUGHT = re.compile(r"""\b(?:version|flags|sharing|config)["']?\s*:""")
# Text with one of these lines was meant to be the plugin's file, so an error in it matters.
_MEANT = re.compile(r"^\s*(?:flags|sharing):", re.MULTILINE)
# The keys that hold files by name, in a ConfigMap and in the charts.
_FOLDERS = ("data", "map", "files")
# Top-level keys of the plugin's chart and the GPU Operator's.
_CHART_KEYS = frozenset(
    ("config", "devicePlugin", "gfd", "mig", "migStrategy", "operator", "image")
)


@dataclass(frozen=True, slots=True)
class Unwrapped:
    # By the name that a node chooses it by: a name for messages, and the document.
    files: dict[str, tuple[str, dict[str, Any]]]
    # Whether nodes choose from the files, as from a folder.
    is_folder: bool = False
    # The file for nodes that choose none, if the wrapper names one.
    default: str = ""
    warnings: list[str] = field(default_factory=list)


def unwrap_gpu_configs(name: str, data: bytes) -> Unwrapped:
    file, pick = split_name(name)
    documents = parse_documents(data, file)
    if len(documents) == 1 and not pick and _is_plugins(Place((), documents[0])):
        return Unwrapped({"": (file, documents[0])})
    everywhere = places_in(documents, file, _SOUGHT)
    places = picked(everywhere, pick)
    for place in places:
        if place.error and _MEANT.search(place.value):
            raise BadInput(place.error)
    entries = [place for place in places if _is_plugins(place)]
    if not entries:
        if pick or any(map(_is_wrapper, documents)):
            raise _holds_none(file, pick)
        return Unwrapped({"": (file, parse_mapping(data, file))})
    holders = {entry.path[:-1]: entry.parent or entry for entry in entries}
    if len(holders) > 1:
        raise ambiguity(file, "sets of device-plugin configs", list(holders.values()))
    if entries[0].parent is None and len(entries) > 1:
        raise ambiguity(file, "device-plugin configs", entries)
    files = {entry.key: (f"{file}{AT}{entry.dotted}", entry.value) for entry in entries}
    warnings = _strategy_warnings(everywhere, file)
    if len(entries) == 1 and (pick or entries[0].parent is None):
        return Unwrapped(files, warnings=warnings)
    return Unwrapped(files, True, _default_in(everywhere, list(files)), warnings)


def _is_plugins(place: Place) -> bool:
    value = place.mapping
    # mig-parted's file has `version: v1` too.
    if "kind" in value or "mig-configs" in value:
        return False
    is_file = place.parent is None or place.parent.key in _FOLDERS
    if is_file and value.get("version") == "v1":
        return True
    flags, sharing = (value.get(key) for key in ("flags", "sharing"))
    has_strategy = isinstance(flags, dict) and "migStrategy" in flags
    return has_strategy or (isinstance(sharing, dict) and bool({"timeSlicing", "mps"} & {*sharing}))


def _is_wrapper(document: object) -> bool:
    return isinstance(document, dict) and bool({"kind", *_CHART_KEYS} & document.keys())


def _default_in(places: Sequence[Place], names: Sequence[str]) -> str:
    """`config.default`, of a chart or of a ClusterPolicy that is in the same file."""
    given = (place.value for place in places if place.ends_with("config", "default"))
    return next((name for name in given if name in names), "")


def _strategy_warnings(places: Sequence[Place], file: str) -> list[str]:
    return [
        f"{file}{AT}{place.dotted}: this is not part of the device plugin's file, and is not "
        f"used; for the same labels, set gpu.migStrategy: {place.value} in --config"
        for place in places
        if (place.ends_with("mig", "strategy") or place.key == "migStrategy")
        and not place.ends_with("flags", "migStrategy")
        and place.value in ("single", "mixed")
    ]


def _holds_none(file: str, pick: str) -> BadInput:
    if pick:
        return BadInput(
            f"{file} has no device-plugin config at {quoted(pick)}; leave out `#` to search it"
        )
    return BadInput(
        f"{file} holds no device-plugin config under `data`, config.map or config.data; give the "
        "ConfigMap that it names, or leave out --gpu-config. For a MIG strategy alone, set "
        "gpu.migStrategy in --config"
    )
