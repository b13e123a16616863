"""Where the host's own loader would find NVML. Ours knows only the container's folders."""

from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

from nodefacts_agent.host.reader import Host

NAME = "libnvidia-ml.so.1"
_MOST_FILES = 100


def loader_folders(host: Host) -> list[str]:
    """List the cache's folders, and then the configuration's, since ldconfig may lag."""
    seen: set[str] = set()
    folders = list(_cached(host))
    # Some minimal hosts ship the folder without the file that includes it.
    for path in ("etc/ld.so.conf", *expand(host, "etc/ld.so.conf.d/*.conf")):
        folders += _configured(host, path, seen)
    return list(dict.fromkeys(folder.strip("/") for folder in folders))


def expand(host: Host, pattern: str) -> list[str]:
    """The paths that a shell pattern matches."""
    paths = [""]
    for part in filter(None, pattern.split("/")):
        paths = [
            f"{path}/{name}".lstrip("/") for path in paths for name in _named(host, path, part)
        ][:_MOST_FILES]
    return paths


def _named(host: Host, folder: str, pattern: str) -> list[str]:
    if not set("*?[").intersection(pattern):
        return [pattern]
    with suppress(OSError):
        return [name for name in host.names(folder) if fnmatchcase(name, pattern)]
    return []


def _cached(host: Host) -> Iterator[str]:
    # Every format of the cache holds its paths as plain strings, each ending in a zero byte.
    with suppress(OSError):
        *before_each, _ = host.read_bytes("etc/ld.so.cache").split(f"/{NAME}\0".encode())
        for text in before_each:
            _, _, folder = text.rpartition(b"\0")
            yield folder.decode(errors="replace")


def _configured(host: Host, path: str, seen: set[str]) -> Iterator[str]:
    if path in seen or len(seen) > _MOST_FILES:
        return
    seen.add(path)
    with suppress(OSError):
        for line in host.read(path).split("\n"):
            entry, _, _comment = line.partition("#")
            word, *patterns = entry.split() or [""]
            if word == "include":
                above, _, _ = path.rpartition("/")
                for pattern in patterns:
                    whole = pattern if pattern.startswith("/") else f"{above}/{pattern}"
                    for included in expand(host, whole):
                        yield from _configured(host, included, seen)
            elif word.startswith("/") and word.isprintable() and not patterns:
                yield word
