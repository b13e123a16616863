"""Telling people what went wrong on a node or in a rule: once, in the log and in Events."""

import logging
import time
from collections.abc import Callable, Iterable

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.base.once import Once
from nodefacts_core.base.text import printable, some
from nodefacts_core.gate.brake import describe
from nodefacts_core.health.verdicts import Health
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.labelers.nvidia.state import HEALTH
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind
from nodefacts_core.node.ownership import HELD, NFD, read_lists, read_risks
from nodefacts_core.planning.lint import lint
from nodefacts_core.planning.plan import Plan
from nodefacts_core.rules.engine import Verdict
from nodefacts_core.rules.model import Rule
from nodefacts_master.metrics import Metrics
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.faults import FaultLedger
from nodefacts_master.reconcile.hand_edits import HandEdits
from nodefacts_master.reconcile.node_status import NodeStatuses
from nodefacts_master.reconcile.planner import Draft
from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.kube.events import Events

log = logging.getLogger(__name__)

# The same problem on a thousand nodes is logged for this many.
_EXAMPLES = 3


class Recorder:
    def __init__(
        self, keeper: PolicyStore, events: Events, metrics: Metrics, may_write: Callable[[], bool]
    ) -> None:
        self._policy_store, self._events, self._metrics, self._may_write = (
            keeper,
            events,
            metrics,
            may_write,
        )
        self.status = NodeStatuses()
        self.hand_edits = HandEdits()
        self.faults = FaultLedger()
        # What is wrong with each rule, by its id.
        self.broken: dict[str, str] = {}
        self._dry_runs: dict[str, int] = {}
        self._said = Once(2000)
        self._counts: Cache[int] = Cache(2000)

    def forget(self, name: str) -> None:
        self.status.forget(name)
        self.faults.forget(name)
        self.hand_edits.take(name)
        self._dry_runs.pop(name, None)

    def planned(self, draft: Draft) -> None:
        name = draft.plan.node.name
        if draft.wanted.disowned:
            self._disown(draft)
        for problem in self.status.planned(draft):
            self._log(name, str(problem))
        for fault, occasion in self.faults.note(name, draft.wanted.health or Health()):
            if self._may_write():
                message = f"{fault} ({fault.check}, {fault.level}). Next: {fault.next_step}."
                self._events.warn(_about(draft.plan.node), "HardwareFault", message, occasion)
        for rule, outcome in draft.wanted.outcomes:
            if outcome.verdict is Verdict.FAILED:
                self.rule_broken(rule, f"fails on node {name}: {outcome.why}")

    def _disown(self, draft: Draft) -> None:
        node = draft.plan.node
        names = some([quoted(name) for _, name in draft.wanted.disowned])
        message = (
            f"the ownership lists named {names}, which nodefacts cannot have written. The entries "
            "are dropped and the keys stay; find out who edits this Node's annotations"
        )
        self.status.lasting[node.name] = Problem("ownership", message)
        if self._may_write():
            self._events.warn(_about(node), "OwnershipRefused", message, names)

    def written(self, plan: Plan, wanted: Desired | None = None) -> None:
        node = plan.node
        self.status.written(node.name)
        edited = self.hand_edits.take(node.name)
        if not plan:
            return
        if plan.changes:
            log.info("node %s: %s", node.name, _summary(plan))
        about = _about(node)
        if reverted := [key for key in sorted(edited) if plan.changes.get(key) is not None]:
            self._metrics.repairs.inc()
            names = ", ".join(f"{kind.noun} {name}" for kind, name in reverted)
            message = f"Put back {names}: nodefacts owns it. See `nodefacts explain {node.name}`."
            self._events.warn(about, "EditReverted", message, node.version)
        if held := plan.records.get(HELD):
            changes = "; ".join(
                describe(key, wanted) for key in sorted(read_risks({HELD: held}, HELD))
            )
            message = f"The brake holds {changes}. If that is intended, run `nodefacts approve`."
            self._events.warn(about, "ChangeHeld", message, node.version)
        if plan.changes.get((Kind.LABEL, HEALTH)) == "degraded":
            because = wanted.outputs[Kind.LABEL, HEALTH].because if wanted else "a GPU has a fault"
            message = f"{because}. See `nodefacts health {node.name}`."
            self._events.warn(about, "GPUDegraded", message, node.version)

    def would_write(self, draft: Draft) -> None:
        plan = draft.plan
        name = plan.node.name
        self.hand_edits.take(name)
        self.status.unwritten[name] = len(plan.changes)
        extra = _only_nfd_makes(draft)
        text = f"would have {_summary(plan)}" if plan.changes else "would have changed nothing"
        if extra:
            text += f"; NFD has {len(extra)} key(s) that we do not make ({_some(extra)})"
        if self._dry_runs.get(name) != hash(text):
            self._dry_runs[name] = hash(text)
            log.info("dry run: node %s: %s", name, text)

    def no_such_node(self, name: str) -> None:
        if self._said.is_new(name):
            log.warning(
                "an agent reports for node %s, which does not exist; it is labelled once it does",
                name,
            )

    def warn_once(self, text: str) -> None:
        if self._said.is_new(text):
            log.warning("%s", text)

    def write_failed(self, name: str, error: ApiError) -> None:
        if self.status.write_errors.get(name) != str(error):
            self.status.write_errors[name] = str(error)
            self._log(name, f"the patch failed and will be tried again: {error}")

    def review_rules(self) -> None:
        """Look over the rules after a change of policy."""
        store = self._policy_store
        groups = (rule for group in store.group_objects() for rule in group.rules)
        rules = (*store.config.custom_rules, *store.policy.rules, *groups)
        # A rule that still fails is marked again as the nodes are planned.
        self._metrics.broken_rules.clear()
        self.broken.clear()
        published = store.published_features()
        for rule in rules:
            if warnings := lint(rule, store.config, published):
                self.rule_broken(rule, "; ".join(warnings))

    def rule_broken(self, rule: Rule, message: str) -> None:
        namespace, _, name = rule.owner.rpartition("/")
        store, key = self._policy_store, (namespace, name)
        found = store.rules.items.get(key) or store.groups.items.get(key)
        if rule.id in self.broken or (found is None and rule.owner != "sources.custom"):
            return
        self.broken[rule.id] = message
        self._metrics.broken_rules.labels(printable(rule.owner), printable(rule.name)).set(1)
        if self._said.is_new((rule.id, rule.fingerprint)):
            log.warning("rule %s: %s", rule.id, message)
        if found and self._may_write():
            occasion = f"{rule.name} {rule.fingerprint.hex()}"
            self._events.warn(
                found.reference, "RuleBroken", f"Rule {rule.name}: {message}", occasion
            )

    def _log(self, name: str, text: str) -> None:
        # Counted by the hour, so a problem that comes back another day is logged again.
        key = (text, int(time.time() // 3600))
        count = (self._counts.get(key) or 0) + 1
        self._counts.put(key, count, 1)
        if count < _EXAMPLES:
            log.warning("node %s: %s", name, text)
        elif count == _EXAMPLES:
            log.warning(
                "node %s: %s (not logged for further nodes; see `nodefacts status`)", name, text
            )


def _only_nfd_makes(draft: Draft) -> list[str]:
    desired = draft.wanted
    # We could make a topology label that we leave alone because someone else has set it.
    topology = {(Kind.LABEL, name) for name in draft.policy.config.topology_keys}
    ours = desired.outputs.keys() | (topology & desired.refused.keys())
    return sorted(name for _, name in read_lists(desired.node.annotations, NFD).keys() - ours)


def _about(node: LabelledNode) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}


def _some(names: Iterable[str], most: int = 4) -> str:
    names = [unprefixed(name) for name in names]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _summary(plan: Plan) -> str:
    parts = []
    for verb, removing in (("set", False), ("removed", True)):
        keys = [key for (_, key), value in plan.changes.items() if (value is None) == removing]
        if keys:
            parts.append(f"{verb} {len(keys)} ({_some(keys)})")
    return " and ".join(parts)
