"""Child processes on loopback that log to a file and never outlive their parent."""

import ctypes
import os
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from nodefacts_core.base.errors import Failure

_PR_SET_PDEATHSIG = 1
_reservations: list[socket.socket] = []


def free_port() -> int:
    """A port that stays free until it is used, and again between restarts of its server."""
    while True:
        # Below the range that the kernel hands to outgoing connections.
        port = random.SystemRandom().randrange(12000, 32000)
        # Holding the UDP port of that number keeps other callers, in any process, away from it.
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            claim.close()
            continue
        _reservations.append(claim)
        return port


def nodefacts(*arguments: object) -> list[object]:
    return [sys.executable, "-P", "-m", "nodefacts", *arguments]


def with_file_limit(command: list[object], flags: str = "-Sn 1024") -> list[object]:
    """Limit a command's open files. The default is the soft limit that containerd 2 gives a pod."""
    return ["sh", "-c", f'ulimit {flags} && exec "$@"', "sh", *command]


class Process:
    def __init__(
        self, command: list[object], log: Path, env: Mapping[str, str] | None = None
    ) -> None:
        self.command, self.log = list(map(str, command)), log
        # Flags meant for this command must not reach the ones that it starts.
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("NODEFACTS_")}
        self._env |= env or {}
        self.start()

    def start(self) -> None:
        prctl = ctypes.CDLL(None).prctl
        with self.log.open("ab") as log:
            self.popen = subprocess.Popen(
                self.command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=self._env,
                # Ctrl-C goes to the parent alone, which then stops its children in order.
                start_new_session=True,
                preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
            )

    @property
    def running(self) -> bool:
        return self.popen.poll() is None

    @property
    def output(self) -> str:
        return self.log.read_text(errors="replace")

    def check(self) -> None:
        if not self.running:
            raise self._failure(f"ended with status {self.popen.returncode}")

    def wait_until(self, is_ready: Callable[[], object], timeout: float = 120) -> None:
        deadline = time.monotonic() + timeout
        while not is_ready():
            self.check()
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready in {timeout:g}s")
            time.sleep(0.05)

    def stop(self, how: signal.Signals = signal.SIGTERM) -> int:
        self.popen.send_signal(how)
        try:
            return self.popen.wait(15)
        except subprocess.TimeoutExpired:
            return self.kill()

    def kill(self) -> int:
        self.popen.kill()
        return self.popen.wait()

    def _failure(self, what: str) -> Failure:
        last = self.output.strip().rpartition("\n")[2][:400]
        return Failure(f"{self.log.stem} {what}: {last}; see {self.log}")
