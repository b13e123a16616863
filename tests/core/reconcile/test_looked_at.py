"""Whether a connected agent still looks at its node."""

import pytest

from nodefacts_core.facts.report import Report
from nodefacts_core.node.model import LabelledNode
from nodefacts_core.reconcile.silence import is_looked_at
from tests.support.wire import facts_of

NOW, LAST_CHECK = 1000, 995


@pytest.mark.parametrize(
    ("interval", "heard", "expected"),
    [
        pytest.param(60, 830, True, id="within three rounds"),
        pytest.param(60, 810, False, id="three rounds missed"),
        pytest.param(1, 996, True, id="slower than its rounds, but heard since the last check"),
        pytest.param(1, 994, False, id="short rounds, and no word since the last check"),
        pytest.param(0, 0, True, id="an agent that reads only once"),
    ],
)
def test_a_connected_agent(interval, heard, expected):
    report = Report(facts_of("h100"), (), received=0, heard=heard, agent_version="1")
    assert is_looked_at(LabelledNode(), report, interval, NOW, LAST_CHECK) is expected
