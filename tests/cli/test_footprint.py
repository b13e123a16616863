"""What keeps the daemons small and quiet: each measure has its effect, and breaks nothing."""

import json
import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from nodefacts.footprint import HIDDEN_FROM_AGENT

SHA256_OF_NOTHING = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"


def loaded_after(program):
    listing = "import json, sys; print(json.dumps([n for n, m in sys.modules.items() if m]))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", f"{program}\n{listing}"])))


@pytest.mark.parametrize(
    "call", ["commands(['--help'], standalone_mode=False)", "complete_for_kubectl()"]
)
def test_listing_the_commands_imports_none(call):
    program = (
        "from contextlib import redirect_stdout\n"
        "from nodefacts.main import commands, complete_for_kubectl\n"
        f"with redirect_stdout(open('/dev/null', 'w')): {call}"
    )
    assert "nodefacts.commands" not in loaded_after(program)


@pytest.mark.parametrize(
    "command", ["affinity", "check", "facts", "health", "labels", "topology", "why"]
)
def test_a_command_that_can_work_from_files_loads_no_client_until_it_needs_one(command):
    assert not {"grpc", "aiohttp"} & loaded_after(f"import nodefacts.commands.{command}")


def test_the_kubernetes_client_is_loaded_only_for_a_kubeconfig():
    assert "kubernetes" not in loaded_after("import nodefacts_master.run, nodefacts_placer.run")


def test_the_agent_does_without_what_other_commands_load():
    work = (
        "import hashlib, nodefacts_agent.run\n"
        f"assert hashlib.sha256().hexdigest() == {SHA256_OF_NOTHING!r}"
    )
    program = "from nodefacts.footprint import slim; slim({!r})\n{}"
    assert set(HIDDEN_FROM_AGENT) <= loaded_after(program.format("status", work))
    assert not set(HIDDEN_FROM_AGENT) & loaded_after(program.format("agent", work))


def test_the_probe_loads_the_binding_without_its_search_for_the_library():
    program = "from nodefacts_agent.nvml.probe import _real_nvml; _real_nvml(['libc.so.6'])"
    assert "subprocess" in loaded_after("import pynvml")
    assert {"pynvml", "subprocess"} & loaded_after(program) == {"pynvml"}


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may read another thread's timer slack")
def test_only_grpcs_threads_may_be_woken_late():
    program = (
        "import asyncio\n"
        "from nodefacts.footprint import with_lax_grpc_timers\n"
        "async def work(): input('running\\n')\n"
        "asyncio.run(with_lax_grpc_timers(work()))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as child:
        assert child.stdout.readline() == b"running\n"
        threads = [thread.id for thread in psutil.Process(child.pid).threads()]
        slack = {tid: int(Path(f"/proc/{tid}/timerslack_ns").read_text()) for tid in threads}
        child.communicate(b"\n")
    assert slack.pop(child.pid) == int(Path(f"/proc/{os.getpid()}/timerslack_ns").read_text())
    assert set(slack.values()) == {10**9}
