"""Which nodes suit a workload, which have room, and what stops the others."""

from collections.abc import Sequence

from nodefacts.render.terminal import heading, is_narrow, print_warnings, say, table
from nodefacts_core.base.text import count, some
from nodefacts_core.reports.unsuited import CauseView, Code, UnsuitedView
from nodefacts_core.reports.why import GATE_TRAP, RoomView, SkippedObject, Stopped, WhyView
from nodefacts_core.waiting.label_traps import Trap

_MOST_REASONS, _MOST_WORKLOADS = 10, 10
_TITLES = {
    Code.STRANDED: "Stranded by a change of labels",
    Code.LABELS: "No node has the labels",
    Code.TAINTS: "Kept off by taints",
    Code.RESOURCES: "No node could hold the pod",
    Code.CLAIMS: "No node serves the claims",
    Code.SCHEDULER: "Refused by the scheduler",
    Code.EMPTY_POOL: "Waiting for a node pool that is empty now (not an error)",
    Code.OTHER_HARDWARE: "DaemonSets for kinds of node that this cluster lacks (not an error)",
    Code.RESTING: "Scaled to zero or suspended, so that no pod waits",
}


def print_why(views: Sequence[WhyView], skipped: Sequence[SkippedObject]) -> None:
    for index, view in enumerate(views):
        part = f" ({view['part']})" if view["part"] else ""
        heading(f"{view['workload']}{part} {_verdict(view)}", first=not index)
        if view["nodes"] is None:
            _print_what_it_shows(view)
        else:
            _print_nodes(view)
    if podless := [one["object"] for one in skipped if not one["mayMakePods"]]:
        say()
        say(f"Skipped, since they make no pods: {some(podless, 6)}.", "dim")


def _verdict(view: WhyView) -> str:
    if view["nodes"] is None:
        return _pods_in_words(view)
    verdict = f"matches {len(view['matching']):,} of {count(view['nodes'], 'node')}"
    if room := view["room"]:
        free = len(room["free"])
        verdict += (
            f", and {free:,} of them {'has' if free == 1 else 'have'} room now"
            if free
            else ", and there is no room now"
        )
    if view["runsOn"] or view["pendingPods"] or view["placedPods"]:
        return f"{verdict}. It {_pods_in_words(view)}"
    return f"{verdict}."


def _pods_in_words(view: WhyView) -> str:
    if view["runsOn"]:
        return f"is on {view['runsOn']}."
    if view["workload"].startswith("pod/"):
        return "is Pending." if view["pendingPods"] else "has ended."
    return f"has {count(view['placedPods'], 'pod')} on nodes, and {view['pendingPods']:,} Pending."


def _print_what_it_shows(view: WhyView) -> None:
    _print_gate(view)
    _print_scheduler(view)
    for told in view["events"]:
        heading(f"At {told['time']}, nodefacts recorded this Event on {told['about']}")
        say(told["message"], "red", 2)
        say("No pod has got a node since, but the change may have been undone.", "dim", 2)
    if view["asks"]:
        heading("The pod asks for")
    for one in view["asks"]:
        say(one, indent=2)
    _print_traps(view)


def _print_nodes(view: WhyView) -> None:
    room = view["room"]
    if usable := room["free"] if room else view["matching"]:
        say(some(usable, 6), "green", 2)
    _print_gate(view)
    if room:
        _print_room(room)
    _print_groups("Stopped by", view["stopped"])
    _print_traps(view)
    if not view["matching"] or view["runsOn"]:
        return
    # The scheduler is quoted where nothing above says why a pod waits. For a gang, the quote also
    # has the room in each domain.
    if not room or room["free"] or _holding_gate(view):
        _print_scheduler(view)
    unweighed = [*([] if room else ["free room"]), "constraints between pods"]
    say()
    say(f"Not checked: {', '.join([*unweighed, *view['notEvaluated']])}.", "dim")


def _holding_gate(view: WhyView) -> Trap | None:
    """A scheduling gate is the cause only while a pod waits, and some node may suit that pod."""
    may_suit = view["nodes"] is None or view["matching"]
    if not (view["pendingPods"] and may_suit):
        return None
    return next((trap for trap in view["traps"] if trap.code == GATE_TRAP), None)


def _print_gate(view: WhyView) -> None:
    if gate := _holding_gate(view):
        heading("Held by a scheduling gate")
        say(gate.message, "red", 2)


def _print_traps(view: WhyView) -> None:
    gate = _holding_gate(view)
    print_warnings("Look out", [trap.message for trap in view["traps"] if trap is not gate])


def _print_room(room: RoomView) -> None:
    _print_groups("No room now", room["full"])
    if not room["free"] and (nodes := room["byPreemption"]):
        say(
            f"The pod would have room on {some(nodes)} if pods of a lower priority were evicted.",
            indent=2,
        )


def _print_scheduler(view: WhyView) -> None:
    if view["scheduler"]:
        heading("The scheduler says")
        say(view["scheduler"], indent=2)


def _print_groups(title: str, groups: Sequence[Stopped]) -> None:
    if groups:
        heading(title)
    for group in groups[:_MOST_REASONS]:
        say(group["reason"], indent=2)
        say(some(group["nodes"], 4), "dim", 4)
    if len(groups) > _MOST_REASONS:
        say(f"{len(groups) - _MOST_REASONS:,} more; -o json has all.", indent=2)


def print_unsuited(view: UnsuitedView) -> None:
    for index, cause in enumerate(view["causes"]):
        if not index or cause["code"] != view["causes"][index - 1]["code"]:
            heading(_TITLES[cause["code"]], first=not index)
        _print_cause(cause)
    faults = (one for cause in view["causes"] if cause["isFault"] for one in cause["workloads"])
    number = len({(one["namespace"], one["workload"]) for one in faults})
    weighed = count(view["workloads"], "workload")
    if view["nodes"] is not None:
        weighed += f" against {count(view['nodes'], 'node')}"
    result = f"{number:,} cannot get a node" if number else "no fault found"
    heading(f"Checked {weighed}: {result}.", first=not view["causes"])
    if others := view["otherPendingPods"]:
        say(
            f"Pending for another reason, such as a lack of room: {count(others, 'pod')}. "
            "`nodefacts why POD` gives the reason.",
            "dim",
        )


def _print_cause(cause: CauseView) -> None:
    say(cause["message"], "red" if cause["isFault"] else "", 2)
    workloads = cause["workloads"]
    shown = workloads[:_MOST_WORKLOADS] if is_narrow() else workloads
    rows = [
        (one["namespace"], one["workload"], f"{n:,} Pending" if (n := one["pendingPods"]) else "")
        for one in shown
    ]
    table((), rows, 4, whole=2)
    if len(shown) < len(workloads):
        say(f"{len(workloads) - len(shown):,} more; -o json has all.", indent=4)
