"""Files that NFD, the device plugin and their charts take, with what those make of them."""

import re

import pytest
import yaml

from nodefacts_core.base.errors import BadInput
from nodefacts_core.config.cluster import Config, parse_config
from nodefacts_core.config.device_plugin import CONFIG_LABEL, parse_gpu_file, require_choice
from nodefacts_core.labelers.nvidia.state import choose_config
from tests.support import peers
from tests.support.common import ROOT, N


def shared(replicas, **flags):
    resources = [{"name": N + "gpu", "replicas": replicas}]
    return {"version": "v1", "flags": flags, "sharing": {"timeSlicing": {"resources": resources}}}


def texts(**files):
    return {name: yaml.safe_dump(document) for name, document in files.items()}


def operator(files, default="", **values):
    config = {"create": True, "name": "files", "default": default, "data": files}
    return [{"devicePlugin": {"config": config}, **values}]


def chart(files, config=None, **values):
    return [{"config": {"map": files, **(config or {})}, **values}]


def cluster_policy(default, **spec):
    spec["devicePlugin"] = {"config": {"name": "files", "default": default}}
    return {"kind": "ClusterPolicy", "metadata": {"name": "policy"}, "spec": spec}


def gpu_configs(documents, name="f"):
    return parse_gpu_file(name, yaml.safe_dump_all(documents).encode())


def chosen(documents, label="", **config):
    """The replicas and the MIG strategy of a node, or why it has none."""
    configs, _ = gpu_configs(documents)
    require_choice(configs, "f", label)
    found, error = choose_config(configs, Config(**config), {CONFIG_LABEL: label})
    return error or (found.sharing.replicas.get("gpu", 1), found.mig_strategy)


ONE, TWO = texts(a=shared(4)), texts(a=shared(4), default=shared(2))
MIXED = texts(a=shared(4, migStrategy="mixed"))
MAP = peers.config_map("files", {"a": shared(4, migStrategy="mixed")})
BY_VARIABLE = {"env": peers.variables(MIG_STRATEGY="none")}
CHOICES = {
    "the Operator takes no lone file": (operator(ONE), "", (1, "single")),
    "nor the one named default": (operator(TWO), "", (1, "single")),
    "nor one of several": (operator(ONE | texts(b=shared(2))), "", (1, "single")),
    "it takes the label's": (operator(TWO), "a", (4, "single")),
    "and its default": (operator(TWO, "a"), "", (4, "single")),
    "its default strategy beats the file's": (operator(MIXED, "a"), "", (4, "single")),
    "so does none": (operator(MIXED, "a", mig={"strategy": "none"}), "", (4, "none")),
    "a removed one does not": (operator(MIXED, "a", mig={"strategy": None}), "", (4, "mixed")),
    "then a variable counts": (
        operator(MIXED, "a", mig={"strategy": ""}, gfd=BY_VARIABLE),
        "",
        (4, "none"),
    ),
    "but only then": (operator(MIXED, "a", gfd=BY_VARIABLE), "", (4, "single")),
    "values with no files": ([{"mig": {"strategy": "mixed"}}], "", (1, "mixed")),
    "another part's ConfigMap": ([{"migManager": {"config": {"name": "a"}}}], "", (1, "single")),
    "values in a release": (
        [{"kind": "HelmRelease", "spec": {"values": operator(ONE)[0]}}],
        "",
        (1, "single"),
    ),
    "values beside their ConfigMap": (
        [{"devicePlugin": {"config": {"name": "files"}}}, MAP],
        "a",
        (4, "single"),
    ),
    "a ClusterPolicy has no fallback": ([MAP, cluster_policy("")], "", (1, "none")),
    "and no default strategy": ([MAP, cluster_policy("a")], "", (4, "mixed")),
    "its own wins": ([MAP, cluster_policy("a", mig={"strategy": "single"})], "", (4, "single")),
    "a DaemonSet says the same": ([MAP, peers.gfd("files", "")], "", (1, "single")),
    "unless it mounts other files": ([MAP, peers.gfd("others", "")], "", (4, "mixed")),
    "the plugin's chart takes a lone file": (chart(MIXED), "", (4, "mixed")),
    "and the one named default": (chart(TWO), "", (2, "none")),
    "by its own fallbacks": (chart(TWO, {"fallbackStrategies": ["empty"]}), "", (1, "none")),
    "its strategy wins": (chart(MIXED, migStrategy="single"), "", (4, "single")),
    "an empty file is a file": (chart(ONE | {"default": ""}), "", (1, "none")),
    "so is one with no version": (chart(ONE | {"b": "imex: {}"}), "b", (1, "none")),
    "a wrong file costs no other": (chart(TWO | {"b": "sharing: ["}), "a", (4, "none")),
}


