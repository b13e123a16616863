"""Whether GPU labels are made, kept or withdrawn, and the health that says so."""

import pytest

from nodefacts_core.config.device_plugin import GpuConfig
from nodefacts_core.facts.devices import NO_DEVICES
from nodefacts_core.facts.model import ABSENT, Facts, Section, SectionState, unknown
from nodefacts_core.labelers.base import Keep, Label
from nodefacts_core.labelers.nvidia.state import Grace, gpu_labels, grace
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.planning.desired import Inputs
from nodefacts_core.planning.health import health_of
from nodefacts_core.planning.policy import Policy
from nodefacts_core.rules.engine import Engine
from tests.support.common import F, N
from tests.support.wire import instances

CARD = {"address": "a", "class": "030200", "driver": "nvidia"}
VFIO, VIRTUAL = CARD | {"driver": "vfio-pci"}, CARD | {"virtual_function": "true"}
SEEN = instances({"name": "L4", "pci_address": "a"})
SILENT, PROBING = unknown("no answer"), unknown("first probe", pending=True)
STALE = Section(SectionState.UNKNOWN, SEEN.feature, "no answer")
PAUSED = {N + "gpu.deploy.client": "paused-for-driver-upgrade"}


def fate(key, cards, nvml, lost=(), vfio=False, paused=False, withdrawn=False):
    facts = Facts({"gpu.pci": instances(*cards), "gpu.device": nvml, "gpu.lost": instances(*lost)})
    node = LabelledNode(labels=PAUSED if paused else {})
    health = health_of(Inputs(node, facts, Policy(), Engine(None), 0, is_read_once=True))
    found = list(gpu_labels(facts, GpuConfig(vfio=vfio), "", withdrawn, health))
    made = {one.key: one.value for one in found if isinstance(one, Label)}
    kept = tuple(one.prefix for one in found if isinstance(one, Keep))
    return made.get(key, "kept" if key.startswith(kept) else "gone")


@pytest.mark.parametrize(
    ("nvml", "labels", "deadline", "expected"),
    [
        pytest.param(SEEN, {}, 50, Grace(), id="an-answer-ends-the-period"),
        pytest.param(SILENT, {}, None, Grace(deadline=161), id="silence-starts-it-rounded-up"),
        pytest.param(SILENT, {}, 120, Grace(deadline=120), id="more-silence-does-not-extend-it"),
        pytest.param(SILENT, {}, 100, Grace(True, 100), id="past-the-deadline"),
        pytest.param(SILENT, {}, 9000, Grace(deadline=161), id="a-shortened-period-applies"),
        pytest.param(SILENT, PAUSED, 50, Grace(), id="it-does-not-run-in-a-pause"),
        pytest.param(PROBING, {}, None, Grace(), id="a-first-probe-does-not-start-it"),
        pytest.param(PROBING, {}, 50, Grace(deadline=50), id="a-restart-does-not-reset-it"),
    ],
)
def test_the_grace_period(nvml, labels, deadline, expected):
    facts = Facts({"gpu.device": nvml})
    assert grace(facts, labels, True, deadline, period=60, now=100.5) == expected


def test_old_facts_do_not_bring_back_withdrawn_labels():
    assert grace(Facts({"gpu.device": STALE}), {}, False, None, period=60, now=100) == Grace(True)


@pytest.mark.parametrize(
    ("cards", "nvml", "how", "count", "health"),
    [
        pytest.param([], ABSENT, {}, "gone", "gone", id="no-gpu"),
        pytest.param([CARD], SEEN, {}, "1", "ok", id="nvml-sees-every-card"),
        pytest.param([], SEEN, {}, "1", "ok", id="a-host-without-pci"),
        pytest.param([CARD, CARD], SEEN, {}, "1", "degraded", id="nvml-sees-fewer"),
        pytest.param([CARD, VIRTUAL], SEEN, {}, "1", "ok", id="a-virtual-function-is-no-card"),
        pytest.param([CARD, VFIO], SEEN, {}, "1", "ok", id="one-card-is-passed-through"),
        pytest.param([VFIO, VFIO], ABSENT, {"vfio": True}, "2", "ok", id="vfio-needs-no-nvml"),
        pytest.param([CARD], SEEN, {"lost": [{"index": "1"}]}, "1", "degraded", id="one-lost"),
        pytest.param([], instances(), {"lost": [{"index": "0"}]}, "0", "degraded", id="all-lost"),
        pytest.param([CARD], SILENT, {}, "kept", "unknown", id="silent"),
        pytest.param([CARD], STALE, {}, "1", "unknown", id="silent-with-old-facts"),
        pytest.param([CARD], STALE, {"withdrawn": True}, "gone", "unknown", id="grace-is-over"),
        pytest.param([CARD], NO_DEVICES, {}, "kept", "degraded", id="nvml-lists-none"),
        pytest.param([CARD], PROBING, {}, "kept", "kept", id="first-probe"),
        pytest.param([CARD], SILENT, {"paused": True}, "kept", "kept", id="paused"),
    ],
)
def test_what_becomes_of_the_count_and_the_health(cards, nvml, how, count, health):
    assert fate(N + "gpu.count", cards, nvml, **how) == count
    assert fate(F + "gpu-health", cards, nvml, **how) == health
