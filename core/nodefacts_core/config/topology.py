"""The label keys that a path is written under, nearest the node first."""

import hashlib
from collections.abc import Mapping
from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.kube.syntax import is_key, is_value, legal_value
from nodefacts_core.parsing import fields as shapes

MAX_LAYERS = 8
KEY_SETS = {
    "alibaba": ("alibabacloud.com/asw-id", "alibabacloud.com/point-of-delivery"),
    "topograph": tuple(f"fabric.topograph.run/tier-{tier}" for tier in range(MAX_LAYERS)),
    "none": (),
}
CLOUDS = (
    tuple(f"topology.k8s.aws/network-node-layer-{layer}" for layer in (3, 2, 1)),
    ("cloud.google.com/gce-topology-subblock", "cloud.google.com/gce-topology-block"),
    ("oci.oraclecloud.com/host.rack_id", "oci.oraclecloud.com/host.network_block_id"),
)
# What a pattern's groups may be called, by layer.
GROUP_LAYERS = {"asw": 0, "pod": 1, "core": 2} | {f"tier{n}": n for n in range(MAX_LAYERS)}


def parse_keys(value: Any, where: str) -> tuple[str, ...]:
    if not isinstance(value, list):
        return KEY_SETS[shapes.as_choice(value, where, KEY_SETS)]
    keys = shapes.as_words(value, where)
    for key in keys:
        if not is_key(key) or "/" not in key or keys.count(key) > 1:
            raise BadInput(
                f"{where}: {quoted(key)} must be given once, and be a key such as example.com/rack"
            )
    return keys


def cloud_path(labels: Mapping[str, str]) -> tuple[str, ...]:
    for keys in CLOUDS:
        if any(path := tuple(labels.get(key, "") for key in keys)):
            return path
    return ()


def as_name(text: str, identity: str = "") -> str:
    """A switch's name as a label value. A hash keeps apart those that cleaning would join."""
    if text and is_value(text) and not identity:
        return text
    digest = hashlib.sha256(f"{text} {identity}".encode(errors="replace")).hexdigest()[:6]
    return legal_value(text, f"-{digest}")
