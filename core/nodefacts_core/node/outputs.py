"""The kinds of thing that we put on a Node, each with where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from nodefacts_core.kube.syntax import prefixed
from nodefacts_core.rules.model import CUSTOM_D, Rule


class Kind(StrEnum):
    LABEL = "labels"
    ANNOTATION = "annotations"
    RESOURCE = "extendedResources"
    # A taint's identity is its key and effect, written `key:Effect`.
    TAINT = "taints"
    # Only health gives these. They are no rule's outputs, and have a list of their own.
    CONDITION = "conditions"

    @property
    def noun(self) -> str:
        return "extended resource" if self is Kind.RESOURCE else self.value.removesuffix("s")


class OutputKey(NamedTuple):
    kind: Kind
    # The full name, with its namespace.
    name: str


def label_key(name: str) -> OutputKey:
    return OutputKey(Kind.LABEL, name)


class Origin(Enum):
    BUILT_IN = auto()
    FEATURES_D = auto()
    CUSTOM_D = auto()
    TOPOLOGY = auto()
    THIRD_PARTY = auto()
    # A rule of a NodeFeatureRule or of sources.custom.
    RULE = auto()


_PREFIXES = {Origin.TOPOLOGY: "topology:", Origin.THIRD_PARTY: "NodeFeature "}


class Producer(NamedTuple):
    """What gives an output. As text, it is the name under which a Node records that."""

    origin: Origin
    # A rule's id, a topology source, or the namespace and name of a NodeFeature.
    id: str = ""

    def __str__(self) -> str:
        return _PREFIXES.get(self.origin, "") + self.id


BUILT_IN = Producer(Origin.BUILT_IN)
FEATURES_D = Producer(Origin.FEATURES_D, "features.d")


def rule_producer(rule_id: str) -> Producer:
    return Producer(Origin.CUSTOM_D if rule_id.startswith(f"{CUSTOM_D}/") else Origin.RULE, rule_id)


def read_producer(recorded: str) -> Producer:
    for origin, prefix in _PREFIXES.items():
        if recorded.startswith(prefix):
            return Producer(origin, recorded.removeprefix(prefix))
    return {BUILT_IN.id: BUILT_IN, FEATURES_D.id: FEATURES_D}.get(recorded, rule_producer(recorded))


@dataclass(frozen=True, slots=True)
class Output:
    value: str
    # The fact, file or rule behind it, for people.
    because: str
    producer: Producer = BUILT_IN
    # The text before it was made a legal value, if that changed it.
    raw: str | None = None
    # It stays as the Node has it, because the facts behind it are not known now.
    is_kept: bool = False
    # The feature that a built-in label is made from, if it is just one.
    feature: str = ""


def with_prefix(pairs: Mapping[str, str]) -> dict[str, str]:
    """Give keys the default namespace. Of two spellings, the one that had it wins."""
    short = {prefixed(key): value for key, value in pairs.items() if "/" not in key}
    return short | {key: value for key, value in pairs.items() if "/" in key}


def static_outputs(rule: Rule, labels: Mapping[str, str] | None = None) -> dict[OutputKey, str]:
    """What a rule gives when it matches. `labels` replaces its own, to add a template's."""
    outputs: dict[OutputKey, str] = {}
    for kind, pairs in (
        (Kind.LABEL, rule.labels if labels is None else labels),
        (Kind.ANNOTATION, rule.annotations),
        (Kind.RESOURCE, rule.resources),
    ):
        if pairs:
            outputs |= {OutputKey(kind, name): value for name, value in with_prefix(pairs).items()}
    return outputs | {OutputKey(Kind.TAINT, name): value for name, value in rule.taints.items()}


def taint_json(key: str, value: str) -> dict[str, str]:
    name, _, effect = key.rpartition(":")
    return {"key": name, **({"value": value} if value else {}), "effect": effect}
