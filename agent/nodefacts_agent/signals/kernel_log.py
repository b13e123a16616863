"""Reading the kernel log from this boot's first record: the device, or a fixture's plain file."""

import errno
import math
import os
import stat
import time
from collections.abc import Callable
from enum import Enum, auto

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.signals.boot import boot_id, uptime
from nodefacts_agent.signals.job_lines import JobLines
from nodefacts_agent.signals.messages import ANY_RECORD, DRIVER_LOADED, Parser
from nodefacts_agent.signals.xids import Stamp, Xids
from nodefacts_agent.sources.base import NOT_YET
from nodefacts_core.facts.model import ABSENT, Section, ok, unknown
from nodefacts_core.health.lines import KEYWORDS

PATH = "dev/kmsg"
# The most that is read at a time, so that a flood holds up nothing else and takes no memory.
_CHUNK = 65536
# No record is longer, and the device refuses a read that has no room for a whole one.
_RECORD = 8192
_TAIL = 256


class _Content(Enum):
    NOTHING = auto()
    RECORDS = auto()
    OTHER_TEXT = auto()


class KernelLog:
    def __init__(self, host: Host, clock: Callable[[], float] = time.monotonic) -> None:
        self._tree, self._is_live, self._clock = host.tree, host.live, clock
        self.xids = Xids()
        self.for_jobs = JobLines()
        # The open device. A plain file is opened for each read, since it may be replaced.
        self.descriptor: int | None = None
        self._parser = Parser()
        # This is in seconds since the boot.
        self.driver_loaded_at = 0.0
        self._is_caught_up = False
        self.error = ""
        self._content = _Content.NOTHING
        # Whether there is a log, and its last read worked.
        self.is_followed = False
        # How far a plain file has been read, and what stood just before that place.
        self._offset, self._tail = 0, b""

    def read_some(self) -> bool:
        """Read one chunk of the log. Return False once there is no more for now."""
        try:
            data = self._next_lines()
            self.error, self.is_followed = "", True
        except OSError as error:
            self.is_followed = False
            is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
            self.error = "" if is_missing and not self._is_live else str(error.strerror)
            data = b""
        if not data:
            self._is_caught_up = True
            return False
        text = data.decode(errors="replace")
        if self._content is not _Content.RECORDS and text.strip():
            has_record = any(map(ANY_RECORD.match, text.split("\n")))
            self._content = _Content.RECORDS if has_record else _Content.OTHER_TEXT
        if any(keyword in text for keyword in KEYWORDS):
            self._take(text)
        return True

    def _take(self, text: str) -> None:
        host, parser, now = Host(self._tree), self._parser, self._clock()
        boot = boot_id(host)
        # A line that comes while the log is followed is new. The others' age is in their time.
        running_for = math.inf if self._is_caught_up else uptime(host)
        for line in text.split("\n"):
            if not (line and (message := parser.parse(line))):
                continue
            is_dated = parser.seconds > 0 and running_for < math.inf
            age = max(int(running_for - parser.seconds), 0) if is_dated else 0
            self.xids.add(message, Stamp(boot, parser.sequence, age), now)
            is_new = self._is_caught_up
            self.for_jobs.add(message, age if is_dated or is_new else None, is_new)
            if message.kind == DRIVER_LOADED:
                self.driver_loaded_at = parser.seconds

    def read_all(self) -> None:
        while self.read_some():
            pass
        self.close()

    def section(self, has_gpu: bool) -> Section:
        if not self._is_caught_up:
            return NOT_YET
        if self.error and has_gpu:
            return unknown(
                f"cannot read /{PATH} ({self.error}), so Xids go unseen, and the fatal errors of "
                "amdgpu, mlx5 and PCIe too; run privileged, with the host's /dev"
            )
        if self._content is _Content.OTHER_TEXT:
            return unknown(
                f"no line of /{PATH} was understood, since none is a record of the kernel; give "
                "the output of dmesg or journalctl to --recording"
            )
        feature = self.xids.feature()
        return ok(feature) if feature else ABSENT

    def close(self) -> None:
        if self.descriptor is not None:
            os.close(self.descriptor)
            self.descriptor = None

    def _next_lines(self) -> bytes:
        if self.descriptor is not None:
            return _records(self.descriptor)
        host = Host(self._tree)
        if not isinstance(self._tree, DiskTree):
            return b"" if self._is_caught_up else self._all_of_an_archive(host)
        path = self._tree.on_disk(host.resolve(PATH))
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_CLOEXEC)
        # An unpacked archive may hold any device under that name.
        if self._is_live and stat.S_ISCHR(os.fstat(descriptor).st_mode):
            self.descriptor = descriptor
            return _records(descriptor)
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "it is not a plain file")
            return self._lines_of_file(descriptor)
        finally:
            os.close(descriptor)

    def _all_of_an_archive(self, host: Host) -> bytes:
        data = host.read_bytes(PATH, 2**30)[self._offset :]
        self._offset += len(data)
        return data

    def _lines_of_file(self, descriptor: int) -> bytes:
        if os.pread(descriptor, len(self._tail), self._offset - len(self._tail)) != self._tail:
            # The file has begun again, as after a reboot or when the ring has wrapped.
            self._offset, self._tail, self._parser = 0, b"", Parser()
            self._content = _Content.NOTHING
            self.xids.clear()
            self.for_jobs.errors.clear()
        data = os.pread(descriptor, _CHUNK, self._offset)
        # A line that is still being written waits for its end. A saved file may lack the last one.
        whole, newline, _ = data.rpartition(b"\n")
        if newline or (self._is_caught_up and len(data) < _CHUNK):
            data = whole + newline
        self._offset += len(data)
        self._tail = (self._tail + data)[-_TAIL:]
        return data


def _records(descriptor: int) -> bytes:
    """The device gives one record for each read."""
    data = bytearray()
    while len(data) < _CHUNK:
        try:
            record = os.read(descriptor, _RECORD)
        except BlockingIOError:
            break
        except BrokenPipeError:
            continue  # The ring has overtaken us. The next read gives its oldest record.
        if not record:
            break
        data += record
    return bytes(data)
