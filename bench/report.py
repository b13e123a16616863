"""The figures, set against their targets."""

from collections.abc import Callable, Iterator, Mapping

from bench.ours import Figures
from nodefacts.render.terminal import heading, table
from nodefacts_core.config.cluster import Config

Results = Mapping[str, Figures]

_MASTERS = {
    "rss": "Master RSS, MB",
    "cold": "Cold start to all labelled, s",
    "cold cpu": "  the master's CPU for it, s",
    "relabel": "One rule changed, s",
    "relabel cpu": "  the master's CPU for it, s",
    "relabel api cpu": "  the API server's CPU for it, s",
    "rest cpu": "The master's CPU at rest, millicores",
    "cold requests": "Node requests in the cold start",
    "relabel requests": "Node requests for one rule change",
}
_AGENTS = {"agent": "Agent", "gpu agent": "GPU agent", "worker": "nfd-worker", "gfd": "GFD"}
_AGENTS |= {"today": "GPU agent with ports", "released": "The last release's"}
_HANDOVERS = {
    **{
        f"xid, {scene}{whose}": title
        for scene, when in {
            "SIGTERM": "after SIGTERM",
            "SIGKILL": "after SIGKILL",
            "SIGTERM, burst": "after SIGTERM, with 20 faults a second",
            "SIGKILL, burst": "after SIGKILL, with 20 faults a second",
            "cold start": "in a cold start",
            "relabel": "in a relabel",
        }.items()
        for whose, title in {
            "": f"Xid to label {when}, p99, s",
            ", real": "  the slowest of the real agents, s",
        }.items()
    },
    "repair, SIGTERM": "Hand edit to repair after SIGTERM, p99, s",
    "repair, SIGKILL": "Hand edit to repair after SIGKILL, p99, s",
    "all back, SIGTERM": "SIGTERM to every agent reconnected, s",
    "all back, SIGKILL": "SIGKILL to every agent reconnected, s",
    "turned unknown": "Nodes whose ok turned unknown",
}
_OTHERS = {
    "floor": "One bare patch for each Node, s",
    "storm": "Every node fails at once: to the last label, s",
    "storm apart": "  the same where no two lines are alike, s",
    "xid at rest": "Xid line to label at rest, median, ms",
    "detector": "node-problem-detector's line to condition, median, ms",
    "last label, ledger": "Every node fails: to the last label, s",
    "last label, none": "  the same without the ledger, s",
    "last label, spread": "  its spread between runs, s",
    "ledger lag": "  from there to the last object, s",
    "full ledger rss": "The master's growth for 8,000 more episodes, MB",
    "faults of a node": "faults NODE over 10,000 episodes, s",
    "status": "status beside them, s",
    "status of a node": "status NODE beside them, s",
    "last label to objects": "A cold start's last label to its last NodeResourceTopology, s",
    "pod to object": "A pod's start, as its agent reports it, to its object, p99, ms",
    "numa agent rss": "GPU agent RSS with --numa, MB",
    "relabel, telling": "One rule changed, at 5,000 nodes and 20,000 pods, s",
    "relabel, silent": "  the same where the master may not list workloads, s",
    "last label to Events": "A rollout's last label to its last Stranded Event, s",
    "busy rss": "The master's RSS after it, MB",
    "why of one": "why of one workload in that cluster, s",
    "check, busy": "check of it, s",
    "status, busy": "status NODE in it, s",
    "inventory models": "inventory models of it, s",
    **{f"{key} rss": f"{name} RSS, MB" for key, name in _AGENTS.items()},
    **{f"{key} cpu": f"{name} idle CPU, ms a minute" for key, name in _AGENTS.items()},
}


def print_results(results: Results, nodes: int) -> None:
    sides = [side for side, figures in results.items() if "cold" in figures]
    if sides:
        heading("Masters. Each wrote exactly the labels that the facts and rules give.")
        table(
            ("", *sides),
            [
                (title, *(_number(results[s][key]) if key in results[s] else "" for s in sides))
                for key, title in _MASTERS.items()
            ],
        )
    _side_by_side("Handovers", results, "handover, ", _HANDOVERS.get)
    _side_by_side("Commands, s", results, "commands, ", lambda key: _after("command: ", key))
    title = "The slowest Xid to label during each, s"
    _side_by_side(title, results, "commands, ", lambda key: _after("xid during: ", key))
    heading("Other figures")
    measured = (pair for figures in results.values() for pair in figures.items())
    others = ((name, value) for name, value in measured if name not in _MASTERS)
    table((), [(_OTHERS[name], _number(value)) for name, value in others if name in _OTHERS])
    heading("Targets")
    rows = [
        (title, _number(value), f"<= {limit:g}", "met" if value <= limit else "MISSED")
        for title, value, limit in _targets(results, nodes)
    ]
    table(("MEASURE", "RESULT", "TARGET", ""), rows)


