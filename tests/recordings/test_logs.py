"""Kernel logs and bug reports as recordings."""

import gzip

import pytest

from tests.support.common import N, labels_of, refused
from tests.support.health import xid
from tests.support.recorded import ADDRESS, faults_in, flags_for, health_of, query

LOST, RESET = xid(79, slot="0000:00:06"), xid(119, slot="0000:00:06")
FAILED = {("xid", "fail", ADDRESS)}
BOOT, LOADED = "Linux version 6.8.0 (gcc 13)", "NVRM: loading NVIDIA UNIX x86_64 Kernel Module"
# Each takes the minute and the message.
FORMS = {
    "dmesg": "[{0:5}00.000000] {1}",
    "with-callers": "[{0:5}00.000000][ T4242] {1}",
    "raw": "<4>[{0:5}00.000000] {1}",
    "human": "[Sat Jan  2 13:{0:02}:00 2027] {1}",
    "decoded": "kern  :warn  : [{0:5}00.000000] {1}",
    "iso": "2027-01-02T13:{0:02}:00,000000+00:00 {1}",
    "decoded-iso": "kern  :err   : 2027-01-02T13:{0:02}:00,000000+00:00 {1}",
    "coloured": "\x1b[32m[{0:5}00.000000] \x1b[0m\x1b[33m{1}\x1b[0m",
    "journal": "Jan 02 13:{0:02}:00 gpu-07 kernel: {1}",
    "journal-iso": "2027-01-02T13:{0:02}:00+0000 gpu-07 kernel: {1}",
    "journal-monotonic": "[{0:5}00.000000] gpu-07 kernel: {1}",
    "syslog": "Jan  2 13:{0:02}:00 gpu-07 kernel: [{0:5}00.000000] {1}",
    "talos": "10.0.0.7: kern: warning: [2027-01-02T13:{0:02}:00.000000Z]: {1}",
    "in-german": "[Sa Jan  2 13:{0:02}:00 2027] {1}",
    "quoted": ">[{0:5}00.000000] {1}",
    "kmsg": "4,{0},{0}00000000,-;{1}",
}


def log(*messages, form="dmesg"):
    return "".join(FORMS[form].format(n, text) + "\n" for n, text in enumerate(messages, 1))


@pytest.mark.parametrize("form", FORMS)
def test_each_form(file, form):
    assert faults_in(file(log(BOOT, "eth0: up", LOST, form=form))) == FAILED
    quiet = health_of(file(log(BOOT, "eth0: up", form=form)))
    assert (quiet["gpu"], quiet["faults"], "xid" in quiet["unchecked"]) == ("unknown", [], False)
    rebooted = health_of(file(log(LOST, BOOT, form=form)))
    assert rebooted["faults"] == []
    assert f"earlier ones logged Xid 79 on {ADDRESS}" in str(rebooted["notes"])


@pytest.mark.parametrize("form", FORMS)
def test_an_xid_fades_only_by_its_age_and_the_drivers_word(file, form):
    old = file(log(RESET, *["eth0: up"] * 40, form=form))
    assert faults_in(old) == FAILED
    assert faults_in(old, file(query())) == {("xid", "warn", ADDRESS)}
    assert faults_in(file(log(RESET, "eth0: up", form=form)), file(query())) == FAILED


def test_bare_lines_and_a_message_of_several_lines(file):
    assert faults_in(file(f"{LOST}\n")) == FAILED
    parts = (f"The NVIDIA GPU {ADDRESS}", "(PCI ID: 10de:2335) has", "fallen off the bus and is")
    assert faults_in(file(log("\n               ".join(f"NVRM: {p}" for p in parts)))) == FAILED


@pytest.mark.parametrize(
    "line",
    [
        f"<12>[  100.000000] {LOST}",
        f"user  :warn  : [  100.000000] {LOST}",
        f"Jan 02 13:00:00 gpu-07 logger[7]: {LOST}",
        f"Jan 02 13:00:00 gpu-07 sudo: COMMAND=echo kernel: {LOST}",
    ],
)
def test_a_programs_line_is_not_the_kernels(file, line):
    node = health_of(file(f"{log('eth0: up')}{line}\n"))
    assert node["faults"] == []
    assert "an Xid is quoted in 1 line" in str(node["notes"])


