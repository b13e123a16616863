"""How often a key is written, for several ways of changing."""

import pytest

from nodefacts_core.node.outputs import Kind, OutputKey
from nodefacts_core.reconcile.damping import Damper, Unrest

KEY = OutputKey(Kind.LABEL, "a")


def play(wanted_at, seconds, step):
    """The writes that a Damper lets through. `wanted_at(tick, has)` is the change, if any."""
    damper, writes = Damper(), []
    for tick in range(round(seconds / step)):
        changes = wanted_at(tick, writes[-1] if writes else None)
        damper = damper.wanting(changes, tick * step)
        if KEY not in damper.delays(tick * step) and changes:
            damper = damper.written(changes, [KEY], tick * step)
            writes.append(changes[KEY])
    return writes, damper.restless(seconds).get(KEY)


def values(make):
    return lambda tick, has: {} if make(tick) == has else {KEY: make(tick)}


@pytest.mark.parametrize(
    ("wanted_at", "step", "most", "unrest"),
    [
        pytest.param(
            values(lambda tick: str(tick % 2)), 0.11, 14, Unrest.FLAPPING, id="two-values"
        ),
        pytest.param(values(lambda tick: str(tick % 3)), 1, 16, Unrest.FLAPPING, id="slow-cycle"),
        pytest.param(values(str), 0.11, 14, Unrest.FLAPPING, id="fast-counter"),
        pytest.param(lambda tick, has: {KEY: "ours"}, 0.02, 12, Unrest.CONTESTED, id="undone"),
    ],
)
def test_a_minute_of_unrest(wanted_at, step, most, unrest):
    writes, found = play(wanted_at, 60, step)
    assert 10 <= len(writes) <= most
    assert found is unrest


@pytest.mark.parametrize(
    ("wanted_at", "seconds", "step"),
    [
        pytest.param(values(str), 50, 0.25, id="many-new-values"),
        pytest.param(values(lambda tick: str(tick % 2)), 3600, 60, id="a-flip-each-minute"),
        pytest.param(lambda tick, has: {KEY: "ours"}, 3600, 15, id="an-edit-now-and-then"),
    ],
)
def test_ordinary_changes_never_wait(wanted_at, seconds, step):
    writes, unrest = play(wanted_at, seconds, step)
    assert (len(writes), unrest) == (seconds / step, None)


def test_the_last_value_lands_once_it_is_steady():
    flap_then_rest = values(lambda tick: str(tick % 2) if tick < 30 else "last")
    assert play(flap_then_rest, 5.2, 0.1)[0][-1] == "last"
