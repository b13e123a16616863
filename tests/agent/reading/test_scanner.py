"""What the scanner remembers from one read to the next."""

import asyncio
import shutil

import pytest

from nodefacts.inputs.machine import open_machine
from nodefacts_agent.reading.scanner import Scanner
from nodefacts_core.facts.catalog import SOURCES
from nodefacts_core.facts.settings import Settings


def reading(root):
    scanner = Scanner(open_machine("n", root, None, None, ()))
    return lambda **settings: asyncio.run(scanner.read_files(SOURCES, Settings(**settings)))


def test_the_kernel_config_is_read_again_only_when_its_setting_changes(box):
    machine = box("cpu")
    machine.write("etc/other", "CONFIG_OTHER=y\n")
    read = reading(machine.root)
    assert "NUMA" in read()["kernel.config"].feature.attributes
    assert "kernel.config" not in read(nvml_paused=True)
    assert read(kconfig_file="/etc/other")["kernel.config"].feature.attributes == {"OTHER": "y"}
    assert "kernel.config" not in read(kconfig_file="/etc/other")


@pytest.mark.parametrize(
    ("emptied", "feature", "reason"),
    [
        pytest.param("sys", "memory.nv", "is missing or empty", id="mount"),
        pytest.param("sys/block", "storage.block", "has become empty", id="never-empty"),
        pytest.param("lib/modules", "kernel.enabledmodule", "have vanished", id="never-vanishes"),
    ],
)
def test_files_that_are_hidden_later_make_their_feature_unknown(box, emptied, feature, reason):
    root = box("cpu").root
    read = reading(root)
    assert read()[feature].feature
    shutil.rmtree(root / emptied)
    (root / emptied).mkdir()
    assert reason in read()[feature].reason
