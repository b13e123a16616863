"""Finding what `nvidia-smi -q` and `--query-gpu` have printed, in any text that holds it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.etree import ElementTree

from nodefacts_agent.recordings.fields import ADDRESS, key_of
from nodefacts_core.base.errors import BadInput

# nvidia-smi says a few hundred lines of a GPU, and a few thousand with its supported clocks.
_LONGEST_BLOCK = 2**20
_DEEPEST = 20
_MIG_DEVICE = "mig_device"
_HEADING = re.compile(rf"GPU (?P<address>{ADDRESS})[ \t]*$", re.MULTILINE)
_XML_START, _XML_END = "<nvidia_smi_log>", "</nvidia_smi_log>"
# A process names itself, and nvidia-smi does not escape that name.
_PROCESSES = re.compile(r"<process_name>.*</process_name>")
_CSV_COLUMN = re.compile(r"(?P<name>[\w.]+)(?: \[(?P<unit>[^\]]*)\])?")


@dataclass(slots=True)
class Entries:
    """The texts under one heading. A key is the path of headings, each as `key_of` spells it."""

    texts: dict[str, str] = field(default_factory=dict)
    mig_devices: list["Entries"] = field(default_factory=list)

    def text_at(self, key: str) -> str | None:
        """One word may stand for a whole block, as in `Remapped Rows : N/A`."""
        while key not in self.texts and "/" in key:
            key, _, _ = key.rpartition("/")
            if any(other.startswith(f"{key}/") for other in self.texts):
                return None
        return self.texts.get(key) or None


@dataclass(slots=True)
class Block:
    """What one run of nvidia-smi says of one GPU, and of the driver."""

    address: str
    gpu: Entries
    driver: Entries


def blocks_in(text: str, name: str) -> Iterator[Block]:
    yield from _csv_blocks(text)
    yield from _xml_blocks(text, name)
    yield from _text_blocks(text, name)


def lines_from(text: str, start: int) -> Iterator[str]:
    """Yield the lines from a place on, without copying the rest of a large file."""
    limit = min(start + _LONGEST_BLOCK, len(text))
    while start < limit:
        end = text.find("\n", start)
        end = len(text) if end < 0 else end
        yield text[start:end]
        start = end + 1


def line_start(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def _indent(line: str) -> int:
    return len(line.expandtabs()) - len(line.expandtabs().lstrip())


def _text_blocks(text: str, name: str) -> Iterator[Block]:
    for heading in _HEADING.finditer(text):
        start = line_start(text, heading.start())
        if (lead := text[start : heading.start()]).strip():
            continue
        gpu = _indented(lines_from(text, heading.end() + 1), _indent(f"{lead}GPU"))
        before = text[max(start - 1000, 0) : start].split("\n")
        driver = _indented((line for line in before if _indent(line) == _indent(f"{lead}GPU")), -1)
        if not gpu.texts and "attached_gpus" in driver.texts and text[heading.end() :].strip():
            raise BadInput(
                f"{name} is the output of `nvidia-smi -q` without its indentation, which says "
                "what each line belongs to; save it again with `nvidia-smi -q > FILE`"
            )
        yield Block(heading["address"], gpu, driver)


def _indented(lines: Iterator[str], outer: int) -> Entries:
    """Read lines of `Heading : text` until one is indented no more than `outer`."""
    top = Entries()
    # Each open heading has its indentation, the entries that it belongs to, and its key there.
    open_headings = [(outer, top, "")]
    for line in filter(str.strip, lines):
        if (indent := _indent(line)) <= outer:
            break
        open_headings = [one for one in open_headings if one[0] < indent][:_DEEPEST]
        *_, (_, entries, above) = open_headings
        heading, _, value = line.partition(":")
        if (key := key_of(heading[:100])) == _MIG_DEVICE:
            top.mig_devices.append(device := Entries())
            open_headings.append((indent, device, ""))
        else:
            entries.texts[above + key] = value.strip()
            open_headings.append((indent, entries, f"{above}{key}/"))
    return top


def _xml_blocks(text: str, name: str) -> Iterator[Block]:
    # Only the root element is parsed. Without the DOCTYPE before it, no entity can be defined.
    start = text.find(_XML_START)
    while start >= 0:
        end = text.find(_XML_END, start)
        try:
            if end < 0:
                raise ElementTree.ParseError("it is cut off")
            root = ElementTree.fromstring(_PROCESSES.sub("", text[start:end]) + _XML_END)
        except ElementTree.ParseError as error:
            raise BadInput(
                f"{name} is XML of nvidia-smi that cannot be read: {error}. Entities are never "
                "expanded; save it again with `nvidia-smi -q -x > FILE`"
            ) from None
        driver = Entries({key_of(one.tag): (one.text or "").strip() for one in root})
        for gpu in root.iterfind("gpu"):
            entries = Entries(dict(_flattened(gpu, "")))
            devices = gpu.iterfind(f"mig_devices/{_MIG_DEVICE}")
            entries.mig_devices = [Entries(dict(_flattened(one, ""))) for one in devices]
            if re.fullmatch(ADDRESS, address := gpu.get("id", "")):
                yield Block(address, entries, driver)
        start = text.find(_XML_START, end)


def _flattened(element: ElementTree.Element, above: str) -> Iterator[tuple[str, str]]:
    for child in element if above.count("/") < _DEEPEST else ():
        key = above + key_of(child.tag[:100])
        yield key, (child.text or "").strip()
        if key != "supported_clocks":
            yield from _flattened(child, f"{key}/")


def _csv_blocks(text: str) -> Iterator[Block]:
    """Only a table with the column pci.bus_id says which GPU each row is of."""
    for start in {line_start(text, one.start()): 0 for one in re.finditer(r"pci\.bus_id", text)}:
        lines = lines_from(text, start)
        columns = [_CSV_COLUMN.fullmatch(cell.strip()) for cell in next(lines).split(", ")]
        known = [column for column in columns if column]
        for line in lines if len(known) == len(columns) > 1 else ():
            if len(cells := line.split(", ")) != len(known):
                break
            row = Entries(dict(map(_cell, known, cells)))
            if not re.fullmatch(ADDRESS, address := row.texts.get("pci_bus_id", "")):
                break
            yield Block(address, row, row)


def _cell(column: re.Match[str], cell: str) -> tuple[str, str]:
    # Branch 550 repeats the name in some cells, as in `state  Completed`.
    _, _, own_name = column["name"].rpartition(".")
    text = cell.strip().removeprefix(f"{own_name} ").strip("[] ")
    # With `nounits`, only the header has the unit.
    has_lost_unit = column["unit"] == "MiB" and text.isdecimal()
    return key_of(column["name"]), f"{text} MiB" if has_lost_unit else text
