"""The brake: changes that evict workloads are held when too many nodes would get them at once.

A hold is recorded on the Node, so it outlives the master, and so is its approval.
"""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from nodefacts_core.catalog import source_of
from nodefacts_core.config.main import Config
from nodefacts_core.errors import Problem
from nodefacts_core.facts import Facts
from nodefacts_core.labelers.base import Label
from nodefacts_core.labelers.gpu_state import ON_PCI
from nodefacts_core.labelers.host import LABELERS
from nodefacts_core.node import Node
from nodefacts_core.outputs import BUILT_IN, LOCAL, TOPOLOGY, Key, Kind
from nodefacts_core.ownership import APPROVED, HELD, read_risks
from nodefacts_core.plan import Plan
from nodefacts_core.policy import CUSTOM_D, Policy
from nodefacts_core.syntax import FEATURE, prefixed
from nodefacts_core.wanted import Wanted


def risks_of(plan: Plan, wanted: Wanted, config: Config) -> set[Key]:
    """The protected labels that a plan removes, and the NoExecute taints that it adds."""
    risks = set()
    for key, value in plan.changes.items():
        kind, name = key
        if kind is Kind.LABEL and value is None:
            if any(fnmatchcase(name, prefixed(pattern)) for pattern in config.protected_labels):
                risks.add(key)
        elif kind is Kind.TAINT and value is not None and name.endswith(":NoExecute"):  # noqa: SIM102
            # Putting back a taint that someone removed by hand is not news.
            if key not in wanted.owned.keys and name not in plan.node.values(kind):
                risks.add(key)
    return risks


def awaiting_approval(node: Node) -> frozenset[Key]:
    return read_risks(node.annotations, HELD) - read_risks(node.annotations, APPROVED)


def describe(key: Key) -> str:
    return f"removing the label {key[1]}" if key[0] is Kind.LABEL else f"adding the taint {key[1]}"


def apply_hold(wanted: Wanted, held: Collection[Key], announce: Collection[Key]) -> None:
    """Leave the held changes out. Those to announce are recorded on the Node, for approval."""
    wanted.braked |= frozenset(announce)
    for key in held:
        if key[0] is Kind.LABEL:
            wanted.hold(key, "its removal is held by the brake")
            # The Operator's labels that we set would go for the same cause.
            wanted.operator_keys = None
        else:
            del wanted.outputs[key]
    for key in announce:
        message = f"{describe(key)} is held; if that is intended, run `nodefacts approve`"
        wanted.problems.append(Problem("brake", message))


def lost_to_policy(key: Key, wanted: Wanted, report: Facts, policy: Policy) -> bool:
    """Whether the policy, and not the machine, takes a label away.

    A master that starts with a new configuration has never seen the old one, so this goes by
    whether the facts would still give the label.
    """
    if key[0] is not Kind.LABEL:
        return False
    maker = wanted.owned.made_by(key)
    if key in wanted.refused:
        return True
    if maker == LOCAL or maker.startswith(CUSTOM_D):
        return ("local" if maker == LOCAL else "custom") not in policy.labelled
    if maker.startswith(TOPOLOGY):
        return key[1] not in policy.config.topology_keys
    if maker != BUILT_IN:
        return all(rule.id != maker for rule, _ in wanted.outcomes)
    for labeler in LABELERS:
        if key[1].startswith(FEATURE + labeler.prefix):
            if source_of(labeler.feature) not in policy.labelled:
                return True
            return any(isinstance(f, Label) and f.key == key[1] for f in labeler(report, Config()))
    return "gpu" not in policy.labelled


def _carrying(label: str, nodes: Mapping[str, Node]) -> set[str]:
    return {name for name, node in nodes.items() if label in node.labels}


@dataclass
class Brake:
    """Counts risky changes within a sliding window, for each key."""

    _passed: dict[Key, dict[str, float]] = field(default_factory=dict)
    # Includes nodes whose hold has not been written to them yet.
    _holding: dict[Key, set[str]] = field(default_factory=dict)

    def holding(self) -> Mapping[Key, Collection[str]]:
        return self._holding

    def set_holds(self, name: str, keys: Collection[Key]) -> None:
        for key in [key for key in self._holding if key not in keys]:
            self._holding[key].discard(name)
            if not self._holding[key]:
                del self._holding[key]
        for key in keys:
            self.hold(key, [name])

    def hold(self, key: Key, names: Iterable[str]) -> None:
        self._holding.setdefault(key, set()).update(names)

    def decide(
        self,
        key: Key,
        names: Collection[str],
        nodes: Mapping[str, Node],
        config: Config,
        now: float,
        policy_reach: Iterable[str] = (),
    ) -> bool:
        """Whether the change must be held on the named nodes. Otherwise it is counted as made.

        `policy_reach` names the nodes on which the policy is, or may turn out to be, the cause.
        """
        recent = {
            n: t for n, t in self._passed.get(key, {}).items() if now - t < config.brake_window
        }
        affected = {*recent, *names}
        reach = set(policy_reach)

        def too_many(exposed: set[str], hit: set[str]) -> bool:
            many = len(hit) > config.brake_share * len(exposed | hit)
            # In a pool of one node, every taint would need approval.
            everyone = exposed <= reach and (key[0] is Kind.LABEL or len(exposed) > 1)
            return everyone or (many and len(hit) >= config.brake_minimum)

        if key[0] is Kind.LABEL:
            hold = too_many(_carrying(key[1], nodes), affected)
        else:
            # A few GPU nodes among many others would never reach a share of the whole.
            gpus = _carrying(ON_PCI, nodes)
            hold = too_many(set(nodes), affected) or too_many(gpus, affected & gpus)
        hold |= key in self._holding
        if hold:
            self.hold(key, names)
        else:
            recent = dict.fromkeys(names, now) | recent
        self._passed[key] = recent
        return hold

    def was_passed(self, key: Key, name: str, config: Config, now: float) -> bool:
        passed_at = self._passed.get(key, {}).get(name)
        return passed_at is not None and now - passed_at < config.brake_window
