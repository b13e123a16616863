"""One message that names the cause, no traceback, and the right exit status."""

import json
import socket

import click
import pytest

from nodefacts.main import COMMANDS, commands
from nodefacts_fakes.cluster.processes import free_port
from tests.support.common import cli, refused


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("labels --root /no/such/place", "No such file or directory; give --root"),
        ("agent --master=127.0.0.1:1 --node-name=n --root=/no/such --insecure", "/no/such"),
        ("agent --master=127.0.0.1:1 --node-name=N_1 --insecure", "cannot be a Node's name"),
        ("agent --master=127.0.0.1:1 --node-name=n --token-file=/no/such", "there is no token"),
        ("labels --fake h10", "did you mean h100?"),
        ("labels --fake t4 --root /", "without --root"),
        ("labels --fake t4 --config /no/such.yaml", "cannot read /no/such.yaml"),
        ("facts pci.devices --fake t4", "did you mean pci.device?"),
        ("master --listen=127.0.0.1:0 --kubeconfig=/no/such", "there is no kubeconfig at /no/such"),
        ("master --listen=127.0.0.1:0 --query=0.0.0.0:0", "give --query a loopback address"),
        ("why", "name a pod"),
        ("diff", "nothing to compare"),
    ],
)
def test_bad_usage(command, message):
    assert message in refused(*command.split())


def test_a_root_that_is_no_machine(tmp_path, file):
    assert "holds none of sys, proc and etc" in refused("labels", "--root", tmp_path)
    assert "not a tar archive" in refused("labels", "--root", file("words"))
    assert "has no `nvml` key" in refused("labels", "--gpus", file("devices: []"))


def test_an_api_server_that_is_not_there(file):
    url = f"https://127.0.0.1:{free_port()}"
    config = {
        "clusters": [{"name": "c", "cluster": {"server": url}}],
        "users": [{"name": "u", "user": {"token": "t"}}],
        "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
        "current-context": "x",
    }
    flags = ("--listen=127.0.0.1:0", "--kubeconfig", file(json.dumps(config)))
    assert f"{url}: connection refused" in refused("master", *flags, status=1)
    assert "line 1: not valid YAML" in refused("check", "--kubeconfig", file("a: b: c"))


def test_a_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        for command in (
            f"master --insecure --listen={address}",
            f"placer --listen={address}",
            (
                f"agent --insecure --fake=cpu --node-name=n --master=127.0.0.1:{free_port()} "
                f"--http={address}"
            ),
        ):
            assert "address already in use" in refused(*command.split(), status=1).lower()


def test_the_lab_clears_no_folder_that_is_not_its_own(file):
    mine = file("precious", "logs/mine")
    assert "is not a lab's folder" in cli("lab", "--dir", mine.parents[1], status=2).stderr
    assert mine.read_text() == "precious"


def test_every_command_has_help_and_a_slip_gets_a_hint():
    for name in (name for names in COMMANDS.values() for name in names):
        assert f"  {name} " in cli("--help").stdout
        assert "Options:" in cli(name, "--help").stdout
    assert "did you mean status?" in cli("stauts", status=2).stderr


def test_each_help_line_is_the_first_sentence_of_its_command():
    for section in COMMANDS.values():
        for name, line in section.items():
            command = commands.get_command(click.Context(commands), name)
            assert command.get_short_help_str(200) == line
