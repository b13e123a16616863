"""A made-up InfiniBand fabric, as `ibnetdiscover` prints it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product


@dataclass(slots=True)
class Fabric:
    # The peers of each switch, and the switch of each of a host's adapters.
    peers: dict[str, list[str]] = field(default_factory=dict)
    hosts: dict[str, list[str]] = field(default_factory=dict)

    def join(self, lower: Sequence[str], upper: Sequence[str]) -> None:
        for one, other in product(lower, upper):
            self.peers.setdefault(one, []).append(other)
            self.peers.setdefault(other, []).append(one)

    def plug(self, host: str, switches: Sequence[str]) -> None:
        self.hosts.setdefault(host, []).extend(switches)
        for switch in switches:
            self.peers.setdefault(switch, [])

    def switches(self, tier: str) -> list[str]:
        return [name for name in self.peers if tier in name]

    def records(self) -> Iterator[str]:
        """Yield a record for each switch and each adapter. A dump is all of them, in any order."""
        ids = {name: f'"S-{number:016x}"' for number, name in enumerate(self.peers, 1)}
        links = {
            name: [f'{ids[peer]}[1]\t\t# "{peer}"' for peer in peers]
            for name, peers in self.peers.items()
        }
        guid = 1 << 32
        for host, switches in self.hosts.items():
            for index, switch in enumerate(switches):
                guid += 1
                adapter, name = f'"H-{guid:016x}"', f'"{host} mlx5_{index}"'
                links[switch].append(f"{adapter}[1]({guid:x}) \t\t# {name}")
                yield (
                    f"caguid=0x{guid:x}\nCa\t1 {adapter}\t\t# {name}\n[1]({guid:x}) \t{ids[switch]}"
                    f'[{len(links[switch])}]\t\t# lid 7 lmc 0 "{switch}" lid 1 4xNDR\n\n'
                )
        for name, own in links.items():
            ports = "".join(f"[{port}]\t{link} lid 9 4xNDR\n" for port, link in enumerate(own, 1))
            yield f'Switch\t{len(own)} {ids[name]}\t\t# "{name}" base port 0 lid 1 lmc 0\n{ports}\n'


def fat_tree(
    pods: int, units: int, hosts: int, rails: int, spines: int, cores: int = 0, planes: bool = False
) -> Fabric:
    """A unit's hosts have one leaf for each rail. With planes, a core meets one spine of a pod."""
    fabric = Fabric()
    for pod in range(pods):
        own_spines = [f"p{pod}-spine{number}" for number in range(spines)]
        for unit in range(units):
            leaves = [f"p{pod}-u{unit}-leaf{rail}" for rail in range(rails)]
            fabric.join(leaves, own_spines)
            for host in range(hosts):
                fabric.plug(f"gpu-p{pod}-u{unit}-{host}", leaves)
        for number, spine in enumerate(own_spines):
            plane = number if planes else 0
            fabric.join([spine], [f"core{plane}-{core}" for core in range(cores)])
    return fabric
