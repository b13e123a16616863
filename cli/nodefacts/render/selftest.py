"""The result of a self-test, in a form that can be pasted into a bug report."""

from collections import Counter
from collections.abc import Iterator, Sequence

from nodefacts.render.terminal import heading, print_warnings, say, table
from nodefacts_agent.selftest.comparison import FieldLine, Result
from nodefacts_agent.selftest.run import Cost, SelftestView
from nodefacts_core.base.tallies import group_by
from nodefacts_core.base.text import count


def print_selftest(view: SelftestView) -> None:
    gpus = ", ".join(f"{number} x {name}" for name, number in Counter(view["gpus"]).items())
    say(f"nodefacts {view['version']}, kernel {view['kernel'] or 'unknown'}")
    say(f"Driver {view['driver'] or 'unknown'}, {gpus or 'no GPU'}")
    by_result = group_by(view["fields"], lambda line: line["result"])
    if differing := by_result.get(Result.DIFFERS, []):
        heading("Differences")
        rows = [(d["device"], d["field"], d["nodefacts"], d["nvidiaSmi"]) for d in differing]
        table(("DEVICE", "FIELD", "NODEFACTS", "NVIDIA-SMI"), rows, 2, whole=2)
    for result, title in (
        (Result.UNSUPPORTED, "Not supported by this driver or GPU"),
        (Result.NOT_COMPARED, f"Not compared, since {view['against']} has not given them"),
    ):
        if lines := by_result.get(result):
            heading(title)
            say(", ".join(_names(lines, len(view["gpus"]))), indent=2)
    print_warnings("Notes", view["notes"])
    heading("Cost")
    say(f"A probe takes {_cost(view['probe'])}.", indent=2)
    say(
        f"Once a day the probe validates each infoROM too, and takes {_cost(view['dailyProbe'])}.",
        indent=2,
    )
    say()
    compared = count(len(differing) + len(by_result.get(Result.AGREES, ())), "field")
    if any(line["field"] == "uuid" for line in differing) and view["against"] != "nvidia-smi":
        say("The UUIDs differ, so the recording seems to be of another machine.")
    elif differing:
        say(f"Of {compared} compared with {view['against']}, not all agree; please report this.")
    elif view["notes"]:
        say(f"The {compared} compared agree, but the test is incomplete; see the notes.")
    else:
        say(f"All {compared} compared with {view['against']} agree.")


def _names(lines: Sequence[FieldLine], gpus: int) -> Iterator[str]:
    """A field is named once, with the number of GPUs unless that is all of them."""
    for field, number in Counter(line["field"] for line in lines).items():
        is_of_all = number == gpus or any(
            line["device"] == "driver" for line in lines if line["field"] == field
        )
        yield field if is_of_all else f"{field} (on {count(number, 'GPU')})"


def _cost(cost: Cost) -> str:
    return f"{cost['seconds']:.2f} s, and {cost['cpuSeconds']:.2f} s of CPU"
