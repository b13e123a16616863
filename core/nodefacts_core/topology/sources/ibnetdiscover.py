"""The output of `ibnetdiscover`: an InfiniBand fabric's switches, adapters and cables."""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.base.text import decode
from nodefacts_core.config.cluster import Config
from nodefacts_core.topology.graph import Graph, Links
from nodefacts_core.topology.names import as_name
from nodefacts_core.topology.tiers import tiered

_ID = r'"(?P<kind>[SHR])-(?P<guid>[0-9a-fA-F]{16})"'
_RECORD = re.compile(rf"(?:Switch|Ca|Hca|Rt)\s+[0-9]+\s+{_ID}")
_PORT = re.compile(rf"\[[0-9]+\](?:\[ext [0-9]+\])?(?:\([0-9a-fA-F]+\))?\s*{_ID}\[[0-9]+\]")
_OTHER = re.compile(r"#|[a-z]+=0x|Chassis |Non-Chassis |Hostname:|ibwarn:|src/\S+:")
# What an adapter says until its host has named it, and names that many hosts have.
_NO_HOST = re.compile(r"(?i)(MT[0-9]+|Mellanox|NVIDIA|localhost(\..*)?|ubuntu|\(none\)|)")
_MAX_LINE = 1000


class Owner(NamedTuple):
    """The node that has an adapter, and its own name for that."""

    host: str
    adapter: str


@dataclass(frozen=True)
class Dump:
    # By adapter GUID: the leaves that it is cabled to, and the host that it names, if any.
    leaves: Links
    hosts: Mapping[str, str]
    # The switches that each switch is cabled to, and the host's name for each adapter.
    peers: Links
    adapters: Mapping[str, str]

    def graph(self, owners: Mapping[str, Owner], config: Config) -> Graph:
        """`owners` is by the GUID of some adapters. The others go by their descriptions."""
        renamed = {self.hosts[g]: owner.host for g, owner in owners.items() if g in self.hosts}
        ignored = frozenset(filter(config.ignores_switch, self.peers))
        unused = frozenset(filter(config.ignores_adapter, set(self.adapters.values())))
        hosts: dict[str, frozenset[str]] = {}
        adapters: dict[str, dict[str, frozenset[str]]] = {}
        unnamed = set()
        for guid, cabled in self.leaves.items():
            described, adapter = self.hosts.get(guid, ""), self.adapters.get(guid, "")
            if adapter in unused or not (leaves := cabled - ignored):
                continue
            # One that names no host still shows that its switch is a leaf.
            owner = owners.get(guid) or Owner(renamed.get(described, described), adapter)
            if not (host := owner.host):
                unnamed.add(host := f"adapter {guid}")
            hosts[host] = leaves.union(hosts.get(host, ()))
            if name := owner.adapter or adapter:
                own = adapters.setdefault(host, {})
                own[name] = leaves.union(own.get(name, ()))
        peers = {one: others - ignored for one, others in self.peers.items() if one not in ignored}
        if ignored and not peers:
            # With every switch ignored no host is placed, and the whole dump's switches count.
            return Graph(tiers=self.graph({}, Config()).tiers)
        graph = tiered(hosts, peers)
        named = {host: leaves for host, leaves in graph.hosts.items() if host not in unnamed}
        return replace(graph, hosts=named, adapters=adapters)


def parse_ibnetdiscover(data: bytes, name: str) -> Dump:
    descriptions, cables = _read(data, name)
    names = _switch_names(
        {guid: text for (kind, guid), text in descriptions.items() if kind == "S"}
    )
    leaves: dict[str, set[str]] = {}
    peers: dict[str, set[str]] = {switch: set() for switch in names.values()}
    for near, far in cables:
        for (kind, guid), (far_kind, far_guid) in ((near, far), (far, near)):
            if far_kind != "S":
                continue
            if kind == "S":
                peers[names[guid]].add(names[far_guid])
            elif kind == "H" and "Aggregation Node" not in descriptions[kind, guid]:
                leaves.setdefault(guid, set()).add(names[far_guid])
    hosts, adapters = {}, {}
    for guid in leaves:
        host, _, adapter = descriptions["H", guid].strip().partition(" ")
        if not _NO_HOST.fullmatch(host):
            hosts[guid], adapters[guid] = host, adapter.strip()
    return Dump(
        {guid: frozenset(found) for guid, found in leaves.items()},
        hosts,
        {switch: frozenset(others) for switch, others in peers.items()},
        adapters,
    )


_End = tuple[str, str]


def _read(data: bytes, name: str) -> tuple[dict[_End, str], list[tuple[_End, _End]]]:
    descriptions: dict[_End, str] = {}
    cables = []
    current = None
    for number, whole in enumerate(decode(data).split("\n"), 1):
        line = whole.strip()[:_MAX_LINE]
        match = _RECORD.match(line) or (current and _PORT.match(line))
        if match:
            end = (match["kind"], match["guid"].lower())
            _, _, after_quote = line[match.end() :].partition('"')
            text, _, _ = after_quote.partition('"')
            if current and line.startswith("["):
                descriptions.setdefault(end, text)
                cables.append((current, end))
            else:
                current, descriptions[end] = end, text
        elif line and not _OTHER.match(line):
            raise BadInput(
                f"{name}, line {number}: {quoted(line, 50)} is not a line of ibnetdiscover; "
                "save its whole output, run without options"
            )
    if current is None:
        raise BadInput(f"{name} lists no switch or adapter; save the output of `ibnetdiscover`")
    return descriptions, cables


def _switch_names(descriptions: Mapping[str, str]) -> dict[str, str]:
    # A managed switch says `MF0;<name>:<model>/U1`. Unmanaged ones all say the same.
    said = {
        guid: text.partition(";")[2].rpartition(":")[0] if re.match("MF[0-9];.+:", text) else text
        for guid, text in descriptions.items()
    }
    counts = Counter(said.values())
    return {
        guid: as_name(text)
        if text and counts[text] == 1 and "Mellanox" not in text
        else f"S-{guid}"
        for guid, text in said.items()
    }
