"""The kinds of thing that we put on a Node, each with where it came from."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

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


# The kind, and the full name: `kind, name = key`.
OutputKey = tuple[Kind, str]

# The maker of labels that come from the built-in sources.
BUILT_IN = ""
LOCAL = "features.d"
# Followed by the source of the node's position.
TOPOLOGY = "topology:"
# Followed by the namespace and name of the object.
THIRD_PARTY = "NodeFeature "


class Origin(Enum):
    """The kinds of maker. A maker is the text under which a Node records who gave a key."""

    BUILT_IN = auto()
    FEATURES_D = auto()
    CUSTOM_D = auto()
    TOPOLOGY = auto()
    THIRD_PARTY = auto()
    # Of a NodeFeatureRule or of sources.custom.
    RULE = auto()


def origin_of(maker: str) -> Origin:
    if maker == BUILT_IN:
        return Origin.BUILT_IN
    if maker == LOCAL:
        return Origin.FEATURES_D
    for prefix, origin in (
        (f"{CUSTOM_D}/", Origin.CUSTOM_D),
        (TOPOLOGY, Origin.TOPOLOGY),
        (THIRD_PARTY, Origin.THIRD_PARTY),
    ):
        if maker.startswith(prefix):
            return origin
    return Origin.RULE


@dataclass(frozen=True, slots=True)
class Output:
    value: str
    # The fact, file or rule behind it, for people.
    because: str
    # A rule's id, LOCAL, TOPOLOGY, a NodeFeature object, or BUILT_IN.
    maker: str = BUILT_IN
    # The text before it was made a legal value, if that changed it.
    raw: str | None = None
    # Kept as the Node has it, because the facts behind it are not known now.
    held: bool = False
    # The feature that a built-in label is made from, if it is just one.
    feature: str = ""


def with_prefix(pairs: Mapping[str, str]) -> dict[str, str]:
    """Give keys the default namespace. Of two spellings, the one that had it wins."""
    short = {prefixed(key): value for key, value in pairs.items() if "/" not in key}
    return short | {key: value for key, value in pairs.items() if "/" in key}


def static_outputs(
    rule: Rule, labels: Mapping[str, str] | None = None
) -> Iterator[tuple[Kind, str, str]]:
    """What a rule gives when it matches. `labels` replaces its own, to add a template's."""
    for kind, pairs in (
        (Kind.LABEL, rule.labels if labels is None else labels),
        (Kind.ANNOTATION, rule.annotations),
        (Kind.RESOURCE, rule.resources),
    ):
        if pairs:
            yield from ((kind, key, value) for key, value in with_prefix(pairs).items())
    yield from ((Kind.TAINT, key, value) for key, value in rule.taints.items())


def taint_json(key: str, value: str) -> dict[str, str]:
    name, _, effect = key.rpartition(":")
    return {"key": name, **({"value": value} if value else {}), "effect": effect}
