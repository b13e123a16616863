"""Which of two agents keeps a node."""

import pytest

from nodefacts_master.ingest.rivalry import Claim, Presence, Rivalries, Ruling


class Node:
    """It plays the transport. The agent `first` has its stream from the start."""

    def __init__(self, first):
        self.rivalries, self.holder = Rivalries(), Presence(first)
        self.rulings = []

    def play(self, events):
        for now, event, *arguments in events:
            getattr(self, event)(now, *arguments)
        return " ".join(ruling.name.lower() for ruling in self.rulings)

    def dials(self, now, instance):
        self.rule(Claim("n", instance), now)

    def looks(self, now):
        self.rule(self.waiting, now)

    def rule(self, claim, now):
        self.rulings.append(self.rivalries.rule(claim, self.holder, now))
        if self.rulings[-1] is Ruling.ADMIT:
            self.holder = Presence(claim.instance)
        elif self.rulings[-1] is not Ruling.REFUSE:
            self.waiting = claim

    def stalls(self, _, seconds):
        self.waiting.stalled += seconds

    def speaks(self, now):
        self.holder.heard_at = now

    def ages(self, now):
        self.rivalries.expire("n", self.holder, now)

    def ends(self, _):
        self.holder = None


B_IS_REFUSED = [(100, "dials", "b"), (101, "speaks"), (101, "looks")]
A_REDIALS = [*B_IS_REFUSED, (110, "ages"), (110, "ends")]
B_SUCCEEDS_A = [*B_IS_REFUSED, (102, "ends"), (102, "dials", "b")]
A_HAS_AGED = [(10, "ages"), (10, "ends")]
A_RETURNS_AND_ANSWERS = [(16, "dials", "a"), (16, "looks"), (17, "speaks"), (17, "looks")]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([(1, "ends"), (1, "dials", "b")], "admit", id="the-place-is-free"),
        pytest.param([(1, "dials", "a")], "admit", id="one-process-dials-twice"),
        pytest.param(B_IS_REFUSED, "challenge refuse", id="the-first-answers"),
        pytest.param(
            [(9, "speaks"), (10, "dials", "b"), (13.9, "looks"), (14, "looks")],
            "challenge wait admit",
            id="the-first-is-silent-for-four-seconds",
        ),
        pytest.param(
            [(10, "dials", "b"), (11, "speaks"), (11, "ends"), (11, "looks")],
            "challenge admit",
            id="the-first-answers-and-goes",
        ),
        pytest.param(
            [*B_IS_REFUSED, (114, "dials", "b"), (115, "dials", "b")],
            "challenge refuse refuse challenge",
            id="an-answer-counts-for-fifteen-seconds",
        ),
        pytest.param(
            [(10, "dials", "b"), (10, "stalls", 5), (15, "looks"), (18.9, "looks"), (19, "looks")],
            "challenge wait wait admit",
            id="a-stall-of-the-master-does-not-shorten-the-challenge",
        ),
        pytest.param(
            [*A_HAS_AGED, (11, "dials", "b"), (11, "stalls", 9), (20, "looks"), (28, "looks")],
            "wait wait admit",
            id="nor-the-reservation",
        ),
        pytest.param(B_SUCCEEDS_A, "challenge refuse admit", id="the-winner-stops"),
        pytest.param(
            [*A_REDIALS, (111, "dials", "b"), (112, "dials", "a")],
            "challenge refuse refuse admit",
            id="the-winner-keeps-its-place-while-it-dials-again",
        ),
        pytest.param(
            [*A_REDIALS, (118, "dials", "b"), (119, "dials", "b")],
            "challenge refuse refuse admit",
            id="but-only-for-eight-seconds",
        ),
        pytest.param(
            [*B_IS_REFUSED, (120, "dials", "b"), (121, "ages"), (121, "ends"), (121, "looks")],
            "challenge refuse challenge refuse",
            id="the-winner-expires-during-a-challenge",
        ),
        pytest.param(
            [*B_IS_REFUSED, (120, "dials", "b"), (121, "ages"), (124, "looks")],
            "challenge refuse challenge admit",
            id="a-stream-that-will-not-close-must-still-answer",
        ),
        pytest.param(
            [*A_HAS_AGED, (11, "dials", "b"), *A_RETURNS_AND_ANSWERS],
            "wait admit challenge refuse",
            id="a-newcomer-dials-between-two-streams-of-the-first",
        ),
        pytest.param(
            [(9, "dials", "b"), *A_HAS_AGED, (11, "looks"), *A_RETURNS_AND_ANSWERS],
            "challenge wait admit challenge refuse",
            id="the-first-expires-during-a-newcomer's-challenge",
        ),
        pytest.param(
            [(9, "dials", "b"), *A_RETURNS_AND_ANSWERS],
            "challenge admit challenge refuse",
            id="the-first-replaces-its-stream-during-a-challenge",
        ),
        pytest.param(
            [*A_HAS_AGED, (11, "dials", "b"), (18, "looks"), (19, "looks")],
            "wait wait admit",
            id="a-successor-is-not-refused-when-the-first-never-returns",
        ),
        pytest.param(
            [*A_HAS_AGED, (11, "dials", "a"), (12, "ends"), (12, "dials", "b")],
            "admit admit",
            id="a-reservation-ends-when-it-is-used",
        ),
        pytest.param(
            [*B_SUCCEEDS_A, (700, "ages"), (700, "ends"), (700, "dials", "b")],
            "challenge refuse admit admit",
            id="a-winner-that-has-gone-keeps-no-place-from-its-successor",
        ),
    ],
)
def test_rulings(events, expected):
    assert Node("a").play(events) == expected


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        pytest.param([(10, "dials", ""), (14, "looks")], "challenge admit", id="it-has-restarted"),
        pytest.param(
            [(10, "dials", ""), (11, "speaks"), (11, "looks")], "challenge refuse", id="two-run"
        ),
        pytest.param(
            [*A_REDIALS, (111, "dials", "b"), (112, "dials", "")],
            "challenge refuse refuse admit",
            id="it-keeps-its-place-while-it-dials-again",
        ),
    ],
)
def test_an_agent_that_sends_no_instance(events, expected):
    assert Node("").play(events) == expected


def test_a_rival_is_remembered_for_thirty_seconds():
    node = Node("a")
    assert not node.rivalries.has_rival("n", 0)
    node.play(B_IS_REFUSED)
    assert [node.rivalries.has_rival("n", now) for now in (130, 131)] == [True, False]
