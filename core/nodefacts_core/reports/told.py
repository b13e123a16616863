"""The Events in which the master has told workloads that they are stranded."""

from collections.abc import Iterable
from typing import TypedDict

from nodefacts_core.kube.objects import Part
from nodefacts_core.waiting.roster import Name


class _Involved(Part, frozen=True):
    namespace: str = ""
    kind: str = ""
    name: str = ""


class StrandedEvent(Part, frozen=True):
    involved_object: _Involved = _Involved()
    message: str = ""
    last_timestamp: str | None = None


class Told(TypedDict):
    time: str
    about: str
    message: str


def told_by_workload(events: Iterable[StrandedEvent]) -> dict[Name, Told]:
    """Keeps the last Event of each."""
    told: dict[Name, Told] = {}
    for event in sorted(events, key=lambda event: event.last_timestamp or ""):
        about = event.involved_object
        told[Name(about.namespace, about.kind, about.name)] = {
            "time": event.last_timestamp or "",
            "about": f"{about.kind.lower()}/{about.name}",
            "message": event.message,
        }
    return told
