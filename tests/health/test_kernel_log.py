"""Reading the log: floods, half-written lines, and the device's own ways."""

import os
import socket

import pytest

from nodefacts_agent.host.reader import Host
from nodefacts_agent.host.trees import DiskTree
from nodefacts_agent.signals.boot import BOOT_ID
from nodefacts_agent.signals.kernel_log import KernelLog
from nodefacts_agent.signals.xids import News
from tests.support.common import OURS
from tests.support.health import xid


def test_repeats_are_one_event_and_are_written_once_a_minute(rig):
    rig.log(xid(79, "pid=1, name=a, It has fallen off 1"))
    rig.poll()
    rig.log(
        *(xid(79, f"pid={number}, name=b, It has fallen off {number}") for number in range(5000))
    )
    rig.poll(every=59)
    (event,) = rig.facts.instances("health.log")
    assert (event["first"], event["last"], event["text"][-5:]) == ("0", "5000", "off 1")
    assert not rig.plan
    rig.poll(every=1)
    assert (list(rig.plan.records), rig.plan.changes) == ([OURS + "health"], {})


ENDED = xid(154, "GPU recovery action changed from 0x1 (x) to 0x0 (None)")


@pytest.mark.parametrize(
    ("lines", "news"),
    [
        pytest.param([xid(119)], News.FAULT, id="a-first-line"),
        pytest.param([xid(119), xid(79), xid(119)], News.REPEAT, id="a-storm"),
        pytest.param([xid(119), ENDED, xid(119)], News.FAULT, id="again-after-a-reset"),
        pytest.param([xid(119), ENDED, xid(119), ENDED], News.FAULT, id="a-second-reset"),
        pytest.param([xid(119), ENDED] * 2 + [xid(119)], News.FAULT, id="and-again-after-that"),
        pytest.param([ENDED, ENDED], News.REPEAT, id="the-same-end-twice"),
        pytest.param([xid(119), "NVRM: loading NVIDIA", xid(119)], News.FAULT, id="after-a-reload"),
        pytest.param([xid(13)], News.NOTICE, id="a-programs-error"),
        pytest.param([xid(13), xid(13)], News.NONE, id="its-repeats-wait-for-the-poll"),
    ],
)
def test_how_urgent_the_last_line_is(rig, lines, news):
    log = rig.agent.watch.log
    for line in lines:
        log.xids.news = News.NONE
        rig.log(line)
        log.read_all()
    assert log.xids.news is news


def test_a_programs_errors_write_nothing(rig):
    rig.log(xid(13), xid(31), xid(13))
    assert rig.poll() == set()
    assert not rig.plan


def test_a_flood_of_programs_errors_is_bounded_and_leaves_room_for_a_fault(rig):
    rig.log(*(xid(13, slot=f"{number:04x}:13:00") for number in range(2000)), xid(79))
    assert rig.poll() == {("xid", "fail")}
    assert len(rig.facts.instances("health.log")) == 257


def test_a_line_waits_for_its_end(rig):
    del rig.gpu["recovery_action"]
    rig.machine.write("dev/kmsg", "4,1,0,-;NVRM: Xid (PCI:0000:13:00): 79")
    assert rig.poll() == set()
    with (rig.root / "dev/kmsg").open("a") as log:
        log.write("1, a code that is not listed\n")
    assert rig.poll() == {("xid", "warn")}


def test_without_a_boot_id_a_file_that_begins_again_is_a_new_boot(rig):
    (rig.root / BOOT_ID).unlink()
    rig.log(xid(79))
    assert rig.poll() == {("xid", "fail")}
    rig.machine.write("dev/kmsg", "6,0,0,-;Linux version 6.8.0\n" * 20)
    assert rig.poll() == set()


def test_a_device_gives_one_record_at_a_time(tmp_path):
    ours, kernels = socket.socketpair(type=socket.SOCK_SEQPACKET)
    ours.setblocking(False)
    log = KernelLog(Host(DiskTree(tmp_path), live=True))
    log.descriptor = ours.detach()
    with kernels:
        for record in (f"12,1,0,-;{xid(48)}\n", f"3,2,0,-,caller=T1;{xid(79)}\n SUBSYSTEM=pci\n"):
            kernels.send(record.encode())
        log.read_all()
    log.close()
    assert [entry["code"] for entry in log.section(True).feature.instances] == ["79"]


def test_a_log_that_cannot_be_read_is_said_only_of_a_gpu_node(tmp_path):
    (tmp_path / "dev").mkdir()
    os.mkfifo(tmp_path / "dev/kmsg")
    log = KernelLog(Host(DiskTree(tmp_path)))
    log.read_all()
    assert "Xids go unseen" in log.section(has_gpu=True).reason
    assert log.section(has_gpu=False).reason == ""
