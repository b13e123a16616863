"""Writing CustomResourceDefinitions."""

from typing import Any

Schema = dict[str, Any]
TEXT: Schema = {"type": "string"}


def record(properties: dict[str, Schema], *required: str) -> Schema:
    return {"type": "object", "properties": properties} | (
        {"required": list(required)} if required else {}
    )


def map_of(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def list_of(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def definition(
    group: str,
    kind: str,
    plural: str,
    scope: str,
    about: str,
    spec: Schema,
    status: Schema | None = None,
    short: str = "",
    version: Schema | None = None,
) -> Schema:
    """`version` has more fields for its one version, in place of a subresource for the status."""
    if version is None:
        version = {"subresources": {"status": {}}} if status else {}
    schema = record({"spec": spec} | ({"status": status} if status else {}), "spec")
    described = {"description": about, **schema}
    return definition_with(group, kind, plural, scope, described, short, version)


def definition_with(
    group: str, kind: str, plural: str, scope: str, schema: Schema, short: str, version: Schema
) -> Schema:
    """`schema` is that of the whole object, which need have no spec."""
    served = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
    }
    names = {"kind": kind, "listKind": f"{kind}List", "plural": plural, "singular": kind.lower()}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": names | ({"shortNames": [short]} if short else {}),
            "versions": [served | version],
        },
    }


def objects_path(crd: Schema) -> str:
    """Where the API server serves the objects of a definition that has one version."""
    spec = crd["spec"]
    (version,) = spec["versions"]
    return f"/apis/{spec['group']}/{version['name']}/{spec['names']['plural']}"
