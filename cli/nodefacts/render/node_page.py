"""One node on a page. What is wrong comes before what has been."""

from nodefacts.render.faults import print_episodes, print_incident
from nodefacts.render.health import print_faults, verdicts_of
from nodefacts.render.history import cause_of, row_of
from nodefacts.render.status import details_of, print_waiting, quarantine_of
from nodefacts.render.terminal import heading, print_warnings, say, styled, table
from nodefacts_core.base.text import count, some, written_duration
from nodefacts_core.fleet.outliers import what_it_has
from nodefacts_core.reports.node_page import NodePage
from nodefacts_core.reports.status import SAID_BY_THE_MASTER

_LAST_EPISODES, _LAST_CHANGES, _LAST_ERRORS, _KEYS_OF_A_CHANGE = 10, 6, 8, 3
_STYLES = {"fail": "red", "warn": "yellow", "ok": "green"}


def print_page(page: NodePage) -> None:
    node = page["node"]
    heading(f"{node['name']}: {verdicts_of(page['health'])}", first=True)
    table((), [(name, text) for name, text in _particulars(page).items() if text], 2, whole=1)
    _print_gpus(page)
    heading("Faults")
    print_faults(page["health"], in_full=True)
    for device, pods in page["podsAtFaults"].items():
        say(f"Pods that were using {device} at the time of its fault: {', '.join(pods)}", "bold", 2)
    for incident in page["ledger"]["incidents"]:
        print_incident(incident)
    _print_program_errors(page)
    print_warnings("Also", _others(page))
    print_waiting([node])
    _print_past(page)
    _print_changes(page)


def _particulars(page: NodePage) -> dict[str, str]:
    node, seconds = page["node"], page["node"]["secondsSinceHeard"]
    heard = "has never reported" if seconds is None else f"heard {written_duration(seconds)} ago"
    if "returnsWithin" in node:
        heard = f"will reconnect to the new leader within {written_duration(node['returnsWithin'])}"
    connection = "connected" if node["connected"] else "not connected"
    version = f", version {node['agentVersion']}" if node["agentVersion"] else ""
    return {
        "GPUs": f"{node['gpus']} x {node['model'] or '?'}" if node["gpus"] else "",
        "Driver": node["driver"],
        "Agent": "" if node["connected"] is None else f"{connection}, {heard}{version}",
        "Switches": " < ".join(page["position"]),
        "NVLink domain": page["nvlinkDomain"],
        "Taints": ", ".join(page["taints"]),
        "Quarantine": quarantine_of(node["quarantine"]) if "quarantine" in node else "",
    }


def _print_gpus(page: NodePage) -> None:
    if not page["gpus"]:
        return
    heading("GPUs")
    rows = [
        (
            gpu["index"] or "-",
            gpu["device"],
            gpu["serial"] or gpu["uuid"] or "-",
            styled(gpu["health"] or "-", _STYLES.get(gpu["health"], "")),
            some(gpu["pods"]) or ("?" if page["podsUnknown"] else "-"),
        )
        for gpu in page["gpus"]
    ]
    table(("GPU", "DEVICE", "SERIAL", "HEALTH", "PODS NOW"), rows, 2, whole=4)
    if why := page["podsUnknown"]:
        say(f"The pods are not known: {why}.", "dim", 2)


def _print_program_errors(page: NodePage) -> None:
    if errors := page["programErrors"][-_LAST_ERRORS:]:
        heading("Errors that programs have caused since the last boot (not hardware faults)")
        rows = [
            (one["device"], str(one["xid"]), f"{one['count']:,}", one["last"] or "?", one["text"])
            for one in errors
        ]
        table(("DEVICE", "XID", "TIMES", "LAST", "LINE"), rows, 2, whole=4)


def _others(page: NodePage) -> list[str]:
    """The node's problems include its faults, which are shown already."""
    node, faults = page["node"], [one["detail"] for one in page["health"]["faults"]]
    texts = [text for text in details_of(node) if not any(one in text for one in faults)]
    for finding in page.get("findings", ()):
        if finding.code not in SAID_BY_THE_MASTER:
            texts.append(f"check: {finding.message} [{finding.code}]. {finding.remedy}")
    for one in page.get("outliers", ()):
        texts.append(
            f"outliers: {one['trait']}: {what_it_has(one)} here, and {one['usual']} on its peers"
        )
    texts += (f"{command} was not run: {why}" for command, why in page.get("notRun", {}).items())
    return [*texts, *page["missing"]]


def _print_past(page: NodePage) -> None:
    episodes = page["ledger"]["faults"]
    if not episodes:
        return
    shown = episodes[-_LAST_EPISODES:]
    heading(
        "In the ledger"
        if shown == episodes
        else f"The last {len(shown)} of {len(episodes)} faults in the ledger"
    )
    print_episodes(shown, 2)
    open_ones = (one for one in reversed(episodes) if one["failure"] and not one["closedAt"])
    if card := next((one["uuid"] for one in open_ones), None):
        say(f"For the vendor: nodefacts faults --serial {card} -o markdown", indent=2)


def _print_changes(page: NodePage) -> None:
    if not page["history"]:
        return
    heading("Last changes")
    for entry in page["history"][-_LAST_CHANGES:]:
        say(f"{entry['time']}  {cause_of(entry)}", indent=2)
        table((), map(row_of, entry["changes"][:_KEYS_OF_A_CHANGE]), 4, whole=1)
        if entry["changes"] and (
            more := len(entry["changes"][_KEYS_OF_A_CHANGE:]) + entry["unlisted"]
        ):
            say(f"and {count(more, 'change')} more", indent=4)
