"""A machine's files from a tar archive."""

import os
import tarfile
import zlib
from pathlib import Path

from nodefacts_agent.trees import Link, MemoryTree
from nodefacts_core.errors import BadInput

MAX_ARCHIVE_BYTES = 256 * 2**20
MAX_ARCHIVE_ENTRIES = 500_000


def load_tarball(path: Path) -> MemoryTree:
    """Into memory, so that nothing in an archive from a stranger touches this machine."""
    try:
        with tarfile.open(path) as archive:
            members = _members(archive, path)
    except (tarfile.TarError, EOFError, zlib.error, OSError, KeyError) as error:
        cause = "it is not a tar archive" if "\n" in str(error) else error
        raise BadInput(f"cannot read {path}: {cause}; give a folder or a .tar.gz of one") from None
    # `tar czf x.tgz myhost` wraps the tree in one folder.
    tops = {name.partition("/")[0] for name in members}
    wrapped = len(tops) == 1 and tops.isdisjoint({"sys", "proc", "etc"})
    tree = MemoryTree()
    for name, entry in members.items():
        if inner := name.partition("/")[2] if wrapped else name:
            tree.add(inner, entry)
    return tree


def _members(archive: tarfile.TarFile, path: Path) -> dict[str, bytes | Link | None]:
    members: dict[str, bytes | Link | None] = {}
    size = 0
    for count, member in enumerate(archive):
        name = os.path.normpath(f"/{member.name}").lstrip("/")
        # macOS adds a `._` file beside each one that has extended attributes.
        if not name or name.rpartition("/")[2].startswith("._"):
            continue
        size += member.size
        if size > MAX_ARCHIVE_BYTES or count > MAX_ARCHIVE_ENTRIES:
            raise BadInput(
                f"{path} holds more than {MAX_ARCHIVE_BYTES >> 20} MiB or "
                f"{MAX_ARCHIVE_ENTRIES:,} files; unpack it and give the folder"
            )
        if member.issym():
            members[name] = Link(member.linkname)
        elif member.isdir():
            members[name] = None
        elif file := archive.extractfile(member):
            members[name] = file.read()
    return members
