"""What each round reads, probes and reports, with a clock of ours."""

import pytest

from nodefacts_agent.daemon.schedule import FULL_POLL_EVERY, ProbeRule, Reply, Round, Schedule
from nodefacts_core.facts.catalog import SOURCES

NEVER, ON_A_SIGNAL, UNLESS_BACKING_OFF, ALWAYS = ProbeRule
NONE, FILES, PROBE = Reply.NONE, Reply.AFTER_FILES, Reply.AFTER_PROBE
QUICK_POLL = Round(frozenset(), True, ON_A_SIGNAL, NONE)
FULL_POLL = Round(SOURCES, True, UNLESS_BACKING_OFF, NONE)

# The requests since a full poll at second 0, the time, and the round. A poll is due each minute.
CASES = {
    "nothing-is-due": ([], 59, Round(frozenset(), False, NEVER, NONE)),
    "a-quick-poll": ([], 60, QUICK_POLL),
    "a-disk-event": ([({"storage"}, NONE)], 1, Round({"storage"}, False, NEVER, NONE)),
    "a-gpu-event": ([({"gpu"}, NONE)], 1, Round({"gpu"}, False, ALWAYS, NONE)),
    "a-burst-is-one-round": (
        [({"usb"}, NONE), ({"network"}, NONE)],
        1,
        Round({"usb", "network"}, False, NEVER, NONE),
    ),
    "an-event-joins-the-poll": ([({"usb"}, NONE)], 60, Round({"usb"}, True, ON_A_SIGNAL, NONE)),
    "a-gpu-event-makes-the-poll-probe": ([({"gpu"}, NONE)], 60, Round({"gpu"}, True, ALWAYS, NONE)),
    "lost-events-count-as-a-poll": ([(SOURCES, NONE)], 1, Round(SOURCES, True, ALWAYS, NONE)),
    "new-settings": ([(SOURCES, FILES)], 1, Round(SOURCES, True, ALWAYS, FILES)),
    "the-master-asks": ([(SOURCES, PROBE)], 1, Round(SOURCES, True, ALWAYS, PROBE)),
    "no-request-hides-another": (
        [(SOURCES, FILES), (SOURCES, PROBE), ({"usb"}, NONE)],
        1,
        Round(SOURCES, True, ALWAYS, FILES | PROBE),
    ),
}


def started(interval=60):
    schedule = Schedule(interval)
    schedule.wake(SOURCES, FILES)
    schedule.next(0)
    return schedule


@pytest.mark.parametrize("case", CASES)
def test_the_next_round(case):
    requests, now, expected = CASES[case]
    schedule = started()
    for sources, reply in requests:
        schedule.wake(sources, reply)
    assert schedule.next(now) == expected
    assert schedule.next(now) == Round(frozenset(), False, NEVER, NONE)
    assert schedule.until_poll(now) == (60 if expected.is_poll else 60 - now)


def test_every_tenth_poll_is_full():
    schedule = started()
    rounds = [schedule.next(60 * minute) for minute in range(1, 21)]
    assert rounds == [*[QUICK_POLL] * 9, FULL_POLL] * 2


def test_a_whole_read_puts_the_full_poll_off():
    schedule = started()
    for minute in range(1, FULL_POLL_EVERY):
        schedule.next(60 * minute)
    schedule.wake(SOURCES)
    schedule.next(550)
    assert schedule.next(610) == QUICK_POLL


def test_an_interval_of_zero_leaves_only_the_events():
    schedule = started(interval=0)
    assert schedule.until_poll(10**6) is None
    assert not schedule.next(10**6).is_poll
