"""One machine, as the sources see it. Nothing outside its root can be reached."""

import errno
import itertools
import os
import stat
from collections.abc import Iterable, Iterator

from nodefacts_agent.host.trees import DiskTree, Tree

_LOOKS = itertools.count()
_MAX_LINKS = 40
_MAX_TEXT_BYTES = 4 * 2**20
# How sysfs says "no value here", such as for the speed of a link that is down.
_NO_VALUE = {errno.ENOENT, errno.EINVAL, errno.EOPNOTSUPP, errno.ENODEV, errno.ENODATA}


def is_live(tree: Tree) -> bool:
    """Whether the tree is the running machine, at / or mounted, rather than a fixture."""
    if not isinstance(tree, DiskTree):
        return False
    sysfs = tree.root / "sys"
    return str(tree.root) == "/" or (sysfs.is_mount() and os.statvfs(sysfs).f_blocks == 0)


class Host:
    """Remembers what it has read, so make a new one for each look at the machine."""

    def __init__(
        self, tree: Tree, live: bool = False, node_name: str = "", machine_type_file: str = ""
    ) -> None:
        self.tree = tree
        self.live = live
        self.node_name = node_name
        self.machine_type_file = machine_type_file
        # It tells this look at the machine from the others.
        self.look = next(_LOOKS)
        self._resolved: dict[str, str] = {"": ""}
        self._texts: dict[str, str] = {}
        self._kernel_resolves = isinstance(tree, DiskTree) and str(tree.root) == "/"

    def read_bytes(self, path: str, limit: int = _MAX_TEXT_BYTES) -> bytes:
        # Few files are links, and asking each of them would be a third of a round's work.
        above, _, name = path.rpartition("/")
        try:
            return self.tree.read(f"{self.resolve(above)}/{name}".lstrip("/"), limit)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
        return self.tree.read(self._follow(path, itertools.count()), limit)

    def read_whole(self, path: str, limit: int = _MAX_TEXT_BYTES) -> bytes:
        """Fails on a file past the limit, since what lies beyond it would look absent."""
        data = self.read_bytes(path, limit + 1)
        if len(data) > limit:
            raise OSError(errno.EFBIG, f"it is larger than {limit >> 10:,} KiB", f"/{path}")
        return data

    def read(self, path: str) -> str:
        if (text := self._texts.get(path)) is None:
            text = self._texts[path] = self.read_whole(path).decode(errors="replace").strip()
        return text

    def optional(self, path: str) -> str | None:
        """Read a file, or return None if it has no value. A read that fails still raises."""
        try:
            return self.read(path)
        except OSError as error:
            if error.errno in _NO_VALUE:
                return None
            raise

    def values(self, folder: str, names: Iterable[str], unread: set[str]) -> dict[str, str]:
        """The files of a folder that have a value. Those that fail are added to `unread`."""
        found = {}
        for name in names:
            try:
                if (value := self.optional(f"{folder}/{name}")) is not None:
                    found[name] = value
            except NotADirectoryError:
                continue
            except OSError:
                unread.add(name)
        return found

    def names(self, folder: str) -> list[str]:
        # A name that is not UTF-8 could not be sent.
        return sorted(filter(str.isprintable, self.tree.names(self.resolve(folder))))

    def names_if_any(self, folder: str) -> list[str]:
        try:
            return self.names(folder)
        except FileNotFoundError:
            return []

    def mode(self, path: str) -> int:
        """The file's type and permissions, or 0 if there is no such file."""
        try:
            return self.tree.mode(self.resolve(path))
        except (FileNotFoundError, NotADirectoryError):
            return 0

    def exists(self, path: str) -> bool:
        return self.mode(path) != 0

    def is_file(self, path: str) -> bool:
        return stat.S_ISREG(self.mode(path))

    def is_folder(self, path: str) -> bool:
        return stat.S_ISDIR(self.mode(path))

    def link_name(self, path: str) -> str | None:
        """The last part of a link's target, which is how sysfs names a device's driver."""
        folder, _, name = path.rpartition("/")
        try:
            target = self.tree.link(f"{self.resolve(folder)}/{name}")
        except FileNotFoundError:
            return None
        return target and target.rstrip("/").rpartition("/")[2]

    def place(self, path: str) -> str:
        """Return where a link leads. A PCI device's place names every bridge above it."""
        return self._follow(path, itertools.count())

    def resolve(self, path: str) -> str:
        return path if self._kernel_resolves else self._follow(path, itertools.count())

    def _follow(self, path: str, links_followed: Iterator[int]) -> str:
        if (known := self._resolved.get(path)) is not None:
            return known
        above, _, name = path.rpartition("/")
        folder = self._follow(above, links_followed)
        if name in ("", ".", ".."):
            # As in a chroot, the parent of the root is the root.
            resolved = folder.rpartition("/")[0] if name == ".." else folder
        else:
            resolved = f"{folder}/{name}" if folder else name
            if (target := self.tree.link(resolved)) is not None:
                if next(links_followed) >= _MAX_LINKS or target.count("/") > 100:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), f"/{path}")
                start = "" if target.startswith("/") else folder
                resolved = self._follow(f"{start}/{target}", links_followed)
        self._resolved[path] = resolved
        return resolved
