"""Telling people of a rule that fails or has a mistake: once, in the log and in an Event."""

import logging
from collections.abc import Callable, Mapping

from nodefacts_core.base.once import Once
from nodefacts_core.base.text import printable
from nodefacts_core.reports.lint import lint
from nodefacts_core.rules.model import Rule
from nodefacts_master.metrics import Metrics
from nodefacts_master.policy.store import PolicyStore

log = logging.getLogger(__name__)

# Sends an Event if this master may write. It takes the object, a reason, a message and an occasion.
Warn = Callable[[Mapping[str, str], str, str, str], None]


class BrokenRules:
    def __init__(self, policy_store: PolicyStore, metrics: Metrics, warn: Warn) -> None:
        self._policy_store, self._metrics, self._warn = policy_store, metrics, warn
        # What is wrong with each rule, by its id.
        self.messages: dict[str, str] = {}
        self._said = Once(2000)

    def refresh(self) -> None:
        """Look over the rules after a change of policy."""
        store = self._policy_store
        groups = (rule for group in store.group_objects() for rule in group.rules)
        # A rule that still fails is marked again as the nodes are planned.
        self._metrics.broken_rules.clear()
        self.messages.clear()
        published = store.published_features()
        for rule in (*store.config.custom_rules, *store.policy.rules, *groups):
            if warnings := lint(rule, store.config, published):
                self.mark(rule, "; ".join(warnings))

    def mark(self, rule: Rule, message: str) -> None:
        namespace, _, name = rule.owner.rpartition("/")
        store, key = self._policy_store, (namespace, name)
        found = store.rules.items.get(key) or store.groups.items.get(key)
        if rule.id in self.messages or (found is None and rule.owner != "sources.custom"):
            return
        self.messages[rule.id] = message
        self._metrics.broken_rules.labels(printable(rule.owner), printable(rule.name)).set(1)
        if self._said.is_new((rule.id, rule.fingerprint)):
            log.warning("rule %s: %s", rule.id, message)
        if found:
            occasion = f"{rule.name} {rule.fingerprint.hex()}"
            self._warn(found.reference, "RuleBroken", f"Rule {rule.name}: {message}", occasion)
