"""A leader in memory: the master's own `step` and `written`, on Nodes that no API server holds."""

import math

from nodefacts_core.facts.report import Report
from nodefacts_core.gate.brake import Brake
from nodefacts_core.node.protection import Protection
from nodefacts_core.reconcile.cluster import ClusterView
from nodefacts_core.reconcile.effects import Counted, Holds
from nodefacts_core.reconcile.state import UNHEARD
from nodefacts_core.reconcile.step import step, written
from nodefacts_core.rules.engine import Engine
from tests.support.planning import applied

UNIX_TIME = 1_700_000_000


class Leader:
    """It lasts for one term, so a restart is a new one. `nodes` is changed in place."""

    def __init__(self, nodes, now=0, engine=None, daemon_sets=None):
        self.nodes, self.states, self.brake = nodes, {}, Brake()
        self.engine, self.daemon_sets = engine or Engine(render=None), daemon_sets or {}
        # Each process has a steady clock with a start of its own.
        self._booted = now - 1000
        for node in nodes.values():
            self.brake.recall(node, now - self._booted, UNIX_TIME + now)

    def report(self, name, facts, now):
        report = Report(facts, (), now - self._booted, now - self._booted, "1.0")
        self.states[name] = self.states.get(name, UNHEARD).reported(report)

    def view(self, policy, now, **changes):
        return ClusterView(
            now=now - self._booted,
            cluster_time=UNIX_TIME + now,
            policy=policy,
            protection=Protection(policy.config.protected_labels, self.daemon_sets),
            engine=self.engine,
            brake=self.brake,
            states=self.states,
            nodes=lambda: self.nodes,
            is_count_complete=True,
            rules_listed_at=math.inf,
        )._replace(**changes)

    def reconcile(self, name, policy, now, **changes):
        """Take the node's step and write its plan. Returns the step, with all its effects."""
        view = self.view(policy, now, **changes)
        taken = step(self.states[name], self.nodes[name], view)
        self.states[name] = taken.state
        for effect in taken.effects:
            if isinstance(effect, Holds):
                self.brake.set_holds(name, effect.keys)
            elif isinstance(effect, Counted):
                self.brake.record(effect.key, name, view.now)
        if taken.plan is None:
            return taken
        self.nodes[name] = applied(taken.plan)
        self.states[name], later = written(taken.state, taken, view.now)
        return taken._replace(effects=[*taken.effects, *later])
