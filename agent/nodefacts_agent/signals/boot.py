"""Which boot of the machine this is, and how long ago it began."""

import math
import re
from contextlib import suppress

from nodefacts_agent.host.reader import Host

BOOT_ID = "proc/sys/kernel/random/boot_id"
UPTIME = "proc/uptime"


def boot_id(host: Host) -> str:
    """It is empty for a snapshot, which leaves it out."""
    with suppress(OSError):
        return (host.optional(BOOT_ID) or "")[:36]
    return ""


def uptime(host: Host) -> float:
    with suppress(OSError):
        if seconds := re.match("[0-9]{1,12}", host.optional(UPTIME) or ""):
            return int(seconds.group())
    return math.inf
