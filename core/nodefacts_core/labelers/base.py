"""What a labeler is, and what it yields."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nodefacts_core.base.errors import Problem
from nodefacts_core.config.cluster import Config
from nodefacts_core.config.device_plugin import GpuConfigs
from nodefacts_core.facts.model import Facts
from nodefacts_core.health.verdicts import Health
from nodefacts_core.kube.syntax import legal_value
from nodefacts_core.node.outputs import BUILT_IN, Kind, OutputKey
from nodefacts_core.node.ownership import Ownership


@dataclass(frozen=True, slots=True)
class Label:
    key: str
    value: str
    because: str
    # The text before it was made a legal value.
    raw: str | None = None
    # A best guess from incomplete facts: good for a bare node, but no reason to change a value.
    tentative: bool = False
    # The feature that it is made from, if it is just one.
    feature: str = ""


@dataclass(frozen=True, slots=True)
class Keep:
    """Our built-in labels that start with this stay, since their facts could not be read."""

    prefix: str
    because: str


@dataclass(frozen=True, slots=True)
class Deadline:
    """When the kept labels go, in the API server's Unix seconds. The Node records it."""

    at: int


LabelerFinding = Label | Keep | Deadline | Problem


@dataclass(frozen=True, slots=True)
class Subject:
    """All that a labeler may look at."""

    facts: Facts
    config: Config
    gpu_configs: GpuConfigs
    # Those of the Node's labels that start with some vendor's prefix.
    labels: Mapping[str, str]
    # NVIDIA's DRA driver has given the clique's label its value.
    has_dra_clique: bool
    owned: Ownership
    now: float
    health: Health


class Labeler(NamedTuple):
    # The name under which core.labelSources turns it off.
    source: str
    # Each label that it gives or reads starts with one of these.
    prefixes: tuple[str, ...]
    findings: Callable[[Subject], Iterable[LabelerFinding]]


def label(key: str, text: str, because: str, feature: str = "") -> Label:
    """A label from text that the machine supplied, made legal if it is not."""
    value = legal_value(text)
    return Label(key, value, because, raw=None if value == text else text, feature=feature)


def fact_label(key: str, text: str, feature: str, detail: str) -> Label:
    return label(key, text, f"{feature}: {detail}", feature)


def built_in_keys(owned: Ownership, prefixes: str | tuple[str, ...]) -> list[OutputKey]:
    """The labels with these prefixes that a labeler has given the Node."""
    labels = (key for key in owned.keys if key.name.startswith(prefixes) and key.kind is Kind.LABEL)
    return [
        key for key in labels if owned.producer_of(key) == BUILT_IN and key not in owned.inherited
    ]
