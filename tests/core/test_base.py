"""Text, budgets and caches."""

import pytest

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.base.cache import Cache
from nodefacts_core.base.once import Once
from nodefacts_core.base.text import decode


@pytest.mark.parametrize(
    ("data", "text"),
    [
        pytest.param(b"a\r\nb\rc\n", "a\nb\nc\n", id="any-line-ending"),
        pytest.param("\ufeffa\n\ufeffé".encode(), "a\né", id="files-with-a-bom-joined-by-cat"),
        pytest.param("\ufeffa: é\r\n".encode("utf-16-le"), "a: é\n", id="utf-16-from-powershell"),
        pytest.param("a: é".encode("utf-16-be"), "a: é", id="utf-16-without-a-bom"),
        pytest.param("a: é\n".encode("latin-1"), "a: \ufffd\n", id="not-unicode"),
        pytest.param(b"", "", id="empty"),
    ],
)
def test_decode(data, text):
    assert decode(data) == text


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        pytest.param([0, 0, 0], [True, True, False], id="a-burst"),
        pytest.param([0, 0, 0, 0, 1], [True, True, False, False, True], id="a-refusal-is-free"),
        pytest.param([0, 99, 99, 99], [True, True, True, False], id="a-rest-saves-up-one-burst"),
    ],
)
def test_taking_from_a_budget(times, expected):
    budgets = Budgets(burst=2, per_second=1)
    assert [budgets.take("a", now) for now in times] == expected


def test_a_debt_is_paid_off_at_the_rate_and_costs_others_nothing():
    budgets = Budgets(burst=10, per_second=2)
    assert [budgets.spend("a", 10, 0), budgets.spend("a", 4, 0)] == [0, 2]
    assert [budgets.left("a", 2), budgets.left("b", 0)] == [0, 10]


@pytest.mark.parametrize(
    ("puts", "kept"),
    [
        pytest.param([("a", 1), ("b", 2), ("c", 1)], ["b", "c"], id="the-oldest-goes"),
        pytest.param([("a", 1), ("b", 1), ("c", 3)], ["c"], id="a-heavy-entry-displaces-two"),
        pytest.param([("a", 1), ("b", 2), ("b", 2)], ["a", "b"], id="a-replacement-weighs-once"),
    ],
)
def test_what_a_cache_keeps(puts, kept):
    cache = Cache(3)
    for key, weight in puts:
        cache.put(key, "value", weight)
    assert [key for key in "abc" if cache.get(key)] == kept


@pytest.mark.parametrize(
    ("capacity", "things", "said"),
    [
        pytest.param(1, "aabba", "aba", id="with-one-every-change-is-new"),
        pytest.param(2, "abacab", "abcb", id="a-repeat-keeps-a-thing-in-mind"),
    ],
)
def test_once(capacity, things, said):
    assert "".join(filter(Once(capacity).is_new, things)) == said
