"""Processes whose wall clock is wrong."""

from tests.support.machines import write

_SHIFT = """
import datetime, time

real_time, real_datetime = time.time, datetime.datetime
time.time = lambda: real_time() + {seconds}


class Shifted(real_datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)


datetime.datetime = Shifted
"""


def clock_ahead(folder, seconds):
    """The environment for a Python process whose clock is so many seconds ahead."""
    place = write(folder / f"clock{seconds}", {"sitecustomize.py": _SHIFT.format(seconds=seconds)})
    return {"PYTHONPATH": str(place)}
