import pytest

from nodefacts_master.reconcile.throttle import FEWEST, Throttle


@pytest.mark.parametrize(
    ("answers", "most", "expected"),
    [
        pytest.param([0.005] * 50, 10, 10, id="a-quick-server"),
        pytest.param([0.2] * 50, 10, 10, id="a-distant-one"),
        pytest.param([0.005] * 50 + [0.05] * 20, 10, FEWEST, id="a-busy-one"),
        pytest.param([0.005] + [0.05] * 20 + [0.005] * 50, 10, 10, id="it-recovers"),
        pytest.param([0.005] * 50 + [3] * 20, 10, 10, id="one-that-is-slow-for-all"),
        pytest.param([0.005] * 50, 1, 1, id="never-above-the-configuration"),
    ],
)
def test_the_width_of_a_relabel(answers, most, expected):
    throttle = Throttle()
    for seconds in answers:
        throttle.slots(most)
        throttle.observe(seconds)
    assert throttle.slots(most) == expected
