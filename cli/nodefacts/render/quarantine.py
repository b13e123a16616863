"""What `quarantine` has done to each node."""

from nodefacts.render.terminal import say, table
from nodefacts_core.reports.quarantine import Outcome, QuarantineLine, QuarantineView


def print_quarantined(view: QuarantineView) -> None:
    for node in view["nodes"]:
        _print_node(node, "would be" if view["dryRun"] else "is")
    table((), list(view["failed"].items()), whole=1)


def _print_node(node: QuarantineLine, verb: str) -> None:
    name = node["name"]
    match node["outcome"]:
        case Outcome.HELD:
            say(f"{name} {verb} in quarantine. New pods stay off it, and running ones stay on.")
            if earlier := node["earlierReason"]:
                say(
                    "The node was already in quarantine. Your reason replaces the earlier one: "
                    f"{earlier}",
                    indent=2,
                )
        case Outcome.NOT_HELD:
            say(f"{name} is not in quarantine.")
        case Outcome.RELEASED:
            say(f"{name} {verb} released.")
            for fault in node["unverified"]:
                say(
                    f"This fault cannot be verified until the node's driver is up: {fault}",
                    indent=2,
                )
        case Outcome.REFUSED:
            say(f"{name} stays in quarantine, since a check fails:", "red")
            for fault in node["failures"]:
                say(fault, indent=2)
            say(
                f"`nodefacts status {name}` says how each fault clears. After a repair that "
                f"nodefacts cannot see, run `nodefacts accept {name} --fault CHECK`.",
                indent=2,
            )