def _side_by_side(
    title: str, results: Results, prefix: str, row_of: Callable[[str], str | None]
) -> None:
    """Prints a column for each size of one part, and a row for each figure that gets a title."""
    sizes = {size: figures for name, figures in results.items() if (size := _after(prefix, name))}
    rows = {key: row for figures in sizes.values() for key in figures if (row := row_of(key))}
    if rows:
        heading(title)
        table(
            ("NODES", *sizes),
            [
                (row, *(_number(one[key]) if key in one else "" for one in sizes.values()))
                for key, row in rows.items()
            ],
        )


def _after(prefix: str, text: str) -> str | None:
    return text.removeprefix(prefix) if text.startswith(prefix) else None


def _handover_targets(results: Results) -> Iterator[tuple[str, float, float]]:
    limits = {
        "xid, SIGTERM": 2,
        "xid, SIGKILL": Config().lease_duration + 2,
        "xid, cold start": 5,
        "xid, relabel": 0.25,
        "repair, SIGTERM": 5,
        "turned unknown": 0,
    }
    for name, figures in results.items():
        if size := _after("handover, ", name):
            for key, limit in limits.items():
                yield f"At {size}: {_HANDOVERS[key]}", figures[key], limit
        if racks := figures.get("xid in a handover of racks"):
            yield "Xid to label after SIGTERM, in racks with rails, at worst, s", racks, 2
            during = (value for key, value in figures.items() if key.startswith("xid during: "))
            yield "Xid to label during any command, at worst, s", max(during), 2


def _targets(results: Results, nodes: int) -> Iterator[tuple[str, float, float]]:
    ours, agents = results.get("ours", {}), results.get("agents", {})
    for key, limits in {"rss": (0.13, 0.5), "cold": (0.2, 0.75), "relabel": (0.25, 0.8)}.items():
        name = _MASTERS[key].partition(",")[0]
        for side, limit in zip(("default NFD", "tuned NFD"), limits, strict=True):
            if ours and side in results:
                yield f"{name} / {side}", ours[key] / results[side][key], limit
    if ours and (with_workers := results.get("with workers")):
        yield "Cold start / tuned NFD with its workers", ours["cold"] / with_workers["cold"], 0.5
    yield from _handover_targets(results)
    if large := results.get("ours, 10000"):
        yield from _at_scale(large, ours, nodes)
    if ours:
        yield "One rule changed / bare patches", ours["relabel / floor"], 1.1
        yield "Every node fails: the last label / bare patches", ours["storm / floor"], 1.5
        yield (
            "Node requests for each changed node",
            max(ours["cold requests"], ours["relabel requests"]) / nodes,
            1,
        )
        yield (
            "Node requests at rest and in a failover",
            ours["rest requests"] + ours["failover requests"],
            0,
        )
        yield "Hand edit to repair, p99, ms", ours["repair"], 250
        yield "The same during a relabel", ours["repair in relabel"], 250
        yield "features.d change to label, p99, ms", ours["features.d"], 250
        yield "Kill to every agent reconnected, s", ours["failover"], 30
    for key, title in (("rss", "RSS"), ("cpu", "idle CPU")) if agents else ():
        share = agents[f"today {key}"] / agents[f"released {key}"]
        yield f"GPU agent {title} / the last release's", share, 1.1
    if "worker rss" in agents:
        for key, title, limit, gpu_limit in (
            ("rss", "RSS", 1.1, 0.5),
            ("cpu", "idle CPU", 0.4, 0.2),
        ):
            worker, gfd = agents[f"worker {key}"], agents[f"gfd {key}"]
            yield f"Agent {title} / worker", agents[f"agent {key}"] / worker, limit
            yield (
                f"GPU agent {title} / worker and GFD",
                agents[f"gpu agent {key}"] / (worker + gfd),
                gpu_limit,
            )
    yield from _other_targets(results)


