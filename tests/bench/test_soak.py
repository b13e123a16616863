"""One round of each of the soak's faults, on a small fleet. `make soak` runs twenty minutes."""

import asyncio

import pytest

from bench.disruptions import Disruptions
from bench.faults import Faults
from bench.referee import SERIAL, Referee
from bench.soak import soak
from nodefacts_core.node.model import Condition, LabelledNode
from nodefacts_fakes.cluster.processes import Process, nodefacts
from tests.support.common import F, N, eventually
from tests.support.kube import NAMESPACE, NODES


@pytest.mark.timeout(600)
def test_nothing_is_lost_under_faults():
    outcome = asyncio.run(soak(seconds=1, seed=1, nodes=60))
    assert outcome.referee.violations == []
    known = (*vars(Faults), *vars(Disruptions))
    assert outcome.done.keys() == {name for name in known if not name.startswith("_")}
    assert outcome.referee.changes > 200
    assert outcome.referee.condemned


def test_the_referee_tells_a_loss_from_an_edit():
    referee, before = Referee(edits=["a"]), LabelledNode("n", labels={"a": "1", "team": "ml"})
    referee.judge(before, LabelledNode("n", labels={"team": "ml"}, annotations={SERIAL: "0"}))
    assert referee.violations == []
    referee.judge(before, LabelledNode("n", labels={"team": "web"}))
    assert referee.violations == [
        "n lost the label a for no cause",
        "n: someone else's team was changed",
    ]


def test_the_referee_tells_a_false_ok_and_a_false_alarm():
    referee = Referee(broken={"n"}, shown={"n"}, ever_broken={"n"})
    referee.judge(
        *(LabelledNode("n", labels={F + "gpu-health": word}) for word in ("degraded", "ok"))
    )
    taint = {"key": "example.com/hardware-fault", "effect": "NoSchedule"}
    referee.judge(LabelledNode("m"), LabelledNode("m", taints=[taint]))
    assert referee.violations == [
        "n is ok although it has not been repaired",
        "m is tainted or False although it was never broken",
    ]


def test_the_referee_tells_a_leak_of_the_brake_and_a_false_silence():
    referee = Referee(ever_broken={"m"}, to_be_held={"m"})
    taint = {"key": "example.com/hardware-fault", "effect": "NoSchedule"}
    referee.judge(LabelledNode("m"), LabelledNode("m", taints=[taint]))
    silent = {"GPUHealthy": Condition("Unknown", "AgentSilent", "")}
    referee.judge(
        LabelledNode("n", labels={F + "gpu-health": "ok"}),
        LabelledNode("n", labels={F + "gpu-health": "unknown"}, conditions=silent),
    )
    assert referee.violations == [
        "m is tainted or False although the brake should hold",
        "n was taken for silent although its agent is well",
    ]


def test_the_fleet_command(cluster, kube):
    master = cluster.master(tls=True)
    flags = (f"--master={master.address}", cluster.kubeconfig, f"--namespace={NAMESPACE}")
    fleet = cluster.track(
        Process(nodefacts("fleet", "--nodes=12", *flags), cluster.folder / "fleet.log")
    )
    fleet.wait_until(lambda: "12 of 12 agents are reporting" in fleet.output)
    eventually(lambda: len(kube.items(f"{NODES}?labelSelector={N}gpu.count")) == 11)
    assert fleet.stop() == 0
