"""What `quarantine` prints."""

from enum import StrEnum
from typing import TypedDict


class Outcome(StrEnum):
    HELD = "held"
    RELEASED = "released"
    REFUSED = "refused"
    NOT_HELD = "not held"


class QuarantineLine(TypedDict):
    name: str
    outcome: Outcome
    # The reason that the new one replaces, if it was in quarantine already.
    earlierReason: str
    # The verified failures, which keep it from being released.
    failures: list[str]
    # These await the driver, which will confirm or close them.
    unverified: list[str]


class QuarantineView(TypedDict):
    dryRun: bool
    nodes: list[QuarantineLine]
    failed: dict[str, str]
