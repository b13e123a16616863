"""Labels that others ask for by name: in features.d, and in NodeFeature objects."""

from nodefacts_core.kube.syntax import prefixed
from nodefacts_core.node.outputs import (
    FEATURES_D,
    Origin,
    Output,
    OutputKey,
    Producer,
    label_key,
    with_prefix,
)
from nodefacts_core.planning.draft import Draft
from nodefacts_core.planning.filters import keep_last_legal, syntax_refusal


def features_d_labels(draft: Draft) -> None:
    facts = draft.facts
    if "local" not in draft.inputs.policy.labelled:
        return
    if facts.unread("local.label"):
        draft.keep_all_from(FEATURES_D, "a file in features.d could not be read")
    places = {prefixed(key): place for key, place in facts.attributes("local.origin").items()}
    for name, value in with_prefix(facts.attributes("local.label")).items():
        because = f"features.d/{places[name]}" if name in places else "features.d"
        add_from_node(draft, label_key(name), Output(value, because, FEATURES_D))


def third_party_labels(draft: Draft) -> None:
    if draft.inputs.policy.config.deny_node_feature_labels:
        return
    for third_party in draft.inputs.third_parties:
        producer = Producer(Origin.THIRD_PARTY, f"{third_party.namespace}/{third_party.name}")
        for name, value in with_prefix(third_party.labels).items():
            draft.outputs[label_key(name)] = Output(value, str(producer), producer)


def add_from_node(draft: Draft, key: OutputKey, output: Output) -> None:
    """NFD's worker checks values itself, so a bad one displaces nothing, and `@` is plain text."""
    if reason := syntax_refusal(key, output.value):
        draft.refuse(key, output.because, reason)
        keep_last_legal(draft, key, output)
    else:
        draft.outputs[key] = output
