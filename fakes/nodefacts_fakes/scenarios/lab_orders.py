"""What a second terminal asks of a running lab. An order is a file, which the lab takes away."""

import fcntl
import time
import uuid
from enum import StrEnum
from pathlib import Path

import msgspec

from nodefacts_core.base.errors import BadInput, Failure, did_you_mean, quoted
from nodefacts_fakes.hardware.folders import replace_file

# A running lab holds a lock on this file.
MARK = ".nodefacts-lab"
ORDERS = "orders"
_PATIENCE = 120


class Action(StrEnum):
    ADD = "add"
    POWER_CYCLE = "power-cycle"


class Order(msgspec.Struct, frozen=True):
    action: Action
    node: str
    # The fake machine that is added, and the GPU that is replaced while the power is off.
    machine: str = ""
    replaced: int | None = None


def require_running(folder: Path) -> None:
    try:
        with (folder / MARK).open() as mark:
            fcntl.flock(mark, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        if (folder / "kubeconfig").exists():
            return
    except OSError:
        pass
    raise BadInput(
        f"no lab is ready in {folder}; start `nodefacts lab --dir {folder}`, or give its --dir"
    )


def machine_of(folder: Path, node: str) -> Path:
    require_running(folder)
    if node not in (nodes := sorted(path.name for path in (folder / "nodes").iterdir())):
        hint = did_you_mean(node, nodes) or "; see `kubectl get nodes`"
        raise BadInput(f"the lab has no node {quoted(node)}{hint}")
    return folder / "nodes" / node


def give(folder: Path, order: Order) -> None:
    """Returns once the node's agent has reported again."""
    path = folder / ORDERS / f"{time.time_ns()}-{uuid.uuid4().hex[:8]}.json"
    replace_file(path, msgspec.json.encode(order))
    deadline = time.monotonic() + _PATIENCE
    while path.exists():
        require_running(folder)
        if time.monotonic() > deadline:
            raise Failure(f"the lab has not done that in {_PATIENCE}s; see {folder}/logs")
        time.sleep(0.05)
    if (refusal := path.with_suffix(".failed")).exists():
        raise Failure(refusal.read_text())
