"""Telling people what went wrong on a node or in a rule: once, in the log and in Events."""

import logging
import time
from collections.abc import Callable, Iterable

from nodefacts_core.base.cache import Cache
from nodefacts_core.base.errors import Problem, quoted
from nodefacts_core.base.text import printable, some
from nodefacts_core.gate.brake import describe
from nodefacts_core.kube.syntax import unprefixed
from nodefacts_core.labelers.nvidia.state import HEALTH
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import HELD, NFD, OURS, read_lists, read_risks
from nodefacts_core.planning.lint import lint
from nodefacts_core.planning.plan import Plan
from nodefacts_core.rules.engine import Verdict
from nodefacts_core.rules.model import Rule
from nodefacts_master.metrics import Metrics
from nodefacts_master.policy.store import PolicyStore
from nodefacts_master.reconcile.planner import Draft
from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.kube.events import Events

log = logging.getLogger(__name__)

# The same problem on a thousand nodes is logged for this many.
_EXAMPLES = 3
_MAX_PROBLEMS = 50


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
        self.problems: dict[str, tuple[Problem, ...]] = {}
        self.write_errors: dict[str, str] = {}
        self._edited: dict[str, set[OutputKey]] = {}
        self.contested: dict[str, list[str]] = {}
        # In a dry run: how many changes a real one would make.
        self.unwritten: dict[str, int] = {}
        self._dry_runs: dict[str, int] = {}
        # Problems that the next patch mends, and that a person should still get to see.
        self._lasting: dict[str, tuple[Problem, ...]] = {}
        self._counts: Cache[int] = Cache(2000)
        # What is wrong with each rule, by its id.
        self.broken: dict[str, str] = {}

    def forget(self, name: str) -> None:
        for known in (
            self.problems,
            self.write_errors,
            self.contested,
            self.unwritten,
            self._edited,
            self._dry_runs,
            self._lasting,
        ):
            known.pop(name, None)

    def edited(self, before: LabelledNode, after: LabelledNode) -> None:
        """Note which of our keys someone else has changed."""
        owned = read_lists(before.annotations, OURS)
        values = {kind: (before.values(kind), after.values(kind)) for kind in Kind}
        if keys := {k for k in owned if values[k[0]][0].get(k[1]) != values[k[0]][1].get(k[1])}:
            self._edited.setdefault(after.name, set()).update(keys)

    def was_edited(self, name: str) -> bool:
        return name in self._edited

    def planned(self, draft: Draft) -> None:
        name = draft.plan.node.name
        if draft.wanted.disowned:
            self._disown(draft)
        found = (*self._lasting.get(name, ()), *draft.plan.contested, *draft.wanted.problems)
        problems = tuple(dict.fromkeys(found))[:_MAX_PROBLEMS]
        for problem in problems:
            if problem not in self.problems.get(name, ()):
                self._log(name, str(problem))
        self.contested.pop(name, None)
        if draft.plan.contested:
            self.contested[name] = [problem.subject for problem in draft.plan.contested]
        self.problems.pop(name, None)
        if problems:
            self.problems[name] = problems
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
        self._lasting[node.name] = (Problem("ownership", message),)
        if self._may_write():
            self._events.warn(_about(node), "OwnershipRefused", message, names)

    def written(self, plan: Plan, wanted: Desired | None = None) -> None:
        node = plan.node
        self.write_errors.pop(node.name, None)
        self.unwritten.pop(node.name, None)
        edited = self._edited.pop(node.name, set())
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
            faults = (p.message for p in self.problems.get(node.name, ()) if p.subject == "gpu")
            self._events.warn(about, "GPUDegraded", next(faults, "a GPU is missing"), node.version)

    def would_write(self, draft: Draft) -> None:
        plan = draft.plan
        name = plan.node.name
        self._edited.pop(name, None)
        self.unwritten[name] = len(plan.changes)
        theirs = read_lists(plan.node.annotations, NFD)
        # A topology label that is not ours is left alone, although we could make it.
        made = {
            *draft.wanted.outputs,
            *(
                (Kind.LABEL, k)
                for k in draft.policy.config.topology_keys
                if (Kind.LABEL, k) in draft.wanted.refused
            ),
        }
        extra = sorted(key for kind, key in theirs if (kind, key) not in made)
        text = f"would have {_summary(plan)}" if plan.changes else "would have changed nothing"
        if extra:
            text += f"; NFD has {len(extra)} key(s) that we do not make ({_some(extra)})"
        if self._dry_runs.get(name) != hash(text):
            self._dry_runs[name] = hash(text)
            log.info("dry run: node %s: %s", name, text)

    def no_such_node(self, name: str) -> None:
        if self._counts.get(name) is None:
            self._counts.put(name, 1, 1)
            log.warning(
                "an agent reports for node %s, which does not exist; it is labelled once it does",
                name,
            )

    def write_failed(self, name: str, error: ApiError) -> None:
        if self.write_errors.get(name) != str(error):
            self.write_errors[name] = str(error)
            self._log(name, f"the patch failed and will be tried again: {error}")

    def review_rules(self) -> None:
        """Look over the rules after a change of policy."""
        keeper = self._policy_store
        groups = (rule for group in keeper.groups.items.values() for rule in group.rules)
        rules = (*keeper.config.custom_rules, *keeper.policy.rules, *groups)
        # A rule that still fails is marked again as the nodes are planned.
        self._metrics.broken_rules.clear()
        self.broken.clear()
        published = keeper.published_features()
        for rule in rules:
            if warnings := lint(rule, keeper.config, published):
                self.rule_broken(rule, "; ".join(warnings))

    def rule_broken(self, rule: Rule, message: str) -> None:
        namespace, _, name = rule.owner.rpartition("/")
        objects = self._policy_store.groups if namespace else self._policy_store.rules
        found = objects.items.get((namespace, name))
        if rule.id in self.broken or (found is None and rule.owner != "sources.custom"):
            return
        self.broken[rule.id] = message
        self._metrics.broken_rules.labels(printable(rule.owner), printable(rule.name)).set(1)
        if self._counts.get(said := (rule.id, rule.fingerprint)) is None:
            self._counts.put(said, 1, 1)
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
        if count <= _EXAMPLES:
            more = " (not logged for further nodes; see `nodefacts status`)" * (count == _EXAMPLES)
            log.warning("node %s: %s%s", name, text, more)


def _about(node: LabelledNode) -> dict[str, str]:
    return {"apiVersion": "v1", "kind": "Node", "name": node.name, "uid": node.uid}


def _some(names: Iterable[str], most: int = 4) -> str:
    names = [unprefixed(name) for name in names]
    return ", ".join(names[:most]) + (", ..." if len(names) > most else "")


def _summary(plan: Plan) -> str:
    parts = []
    for verb, removing in (("set", False), ("removed", True)):
        keys = [key for (_, key), value in plan.changes.items() if (value is None) == removing]
        parts += [f"{verb} {len(keys)} ({_some(keys)})"] if keys else []
    return " and ".join(parts)
