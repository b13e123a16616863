"""The gauges of a master's own state."""

from nodefacts_master.master import Master
from nodefacts_master.reconcile.gauges import FleetGauges


def add_gauges(master: Master) -> None:
    gauge = master.metrics.reading
    gauge("leader", "1 on the replica that writes.", lambda: master.leading)
    gauge("agents_connected", "Open streams.", lambda: len(master.streams))
    gauge(
        "master_faults",
        "Missing permissions, failing watches and the like. /readyz names them.",
        lambda: len(master.faults()),
    )
    gauge(
        "agents_waiting",
        "Agents that have dialled, and wait to have their tokens checked.",
        lambda: len(master.streams.admission),
    )
    gauge("sections", "Distinct sections in memory.", lambda: master.fact_store.section_count)
    gauge("queue_length", "Nodes waiting to be planned or patched.", lambda: len(master.queue))
    gauge(
        "config_error",
        "1 while an edit of the configuration is refused.",
        lambda: bool(master.policy_store.errors),
    )
    gauge(
        "ledger_error",
        "1 while faults cannot be written to the ledger. `nodefacts status` says why.",
        lambda: master.leading and not master.dry_run and bool(master.ledger.problem),
    )
    gauge(
        "numa_errors",
        "Nodes whose NodeResourceTopology cannot be kept current. `nodefacts status` says why.",
        lambda: master.numa.problem_count() if master.numa else 0,
    )
    master.metrics.before_scrape.append(
        FleetGauges(master.metrics, master.fleet, lambda: master.leading).take_census
    )
