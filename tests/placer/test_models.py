"""A gang keeps to one GPU model where it can, and says when it does not."""

import json

import pytest

from tests.support.common import eventually
from tests.support.gangs import ASW, POD, bound, gang, start_placer, submit
from tests.support.workloads import PRODUCT


@pytest.fixture
def start(cluster, kube, file):
    """Starts a gang of 18 on these nodes. Returns its nodes, and what `fit` had said."""

    def on(**nodes):
        for name, (model, gpus, switch) in nodes.items():
            kube.add_node(name, {PRODUCT: model, ASW: switch, POD: "pod-1"}, gpus=gpus)
        kube.kubectl("apply", "-f-", input=cluster.cli("topology", "--emit=koordinator").stdout)
        start_placer(cluster)
        manifest = file("\n---\n".join(map(json.dumps, gang("train", 18))))
        foretold = cluster.cli("fit", "-f", manifest).output
        submit(kube, "train", 18)
        return set(bound(kube, "train", 18)), foretold

    return on


MIXED = {"h1": ("H100", 8, "leaf-1"), "h2": ("H100", 8, "leaf-1"), "a1": ("A100", 2, "leaf-1")}


def test_one_model_comes_before_one_switch(start, kube):
    nodes, foretold = start(**MIXED, h3=("H100", 8, "leaf-2"))

    assert nodes == {"h1", "h2", "h3"}
    assert "GPU models" not in foretold
    assert kube.events("PlacementCaveat") == []


def test_fit_and_an_event_say_that_a_gang_spans_two_models(start, kube):
    nodes, foretold = start(**MIXED)

    assert nodes == {"h1", "h2", "a1"}
    (message,) = {event["message"] for event in eventually(lambda: kube.events("PlacementCaveat"))}
    assert "spans 2 GPU models, with 16 pods on H100 and 2 pods on A100" in message
    assert message in " ".join(foretold.split())
