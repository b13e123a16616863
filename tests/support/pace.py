"""A small cluster that keeps the pace of a very large one."""

from tests.support.machines import write

_SLOW_PACE = """
import nodefacts_core.reconcile.pace as pace
import nodefacts_master.reconcile.readings as readings
pace._SECONDS_FOR_EACH_NODE = 300
readings._COUNT_PATIENCE = 0
"""
_LAST_TURN = """
from nodefacts_agent.daemon.redial import Redial
Redial._until_turn = lambda self, now: self.period
"""


def slow_pace(folder):
    """For a master whose period outlasts any test, and whose brake has no other patience."""
    return {"PYTHONPATH": str(write(folder / "slow-pace", {"sitecustomize.py": _SLOW_PACE}))}


def last_turn(folder):
    """For an agent whose turn is at the very end of the period."""
    return {"PYTHONPATH": str(write(folder / "last-turn", {"sitecustomize.py": _LAST_TURN}))}
