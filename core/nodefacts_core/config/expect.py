"""The key `expect`, read and written. An unknown field is refused, since it would check nothing."""

from typing import Any

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.base.text import single_spaced
from nodefacts_core.health.expectation import Expectation, ExpectedGpus, ExpectedPorts
from nodefacts_core.health.label_names import HEALTH_LABELS
from nodefacts_core.health.trait_names import Trait
from nodefacts_core.kube.selectors import Selector, parse_selector_text
from nodefacts_core.parsing import fields

MOST_ENTRIES = 1000
_MOST_DEVICES, _MOST_VALUES = 64, 64
_KEYS = (
    *("selector", "nodes", "machine", "bios", "memoryGiB"),
    *("gpus", "oneClique", "ports", "nicFirmware", "disks"),
)
_GPU_KEYS = ("count", "model", "memoryMiB", "ecc", "nvlinks", "vbios", "addresses")
_PORT_KEYS = ("count", "rate", "linkLayer", "adapters")
_DISKS = {"nvme": Trait.NVME, "ssd": Trait.SSD, "hdd": Trait.HDD}


def parse_expectations(value: Any, where: str) -> tuple[Expectation, ...]:
    entries = _entries(value, where, "- selector: rack=r12")
    if len(entries) > MOST_ENTRIES:
        raise BadInput(
            f"{where} has {len(entries):,} entries, and the limit is {MOST_ENTRIES:,}; use one "
            "entry for racks that are alike"
        )
    return tuple(_expectation(entry, f"{where}[{index}]") for index, entry in enumerate(entries))


def group_selector(text: str, where: str) -> Selector:
    try:
        selector = parse_selector_text(text)
    except BadInput as error:
        raise BadInput(f"{where}: {error}") from None
    for requirement in selector.requirements:
        if requirement.key in HEALTH_LABELS:
            raise BadInput(
                f"{where}: {quoted(text)} selects on a health label, so a node that fails would "
                "stop matching and would no longer be checked; select by another label, such as "
                "the rack's or the pool's"
            )
    return selector


def _entries(value: Any, where: str, example: str) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise BadInput(f"{where} must be a list whose entries start like `{example}`")
    return value or []


def _expectation(entry: Any, where: str) -> Expectation:
    body = fields.as_mapping(entry, where, _KEYS)
    if not isinstance(text := body.get("selector"), str):
        raise BadInput(
            f'{where} needs a selector as `kubectl -l` takes it, such as rack=r12, or "" for '
            "every node"
        )
    gpus = _entries(body.get("gpus"), f"{where}.gpus", "- count: 8")
    ports = _entries(body.get("ports"), f"{where}.ports", "- count: 8")
    disks = fields.as_mapping(body.get("disks"), f"{where}.disks", _DISKS)
    expectation = Expectation(
        selector=group_selector(text, f"{where}.selector"),
        selector_text=text.strip(),
        nodes=_number(body, "nodes", where),
        machine=_values(body, "machine", where),
        bios=_values(body, "bios", where),
        memory_gib=_number(body, "memoryGiB", where, least=1),
        gpus=tuple(_gpus(one, f"{where}.gpus[{index}]") for index, one in enumerate(gpus)),
        one_clique=bool(_switch(body, "oneClique", where)),
        ports=tuple(_ports(one, f"{where}.ports[{index}]") for index, one in enumerate(ports)),
        nic_firmware=_values(body, "nicFirmware", where),
        disks={
            _DISKS[kind]: number
            for kind in disks
            if (number := _number(disks, kind, f"{where}.disks"))
        },
    )
    for key, kinds in (("gpus", expectation.gpus), ("ports", expectation.ports)):
        if sum(max(kind.count, 1) for kind in kinds) > _MOST_DEVICES:
            raise BadInput(
                f"{where}.{key} counts more than {_MOST_DEVICES}; give the number that one node has"
            )
    return expectation


def _gpus(entry: Any, where: str) -> ExpectedGpus:
    body = fields.as_mapping(entry, where, _GPU_KEYS)
    return ExpectedGpus(
        count=_count(body, where),
        model=_values(body, "model", where),
        memory_mib=_number(body, "memoryMiB", where, least=1),
        ecc=_switch(body, "ecc", where),
        nvlinks=_number(body, "nvlinks", where) or None,
        vbios=_values(body, "vbios", where),
        addresses=_values(body, "addresses", where),
    )


def _ports(entry: Any, where: str) -> ExpectedPorts:
    body = fields.as_mapping(entry, where, _PORT_KEYS)
    return ExpectedPorts(
        count=_count(body, where),
        rate=_number(body, "rate", where) or 0,
        link_layer=fields.as_word(body.get("linkLayer"), f"{where}.linkLayer"),
        adapters=_values(body, "adapters", where),
    )


def _switch(body: dict[str, Any], key: str, where: str) -> bool | None:
    value = body.get(key)
    return None if value is None else fields.as_bool(value, f"{where}.{key}")


def _count(body: dict[str, Any], where: str) -> int:
    if (number := _number(body, "count", where)) is None:
        raise BadInput(f"{where} has no count; say how many a node has, as in `count: 8`")
    return number


def _number(body: dict[str, Any], key: str, where: str, least: int = 0) -> int | None:
    value = body.get(key)
    return None if value is None else fields.as_count(value, f"{where}.{key}", least)


def _values(body: dict[str, Any], key: str, where: str) -> tuple[str, ...]:
    listed = fields.as_one_or_many(body.get(key), f"{where}.{key}")
    if len(listed) > _MOST_VALUES:
        raise BadInput(f"{where}.{key} has more than {_MOST_VALUES} values; list fewer")
    return tuple(map(single_spaced, listed))


def written_entry(expected: Expectation) -> dict[str, Any]:
    """Returns the entry of a file that reads back as this expectation."""
    gpus = [
        {
            "count": kind.count,
            "model": _one_or_many(kind.model),
            "memoryMiB": kind.memory_mib,
            "ecc": kind.ecc,
            "nvlinks": kind.nvlinks,
            "vbios": _one_or_many(kind.vbios),
            "addresses": list(kind.addresses),
        }
        for kind in expected.gpus
    ]
    ports = [
        {
            "count": kind.count,
            "rate": kind.rate,
            "linkLayer": kind.link_layer or None,
            "adapters": list(kind.adapters),
        }
        for kind in expected.ports
    ]
    entry = {
        "selector": expected.selector_text,
        "nodes": expected.nodes,
        "machine": _one_or_many(expected.machine),
        "bios": _one_or_many(expected.bios),
        "memoryGiB": expected.memory_gib,
        "gpus": list(map(_stated, gpus)),
        "oneClique": expected.one_clique or None,
        "ports": list(map(_stated, ports)),
        "nicFirmware": _one_or_many(expected.nic_firmware),
        "disks": {key: expected.disks[t] for key, t in _DISKS.items() if t in expected.disks},
    }
    return _stated(entry)


def _one_or_many(values: tuple[str, ...]) -> str | list[str]:
    return values[0] if len(values) == 1 else list(values)


def _stated(entry: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if value not in (None, [], {})}
