"""What is known about one machine: NFD's feature model, one section per feature."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property

import msgspec

# In `Feature.unread`: elements or instances that are not listed may exist all the same.
MORE = "*"

Instance = Mapping[str, str]


@dataclass(frozen=True)
class Feature:
    """The elements under one feature name. A kind that the feature lacks is None, not empty."""

    flags: frozenset[str] | None = None
    attributes: Mapping[str, str] | None = None
    instances: Sequence[Instance] | None = None
    # Elements whose read failed, so that their absence proves nothing.
    unread: frozenset[str] = frozenset()
    # What went wrong while reading, for people.
    notes: tuple[str, ...] = ()

    @cached_property
    def fingerprint(self) -> bytes:
        """It is equal for equal elements, so a result for one node serves every node like it."""
        parts = (self.flags, self.attributes, self.instances, self.unread)
        return hashlib.sha256(msgspec.msgpack.encode(parts, order="sorted")).digest()

    @cached_property
    def size(self) -> int:
        """Estimates the work of looking at every element. A long one counts as several."""
        size = sum(1 + len(flag) // 100 for flag in self.flags or ())
        for pairs in (self.attributes or {}, *(self.instances or ())):
            size += sum(1 + (len(name) + len(value)) // 100 for name, value in pairs.items())
        return size

    def merged(self, later: "Feature") -> "Feature":
        """NFD's merge: flags unite, later attributes win, instances are appended."""
        flags, attributes, instances = self.flags, self.attributes, self.instances
        if later.flags is not None:
            flags = later.flags.union(flags or ())
        if later.attributes is not None:
            attributes = {**(attributes or {}), **later.attributes}
        if later.instances is not None:
            instances = (*(instances or ()), *later.instances)
        return Feature(flags, attributes, instances, self.unread, self.notes)


class SectionState(StrEnum):
    OK = "ok"
    ABSENT = "absent"  # looked, nothing there
    UNKNOWN = "unknown"  # could not look


class Code(Enum):
    """What decisions depend on in a section, beside its state. Its `reason` is for people."""

    # The agent's report leaves the section out, as in a rolling upgrade.
    NOT_SENT = auto()
    TURNED_OFF = auto()
    # NVML answers and lists no GPU, although PCI has one.
    NO_DEVICES = auto()
    # The facts come from files, which hold this section or do not.
    RECORDED = auto()
    NOT_RECORDED = auto()


@dataclass(frozen=True, slots=True)
class Section:
    state: SectionState
    # When the state is unknown, these are the last good facts, if there are any.
    feature: Feature | None = None
    reason: str = ""
    # Unknown only because the answer is not in yet: the first probe runs, or probing is paused.
    pending: bool = False
    # Seconds between the last good read and the report.
    age: float = field(default=0, compare=False)
    code: Code | None = None

    @property
    def blind(self) -> bool:
        """A blind section has neither fresh nor old facts, so nothing can be concluded from it."""
        return self.state is SectionState.UNKNOWN and self.feature is None

    @property
    def is_awaited(self) -> bool:
        """A reading of it is on its way."""
        return self.pending and self.code not in (Code.NOT_SENT, Code.TURNED_OFF, Code.NOT_RECORDED)


ABSENT = Section(SectionState.ABSENT)


def ok(feature: Feature) -> Section:
    return Section(SectionState.OK, feature)


def unknown(reason: str, *, pending: bool = False, code: Code | None = None) -> Section:
    return Section(SectionState.UNKNOWN, reason=reason, pending=pending, code=code)


# These keep their labels as a pending section does, but no reading is on its way.
TURNED_OFF = unknown("turned off by core.featureSources", pending=True, code=Code.TURNED_OFF)
NOT_SENT = unknown("this node's agent is too old to report it", pending=True, code=Code.NOT_SENT)
NOT_RECORDED = unknown("not recorded", pending=True, code=Code.NOT_RECORDED)


class Facts(dict[str, Section]):
    """Sections by feature name. A name that is not listed is absent."""

    __slots__ = ()

    def __missing__(self, name: str) -> Section:
        return ABSENT

    @property
    def awaits_a_reading(self) -> bool:
        """Whether the agent has yet to look at something, as in its first report."""
        return any(one.is_awaited and one.blind for one in self.values())

    def flags(self, name: str) -> frozenset[str]:
        feature = self[name].feature
        return (feature and feature.flags) or frozenset()

    def attributes(self, name: str) -> Mapping[str, str]:
        feature = self[name].feature
        return (feature and feature.attributes) or {}

    def instances(self, name: str) -> Sequence[Instance]:
        feature = self[name].feature
        return (feature and feature.instances) or ()

    def unread(self, name: str) -> frozenset[str]:
        """The elements of a feature that may exist although they are not listed."""
        section = self[name]
        if section.feature:
            return section.feature.unread
        return frozenset({MORE}) if section.blind else frozenset()
