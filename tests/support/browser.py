"""Headless Chromium, driven through the pipe of its DevTools protocol."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from typing import NamedTuple

import pytest

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
needs_chromium = pytest.mark.skipif(not CHROMIUM, reason="chromium is not on PATH")
_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
    "--host-resolver-rules=MAP * ~NOTFOUND",
)
_ERRORS = (
    *("Log.entryAdded", "Runtime.exceptionThrown", "Runtime.consoleAPICalled"),
    "Page.javascriptDialogOpening",
)


class Visit(NamedTuple):
    # Every URL that the page asked for beside itself, and all that it logged or threw.
    requests: list
    errors: list


class Tab:
    def __init__(self, process):
        self._process, self._unread, self._calls = process, b"", 0
        self._events, self._session = [], {}
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read(2**20)
            assert chunk, "Chromium has ended"
            self._unread += chunk
        text, _, self._unread = self._unread.partition(b"\0")
        if "method" in (message := json.loads(text)):
            self._events.append(message)
        return message

    def call(self, method, **params):
        self._calls += 1
        request = {"id": self._calls, "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(request).encode() + b"\0")
        while (answer := self._receive()).get("id") != self._calls:
            pass
        assert "error" not in answer, answer
        return answer["result"]

    def value(self, expression):
        found = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in found, found
        return found["result"].get("value")

    def visit(self, path):
        self._events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while self.value("location.href + document.readyState") != f"{path.as_uri()}complete":
            pass
        sent = (one for one in self._events if one["method"] == "Network.requestWillBeSent")
        urls = [one["params"]["request"]["url"] for one in sent]
        errors = [one["params"] for one in self._events if one["method"] in _ERRORS]
        return Visit([url for url in urls if url not in (path.as_uri(), "data:,")], errors)


@contextmanager
def browser(folder):
    flags = [*_FLAGS, f"--user-data-dir={folder}", *(["--no-sandbox"] if os.geteuid() == 0 else [])]
    # It takes commands on the descriptor 3, and answers on 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 > /dev/null 2>&1', "sh", CHROMIUM, *flags]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen(command, **pipes) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
