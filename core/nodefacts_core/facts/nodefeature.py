"""Facts in the shape of NFD's NodeFeature object, in both directions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypedDict

from nodefacts_core.base.errors import BadInput, Problem
from nodefacts_core.facts.catalog import NVML_FEATURES
from nodefacts_core.facts.model import Facts, Feature, SectionState, ok
from nodefacts_core.parsing.fields import as_list, as_mapping, as_text_map

_KINDS = ("flags", "attributes", "instances")
_MOST_NOTES = 100


@dataclass(frozen=True, slots=True)
class NodeFeature:
    """Features and labels that a third party publishes for one node."""

    namespace: str
    name: str
    features: Mapping[str, Feature]
    labels: Mapping[str, str]


class Elements(TypedDict):
    # Flags with an empty body each, attributes with their values, or a list of instances.
    elements: Any


# By kind (flags, attributes or instances), then by feature.
FeaturesJson = dict[str, dict[str, Elements]]


def features_json(facts: Facts, with_old: bool = False) -> FeaturesJson:
    """`spec.features` for the sections that were read, and if asked, the last good facts."""
    result: FeaturesJson = {kind: {} for kind in _KINDS}
    for name, section in sorted(facts.items()):
        feature = section.feature
        if feature is None or not (section.state is SectionState.OK or with_old):
            continue
        if feature.flags is not None:
            result["flags"][name] = {"elements": {flag: {} for flag in sorted(feature.flags)}}
        if feature.attributes is not None:
            result["attributes"][name] = {"elements": dict(sorted(feature.attributes.items()))}
        if feature.instances is not None:
            elements = [{"attributes": dict(sorted(one.items()))} for one in feature.instances]
            result["instances"][name] = {"elements": elements}
    return result


def reading_problems(facts: Facts) -> Iterator[Problem]:
    for name, section in facts.items():
        if section.state is SectionState.UNKNOWN:
            # The NVML sections fail together, so one of them speaks for all.
            if not section.pending and (name == "gpu.device" or name not in NVML_FEATURES):
                yield Problem(name, section.reason)
        elif section.feature:
            yield from (Problem(name, note) for note in section.feature.notes[:_MOST_NOTES])


def parse_features(value: Any, where: str) -> dict[str, Feature]:
    features: dict[str, Feature] = {}
    for kind, named in as_mapping(value, where, _KINDS).items():
        for name, body in as_mapping(named, f"{where}: {kind}").items():
            place = f"{where}: {kind}.{name}"
            elements = as_mapping(body, place, ["elements"]).get("elements")
            feature = _feature(kind, elements, f"{place}.elements")
            features[name] = features[name].merged(feature) if name in features else feature
    return features


def parse_facts(value: Any, where: str) -> Facts:
    return Facts({name: ok(feature) for name, feature in parse_features(value, where).items()})


def parse_node_feature(namespace: str, name: str, spec: Any, where: str) -> NodeFeature:
    spec = as_mapping(spec, f"{where}: spec")
    features = parse_features(spec.get("features"), where)
    return NodeFeature(namespace, name, features, as_text_map(spec.get("labels"), where))


def parse_facts_file(document: dict[str, Any], name: str) -> tuple[Facts, list[NodeFeature]]:
    """The facts and label requests of a NodeFeature manifest, its `spec`, or `spec.features`."""
    if not document:
        raise BadInput(f"{name} is empty; make it with `nodefacts facts -o json`")
    spec = document.get("spec", document if "features" in document else {"features": document})
    found = parse_node_feature("", name, spec, name)
    facts = Facts({key: ok(feature) for key, feature in found.features.items()})
    return facts, [NodeFeature("", name, {}, found.labels)]


def _feature(kind: str, elements: Any, where: str) -> Feature:
    if kind == "flags":
        return Feature(flags=frozenset(as_mapping(elements, where)))
    if kind == "attributes":
        return Feature(attributes=as_text_map(elements, where))
    instances = (as_mapping(one, where, ["attributes"]) for one in as_list(elements, where))
    return Feature(instances=[as_text_map(one.get("attributes"), where) for one in instances])
