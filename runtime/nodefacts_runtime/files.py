"""Users' files, read with a limit."""

import gzip
import io
import os
import zlib
from contextlib import suppress
from pathlib import Path

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.parsing.documents import MAX_FILE_BYTES
from nodefacts_core.parsing.places import AT

MAX_DUMP_BYTES = 256 * 2**20
Contents = list[tuple[str, bytes]]


def read_file(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"cannot read {path}: {error.strerror}; check the path") from None
    except ValueError:
        raise BadInput(f"{quoted(str(path))} cannot be a file's name; check the path") from None


def stamp_of(path: Path) -> object:
    """The stamp changes whenever the file does."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def read_part(path: Path) -> tuple[str, bytes]:
    """Returns a file's name and content. In FILE#PATH, the path picks one of its configs."""
    file, mark, pick = str(path).rpartition("#")
    # os.path says False of a name that is too long, where pathlib raises.
    if mark and os.path.isfile(file) and not os.path.exists(path):  # noqa: PTH110, PTH113
        return f"{file}{AT}{pick}", read_file(Path(file))
    return str(path), read_file(path)


def read_dump(path: Path) -> bytes:
    """Reads a large file. It may be gzipped, since a ConfigMap holds only 1 MiB."""
    data = read_file(path, MAX_DUMP_BYTES)
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_DUMP_BYTES + 1)
        except (EOFError, OSError, zlib.error):
            raise BadInput(f"{path} is a damaged gzip file; make it again") from None
    if len(data) > MAX_DUMP_BYTES:
        raise BadInput(f"{path} is larger than {MAX_DUMP_BYTES >> 20} MiB; is it the right file?")
    return data


def read_files(place: Path | None) -> Contents:
    """Reads one file, or all those of a folder."""
    if place is None or not place.is_dir():
        return [(str(place), read_file(place))] if place else []
    try:
        # A mounted ConfigMap keeps its real files under `..data`.
        paths = sorted(p for p in place.iterdir() if p.is_file() and not p.name.startswith("."))
    except OSError as error:
        raise BadInput(f"cannot read {place}: {error.strerror}; check the path") from None
    return [(str(path), read_file(path)) for path in paths]


def write_whole(path: Path, text: str) -> None:
    """The file is replaced only once the new one is whole, so a full disk loses nothing."""
    draft = path.with_name(f".{os.getpid()}.part")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise BadInput(f"cannot write {path}: {error.strerror}; check the path") from None
