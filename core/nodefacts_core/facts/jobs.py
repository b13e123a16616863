"""Which pods had which devices at a fault, and the errors of programs, as an agent reports them.

They travel as a section, but they are no feature: no rule and no dump of facts shows pods' names.
All times are the node's own, in Unix seconds.
"""

from enum import StrEnum
from typing import Annotated, NamedTuple

import msgspec

from nodefacts_core.facts.model import Feature

SECTION = "health.jobs"
MOST_ROWS = 1024

_Name = Annotated[str, msgspec.Meta(max_length=253, pattern=r"^[a-z0-9][-a-z0-9.]*\Z")]
_Text = Annotated[str, msgspec.Meta(max_length=512)]
_Number = Annotated[int, msgspec.Meta(ge=0, le=2**36)]


class Occasion(StrEnum):
    """Why the kubelet was asked."""

    FAULT = "fault"
    PROGRAM_ERROR = "program"
    # A person has asked about the node.
    QUESTION = "question"


class Sighting(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True, tag="pod"):
    """One pod had one device when the kubelet was asked."""

    namespace: _Name
    pod: _Name
    # The card's PCI address. For a device of DRA it is only what its name suggests, if anything.
    device: _Text = ""
    # The driver, the pool and the name of a device of DRA, with spaces between them.
    dra: _Text = ""
    occasion: Occasion
    time: _Number
    # These are of a program's error: its Xid, its GPU, and the UUIDs of its MIG devices.
    xid: _Number = 0
    xid_device: _Text = ""
    xid_migs: _Text = ""


class Received(NamedTuple):
    """When the master first had a sighting, in the API server's Unix seconds."""

    at: int
    # It came with the node's first report to this leader, so it may be far older than that.
    is_inherited: bool = False


class ProgramError(msgspec.Struct, frozen=True, kw_only=True, tag="error"):
    """One Xid of programs on one GPU, in this boot. The time and the text are of its last line."""

    device: _Text
    xid: _Number
    count: _Number
    # It is 0 for a line that has no time.
    time: _Number
    text: _Text


class Jobs(NamedTuple):
    sightings: tuple[Sighting, ...] = ()
    errors: tuple[ProgramError, ...] = ()
    # Why the kubelet cannot be asked, if it cannot.
    problem: str = ""
    # How many of people's questions the agent has answered.
    answers: str = ""

    def feature(self) -> Feature:
        rows = (msgspec.to_builtins(row) for row in (*self.errors, *self.sightings))
        return Feature(
            attributes={"problem": self.problem, "answers": self.answers},
            instances=[{name: str(value) for name, value in row.items()} for row in rows],
        )


def read_jobs(feature: Feature) -> Jobs:
    """A row that cannot be understood is skipped, since a later agent may have sent it."""
    sightings, errors = [], []
    for instance in (feature.instances or ())[:MOST_ROWS]:
        try:
            row = msgspec.convert(instance, Sighting | ProgramError, strict=False)
        except msgspec.ValidationError:
            continue
        if isinstance(row, Sighting):
            sightings.append(row)
        else:
            errors.append(row)
    said = feature.attributes or {}
    problem, answers = said.get("problem", "")[:512], said.get("answers", "")[:20]
    return Jobs(tuple(sightings), tuple(errors), problem, answers)
