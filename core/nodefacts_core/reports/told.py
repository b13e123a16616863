"""The Events in which the master has told workloads that they are stranded."""

from collections.abc import Iterable, Mapping
from typing import TypedDict

from nodefacts_core.kube.objects import Part
from nodefacts_core.waiting.roster import LiveWorkload, Name, owners_of


class _Involved(Part, frozen=True):
    namespace: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""


class StrandedEvent(Part, frozen=True):
    involved_object: _Involved = _Involved()
    message: str = ""
    last_timestamp: str | None = None


class Told(TypedDict):
    time: str
    about: str
    message: str


def by_workload(events: Iterable[StrandedEvent]) -> dict[Name, StrandedEvent]:
    """Keeps the last Event of each."""
    last = {}
    for event in sorted(events, key=lambda event: event.last_timestamp or ""):
        about = event.involved_object
        last[Name(about.namespace, about.kind, about.name)] = event
    return last


def still_told(live: LiveWorkload, events: Mapping[Name, StrandedEvent]) -> Told | None:
    """Gives the Event of the workload or of its owner, unless a later pod has got a node."""
    names = (live.name, *owners_of(live.workload.pod))
    if (name := next((name for name in names if name in events), None)) is None:
        return None
    about, time = events[name].involved_object, events[name].last_timestamp or ""
    if name == live.name and about.uid != live.workload.metadata.uid:
        return None
    if (pod := live.newest) and pod.spec.node_name:
        is_later = (pod.metadata.creation_timestamp or "") > time
        if is_later or about.kind == "Pod":
            return None
    return {
        "time": time,
        "about": f"{about.kind.lower()}/{about.name}",
        "message": events[name].message,
    }
