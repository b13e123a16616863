"""Labels that others ask for by name: in features.d, and in NodeFeature objects."""

from nodefacts_core.kube.syntax import prefixed
from nodefacts_core.node.desired import Desired
from nodefacts_core.node.outputs import LOCAL, THIRD_PARTY, Kind, Output, with_prefix
from nodefacts_core.planning.filters import keep_last_legal, syntax_refusal
from nodefacts_core.planning.producers.base import Production


def features_d_labels(production: Production) -> None:
    desired, facts = production.desired, production.facts
    if "local" not in production.policy.labelled:
        return
    if facts.unread("local.label"):
        desired.keep_all_from(LOCAL, "a file in features.d could not be read")
    places = {prefixed(key): place for key, place in facts.attributes("local.origin").items()}
    for name, value in with_prefix(facts.attributes("local.label")).items():
        because = f"{LOCAL}/{places[name]}" if name in places else LOCAL
        add_from_node(desired, name, Output(value, because, LOCAL))


def third_party_labels(production: Production) -> None:
    if production.policy.config.deny_node_feature_labels:
        return
    for third_party in production.third_parties:
        maker = f"{THIRD_PARTY}{third_party.namespace}/{third_party.name}"
        for name, value in with_prefix(third_party.labels).items():
            production.desired.outputs[Kind.LABEL, name] = Output(value, maker, maker)


def add_from_node(desired: Desired, name: str, output: Output) -> None:
    """NFD's worker checks values itself, so a bad one displaces nothing, and `@` is plain text."""
    key = (Kind.LABEL, name)
    if reason := syntax_refusal(Kind.LABEL, name, output.value):
        desired.refuse(key, output.because, reason)
        keep_last_legal(desired, key, output)
    else:
        desired.outputs[key] = output
