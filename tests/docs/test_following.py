"""The README and the task pages, followed in a real shell. Most of them start a lab."""

import gzip

import pytest

from nodefacts_fakes.hardware.fabric import Fabric
from tests.support.health import xid
from tests.support.pages import PAGES, blocks_in, checkout_in, follow
from tests.support.recorded import query

WITH_STEPS = [page for page in PAGES if any(not block.excuse for block in blocks_in(page))]


def bug_report():
    sections = [
        "Start of NVIDIA bug report log file.",
        f"dmesg:\n\n[  100.000000] {xid(79, 'GPU has fallen off the bus.', slot='0000:00:06')}",
        f"/usr/bin/nvidia-smi --query\n\n{query()}",
        "End of NVIDIA bug report log file.",
    ]
    return gzip.compress("".join(f"{'_' * 44}\n\n{one}\n\n" for one in sections).encode())


def miscabled_fabric():
    fabric = Fabric()
    for host in range(8):
        fabric.plug(f"n{host}", ["leaf0", "leaf1", "leaf2"])
    fabric.join(list(fabric.peers), ["spine"])
    fabric.hosts["n3"] = ["leaf1", "leaf0", "leaf2"]
    fabric.hosts["n5"] = ["leaf0", "leaf1"]
    return "".join(fabric.records())


@pytest.mark.parametrize("page", WITH_STEPS, ids=lambda page: page.name)
def test_the_page_does_what_it_says(page, tmp_path):
    checkout = checkout_in(tmp_path)
    # A reader brings these files from real hardware.
    (checkout / "nvidia-bug-report.log.gz").write_bytes(bug_report())
    (checkout / "fabric.txt").write_text(miscabled_fabric())
    if mismatches := follow(page, checkout):
        pytest.fail("\n\n".join(mismatches), pytrace=False)
