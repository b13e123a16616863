"""The labels that need no rule: the host's, each vendor's, and the node's place in the network."""

from collections.abc import Iterable
from typing import assert_never

from nodefacts_core.base.errors import Problem
from nodefacts_core.health.verdicts import Health
from nodefacts_core.labelers.base import (
    Deadline,
    Keep,
    Label,
    LabelerFinding,
    Subject,
    built_in_keys,
)
from nodefacts_core.labelers.host import LABELERS
from nodefacts_core.labelers.topology import add_position
from nodefacts_core.labelers.vendors import VENDORS
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import BUILT_IN, Kind, Output
from nodefacts_core.node.ownership import Ownership
from nodefacts_core.planning.producers.base import Production


def host_labels(production: Production) -> None:
    policy, subject = production.policy, _subject(production)
    for labeler in LABELERS:
        if labeler.source not in policy.labelled:
            continue
        feature = production.facts[labeler.feature].feature
        if feature is None or feature.unread:
            add_findings(production.desired, labeler.findings(subject))
            continue
        # A section that was read in full gives the same labels on every node.
        key = (labeler.prefix, feature.fingerprint)
        if (outputs := policy.host_outputs.get(key)) is None:
            alone = Desired(LabelledNode(), Ownership())
            add_findings(alone, labeler.findings(subject))
            outputs = alone.outputs
            policy.host_outputs.put(key, outputs, 1 + len(outputs))
        production.desired.outputs.update(outputs)


def vendor_labels(production: Production) -> None:
    for labeler in VENDORS:
        if labeler.source in production.policy.labelled:
            add_findings(production.desired, labeler.findings(_subject(production)))


def topology_labels(production: Production) -> None:
    add_position(production.desired, production.position, production.policy.config.topology_keys)


def add_findings(desired: Desired, findings: Iterable[LabelerFinding]) -> None:
    keeps, made = [], set()
    for finding in findings:
        match finding:
            case Label():
                made.add((Kind.LABEL, finding.key))
                _add_label(desired, finding)
            case Keep():
                keeps.append(finding)
            case Deadline():
                desired.grace_deadline = finding.at
            case Problem():
                desired.problems.append(finding)
            case _:
                assert_never(finding)
    for keep in keeps:
        # Keep the label even if an earlier producer gives it too. Otherwise that value would
        # show until the facts return, and the label would flap.
        for key in built_in_keys(desired.owned, keep.prefix):
            if key not in made:
                desired.keep(key, keep.because)


def _add_label(desired: Desired, label: Label) -> None:
    key = (Kind.LABEL, label.key)
    if label.tentative:
        if key in desired.owned.inherited:
            return
        if desired.owned.made_by(key) == BUILT_IN and desired.keep(key, label.because):
            return
    desired.outputs[key] = Output(label.value, label.because, raw=label.raw, feature=label.feature)


def _subject(production: Production) -> Subject:
    desired, policy = production.desired, production.policy
    return Subject(
        production.facts,
        policy.config,
        policy.gpu_configs,
        desired.node,
        desired.owned,
        production.now,
        desired.health or Health(),
    )