@pytest.mark.parametrize(("documents", "label", "expected"), CHOICES.values(), ids=CHOICES)
def test_the_file_and_the_strategy_of_a_node(documents, label, expected):
    assert chosen(documents, label) == expected


def test_our_own_keys_win_over_the_chart():
    assert chosen(operator(TWO), default_gpu_config="a", mig_strategy="none") == (4, "none")
    assert chosen(operator(TWO), gpu_config_fallbacks=("named",)) == (2, "single")


def test_a_default_that_names_no_file_has_no_fallback():
    assert "no device-plugin config is named 'b'" in chosen(chart(ONE, {"default": "b"}))


@pytest.mark.parametrize(("default", "label"), [("b", ""), ("a", "b")])
def test_a_wrong_file_that_is_chosen_is_refused(default, label):
    with pytest.raises(BadInput, match=r"data\.b, line 2: not valid YAML"):
        chosen(operator(ONE | {"b": "sharing: ["}, default), label)


def test_the_charts_way_of_discovery_wins():
    configs, _ = gpu_configs(chart(ONE, deviceDiscoveryStrategy="vfio"))
    assert configs.choose("", "", ()).vfio


def test_files_that_the_operator_would_not_install_draw_a_warning():
    assert gpu_configs(operator(ONE))[1] == []
    _, (warning,) = gpu_configs([{"devicePlugin": {"config": {"data": ONE}}}])
    assert "only with `create: true` and a `name`" in warning


def test_our_values_for_the_operator_give_its_labels():
    values = yaml.safe_load((ROOT / "deploy/gpu-operator-values.yaml").read_text())
    assert chosen([values]) == (1, "single")


FOUR = "resources: [{name: gpu, replicas: 4%s}]"
PLUGIN_FILES = {
    "a key in a resource": ("sharing: {mps: {%s}}" % (FOUR % ", id: 1"), "key 'id' has no effect"),
    "a key in a block": ("sharing: {mps: {a: b, %s}}" % (FOUR % ""), "sharing.mps.a is ignored"),
    "a key in flags": ("flags: {a: b}\nsharing: {mps: {%s}}" % (FOUR % ""), "flags.a is ignored"),
    "a kind": ("kind: Config\nsharing: {mps: {%s}}" % (FOUR % ""), "unknown key kind is ignored"),
    "groups in any case": ("Sharing: {MPS: {%s}}" % (FOUR % ""), ""),
    "a block's keys in one case": (
        "sharing: {mps: {renamebydefault: true, %s}}" % (FOUR % ""),
        "write sharing.mps.renameByDefault",
    ),
    "no version": ("version: ''\nflags:\nsharing: {mps: {%s}}" % (FOUR % ", rename: "), ""),
    "a second document": ("sharing: {mps: {%s}}\n---\na: b" % (FOUR % ""), "only the first"),
}


@pytest.mark.parametrize(("text", "warning"), PLUGIN_FILES.values(), ids=PLUGIN_FILES)
def test_what_the_plugin_skips(text, warning):
    configs, warnings = parse_gpu_file("f", text.encode())
    assert (configs.single.sharing.replicas, configs.single.sharing.renamed) == ({"gpu": 4}, False)
    assert [warning in said for said in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("Resources: [{name: gpu, replicas: 4}]", "write sharing.mps.resources"),
        ("resources: [{name: gpu, Replicas: 4}]", "did you mean replicas?"),
        ("resources: [{name: gpu, replica: 4}]", "did you mean replicas?"),
    ],
)
def test_a_key_that_the_plugin_needs_is_named(block, cause):
    with pytest.raises(BadInput, match=re.escape(cause)):
        parse_gpu_file("f", f"sharing: {{mps: {{{block}}}}}".encode())


