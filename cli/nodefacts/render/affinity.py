"""The matrix of distances."""

from nodefacts.render.terminal import say, table
from nodefacts_core.facts.affinity import MEANINGS
from nodefacts_core.reports.affinity import AffinityView


def print_affinity(view: AffinityView) -> None:
    devices = view["devices"]
    if not devices:
        say("The machine shows no accelerator and no RDMA adapter.")
        return
    names = [device["name"] for device in devices]
    rows = [
        (device["name"], *(device["distances"][name].replace("unknown", "?") for name in names))
        for device in devices
    ]
    table(("", *names), rows, whole=len(names) + 1)
    say()
    details = [
        (one["name"], one["what"], one["address"], one["numaNode"] or "-", one["nearestNic"])
        for one in devices
    ]
    table(("", "IS", "ADDRESS", "NUMA", "NEAREST NIC"), details)
    say()
    used = {distance for device in devices for distance in device["distances"].values()}
    legend = [
        (name.replace("unknown", "?"), words) for name, words in MEANINGS.items() if name in used
    ]
    table((), legend)