@pytest.mark.parametrize(("messages", "faults"), [([BOOT, LOST], FAILED), ([LOST, BOOT], set())])
def test_the_newest_line_may_come_first(file, messages, faults):
    lines = log(*messages, form="journal").splitlines(keepends=True)
    assert faults_in(file("".join(reversed(lines)))) == faults


@pytest.mark.parametrize("mark", ["-- Boot 1b2c3d --\n", "-- Reboot --\n"])
def test_the_journals_marks_and_a_clock_that_starts_again(file, mark):
    assert faults_in(file(log(LOST, form="journal") + mark + log("up", form="journal"))) == set()
    assert faults_in(file(log("a", "b", LOST) + log(LOADED))) == set()


def test_a_clock_that_is_set_back_does_not_turn_the_log_round(file):
    early = f"Jan 02 20:00:00 gpu-07 kernel: {BOOT}\n"
    assert faults_in(file(early + log("a", "b", LOST, form="journal"))) == FAILED


def test_pstore_has_its_latest_part_first(file):
    parts = (
        f"Panic#1 Part1\n{log('a', 'b', RESET, form='raw')}Panic#1 Part2\n{log(LOADED, form='raw')}"
    )
    assert faults_in(file(parts)) == FAILED


@pytest.mark.parametrize(
    ("one", "other", "faults"),
    [
        pytest.param([RESET], [LOADED, RESET], FAILED, id="one-has-wrapped"),
        pytest.param([RESET], [LOADED], FAILED, id="nothing-in-common"),
        pytest.param([RESET, LOADED], [RESET, LOADED], set(), id="reloaded-in-both"),
        pytest.param([RESET, LOADED], [RESET, LOADED, RESET], FAILED, id="one-is-later"),
    ],
)
def test_two_logs_of_one_boot(file, one, other, faults):
    files = [file(log(*one)), file(log(*other, form="journal"))]
    assert faults_in(*files) == faults_in(*files[::-1]) == faults


def test_a_flood_hides_neither_a_rare_line_nor_its_own_last(file):
    flood = [RESET, xid(13)] * 6000
    assert faults_in(file(log(*flood, LOST, *flood, LOADED))) == FAILED
    assert len(health_of(file(log(*flood, LOST, *flood, LOADED, RESET)))["faults"]) == 2


NIC, PORT = "0000:1c:00.0", "0000:00:03.0"
MLX5 = f"mlx5_core {NIC}: poll_health:1083:(pid 0): Fatal error 1 detected"
RECOVERY = f"pcieport {PORT}: AER: device recovery failed"
START = f"NVRM: GPU {ADDRESS}: RmInitAdapter failed! (0x62:0x65:1792)"


@pytest.mark.parametrize(
    ("messages", "faults"),
    [
        ([START], {("driver-start", "fail", ADDRESS)}),
        ([f"amdgpu {ADDRESS}: amdgpu: GPU reset(1) failed"], {("amdgpu-fatal", "fail", ADDRESS)}),
        ([MLX5], {("adapter-fatal", "fail", NIC)}),
        ([MLX5, f"mlx5_core {NIC}: health recovery succeeded"], set()),
        ([RECOVERY], {("pcie-fatal", "warn", PORT)}),
        (
            [f"nvidia {ADDRESS}: AER: can't recover (no error_detected callback)", RECOVERY],
            {("pcie-fatal", "fail", ADDRESS)},
        ),
        (["nvme nvme1: controller is down; will reset"], {("disk-error", "warn", "nvme1")}),
    ],
)
def test_the_other_drivers_lines(file, messages, faults):
    assert faults_in(file(log(*messages))) == faults


def test_a_gpu_that_answers_has_started_after_all(file):
    assert faults_in(file(log(START)), file(query())) == set()


def card(slot, driver="nvidia", kind="3D controller [0302]", revision="a1"):
    head = f"0000:00:{slot:02x}.0 {kind}: NVIDIA Corporation Device [10de:2335] (rev {revision})"
    return f"{head}\n\tFlags: fast\n" + (f"\tKernel driver in use: {driver}\n" if driver else "")