def _at_scale(large: Figures, small: Figures, nodes: int) -> Iterator[tuple[str, float, float]]:
    for key in ("rss", "cold cpu", "relabel cpu") if small else ():
        yield f"{key} for each node, 10,000 / {nodes:,}", large[key] / small[key] * nodes / 1e4, 1.2
    requests = max(large["cold requests"], large["relabel requests"])
    yield "At 10,000: requests for each changed node", requests / 1e4, 1
    yield "At 10,000: Leases lost", large["leases lost"], 0
    yield "At 10,000: requests at rest", large["rest requests"], 0


def _other_targets(results: Results) -> Iterator[tuple[str, float, float]]:
    if commands := results.get("commands"):
        yield "CPU of check on 5,000 Nodes / the release", commands["check"], 0.4
        yield "CPU of why on 5,000 Nodes / the release", commands["why"], 0.3
        yield "CPU of the first make demo / the release", commands["demo"], 0.25
        yield "A bug report of 100 MB judged, s", commands["report"], 10
        yield "The image's packages / the release", commands["image"], 0.55
    if health := results.get("health"):
        yield "Xid line to label, p99, ms", health["xid"], 250
        if "detector" in health:
            share = health["xid at rest"] / health["detector"]
            yield "Xid to label at rest / node-problem-detector", share, 0.1
        yield "Agent RSS over the release's, MB", health["health rss"], 2
        yield "Node requests for 800,000 Xids", health["flood requests"], 1
        yield "Agent's growth over them, MB", health["flood rss"], 0.5
        yield "Node requests of a healthy node", health["healthy requests"], 0
        yield "Record of 8 GPUs and 8 ports, bytes", health["record"], 2048
    if on_call := results.get("on call"):
        for label in ("median label", "last label"):
            # The twentieth is for noise, which is larger than that between any two runs.
            ratio = on_call[f"{label}, ledger"] / on_call[f"{label}, none"]
            yield f"Every node fails: the {label} with the ledger / without", ratio, 1.05
        yield "faults over 10,000 episodes, s", on_call["faults"], 3
        yield "The same as JSON, s", on_call["faults json"], 3
        yield "Objects, series and writes of a healthy fleet", on_call["healthy traces"], 0
    if numa := results.get("numa"):
        yield "NodeResourceTopology writes while no pod starts", numa["numa writes at rest"], 0
        yield "Xid to label with ten pod starts a second, p99, ms", numa["xid, pods starting"], 250
    if fleet := results.get("fleet"):
        yield "inventory gpus on 5,000 nodes, s", fleet["inventory"], 3
        yield "outliers on 5,000 nodes, s", fleet["outliers"], 3
        yield "Repair meanwhile, p99, ms", fleet["repair in query"], 250
        yield "Master RSS, 5,000 nodes, MB", fleet["fleet rss"], 700
        yield "Master RSS after them / before", fleet["query growth"], 1.1
    if delivery := results.get("delivery"):
        yield "outliers --expect on 5,000 nodes with rails, s", delivery["outliers --expect"], 3
        yield "outliers on them, s", delivery["outliers of racks"], 3
        yield "report of them, s", delivery["report"], 5
        yield "report --expect, s", delivery["report --expect"], 5
        yield "Its page, MB", delivery["page"], 5
        yield "Repair meanwhile, p99, ms", delivery["repair in report"], 250
        yield "Master RSS after them / before", delivery["report growth"], 1.1
    if waiting := results.get("waiting"):
        yield "why -A at 5,000 nodes and 20,000 pods, s", waiting["why -A"], 5
        yield "Lists of workloads for one rule change", waiting["lists in a relabel"], 2
        yield "Lists of workloads in a rollout, node by node", waiting["lists in a rollout"], 6
        ratio = waiting["relabel, telling"] / waiting["relabel, silent"]
        yield "One rule changed, with those lists / without", ratio, 1.05
    if "placement" in results:
        yield "1,024 pods planned on 5,000 nodes, s", results["placement"]["placement"], 0.2
        yield "A dump of 10,000 hosts with 8 rails read, s", results["placement"]["dump"], 5


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
