"""Why no node could hold a pod even if it were empty, and what to ask for instead."""

from collections.abc import Iterator

from nodefacts_core.base.errors import nearest
from nodefacts_core.base.text import count, some
from nodefacts_core.kube.admission import with_tolerations
from nodefacts_core.kube.constraints import lasting_taints
from nodefacts_core.kube.objects import PodSpec, SelectorExpression, Toleration
from nodefacts_core.kube.quantities import written_amount
from nodefacts_core.kube.resources import requests_of
from nodefacts_core.placement.slots import has_accelerator
from nodefacts_core.waiting.label_traps import Trap
from nodefacts_core.waiting.matcher import Match, Matcher, NodeSet

_CODE = "resource-not-offered"


def resource_traps(spec: PodSpec, match: Match, matcher: Matcher) -> Iterator[Trap]:
    if match.suiting or not match.allowed:
        return
    if taints := taints_in_the_way(spec, match, matcher):
        yield Trap("not-tolerated", taints)
        return
    requests = {n: one for n, one in requests_of(spec).items() if n not in matcher.unweighed}
    lacking = [n for n, one in requests.items() if not match.allowed & matcher.offering(n, one)]
    for name in sorted(lacking, key=lambda name: ("/" not in name, name)):
        if match.allowed & matcher.offering(name):
            text = _too_much(name, requests[name], match, matcher)
        else:
            text = _not_offered(name, match, matcher)
        yield Trap(_CODE, text + _kept_off(matcher.offering(name, requests[name]), match))
    if not lacking:
        short = [n for n, one in requests.items() if match.allowed & ~matcher.offering(n, one)]
        asked = " and ".join(f"{written_amount(name, requests[name])} {name}" for name in short)
        yield Trap(_CODE, f"No {_which(match, matcher)} has both {asked}. Ask for less of one.")


def taints_in_the_way(spec: PodSpec, match: Match, matcher: Matcher) -> str:
    """Says which taints keep a pod off the nodes that could hold it, if any do."""
    tolerant = with_tolerations(spec, [Toleration(operator="Exists")])
    large_enough = matcher.match(tolerant).suiting
    if not (reasons := _obstacles(large_enough, match)):
        return ""
    text = f"The nodes that could hold the pod are stopped by {some(reasons)}."
    lasting = (lasting_taints(node) for node in matcher.members(large_enough))
    return f"{text} If the pod should run on them, add a toleration." if any(lasting) else text


def _which(match: Match, matcher: Matcher) -> str:
    return "node" if match.allowed == matcher.all else "node that the pod may use"


def _too_much(name: str, amount: int, match: Match, matcher: Matcher) -> str:
    most = matcher.most_of(name, match.allowed)
    which = "node that the pod may use" if matcher.offering(name, most + 1) else "node"
    return (
        f"The pod asks for {written_amount(name, amount)} {name}, and the largest {which} has "
        f"{written_amount(name, most)}. A pod runs on one node, so ask for less, or use more pods."
    )


def _not_offered(name: str, match: Match, matcher: Matcher) -> str:
    text = f"No {_which(match, matcher)} offers {name}."
    within_reach = [one for one in matcher.resources if match.allowed & matcher.offering(one)]
    if meant := _misspelt(name, matcher):
        return f"{text} Did you mean {meant}?"
    vendor = name.partition("/")[0]
    kin = [one for one in within_reach if one.startswith(f"{vendor}/")]
    if not kin and has_accelerator([name]) and not _with_hardware(name, match.allowed, matcher):
        kin = [one for one in within_reach if has_accelerator([one])]
    if kin:
        offers = [f"{one} ({_count(match.allowed & matcher.offering(one))})" for one in kin]
        return f"{text} The nodes offer {some(offers, 6)}. Ask for that instead."
    if idle := _with_hardware(name, match.allowed, matcher):
        return (
            f"{text} The labels of {some(idle)} show that hardware. Check that its device plugin "
            "is running there."
        )
    if "/" in name and not matcher.offering(name):
        return f"{text} Check the resource's name, and that its device plugin is running."
    return text


def _misspelt(name: str, matcher: Matcher) -> str | None:
    """A name that the cluster knows is no slip. Nor is another digit, as in a MIG profile."""
    if name in matcher.listed_resources or matcher.tally(f"{name}.count"):
        return None
    alike = [one for one in matcher.resources if _digits(one) == _digits(name)]
    if name.endswith(".shared") or f"{name}.shared" in alike:
        return None
    without_vendor = (one for one in alike if one.partition("/")[2] == name.lower())
    return nearest(name, alike, cutoff=0.82) or next(without_vendor, None)


def _digits(name: str) -> list[str]:
    return list(filter(str.isdigit, name))


def _with_hardware(name: str, among: NodeSet, matcher: Matcher) -> list[str]:
    is_counted = SelectorExpression(key=f"{name}.count", operator="Exists")
    return matcher.names(among & matcher.meeting(is_counted))


def _kept_off(large_enough: NodeSet, match: Match) -> str:
    reasons = _obstacles(large_enough, match)
    return f" The nodes that have enough are stopped by {some(reasons)}." if reasons else ""


def _obstacles(among: NodeSet, match: Match) -> list[str]:
    stopped = match.stopped.items()
    return [f"{why} ({_count(nodes & among)})" for why, nodes in stopped if nodes & among]


def _count(nodes: NodeSet) -> str:
    return count(nodes.bit_count(), "node")