def read(*files):
    return parse_config([("f", text.encode()) for text in files])


@pytest.mark.parametrize(
    "text",
    [
        "core: {featureSources: %s}",
        "core: {labelSources: %s}",
        "sources: {cpu: {cpuid: {attributeBlacklist: %s}}}",
        "sources: {kernel: {configOpts: %s}}",
        "sources: {pci: {deviceClassWhitelist: %s}}",
        "sources: {pci: {deviceLabelFields: %s}}",
        "sources: {usb: {deviceClassWhitelist: %s}}",
    ],
)
def test_a_list_of_nfd_with_no_value_is_empty(text):
    assert read(text % "") == read(text % "[]") != read("")
    assert read(text % "[ff]", text % "null")[0] == read(text % "[]")[0]


@pytest.mark.parametrize(
    "text",
    [
        "core: {sources: }",
        "sources: {cpu: {cpuid: }, pci: , custom: }",
        "restrictions: {allowOverwrite: }",
        "brake: {protectedLabels: }",
    ],
)
def test_any_other_key_with_no_value_keeps_its_default(text):
    assert read(text) == read("")


SELECTOR = "restrictions: {nodeFeatureNamespaceSelector: {%s}}"
SAME_AS = {
    "a source in another case": ("sources: {PCI: {deviceLabelFields: [vendor]}}", "", "case"),
    "a source's key in another case": (
        "Sources: {pci: {DeviceLabelFields: [vendor]}}",
        "sources: {pci: {deviceLabelFields: [vendor]}}",
        "",
    ),
    "a kind": ("kind: Config\nenableTaints: true", "enableTaints: true", "unknown key kind"),
    "a second document": ("noPublish: true\n---\nnoPublish: false", "noPublish: true", "first"),
    "a selector": (
        SELECTOR % "MatchExpressions: [{Key: a, operator: Exists, note: b}]",
        SELECTOR % "matchExpressions: [{key: a, operator: Exists}]",
        "'note' under 'matchExpressions' has no effect",
    ),
}


@pytest.mark.parametrize(("text", "clean", "warning"), SAME_AS.values(), ids=SAME_AS)
def test_what_nfd_skips(text, clean, warning):
    config, warnings = read(text)
    assert (config, []) == read(clean)
    assert [warning in said for said in warnings] == ([True] if warning else [])


@pytest.mark.parametrize(
    ("key", "entry", "has_effect"),
    [
        *(("extraLabelNs", entry, False) for entry in ("*", "*.a.com", "a.com/", "A.com")),
        *(("denyLabelNs", entry, False) for entry in ("a.*", "*.a.*", "a.com/b")),
        *(("denyLabelNs", entry, True) for entry in ("*", "*.a.com", "*a.com", "a.com")),
        ("extraLabelNs", "a.com", True),
    ],
)
def test_a_namespace_that_matches_none_draws_a_warning(key, entry, has_effect):
    _, warnings = read(f"{key}: ['{entry}']")
    assert [f"{entry!r} has no effect" in said for said in warnings] == (
        [] if has_effect else [True]
    )


OPERATORS, PLUGINS = ("02", "0200", "0207", "0300", "0302"), ("02", "03")


@pytest.mark.parametrize(
    ("key", "pci", "expected"),
    [
        ("node-feature-discovery", {"deviceLabelFields": ["class"]}, (OPERATORS, ("class",))),
        ("node-feature-discovery", {"deviceClassWhitelist": ["12"]}, (("12",), ("vendor",))),
        ("node-feature-discovery", {"deviceLabelFields": None}, (OPERATORS, None)),
        ("node-feature-discovery", {}, (OPERATORS, ("vendor",))),
        ("nfd", {"deviceLabelFields": ["class"]}, (PLUGINS, ("class",))),
    ],
)
def test_nvidias_charts_add_their_defaults_for_nfd(key, pci, expected):
    values = {"gfd": {"enabled": True}, key: {"worker": {"config": {"sources": {"pci": pci}}}}}
    config, warnings = read(yaml.safe_dump(values))
    assert (config.pci_classes, config.pci_fields) == expected
    assert (config.extra_namespaces, warnings) == (("nvidia.com",), [])
