"""Where a machine's files are: on disk, or in memory. Paths here hold no symbolic links."""

import errno
import os
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

# Where a snapshot keeps what NVML answered.
SNAPSHOT_GPUS = "nodefacts/gpus.yaml"
# And the baseline of its Node, if that was given.
SNAPSHOT_BASELINE = "nodefacts/baseline"


class Tree(Protocol):
    def link(self, path: str) -> str | None:
        """The target of a symbolic link, or None for anything else that exists."""

    def mode(self, path: str) -> int: ...

    def read(self, path: str, limit: int) -> bytes:
        """Fails with ELOOP on a symbolic link."""

    def names(self, path: str) -> list[str]: ...


class DiskTree:
    """Names are UTF-8 whatever this process's locale is, as they are in the files that it reads."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._prefix = os.fsencode(root).rstrip(b"/") + b"/"

    def on_disk(self, path: str) -> Path:
        return Path(os.fsdecode(self._whole(path)))

    def _whole(self, path: str) -> bytes:
        return self._prefix + path.encode(errors="surrogateescape")

    def link(self, path: str) -> str | None:
        try:
            return os.readlink(self._whole(path)).decode(errors="surrogateescape")  # noqa: PTH115
        except OSError as error:
            if error.errno == errno.EINVAL:
                return None
            raise

    def mode(self, path: str) -> int:
        return os.stat(self._whole(path)).st_mode  # noqa: PTH116

    def read(self, path: str, limit: int) -> bytes:
        # A round reads a thousand tiny files, and a Python file object costs more than the read.
        descriptor = os.open(self._whole(path), os.O_RDONLY | os.O_CLOEXEC | os.O_NOFOLLOW)
        try:
            data = b""
            while len(data) < limit and (
                more := os.read(descriptor, min(limit - len(data), 65536))
            ):
                data += more
            return data
        finally:
            os.close(descriptor)

    def names(self, path: str) -> list[str]:
        names = os.listdir(self._whole(path))  # noqa: PTH208
        return [name.decode(errors="surrogateescape") for name in names]


@dataclass(frozen=True, slots=True)
class Link:
    target: str


class MemoryTree:
    def __init__(self) -> None:
        self.entries: dict[str, bytes | Link | set[str]] = {"": set()}

    def add(self, path: str, entry: bytes | Link | None) -> None:
        """Add a file, a link or, for None, a folder, and the folders above it."""
        if entry is not None:
            self.entries[path] = entry
        elif not isinstance(self.entries.get(path), set):
            self.entries[path] = set()
        while path:
            path, _, name = path.rpartition("/")
            folder = self.entries.get(path)
            if isinstance(folder, set):
                folder.add(name)
                return
            self.entries[path] = {name}

    def link(self, path: str) -> str | None:
        entry = self._entry(path)
        return entry.target if isinstance(entry, Link) else None

    def mode(self, path: str) -> int:
        return stat.S_IFDIR if isinstance(self._entry(path), set) else stat.S_IFREG

    def read(self, path: str, limit: int) -> bytes:
        entry = self._entry(path)
        if not isinstance(entry, bytes):
            raise _error(errno.ELOOP if isinstance(entry, Link) else errno.EISDIR, path)
        return entry[:limit]

    def names(self, path: str) -> list[str]:
        entry = self._entry(path)
        if not isinstance(entry, set):
            raise _error(errno.ENOTDIR, path)
        return list(entry)

    def write_to(self, folder: Path) -> None:
        disk = DiskTree(folder)
        for path, entry in sorted(self.entries.items()):
            if isinstance(entry, set):
                disk.on_disk(path).mkdir(parents=True, exist_ok=True)
            elif isinstance(entry, Link):
                disk.on_disk(path).symlink_to(entry.target.encode(errors="surrogateescape"))
            else:
                disk.on_disk(path).write_bytes(entry)

    def _entry(self, path: str) -> bytes | Link | set[str]:
        if path not in self.entries:
            raise _error(errno.ENOENT, path)
        return self.entries[path]


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), f"/{path}")
