"""Which revision of its inputs each value on a Node dates from, as far as this master has seen.

Most values date from the node's last step. One that was held, or whose facts were unknown, is
older: judged against the last step, an edit of the policy since then would pass for facts.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from nodefacts_core.node.outputs import BUILT_IN, OutputKey, Producer, label_key, rule_producer
from nodefacts_core.planning.desired import Desired
from nodefacts_core.planning.policy import Policy
from nodefacts_core.planning.producers.rules import is_undecided


class Revision(NamedTuple):
    # None if the value dates from before this master's time.
    policy: Policy | None = None
    # The feature `local.origin`: the file and line of each label from features.d.
    places: Mapping[str, str] = {}


class _Unsettled(NamedTuple):
    revision: Revision
    # Who last offered a value for the key.
    producer: Producer


class Revisions(NamedTuple):
    latest: Revision = Revision()
    unsettled: Mapping[OutputKey, _Unsettled] = {}
    # The rules that have given no answer on this node since an older step.
    undecided: Mapping[Producer, Revision] = {}

    def of(self, key: OutputKey, desired: Desired) -> Revision:
        if key in self.unsettled:
            return self.unsettled[key].revision
        return self.undecided.get(_offered_by(key, desired), self.latest)

    def advanced(self, desired: Desired, pending: Collection[OutputKey]) -> "Revisions":
        """Date all values from this step, apart from those that it has not settled."""
        present = Revision(desired.inputs.policy, desired.inputs.facts.attributes("local.origin"))
        rules = {
            rule_producer(rule.id) for rule, one in desired.outcomes if is_undecided(rule, one)
        }
        unsettled = {key: one for key, one in self.unsettled.items() if one.producer in rules}
        for key in {*pending, *_kept(desired)} - unsettled.keys():
            revision = self.of(key, desired)
            if revision.policy is not present.policy or revision.places != present.places:
                unsettled[key] = _Unsettled(revision, _offered_by(key, desired))
        undecided = {rule: self.undecided.get(rule, self.latest) for rule in rules}
        return Revisions(present, unsettled, undecided)

    def without(self, written: Collection[OutputKey]) -> "Revisions":
        left = {key: one for key, one in self.unsettled.items() if key not in written}
        return self._replace(unsettled=left)


def _offered_by(key: OutputKey, desired: Desired) -> Producer:
    return desired.outputs[key].producer if key in desired.outputs else BUILT_IN


def _kept(desired: Desired) -> list[OutputKey]:
    """The keys that stay as they are, since their facts are unknown."""
    kept = [key for key, output in desired.outputs.items() if output.is_kept]
    if desired.operator_keys is None:
        kept += map(label_key, desired.owned.seeded)
    return kept
