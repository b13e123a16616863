"""Carrying out what a step asks for, beside its patch."""

import logging
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from nodefacts_core.base.cache import Cache
from nodefacts_core.node.label_changes import LabelChange
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reconcile.effects import (
    Awaited,
    Counted,
    Effect,
    EventReason,
    ForJobs,
    Holds,
    LogLevel,
    LogLine,
    NodeEvent,
    RuleFailed,
    ValuesTaken,
)
from nodefacts_master.metrics import Metrics
from nodefacts_master.reconcile.broken_rules import BrokenRules, Warn
from nodefacts_master.reconcile.fleet import Fleet
from nodefacts_master.reconcile.readings import ClusterReadings

log = logging.getLogger(__name__)

# The same problem on a thousand nodes is logged for this many.
_EXAMPLES = 3


@dataclass
class Effects:
    fleet: Fleet
    readings: ClusterReadings
    broken_rules: BrokenRules
    metrics: Metrics
    warn: Warn
    ask_agent: Callable[[str], None]
    ask_for_pods: Callable[[str], None]
    follow_up: Callable[[str], None]
    values_taken: Callable[[Sequence[LabelChange]], None]
    _counts: Cache[int] = field(default_factory=lambda: Cache(2000))

    def carry_out(self, node: LabelledNode, effects: Iterable[Effect]) -> None:
        for effect in effects:
            match effect:
                case Holds():
                    self.fleet.brake.set_holds(node.name, effect.keys)
                case Counted():
                    self.fleet.brake.record(effect.key, node.name, time.monotonic())
                case Awaited():
                    self._request(node.name, effect)
                case ForJobs.ASK_THE_KUBELET:
                    self.ask_for_pods(node.name)
                case ForJobs.TELL:
                    self.follow_up(node.name)
                case ValuesTaken():
                    self.values_taken(effect.changes)
                case NodeEvent():
                    self._send(node, effect)
                case LogLine(level=LogLevel.PROBLEM):
                    self.log_problem(node.name, effect.text)
                case LogLine():
                    write = log.info if effect.level is LogLevel.INFO else log.warning
                    write("%s", effect.text)
                case RuleFailed():
                    self.broken_rules.mark(effect.rule, f"fails on node {node.name}: {effect.why}")

    def log_problem(self, name: str, text: str) -> None:
        # Problems are counted by the hour, so one that comes back another day is logged again.
        key = (text, int(time.time() // 3600))
        count = (self._counts.get(key) or 0) + 1
        self._counts.put(key, count, 1)
        if count == _EXAMPLES:
            text += " (not logged for further nodes; see `nodefacts status`)"
        if count <= _EXAMPLES:
            log.warning("node %s: %s", name, text)

    def _request(self, name: str, request: Awaited) -> None:
        match request:
            case Awaited.FRESH_REPORT:
                self.ask_agent(name)
            case Awaited.FRESH_RULES:
                self.readings.rules_wanted.set()
            case Awaited.COMPLETE_COUNT:
                self.readings.count_wanted.set()

    def _send(self, node: LabelledNode, event: NodeEvent) -> None:
        if event.reason is EventReason.EDIT_REVERTED:
            self.metrics.repairs.inc()
        about = {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}
        self.warn(about, event.reason.value, event.message, event.occasion)
