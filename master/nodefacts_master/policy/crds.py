"""The custom resources that we read, as definitions. The chart's copies are generated from here."""

from nodefacts_core.rules.expressions import OPERATORS
from nodefacts_core.rules.parse import GROUP_FIELDS
from nodefacts_runtime.kube.crd import TEXT, Schema, definition, list_of, map_of, record


def _elements(schema: Schema) -> Schema:
    return map_of(record({"elements": schema}, "elements"))


_EXPRESSION = record(
    {"op": TEXT | {"enum": list(OPERATORS)}, "value": list_of(TEXT), "type": TEXT}, "op"
)
_TERMS = list_of(
    record(
        {"feature": TEXT, "matchExpressions": map_of(_EXPRESSION), "matchName": _EXPRESSION},
        "feature",
    )
)
_TAINT = record(
    {"key": TEXT, "value": TEXT, "effect": TEXT, "timeAdded": TEXT | {"format": "date-time"}},
    "key",
    "effect",
)
_RULE = {
    "name": TEXT,
    "matchFeatures": _TERMS,
    "matchAny": list_of(record({"matchFeatures": _TERMS}, "matchFeatures")),
    **dict.fromkeys(("labels", "annotations", "extendedResources", "vars"), map_of(TEXT)),
    **dict.fromkeys(("labelsTemplate", "varsTemplate"), TEXT),
    "taints": list_of(_TAINT),
}
_FEATURES = {
    "flags": _elements(map_of({"type": "object"})),
    "attributes": _elements(map_of(TEXT)),
    "instances": _elements(list_of(record({"attributes": map_of(TEXT)}, "attributes"))),
}
_NFD = "nfd.k8s-sigs.io"

NFD_CRDS = (
    definition(
        _NFD,
        "NodeFeatureRule",
        "nodefeaturerules",
        "Cluster",
        "Labels, annotations, taints and extended resources for the nodes whose facts match.",
        record({"rules": list_of(record(_RULE, "name"))}, "rules"),
        short="nfr",
    ),
    definition(
        _NFD,
        "NodeFeature",
        "nodefeatures",
        "Namespaced",
        "Facts and labels for the node named by the label nfd.node.kubernetes.io/node-name.",
        record({"features": record(_FEATURES), "labels": map_of(TEXT)}),
    ),
    definition(
        _NFD,
        "NodeFeatureGroup",
        "nodefeaturegroups",
        "Namespaced",
        "Lists in its status the nodes that match any of its rules.",
        record(
            {
                "featureGroupRules": list_of(
                    record({key: _RULE[key] for key in GROUP_FIELDS}, "name")
                )
            },
            "featureGroupRules",
        ),
        record({"nodes": list_of(record({"name": TEXT}, "name"))}),
        short="nfg",
    ),
)
