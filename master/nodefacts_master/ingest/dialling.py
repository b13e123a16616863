"""Limits on how often agents may dial, applied before the API server is asked about a token."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from nodefacts_core.base.budgets import Budgets
from nodefacts_core.base.cache import Cache
from nodefacts_master.ingest.identity import Refused

DIALS, DIALS_PER_SECOND = 10, 1
BAD_TOKENS, BAD_TOKENS_PER_SECOND = 50, 5
# A dial that fails for the API server's sake costs only this, since changed health dials often.
_FAILED_REVIEW = 0.25


class Dialling:
    """Nothing is counted by the node's name, which any caller could claim."""

    def __init__(self) -> None:
        self._by_token = Budgets(DIALS, DIALS_PER_SECOND)
        self._by_address = Budgets(BAD_TOKENS, BAD_TOKENS_PER_SECOND)
        self._good_tokens: Cache[bool] = Cache(20_000)

    @contextmanager
    def attempt(self, peer: str, token: str) -> Iterator[None]:
        """Wraps the check of a token: it refuses a caller past its limit, and counts the result."""
        host, _, _ = peer.rpartition(":")
        now = time.monotonic()
        if not self._by_token.take(hash(token), now):
            raise _too_often(f"the limit is {DIALS_PER_SECOND} a second with one token")
        if self._by_address.left(host, now) < 1 and not self._good_tokens.get(hash(token)):
            limit = f"the limit is {BAD_TOKENS_PER_SECOND} refused tokens a second from one address"
            raise _too_often(limit)
        try:
            yield
        except Refused as refusal:
            if refusal.code is grpc.StatusCode.UNAVAILABLE:
                self._by_token.spend(hash(token), _FAILED_REVIEW - 1, time.monotonic())
            else:
                self._by_address.spend(host, 1, time.monotonic())
            raise
        self._good_tokens.put(hash(token), True, 1)


def _too_often(limit: str) -> Refused:
    return Refused(
        grpc.StatusCode.RESOURCE_EXHAUSTED, "rate", f"the agent connects too often; {limit}"
    )
