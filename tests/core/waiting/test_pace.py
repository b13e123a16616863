"""How often the master lists the workloads."""

import pytest

from nodefacts_core.waiting.pace import Pace, Suspicion

SLIGHT, STRONG = Suspicion


def lists_at(seconds, suspicion):
    """A label changes at each of these times. Gives those at which the workloads are listed."""
    pace, listed = Pace(), []
    for now in seconds:
        pace.changed(now)
        if pace.take(now, suspicion):
            listed.append(now)
    return listed


@pytest.mark.parametrize(
    ("seconds", "suspicion", "expected"),
    [
        pytest.param([0], SLIGHT, [0], id="the-first-change-is-weighed-at-once"),
        pytest.param(
            range(1800), SLIGHT, [0, 5, 25, 105, 425, 1025, 1625], id="the-pause-grows-in-a-rollout"
        ),
        pytest.param(
            [*range(30), *range(1000, 1010)],
            SLIGHT,
            [0, 5, 25, 1000, 1005],
            id="and-starts-again-after-it",
        ),
        pytest.param(range(4), STRONG, [0, 1, 2, 3], id="a-likely-stranding-does-not-wait"),
    ],
)
def test_when_the_workloads_are_listed(seconds, suspicion, expected):
    assert lists_at(seconds, suspicion) == expected


def test_a_label_that_flaps_for_an_hour_costs_about_a_list_a_minute():
    assert 60 <= len(lists_at(range(3600), STRONG)) <= 70
