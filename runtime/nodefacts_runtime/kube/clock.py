"""The API server's time, which is the only one that is stored or compared with a stored time.

A master, a placer and a command may each run on a machine whose own clock is wrong.
"""

import time
from contextlib import suppress
from email.utils import parsedate_to_datetime


class ClusterClock:
    """This machine's time, until the Date header of some answer shows that to be off."""

    def __init__(self) -> None:
        self._offset = time.time() - time.monotonic()
        self._last_header = ""

    def now(self) -> float:
        return time.monotonic() + self._offset

    def observe(self, header: str, sent_at: float) -> None:
        """`sent_at` is when the request left, by the steady clock."""
        if header == self._last_header:
            return
        self._last_header = header
        with suppress(ValueError):
            stamp = parsedate_to_datetime(header).timestamp()
            # The header was made between sending and now, and is rounded down to a second.
            if self.now() < stamp or sent_at + self._offset >= stamp + 1:
                self._offset = stamp - time.monotonic()
