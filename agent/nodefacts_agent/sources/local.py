"""features.d: labels and features that other programs on the node leave in files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Reader, cause
from nodefacts_core.base.errors import quoted
from nodefacts_core.base.text import decode, unquoted
from nodefacts_core.facts.model import MORE, Feature
from nodefacts_core.facts.settings import Settings

FOLDER = "etc/kubernetes/node-feature-discovery/features.d"
MAX_FILE_BYTES = 65536


@dataclass
class _Entries:
    features: dict[str, str] = field(default_factory=dict)
    labels: dict[str, str] = field(default_factory=dict)
    origins: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_files(host: Host, _: Settings) -> dict[str, Feature]:
    everything = _Entries()
    unread: frozenset[str] = frozenset()
    now = datetime.now(UTC)
    for name in host.names_if_any(FOLDER):
        try:
            if name.startswith(".") or not host.is_file(f"{FOLDER}/{name}"):
                continue
            data = host.read_bytes(f"{FOLDER}/{name}", MAX_FILE_BYTES + 1)
        except FileNotFoundError:
            continue
        except OSError as error:
            unread = frozenset({MORE})
            everything.notes.append(f"cannot read {cause(error)}; labels from features.d stay")
            continue
        if len(data) > MAX_FILE_BYTES:
            unread = frozenset({MORE})
            everything.notes.append(
                f"features.d/{name} is over 64 KiB and is not read, so labels from features.d "
                "stay; split it"
            )
            continue
        entries = parse_file(name, decode(data), now)
        everything.features |= entries.features
        everything.labels |= entries.labels
        everything.origins |= entries.origins
        everything.notes += entries.notes
    notes = tuple(everything.notes[:20])
    return {
        "local.feature": Feature(attributes=everything.features, unread=unread),
        "local.label": Feature(attributes=everything.labels, unread=unread, notes=notes),
        "local.origin": Feature(attributes=everything.origins),
    }


def parse_file(name: str, text: str, now: datetime) -> _Entries:
    entries = _Entries()
    expired = False
    withheld: set[str] = set()
    for number, line in enumerate(map(str.strip, text.split("\n")), 1):
        place = f"features.d/{name}, line {number}"
        if line in ("# +no-label", "# +no-feature"):
            withheld.add(line.removeprefix("# +no-"))
        elif line.startswith("# +expiry-time="):
            if expiry := _timestamp(unquoted(line.partition("=")[2].strip())):
                expired = expiry < now
            else:
                wanted = "a time such as 2030-01-31T12:00:00Z"
                entries.notes.append(f"{place}: the expiry is ignored, since it is not {wanted}")
        elif re.match(r"# \+|#\s*\+(no-|expiry)", line):
            known = "`# +no-label`, `# +no-feature` and `# +expiry-time=`"
            entries.notes.append(f"{place}: {quoted(line)} is ignored; the directives are {known}")
        elif line and not line.startswith("#") and not expired:
            key, equals, value = line.partition("=")
            key, value = key.strip(), unquoted(value.strip()) if equals else "true"
            for kind, pairs in (("feature", entries.features), ("label", entries.labels)):
                if kind in withheld:
                    pairs.pop(key, None)
                else:
                    pairs[key] = value
            entries.origins[key] = f"{name}:{number}"
            withheld.clear()
    entries.origins = {key: entries.origins[key] for key in entries.labels}
    return entries


def _timestamp(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else None


def readers() -> Iterator[Reader]:
    yield Reader(("local.feature", "local.label", "local.origin"), read_files, mount="etc")
