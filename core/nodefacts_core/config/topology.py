"""The label keys that a path is written under, nearest the node first."""

from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.kube.syntax import is_key
from nodefacts_core.parsing import fields

MAX_LAYERS = 8
KEY_SETS = {
    "alibaba": ("alibabacloud.com/asw-id", "alibabacloud.com/point-of-delivery"),
    "topograph": tuple(f"fabric.topograph.run/tier-{tier}" for tier in range(MAX_LAYERS)),
    "none": (),
}
# The label of a node's NVLink domain under topograph's keys, and of a Slurm block under any.
DOMAIN_KEY = "accelerator.topograph.run/domain"
# What topograph and OKE say where they know nothing.
PLACEHOLDERS = frozenset({"no-topology", "no-imds-data"})
# What a pattern's groups may be called, by layer.
GROUP_LAYERS = {"asw": 0, "pod": 1, "core": 2} | {f"tier{n}": n for n in range(MAX_LAYERS)}


def parse_keys(value: Any, where: str) -> tuple[str, ...]:
    if not isinstance(value, list):
        return KEY_SETS[fields.as_choice(value, where, KEY_SETS)]
    keys = fields.as_words(value, where)
    for key in keys:
        if not is_key(key) or "/" not in key or keys.count(key) > 1:
            raise BadInput(
                f"{where}: {quoted(key)} must be given once, and be a key such as example.com/rack"
            )
    return keys
