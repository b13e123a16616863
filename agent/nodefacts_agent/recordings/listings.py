"""What `nvidia-smi -L` and `nvidia-smi nvlink` print: a line for each GPU, and its parts below."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nodefacts_agent.recordings.entries import line_start, lines_from
from nodefacts_agent.recordings.fields import Values

_GPU = re.compile(r"GPU (?P<index>[0-9]{1,4}): (?P<name>.{1,200}?) \(UUID: (?P<uuid>[-\w]{1,60})\)")
_MIG = re.compile(r"MIG (?P<profile>\S{1,40}) +Device +(?P<index>[0-9]{1,3}):")
_LINK = re.compile(r"Link [0-9]+: (?:[0-9.,]+ GB/s|<?(?P<word>(?i:inactive|sleep\w*))>?)")
# NVLink 5 has the last two in place of the others.
_COUNTER = re.compile(
    r"Link [0-9]+: (?:Link )?(?P<kind>Replay|Recovery|CRC|recovery) "
    r"(?:Errors|successful events|failed events): (?P<count>[0-9]{1,18})"
)
_NO_LINKS = re.compile(r"all links are inactive|does not have or support nvlink", re.IGNORECASE)


@dataclass(slots=True)
class Listed:
    index: int
    values: Values
    # The profile of each MIG device, by its index.
    profiles: dict[int, str] = field(default_factory=dict)


def listings_in(text: str) -> Iterator[Listed]:
    most_links = 0
    for heading in _GPU.finditer(text):
        if text[line_start(text, heading.start()) : heading.start()].strip():
            continue
        gpu = Listed(int(heading["index"]), {"name": heading["name"], "uuid": heading["uuid"]})
        links, is_last = _read_parts(gpu, lines_from(text, heading.end()))
        # A file that ends in the middle of a GPU's links does not show that the others are down.
        if links and not (is_last and len(links) < most_links):
            gpu.values["nvlinks"] = sum(links)
        most_links = max(most_links, len(links))
        yield gpu


def _read_parts(gpu: Listed, lines: Iterator[str]) -> tuple[list[bool], bool]:
    """Return whether each link is up, and whether nothing that can be read comes after them."""
    links = []
    for line in filter(None, map(str.strip, lines)):
        if mig := _MIG.match(line):
            # Labels spell the profile `1g.10gb+me` with a dot.
            gpu.profiles[int(mig["index"])] = mig["profile"].replace("+", ".")
        elif link := _LINK.fullmatch(line):
            links.append((link["word"] or "").lower() != "inactive")
        elif counter := _COUNTER.fullmatch(line):
            name = f"nvlink_errors.{counter['kind'].lower()}"
            gpu.values[name] = gpu.values.get(name, 0) + int(counter["count"])
        elif _NO_LINKS.search(line):
            gpu.values["nvlinks"] = 0
        elif not line.startswith("Link "):
            return links, not _GPU.match(line)
    return links, True
