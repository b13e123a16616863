"""Which listed keys are ours, and what adopt, prune and approve do with them."""

import pytest

from nodefacts_core.maintenance.approval import approve
from nodefacts_core.maintenance.pruning import prune_inherited, too_early_to_prune
from nodefacts_core.maintenance.takeover import adopt
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.node.ownership import read_ownership
from nodefacts_core.planning.claims import could_be_ours
from tests.support.common import NFD, OURS, F, N
from tests.support.planning import applied

GPU_NODE = {F + "gpu-pci": "true"}


def adopted(theirs, ours="", labels=()):
    lists = {NFD + "feature-labels": theirs, OURS + "feature-labels": ours}
    plan, _ = adopt(LabelledNode(labels=dict(labels), annotations=lists))
    return applied(plan)


@pytest.mark.parametrize(
    ("kind", "name", "extra", "expected"),
    [
        pytest.param(Kind.LABEL, N + "gpu.count", [], True, id="a-vendors-label"),
        pytest.param(Kind.LABEL, "kubernetes.io/hostname", [], False, id="the-kubelets-label"),
        pytest.param(Kind.LABEL, "kubernetes.io/rack", ["kubernetes.io"], True, id="allowed"),
        pytest.param(Kind.LABEL, "kubernetes.io/old", [], True, id="managed-fields-vouch"),
        pytest.param(Kind.ANNOTATION, "kubernetes.io/a", ["kubernetes.io"], False, id="no-label"),
        pytest.param(Kind.TAINT, "dedicated:NoSchedule", [], False, id="no-namespace"),
    ],
)
def test_the_keys_that_we_could_have_written(kind, name, extra, expected):
    node = LabelledNode(written_by_us=frozenset({"kubernetes.io/old"}))
    assert could_be_ours(OutputKey(kind, name), node, extra) is expected


def test_only_keys_that_we_do_not_make_are_inherited():
    annotations = adopted("a,b", ours="b,c").annotations
    assert annotations[OURS + "feature-labels"] == "a,b,c"
    assert NFD + "feature-labels" not in annotations
    assert read_ownership(annotations).inherited == {OutputKey(Kind.LABEL, F + "a")}


@pytest.mark.parametrize(
    ("label", "keep", "stays"),
    [
        pytest.param(N + "gfd.timestamp", [], False, id="inherited"),
        pytest.param(F + "a", [OutputKey(Kind.LABEL, F + "a")], True, id="held-back"),
        pytest.param(F + "ours", [], True, id="made-by-us-too"),
        pytest.param("kubernetes.io/os", [], True, id="listed-but-kubernetes-own"),
    ],
)
def test_pruning_inherited_keys(label, keep, stays):
    plan, _ = prune_inherited(adopted(label, "ours", {label: "x"}), keep)
    assert (label in applied(plan).labels) is stays


@pytest.mark.parametrize(
    ("ours", "labels", "force", "reason"),
    [
        pytest.param("", {}, True, "no master has labelled it yet", id="unlabelled-even-by-force"),
        pytest.param("a", GPU_NODE, False, "NVML has not answered on it yet", id="no-nvml-yet"),
        pytest.param("a", GPU_NODE, True, "", id="no-nvml-yet-by-force"),
        pytest.param("a", GPU_NODE | {F + "gpu-health": "ok"}, False, "", id="nvml-has-answered"),
        pytest.param("a", {}, False, "", id="no-gpu"),
    ],
)
def test_when_it_is_too_early_to_prune(ours, labels, force, reason):
    cause, *_ = too_early_to_prune(adopted(N + "gpu.count", ours, labels), force).split(";")
    assert cause == reason


@pytest.mark.parametrize(
    ("only", "approved"),
    [
        pytest.param([], f"a.io/t:NoExecute,{F}a,{F}b", id="everything"),
        pytest.param(["b"], f"{F}a,{F}b", id="a-label-without-its-namespace"),
        pytest.param(["a.io/t"], f"a.io/t:NoExecute,{F}a", id="a-taint-without-its-effect"),
        pytest.param(["c"], f"{F}a", id="a-key-that-is-not-held"),
    ],
)
def test_an_approval_adds_to_the_earlier_ones(only, approved):
    records = {OURS + "held": f"a.io/t:NoExecute,{F}a,{F}b", OURS + "approved": f"{F}a"}
    plan, _ = approve(LabelledNode(annotations=records), only)
    assert applied(plan).annotations[OURS + "approved"] == approved
