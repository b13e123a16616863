import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nodefacts_agent.lldp.filter import keep_only_lldp
from nodefacts_agent.lldp.frames import Frame, parse_frame
from nodefacts_agent.lldp.table import WARM_UP, Interface, Neighbours
from nodefacts_fakes.cluster.processes import Process
from tests.support.common import CASES, eventually
from tests.support.gangs import ASW, POD


def frame(name):
    return bytes.fromhex((CASES / f"lldp/{name}.hex").read_text())


@pytest.mark.parametrize("name", ["mac-chassis", "local-chassis-odd-name", "other-group-address"])
def test_a_frame_says_what_lldpd_read_in_it(name):
    (seen,) = json.loads((CASES / f"lldp/{name}.lldpcli.json").read_text())["lldp"][0]["interface"]
    (chassis,), (port,) = seen["chassis"], seen["port"]
    parts = (chassis["id"], port["id"], port["ttl"], chassis["name"])
    chassis_id, port_id, ttl, system_name = (part[0]["value"] for part in parts)
    assert parse_frame(frame(name)) == Frame(chassis_id, port_id, int(ttl), system_name)


@settings(max_examples=500)
@given(st.integers(0, 120), st.binary(max_size=12), st.integers(0, 300))
def test_a_damaged_frame_is_dropped_or_gives_text_that_can_be_sent(start, junk, length):
    whole = frame("mac-chassis")
    if parsed := parse_frame((whole[:start] + junk + whole[start + len(junk) :])[:length]):
        assert parsed.chassis_id.isprintable()
        assert parsed.port_id.isprintable()
        assert len(parsed.system_name.encode()) < 1000


def test_silence_is_unknown_until_a_heard_neighbour_has_stayed_away():
    table, interfaces = Neighbours(0), [Interface("eth0", driver="i40e")]

    def at(now):
        return table.section(interfaces, 1000, now)

    assert at(1).pending
    assert "disable-fw-lldp" in at(WARM_UP + 1).reason
    assert at(5000).blind
    table.hear("eth0", parse_frame(frame("mac-chassis")), 5000)
    assert at(5100).feature.instances[0]["port_id"] == "swp1"
    table.hear("eth0", parse_frame(frame("shutdown")), 5101)
    assert at(5101).blind
    assert at(6101).feature.instances == []


def test_one_rail_is_not_reported_before_the_others_have_had_time():
    table, rails = Neighbours(0), [Interface("eth0"), Interface("eth1")]
    table.hear("eth0", Frame("a", "1", 120), 1)
    assert table.section(rails, 1000, 2).pending
    table.hear("eth1", Frame("b", "1", 120), 3)
    assert len(table.section(rails, 1000, 4).feature.instances) == 2


def test_a_host_with_no_physical_interface_says_so():
    assert "no physical Ethernet interface" in Neighbours(0).section([], 1000, 1).reason


def ip(words):
    subprocess.run(["ip", *words.split()], check=True, capture_output=True)


@pytest.fixture
def switch():
    """A network namespace with a cable to this one. Yields both names."""
    if missing := [name for name in ("ip", "lldpd") if not shutil.which(name)]:
        pytest.skip(f"{' and '.join(missing)} must be installed")
    space, cable = f"nodefacts-{os.getpid()}", f"nf{os.getpid()}"
    try:
        ip(f"netns add {space}")
    except subprocess.CalledProcessError as error:
        pytest.skip(f"no right to make a network namespace: {error.stderr.decode().strip()}")
    try:
        ip(f"link add {cable} type veth peer swp1 netns {space}")
        ip(f"link set {cable} up")
        ip(f"-n {space} link set swp1 up")
        yield space, cable
    finally:
        subprocess.run(["ip", "link", "delete", cable], capture_output=True)
        ip(f"netns delete {space}")


def test_the_filter_passes_only_lldp_that_comes_in():
    with ExitStack() as stack:
        try:
            heard, sender = (
                stack.enter_context(socket.socket(socket.AF_PACKET, socket.SOCK_RAW))
                for _ in range(2)
            )
        except PermissionError:
            pytest.skip("no right to open a packet socket")
        keep_only_lldp(heard)
        heard.bind(("lo", 3))
        heard.settimeout(60)
        sender.bind(("lo", 0))
        first, last = frame("mac-chassis"), frame("shutdown")
        # On loopback each frame passes twice, going out and coming in.
        for sent in (first, first[:12] + b"\x88\xb5" + first[14:], last):
            sender.send(sent)
        assert [heard.recv(2000), heard.recv(2000)] == [first, last]


@pytest.mark.parametrize("on_macvlan", [False, True], ids=["veth", "macvlan"])
def test_from_a_real_lldpd_to_labels(switch, cluster, kube, on_macvlan):
    space, interface = switch
    if on_macvlan:
        # Unlike a veth, it passes on only the multicast groups that were joined.
        ip(f"link add {interface}m link {interface} up type macvlan")
        interface += "m"
    # lldpd drops its privileges, and then cannot enter pytest's folder.
    folder = Path(cluster.stack.enter_context(TemporaryDirectory()))
    folder.chmod(0o755)
    settings = ("system hostname pod3-leaf9", "lldp tx-interval 1", "lldp tx-hold 100")
    (folder / "conf").write_text("".join(f"configure {line}\n" for line in settings))
    flags = ("-d", "-I", "swp1", "-O", folder / "conf", "-u", folder / "socket")
    command = ["ip", "netns", "exec", space, "lldpd", *flags]
    lldpd = Process(command, cluster.folder / "lldpd.log")
    cluster.stack.callback(lldpd.stop)
    kube.add_node("node")
    master = cluster.master(config={"topology": {"switchPattern": "^(?P<pod>pod[0-9]+)-"}})
    agent = cluster.agent(master, "node", "--fake=cpu", f"--lldp-interface={interface}")
    labels = kube.wait_for("node", {ASW: "pod3-leaf9", POD: "pod3"})
    assert master.explain("node", ASW)["origin"] == "LLDP: cabled to pod3-leaf9"

    lldpd.stop()
    eventually(
        lambda: "check that the switch ports send" in str(master.status()["node"]["unknown"])
    )
    master.restart()
    agent.restart()
    eventually(lambda: master.status()["node"]["unknown"] == {"network.lldp": "listening for LLDP"})
    eventually(lambda: master.metric("queue_length") == 0)
    assert kube.labels("node") == labels
