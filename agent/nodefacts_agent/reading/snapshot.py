"""A machine as a fixture: exactly the files that discovery reads, without serials and addresses."""

import io
import re
import tarfile
from contextlib import suppress
from pathlib import Path

import msgspec

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import SNAPSHOT_GPUS, Link, MemoryTree
from nodefacts_agent.nvml.reading import Reading
from nodefacts_agent.reading.scanner import Machine, Scanner
from nodefacts_agent.signals import kernel_log
from nodefacts_agent.sources.adapters import MANAGES_SWITCHES
from nodefacts_agent.sources.base import Unreadable
from nodefacts_agent.sources.cpu import cpuinfo
from nodefacts_agent.sources.cpu.processor import RECORD, processor_of
from nodefacts_agent.sources.gpu import PCI_IDS_FILES, nvidia_block
from nodefacts_core.base.errors import BadInput
from nodefacts_core.facts.settings import Settings

_PRIVATE_FILES = ("/serial", "_asset_tag", "/node_guid", "_serial", "/serial_number", "/unique_id")
# udev names some interfaces after their MAC address.
_MAC_NAME = re.compile(r"(?<=/net/)(?P<kind>en|wl|ww|ib)x[0-9a-f]{12}")


class _Recorder(Host):
    """Copies what is read, under the path that was asked for, so the copy needs few links."""

    def __init__(
        self, machine: Machine, seen: list[tuple[str, bytes | Link | None]], places: dict[str, str]
    ) -> None:
        super().__init__(machine.tree, machine.live, machine_type_file=machine.machine_type_file)
        self._seen, self._places = seen, places

    def place(self, path: str) -> str:
        if (place := super().place(path)) != path:
            self._places[path] = place
        return place

    def read_bytes(self, path: str, limit: int = 4 * 2**20) -> bytes:
        data = super().read_bytes(path, limit)
        self._seen.append((path, data))
        return data

    def names(self, folder: str) -> list[str]:
        names = super().names(folder)
        self._seen.append((folder, None))
        # These are listed only to see that they are mounted, and /proc lists every process.
        if folder in ("sys", "proc", "etc", "sys/fs"):
            self._seen += [(f"{folder}/.mounted", None)] if names else []
        elif "/bus/usb/devices/" not in folder:
            self._seen += [(f"{folder}/{name}", None) for name in names]
        return names

    def mode(self, path: str) -> int:
        if mode := super().mode(path):
            self._seen.append((path, None))
        return mode

    def link_name(self, path: str) -> str | None:
        if name := super().link_name(path):
            self._seen.append((path, Link(name)))
        return name


async def take_snapshot(machine: Machine, settings: Settings) -> tuple[MemoryTree, list[str]]:
    """Return the machine's files, and warnings about what could not be captured."""
    seen: list[tuple[str, bytes | Link | None]] = []
    places: dict[str, str] = {}
    scanner = Scanner(machine, lambda: _Recorder(machine, seen, places))
    facts = await scanner.read_files_and_log(settings)
    warnings = [f"{name}: {section.reason}" for name, section in facts.items() if section.blind]
    tree = MemoryTree()
    aliases: dict[str, str] = {}

    def alias(name: re.Match[str]) -> str:
        return aliases.setdefault(name.group(), f"{name['kind']}x{len(aliases):012x}")

    # Folders first, since a name that was listed may turn out to be a file.
    folders = [(path, entry) for path, entry in seen if entry is None]
    files = [(path, entry) for path, entry in seen if entry is not None]
    for path, entry in (*folders, *files):
        if not path.endswith(_PRIVATE_FILES) or not path.startswith("sys/"):
            path = _moved(_MAC_NAME.sub(alias, path), places)
            tree.add(path, _scrubbed(path, entry) if isinstance(entry, bytes) else entry)
    for path, place in places.items():
        tree.add(path, Link("../" * path.count("/") + place))
    if records := scanner.health.log.xids.as_log():
        tree.add(kernel_log.PATH, records)
    with suppress(Unreadable):
        if processor := processor_of(machine.host()):
            tree.add(RECORD, msgspec.json.encode(processor))
    outcome = await scanner.read_nvml(facts, settings)
    if isinstance(outcome, Reading):
        for index, device in enumerate(outcome.devices):
            device.uuid = device.uuid and f"GPU-00000000-0000-0000-0000-{index:012x}"
            device.serial = None
            for mig in device.mig.devices if device.mig else ():
                mig.uuid = None
    elif facts.instances("gpu.pci"):
        warnings.append(f"the GPUs are captured from PCI alone: {outcome}")
    nvml = {"nvml": outcome if isinstance(outcome, Reading) else None}
    tree.add(SNAPSHOT_GPUS, msgspec.json.format(msgspec.json.encode(nvml), indent=2) + b"\n")
    return tree, warnings


def _moved(path: str, places: dict[str, str]) -> str:
    """A PCI device whose place in the tree was asked for keeps that place."""
    for link, place in places.items():
        if path == link or path.startswith(f"{link}/"):
            return place + path.removeprefix(link)
    return path


def _scrubbed(path: str, data: bytes) -> bytes:
    if path in PCI_IDS_FILES:
        return nvidia_block(data)
    if path.endswith("/vpd"):
        return MANAGES_SWITCHES if MANAGES_SWITCHES in data else b""
    text = data.decode(errors="replace")
    if path == "proc/cpuinfo":
        lines = [f"{name}\t: {value}" for name, value in cpuinfo.parse(text).items()]
    elif path == "proc/modules":
        lines = [line.split()[0] for line in text.split("\n") if line.strip()]
    elif path == "proc/meminfo":
        lines = [line for line in text.split("\n") if line.startswith("MemTotal:")]
    elif path.startswith("sys/class/kfd/"):
        lines = [line for line in text.split("\n") if line and not line.startswith("unique_id")]
    elif path == "proc/sysinfo":
        lines = [line for line in text.split("\n") if "Control Program:" in line]
    else:
        return data
    return "".join(f"{line}\n" for line in lines).encode()


def save(tree: MemoryTree, out: Path) -> None:
    """Write a tar archive if the name says so, and otherwise a folder."""
    if out.exists() and not (out.is_dir() and not any(out.iterdir())):
        raise BadInput(f"{out} already exists; name a new file or folder")
    try:
        if out.name.endswith((".tar", ".tar.gz", ".tgz")):
            _save_archive(tree, out)
        else:
            tree.write_to(out)
    except OSError as error:
        raise BadInput(f"cannot write {out}: {error.strerror}; choose another place") from None


def _save_archive(tree: MemoryTree, out: Path) -> None:
    with tarfile.open(out, "w" if out.suffix == ".tar" else "w:gz", encoding="utf-8") as archive:
        for path, entry in sorted(tree.entries.items())[1:]:
            member = tarfile.TarInfo(path)
            if isinstance(entry, bytes):
                member.size = len(entry)
            elif isinstance(entry, Link):
                member.type, member.linkname = tarfile.SYMTYPE, entry.target
            else:
                member.type, member.mode = tarfile.DIRTYPE, 0o755
            archive.addfile(member, io.BytesIO(entry) if isinstance(entry, bytes) else None)
