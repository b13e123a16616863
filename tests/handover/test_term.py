"""The master's and the placer's writes last as long as their term, and no longer."""

import asyncio

import pytest

from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.kube.term import Term


def test_a_write_may_outlast_the_time_that_was_left_when_it_began():
    # A renewal may come meanwhile, so only the end of the term gives a write up.
    term = Term("placer", lambda: 0.001)
    assert asyncio.run(term.write(lambda: asyncio.sleep(0.02, "answer"))) == "answer"


def test_the_end_of_the_term_gives_up_a_write_that_is_under_way():
    term = Term("placer", lambda: 3600)

    async def unanswered():
        asyncio.get_running_loop().call_soon(term.end)
        await asyncio.Future()

    with pytest.raises(ApiError, match="this placer's lease has run out"):
        asyncio.run(term.write(unanswered))


def test_no_write_begins_after_the_term():
    term = Term("master", lambda: 0)
    with pytest.raises(ApiError, match="this master's lease has run out"):
        asyncio.run(term.write(lambda: pytest.fail("the request was sent")))
