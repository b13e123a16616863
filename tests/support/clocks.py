"""Processes whose wall clock is wrong."""

from tests.support.machines import write

_SHIFT = """
import datetime, os, time

real_time, real_datetime = time.time, datetime.datetime
time.time = lambda: real_time() + ({seconds} if os.path.exists({once!r}) else 0)


class Shifted(real_datetime):
    @classmethod
    def now(cls, tz=None):
        return cls.fromtimestamp(time.time(), tz)


datetime.datetime = Shifted
"""


def clock_ahead(folder, seconds, once="/"):
    """The environment for a process whose clock is so many seconds ahead, once a file exists."""
    shift = _SHIFT.format(seconds=seconds, once=str(once))
    place = write(folder / f"clock{seconds}", {"sitecustomize.py": shift})
    return {"PYTHONPATH": str(place)}
