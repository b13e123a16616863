"""What a group of nodes should have, as the key `expect` states it. What is left out may be any."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from nodefacts_core.health.trait_names import Trait
from nodefacts_core.kube.selectors import Selector


@dataclass(frozen=True, slots=True)
class ExpectedGpus:
    """So many GPUs of one kind. Where a field lists values, any of them will do."""

    count: int
    model: tuple[str, ...] = ()
    memory_mib: int | None = None
    ecc: bool | None = None
    nvlinks: int | None = None
    vbios: tuple[str, ...] = ()
    # These only help to name a GPU that is missing, since a BIOS setting can move them all.
    addresses: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ExpectedPorts:
    """So many active RDMA ports of at least this rate in Gb/s."""

    count: int
    rate: int = 0
    link_layer: str = ""
    # These only help to tell a dead port from one that has no cable, since drivers rename adapters.
    adapters: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Expectation:
    selector: Selector
    selector_text: str
    nodes: int | None = None
    machine: tuple[str, ...] = ()
    bios: tuple[str, ...] = ()
    memory_gib: int | None = None
    gpus: tuple[ExpectedGpus, ...] = ()
    # Each node is in a multi-node NVLink clique, and the trays of one domain are in the same.
    one_clique: bool = False
    ports: tuple[ExpectedPorts, ...] = ()
    nic_firmware: tuple[str, ...] = ()
    disks: Mapping[Trait, int] = field(default_factory=dict)


class Expectations:
    """All entries, found by a node's labels. Each of hundreds of racks may have its own."""

    def __init__(self, entries: Sequence[Expectation]) -> None:
        self.entries = entries
        # The numbers of the entries that ask for some label's value, and of all others.
        self._by_label: dict[str, dict[str, list[int]]] = {}
        self._others: list[int] = []
        for number, entry in enumerate(entries):
            asked = (one for one in entry.selector.requirements if one.operator == "In")
            if (first := next(asked, None)) is None:
                self._others.append(number)
                continue
            for value in set(first.values):
                self._by_label.setdefault(first.key, {}).setdefault(value, []).append(number)

    def matching(self, labels: Mapping[str, str]) -> list[int]:
        """Returns the numbers of the entries whose selector matches, in their order."""
        likely = list(self._others)
        for key, by_value in self._by_label.items():
            likely += by_value.get(labels[key], ()) if key in labels else ()
        return sorted(number for number in likely if self.entries[number].selector.matches(labels))

    def of(self, labels: Mapping[str, str]) -> Expectation | None:
        """The last one that matches applies, so an entry for one node can follow its rack's."""
        numbers = self.matching(labels) if self.entries else ()
        return self.entries[max(numbers)] if numbers else None
