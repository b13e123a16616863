"""Between wire messages and the core's values."""

import hashlib
from collections.abc import Mapping
from typing import cast

from google.protobuf.message import DecodeError

from nodefacts_core.base.cache import sharing
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.model import ABSENT, TURNED_OFF, Feature, Section, SectionState
from nodefacts_core.facts.settings import Settings
from nodefacts_core.facts.urgency import Urgency
from nodefacts_core.reconcile.pace import LONGEST_PERIOD
from nodefacts_proto import limits
from nodefacts_proto.v1 import facts_pb2 as pb

_TO_WIRE = {
    SectionState.OK: pb.Section.OK,
    SectionState.ABSENT: pb.Section.ABSENT,
    SectionState.UNKNOWN: pb.Section.UNKNOWN,
}
# Over 300 years, and so more than the configuration allows.
_MOST_SECONDS = 1e10
_FROM_WIRE = {number: state for state, number in _TO_WIRE.items()}


def digest(content: bytes) -> bytes:
    return hashlib.sha256(content).digest()


def element_count(feature: Feature) -> int:
    lists = (feature.flags, feature.attributes, feature.instances, feature.unread, feature.notes)
    return sum(len(part or ()) for part in (*lists, *(feature.instances or ())))


def encode_feature(feature: Feature) -> bytes:
    message = pb.Feature(unread=sorted(feature.unread), notes=feature.notes)
    if feature.flags is not None:
        message.flags.CopyFrom(pb.Names(names=sorted(feature.flags)))
    if feature.attributes is not None:
        message.attributes.CopyFrom(_to_pairs(feature.attributes))
    if feature.instances is not None:
        message.instances.CopyFrom(pb.Instances(items=map(_to_pairs, feature.instances)))
    content = message.SerializeToString(deterministic=True)
    _check_size(len(content), element_count(feature))
    return content


def decode_feature(content: bytes) -> Feature:
    _check_size(len(content), 0)
    try:
        message = pb.Feature.FromString(content)
    except DecodeError:
        raise BadInput("a section is not a valid Feature message") from None
    items = message.instances.items
    lists = (message.flags.names, message.attributes.names, message.unread, message.notes, items)
    _check_size(0, sum(map(len, lists)))
    _check_size(0, sum(map(len, lists)) + sum(len(item.names) for item in items))
    return Feature(
        frozenset(message.flags.names) if message.HasField("flags") else None,
        _from_pairs(message.attributes) if message.HasField("attributes") else None,
        tuple(map(_from_pairs, items)) if message.HasField("instances") else None,
        frozenset(message.unread) or _ALL_READ,
        tuple(note[: limits.MAX_REASON_LENGTH] for note in message.notes),
    )


def encode_section(name: str, section: Section, content_digest: bytes) -> pb.Section:
    return pb.Section(
        name=name,
        state=_TO_WIRE[section.state],
        digest=content_digest,
        reason=section.reason[: limits.MAX_REASON_LENGTH],
        pending=section.pending,
        age_seconds=section.age,
    )


def decode_section(message: pb.Section, content: Section | None) -> Section:
    """`content` is the section that the message's digest names, as an ok one."""
    # A state from a later release is one that this release cannot draw conclusions from.
    match _FROM_WIRE.get(message.state, SectionState.UNKNOWN):
        case SectionState.OK:
            if content is None:
                raise BadInput(f"section {message.name!r} is ok but names no content")
            return content
        case SectionState.ABSENT:
            return ABSENT
        case SectionState.UNKNOWN:
            feature, age = content.feature if content else None, _seconds(message.age_seconds)
            reason = message.reason[: limits.MAX_REASON_LENGTH]
            # Codes do not travel, so this one reason is a word of the protocol.
            code = TURNED_OFF.code if reason == TURNED_OFF.reason else None
            return Section(SectionState.UNKNOWN, feature, reason, message.pending, age, code)


def encode_settings(settings: Settings, return_period: float = 0) -> pb.Settings:
    return pb.Settings(
        interval_seconds=settings.interval,
        probe_timeout_seconds=settings.probe_timeout,
        disabled_sources=sorted(settings.disabled_sources),
        kconfig_file=settings.kconfig_file,
        nvml_paused=settings.nvml_paused,
        follow_virtual_interfaces=settings.follow_virtual_interfaces,
        lldp_grace_period_seconds=settings.lldp_grace_period,
        pause_is_overdue=settings.pause_is_overdue,
        return_period_seconds=return_period,
    )


def decode_settings(message: pb.Settings) -> Settings:
    return Settings(
        _seconds(message.interval_seconds),
        _seconds(message.probe_timeout_seconds) or Settings().probe_timeout,
        frozenset(message.disabled_sources),
        message.kconfig_file,
        message.nvml_paused,
        message.follow_virtual_interfaces,
        _seconds(message.lldp_grace_period_seconds) or Settings().lldp_grace_period,
        message.pause_is_overdue,
    )


def decode_return_period(message: pb.Settings) -> float:
    return min(_seconds(message.return_period_seconds), LONGEST_PERIOD)


def encode_urgency(urgency: Urgency) -> pb.Urgency:
    return cast(pb.Urgency, int(urgency))


def decode_urgency(number: int) -> Urgency:
    """A value from a later release counts as the nearest that this one knows."""
    return Urgency(min(max(number, Urgency.UNSAID), Urgency.HEALTH))


def _seconds(number: float) -> float:
    """A number that is no length of time, such as NaN, counts as not given."""
    return number if 0 <= number <= _MOST_SECONDS else 0


def _check_size(size: int, elements: int) -> None:
    if size > limits.MAX_SECTION_BYTES:
        raise BadInput(f"a section has {size:,} bytes; the limit is {limits.MAX_SECTION_BYTES:,}")
    if elements > limits.MAX_SECTION_ELEMENTS:
        limit = limits.MAX_SECTION_ELEMENTS
        raise BadInput(f"a section has {elements:,} elements; the limit is {limit:,}")


def _to_pairs(pairs: Mapping[str, str]) -> pb.Pairs:
    names = sorted(pairs)
    return pb.Pairs(names=names, values=[pairs[name] for name in names])


def _from_pairs(message: pb.Pairs) -> dict[str, str]:
    if len(message.names) != len(message.values):
        raise BadInput("a section has unequal numbers of names and values")
    # Names, and short values such as `y` and `10de`, repeat within and across sections.
    pairs = zip(message.names, message.values, strict=True)
    return {shared(name): shared(value) for name, value in pairs}


_first_copy = sharing(16384)
# Each empty frozenset would take 216 bytes, and every node has sections of its own.
_ALL_READ: frozenset[str] = frozenset()


def shared(text: str) -> str:
    """One copy of a short text for all its users."""
    return _first_copy(text) if len(text) <= 64 else text
