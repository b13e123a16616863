"""The master's counters."""

from nodefacts_runtime.serving.metrics import Registry


class Metrics(Registry):
    def __init__(self) -> None:
        super().__init__()
        self.patches = self.counter("node_patches", "Node patches that were accepted.")
        self.patch_failures = self.counter("node_patch_failures", "Node patches that failed.")
        self.repairs = self.counter("edits_reverted", "Hand edits that were put back.")
        self.events_dropped = self.counter("events_dropped", "Events that could not be recorded.")
        self.numa_writes = self.counter("numa_writes", "NodeResourceTopology objects written.")
        self.reports = self.counter("reports", "Reports accepted from agents.")
        self.report_bytes = self.counter("received_bytes", "Bytes of messages from agents.")
        self.refusals = self.counter("agents_refused", "Streams that were refused.", "reason")
        self.broken_rules = self._gauge(
            "rule_broken", "1 for a rule that fails or has a mistake.", "object", "rule"
        )