def sections(cards=None, dmesg=(BOOT,), smi=None, journal=(), last_boot=()):
    """They are laid out as nvidia-bug-report.sh writes them."""
    scan = "".join(
        f"  journalctl -b -{boot}:\n{log(*lines, form='journal')}\n"
        for boot, lines in enumerate((journal, last_boot))
    )
    bodies = [
        "Start of NVIDIA bug report log file.  Please include this file, along",
        "*** /var/log/Xorg.0.log\n[    12.345] (II) NVIDIA(0): hello",
        "/usr/bin/lspci -nnDvvvxxxx\n\n" + "\n".join(cards or [card(6)]),
        "/usr/sbin/dmidecode\n\nSystem Information\n\tManufacturer: X\n\tProduct Name: HGX One",
        f"Scanning kernel log files for NVIDIA kernel messages:\n\n{scan}",
        f"dmesg:\n\n{log(*dmesg)}",
        f"/usr/bin/nvidia-smi --query\n\n{query() if smi is None else smi}",
        "End of NVIDIA bug report log file.",
    ]
    return [f"{'_' * 44}\n\n{body}\n\n" for body in bodies]


def test_a_bug_report_is_one_gzip_member_after_another(tmp_path):
    path = tmp_path / "nvidia-bug-report.log.gz"
    parts = sections(dmesg=[BOOT, LOST], last_boot=[xid(48, slot="0000:00:06")])
    path.write_bytes(b"".join(gzip.compress(part.encode()) for part in parts))
    assert faults_in(path) == FAILED
    assert "earlier ones logged Xid 48" in str(health_of(path)["notes"])
    labels = labels_of(*flags_for(path))
    assert (labels[N + "gpu.machine"], labels[N + "gpu.count"]) == ("HGX-One", "1")
    path.write_bytes(path.read_bytes()[:-200])
    assert "damaged gzip" in refused("health", *flags_for(path))


SECOND = ("gpu-lost", "fail", "0000:00:07.0")
SWITCHES = [card(0x10 + n, "nvidia-nvswitch", "Bridge [0680]") for n in range(4)]


@pytest.mark.parametrize(
    ("parts", "verdict", "faults"),
    [
        pytest.param({}, "ok", set(), id="healthy"),
        pytest.param({"journal": [LOST]}, "degraded", FAILED, id="the-ring-has-wrapped"),
        pytest.param({"last_boot": [LOST]}, "ok", set(), id="before-the-reboot"),
        pytest.param({"cards": [card(6), card(7)]}, "degraded", {SECOND}, id="not-listed"),
        pytest.param({"cards": [card(6), card(7, "vfio-pci")]}, "ok", set(), id="passed-through"),
        pytest.param({"cards": [card(6), card(7)], "smi": ""}, "unknown", set(), id="safe-mode"),
        pytest.param(
            {"cards": [card(6), card(7, revision="ff")], "smi": ""},
            *("degraded", {SECOND}),
            id="off-the-bus",
        ),
        pytest.param(
            {
                "cards": [card(6), card(7), card(8)],
                "smi": "Unable to determine the device handle for GPU0000:00:07.0: Unknown Error",
            },
            *("degraded", {SECOND}),
            id="the-lost-one-is-named",
        ),
        pytest.param(
            {"cards": [card(7)], "smi": "No devices were found"},
            *("degraded", {SECOND}),
            id="none-found",
        ),
        pytest.param(
            {
                "cards": [*map(card, range(6, 13)), *SWITCHES],
                "smi": query(gpus=7).replace("Pass-Through", "None"),
            },
            *("degraded", {("gpu-missing", "fail", "board")}),
            id="seven-of-a-board",
        ),
    ],
)
def test_a_bug_report(file, parts, verdict, faults):
    path = file("".join(sections(**parts)))
    assert (health_of(path)["gpu"], faults_in(path)) == (verdict, faults)


def test_a_bug_report_that_holds_nothing_yet(file):
    assert "ends before" in refused("health", *flags_for(file("".join(sections()[:2]))))


def test_a_file_that_unpacks_past_the_limit(tmp_path):
    (tmp_path / "large.gz").write_bytes(gzip.compress(bytes(2**20)) * 300)
    assert "larger than 256 MiB" in refused("health", *flags_for(tmp_path / "large.gz"))
