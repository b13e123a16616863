"""A machine's files from a tar archive."""

import lzma
import os
import tarfile
import zlib
from pathlib import Path
from typing import Any

from nodefacts_agent.host.trees import Link, MemoryTree
from nodefacts_core.base.errors import BadInput

MAX_ARCHIVE_BYTES = 256 * 2**20
MAX_ARCHIVE_ENTRIES = 500_000
# As on Linux. A deeper path would cost memory for each folder on the way.
MAX_PATH_BYTES = 4096
MAX_PATH_DEPTH = 64
_MAX_HEADER_BYTES = 65536
_HEADER_TYPES = (
    *(tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK),
    *(tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.SOLARIS_XHDTYPE),
)
_LONG_PATH = f"a path has more than {MAX_PATH_BYTES:,} characters or {MAX_PATH_DEPTH} parts"


class _Member(tarfile.TarInfo):
    # tarfile names this as the method to override, and would read a header of any size.
    def _proc_member(self, archive: tarfile.TarFile) -> Any:
        if self.type in _HEADER_TYPES and self.size > _MAX_HEADER_BYTES:
            raise BadInput(f"{archive.name!s}: {_LONG_PATH}; is it the right file?")
        return super()._proc_member(archive)  # type: ignore[misc]


def load_tarball(path: Path) -> MemoryTree:
    """Unpack into memory, so that nothing in a stranger's archive touches this machine."""
    try:
        with _open(path) as archive:
            members = _members(archive, path)
    except (
        tarfile.TarError,
        EOFError,
        zlib.error,
        lzma.LZMAError,
        OSError,
        KeyError,
        RecursionError,
    ) as error:
        raise BadInput(f"cannot read {path}: {error}; give a folder or a .tar.gz of one") from None
    # `tar czf x.tgz myhost` wraps the tree in one folder.
    tops = {name.partition("/")[0] for name in members}
    wrapped = len(tops) == 1 and tops.isdisjoint({"sys", "proc", "etc"})
    tree = MemoryTree()
    for name, entry in members.items():
        if inner := name.partition("/")[2] if wrapped else name:
            tree.add(inner, entry)
        # The folders on the way to a file count too.
        if len(tree.entries) > MAX_ARCHIVE_ENTRIES:
            raise _too_large(path)
    return tree


def _open(path: Path) -> tarfile.TarFile:
    try:
        return tarfile.open(path, tarinfo=_Member, encoding="utf-8")
    except tarfile.ReadError:
        # Its own text has a line for each format that it has tried.
        raise tarfile.ReadError("it is not a tar archive") from None


def _members(archive: tarfile.TarFile, path: Path) -> dict[str, bytes | Link | None]:
    members: dict[str, bytes | Link | None] = {}
    size = 0
    for count, member in enumerate(archive):
        size += member.size
        if size > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_ENTRIES:
            raise _too_large(path)
        name = os.path.normpath(f"/{member.name}").lstrip("/")
        longest = max(len(member.name), len(member.linkname))
        if longest > MAX_PATH_BYTES or name.count("/") >= MAX_PATH_DEPTH:
            raise BadInput(f"{path}: {_LONG_PATH}; is it the right file?")
        size += len(name)
        # macOS adds a `._` file beside each one that has extended attributes.
        if not name or name.rpartition("/")[2].startswith("._"):
            continue
        if member.issym():
            members[name] = Link(member.linkname)
        elif member.isdir():
            members[name] = None
        elif member.islnk():
            # Shared with its target, since a thousand links would otherwise be a thousand copies.
            members[name] = members[os.path.normpath(f"/{member.linkname}").lstrip("/")]
        elif file := archive.extractfile(member):
            members[name] = file.read()
    return members


def _too_large(path: Path) -> BadInput:
    return BadInput(
        f"{path} holds more than {MAX_ARCHIVE_BYTES >> 20} MiB or "
        f"{MAX_ARCHIVE_ENTRIES:,} files; unpack it and give the folder"
    )
