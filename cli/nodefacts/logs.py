"""Logs on stderr, as text or JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from nodefacts_core.base.text import printable


class _Formatter(logging.Formatter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._form = style

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, message = record.levelname.lower(), record.getMessage()
        trace = self.formatException(record.exc_info) if record.exc_info else ""
        if self._form == "json":
            entry = {"time": time, "level": level, "logger": record.name, "message": message}
            return json.dumps(entry | ({"exception": trace} if trace else {}))
        trace = "\n".join(map(printable, trace.split("\n")))
        line = f"{level}: {printable(message)}\n{trace}".rstrip()
        return f"{time[:-6]}Z {line}" if self._form == "text" else line.removeprefix("info: ")


def set_up(style: str, level: str) -> None:
    """The style is `text` or `json` for a daemon, and `brief` for a command that a person runs."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(style))
    logging.basicConfig(handlers=[handler], level=logging.ERROR, force=True)
    for package in ("", "_agent", "_master", "_placer", "_runtime", "_fakes"):
        logging.getLogger(f"nodefacts{package}").setLevel(level.upper())
