"""The node's name, the system's release file, and the firmware's description of the machine."""

import re
from collections.abc import Iterator

from nodefacts_agent.host.reader import Host
from nodefacts_agent.sources.base import Absent, Reader, Unreadable, single
from nodefacts_core.base.errors import quoted
from nodefacts_core.base.text import decode
from nodefacts_core.facts.model import MORE, Feature

DMI_FOLDERS = ("sys/devices/virtual/dmi/id", "sys/class/dmi/id")
_DMI_FILES = (
    *("bios_date", "bios_vendor", "bios_version"),
    *("board_asset_tag", "board_name", "board_vendor", "board_version"),
    *("chassis_asset_tag", "chassis_type", "chassis_vendor", "chassis_version"),
    *("product_family", "product_name", "product_sku", "product_version", "sys_vendor"),
)
# A shell assignment: a quoted or a bare value, and perhaps a comment.
_ASSIGNMENT = re.compile(
    r"""(?:export\s+)?(\w+)\s*=\s*(?:"(.*?)"|'(.*?)'|(.*?))(?:\s+#[^"']*)?""", flags=re.ASCII
)


def read_name(host: Host) -> Feature:
    if not host.node_name:
        raise Absent
    return Feature(attributes={"nodename": host.node_name})


def read_os_release(host: Host) -> Feature:
    # The second is where the specification says to look when the first is missing.
    path = next((p for p in ("etc/os-release", "usr/lib/os-release") if host.exists(p)), None)
    if path is None:
        raise Unreadable("/etc/os-release is missing; check how the host's root is mounted")
    fields, notes = {}, []
    for number, line in enumerate(decode(host.read_whole(path, 2**16)).split("\n"), 1):
        if not (line := line.strip()) or line.startswith("#"):
            continue
        if match := _ASSIGNMENT.fullmatch(line):
            name, double, single_quoted, bare = match.groups()
            if bare != "":
                fields[name] = (double or single_quoted or bare or "").strip("\"'“”‘’")  # noqa: RUF001
        else:
            notes.append(f"/{path}, line {number}: {quoted(line)} is not NAME=value; fix the line")
    if not fields:
        raise Unreadable(f"/{path} holds no NAME=value line; restore the file")
    if version := re.fullmatch(r"([0-9]+)(?:\.([0-9]+))?(?:\..*)?", fields.get("VERSION_ID", "")):
        major, minor = version.groups()
        fields["VERSION_ID.major"] = major
        if minor:
            fields["VERSION_ID.minor"] = minor
    # The line that could not be read may be the one that held ID.
    unread = frozenset({MORE} if notes else ())
    return Feature(attributes=fields, unread=unread, notes=tuple(notes[:10]))


def read_dmi(host: Host, names: tuple[str, ...] = _DMI_FILES) -> Feature:
    for folder in DMI_FOLDERS:
        unread: set[str] = set()
        if (values := host.values(folder, names, unread)) or unread:
            return Feature(attributes=values, unread=frozenset(unread))
    raise Absent


def readers() -> Iterator[Reader]:
    yield single("system.name", read_name)
    yield single("system.osrelease", read_os_release)
    yield single("system.dmiid", read_dmi, mount="sys", fixed_until_reboot=True)
