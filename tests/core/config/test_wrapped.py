"""Configuration inside Helm values, releases and manifests gives the bare file's result."""

import pytest
import yaml

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import parse_config
from nodefacts_core.config.device_plugin import parse_gpu_config, parse_gpu_file
from nodefacts_core.parsing.places import AT
from tests.support import peers

WORKER = {"sources": {"pci": {"deviceLabelFields": ["vendor", "device"]}}}
PLUGIN = {
    "version": "v1",
    "sharing": {"timeSlicing": {"resources": [{"name": "nvidia.com/gpu", "replicas": 4}]}},
}
OTHER = {"version": "v1", "flags": {"migStrategy": "mixed"}}
text = yaml.safe_dump


def released(values):
    """The ways that GitOps tools hold a chart's values."""
    return {
        "values": values,
        "Flux": {"kind": "HelmRelease", "spec": {"values": values}},
        "Argo CD": {"kind": "Application", "spec": {"source": {"helm": {"values": text(values)}}}},
        "k3s": {"kind": "HelmChart", "spec": {"valuesContent": text(values)}},
        "a ConfigMap of values": peers.config_map("v", {"values.yaml": values}),
    }


NFD_WRAPPERS = released({"nfd": {"worker": {"config": WORKER}}}) | {
    "NFD's chart": {"image": {"tag": "v1"}, "worker": {"config": WORKER}},
    "OpenShift": {
        "kind": "NodeFeatureDiscovery",
        "spec": {"workerConfig": {"configData": text(WORKER)}},
    },
    "a ConfigMap": peers.config_map("c", {"nfd-worker.conf": WORKER}),
    "kubectl's list": {"kind": "List", "items": [peers.config_map("c", {"conf": WORKER})]},
}
CREATED = {"create": True, "name": "c", "default": "any", "data": {"any": text(PLUGIN)}}
PLUGIN_WRAPPERS = released({"config": {"map": {"any": text(PLUGIN)}}}) | {
    "the Operator's values": {"mig": {"strategy": "none"}, "devicePlugin": {"config": CREATED}},
    "a ConfigMap": peers.config_map("c", {"any": PLUGIN}),
    "a named default": {"config": {"default": "b", "map": {"a": text(OTHER), "b": text(PLUGIN)}}},
}


def config_of(*documents, name="f"):
    return parse_config([(name, yaml.safe_dump_all(documents).encode())])


@pytest.mark.parametrize("wrapper", NFD_WRAPPERS.values(), ids=NFD_WRAPPERS)
def test_nfds_file(wrapper):
    assert config_of(wrapper) == config_of(WORKER) != config_of({})


@pytest.mark.parametrize("wrapper", PLUGIN_WRAPPERS.values(), ids=PLUGIN_WRAPPERS)
def test_the_plugins_file(wrapper):
    bare = parse_gpu_config("f", text(PLUGIN).encode())
    assert parse_gpu_config("f", text(wrapper).encode()) == bare
    assert bare[0].sharing.replicas == {"gpu": 4}


@pytest.mark.parametrize(
    "wrapper",
    [
        {"master": {"enableTaints": True}, "worker": {"config": WORKER}},
        {"master": {"extraArgs": ["-enable-taints"]}, "worker": {"config": WORKER}},
        {"master": {"config": {"enableTaints": True}}, "worker": {"config": WORKER}},
    ],
)
def test_the_masters_settings_come_too(wrapper):
    assert config_of(wrapper) == config_of(WORKER | {"enableTaints": True})


def test_two_configurations_get_one_message_with_a_path_that_works():
    both = {
        "kind": "x",
        "a": {"worker": {"config": WORKER}},
        "b": {"worker": {"config": {"core": {"sleepInterval": "5s"}}}},
    }
    with pytest.raises(BadInput, match="pick one, as in 'f#a'"):
        config_of(both)
    assert config_of(both, name=f"f{AT}a") == config_of(WORKER)


def test_several_files_of_the_plugin_are_a_folder_or_need_a_pick():
    data = text(peers.config_map("c", {"a": OTHER, "b": PLUGIN})).encode()
    assert sorted(parse_gpu_file("f", data)[0].folder) == ["a", "b"]
    with pytest.raises(BadInput, match="pick one, as in 'f#a'"):
        parse_gpu_config("f", data)
    assert parse_gpu_config(f"f{AT}a", data)[0].mig_strategy == "mixed"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"kind": "HelmRelease", "spec": {"values": {"a": "b"}}}, "holds no NFD configuration"),
        (peers.config_map("c", {"any": PLUGIN}), "give it with --gpu-config"),
        ({"kind": "ConfigMap", "data": {"conf": "sources:\n  pci: ["}}, "data.conf"),
    ],
)
def test_a_wrapper_with_nothing_to_use_is_refused(document, message):
    with pytest.raises(BadInput, match=message):
        config_of(document)


@pytest.mark.parametrize("comments", ["", "#core:\n#  sleepInterval: 60s\n", "# a\n  # b: c\n"])
def test_a_wrapped_file_of_comments_gives_the_defaults(comments):
    spec = {"workerConfig": {"configData": comments}}
    assert config_of({"kind": "NodeFeatureDiscovery", "spec": spec}) == config_of({})
    assert config_of({"kind": "ConfigMap", "data": {"nfd-worker.conf": comments}}) == config_of({})


VALUES = {"worker": {"config": WORKER}}


@pytest.mark.parametrize(
    ("wrapper", "warning"),
    [
        ({"node-feature-discovery": VALUES}, "set both deviceClassWhitelist and deviceLabelFields"),
        ({"kind": "k", "spec": {"values": VALUES, "valuesFrom": [{}]}}, "spec.valuesFrom: these"),
        ({"kind": "k", "helm": {"values": VALUES, "parameters": [{}]}}, "helm.parameters: these"),
    ],
)
def test_values_that_are_not_in_the_file_draw_a_warning(wrapper, warning):
    _, (said,) = config_of(wrapper)
    assert warning in said
