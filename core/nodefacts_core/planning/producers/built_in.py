"""The labels that need no rule: the host's, and each vendor's."""

from collections.abc import Iterable

from nodefacts_core.base.errors import Problem
from nodefacts_core.facts.devices import is_recording
from nodefacts_core.facts.model import Facts
from nodefacts_core.labelers.base import (
    Deadline,
    Keep,
    Label,
    LabelerFinding,
    Subject,
    built_in_keys,
)
from nodefacts_core.labelers.host import LABELERS, HostLabeler
from nodefacts_core.labelers.vendors import VENDOR_PREFIXES, VENDORS
from nodefacts_core.node.outputs import BUILT_IN, Output, OutputKey, label_key
from nodefacts_core.planning.draft import Draft
from nodefacts_core.planning.policy import Policy


def host_labels(draft: Draft) -> None:
    policy, facts = draft.inputs.policy, draft.impersonal
    for labeler in LABELERS:
        if labeler.source not in policy.labelled:
            continue
        if facts.unread(labeler.feature):
            add_findings(draft, labeler(facts, policy.config))
        else:
            draft.outputs.update(host_outputs(labeler, facts, policy))


def host_outputs(labeler: HostLabeler, facts: Facts, policy: Policy) -> dict[OutputKey, Output]:
    """The result is remembered, since one section gives the same labels on every node."""
    feature = facts[labeler.feature].feature
    key = (labeler.prefix, feature and feature.fingerprint)
    if (outputs := policy.host_outputs.get(key)) is None:
        labels = (one for one in labeler(facts, policy.config) if isinstance(one, Label))
        outputs = {label_key(label.key): _output(label) for label in labels}
        policy.host_outputs.put(key, outputs, 1 + len(outputs))
    return outputs


def vendor_labels(draft: Draft) -> None:
    node, policy = draft.inputs.node, draft.inputs.policy
    subject = Subject(
        draft.impersonal,
        policy.config,
        policy.gpu_configs,
        {name: value for name, value in node.labels.items() if name.startswith(VENDOR_PREFIXES)},
        node.has_dra_clique,
        draft.owned,
        draft.inputs.cluster_time,
        draft.health,
    )
    for labeler in VENDORS:
        if labeler.source in policy.labelled:
            add_findings(draft, labeler.findings(subject))


def add_findings(draft: Draft, findings: Iterable[LabelerFinding]) -> None:
    keeps, made = [], set()
    for finding in findings:
        match finding:
            case Label():
                made.add(finding.key)
                _add_label(draft, finding)
            case Keep():
                keeps.append(finding)
            case Deadline():
                draft.grace_deadline = finding.at
            case Problem():
                draft.problems.append(finding)
    for keep in keeps:
        # Keep the label even if an earlier producer gives it too. Otherwise that value would
        # show until the facts return, and the label would flap.
        for key in built_in_keys(draft.owned, keep.prefix):
            if key.name not in made:
                draft.keep(key, keep.because)


def _add_label(draft: Draft, label: Label) -> None:
    key = label_key(label.key)
    if label.tentative:
        # A label that a recording does not decide is left out.
        if key in draft.owned.inherited or is_recording(draft.impersonal):
            return
        if draft.owned.producer_of(key) == BUILT_IN and draft.keep(key, label.because):
            return
    draft.outputs[key] = _output(label)


def _output(label: Label) -> Output:
    return Output(label.value, label.because, raw=label.raw, feature=label.feature)
