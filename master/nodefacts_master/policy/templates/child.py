"""The template process: a JSON request on each line of stdin, and an answer on stdout.

gotpl bounds output, loops and calls, but neither time nor memory. The kernel does that here.
"""

import json
import os
import resource
import signal
import sys
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import gotpl
from gotpl.funcs import sprig

from nodefacts_master.policy.templates import limits

# With these, the same facts would give another label each time, or the master's secrets.
_BANNED_PREFIXES = ("rand", "gen", "date", "htmlDate", "mustDate", "must_date")
_BANNED = {
    *("env", "expandenv", "getHostByName", "now", "ago", "toDate", "mustToDate", "unixEpoch"),
    *("durationRound", "uuidv4", "shuffle", "bcrypt", "htpasswd", "encryptAES", "decryptAES"),
    *("derivePassword", "buildCustomCert"),
}
_TO_JSON = (
    "toJson",
    "toPrettyJson",
    "toRawJson",
    "mustToJson",
    "mustToPrettyJson",
    "mustToRawJson",
)


class _OutOfTime(BaseException):
    """It is no Exception, which the engine would catch and wrap."""


def _plain(value: Any) -> Any:
    if isinstance(value, gotpl.TypedMap | dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value


def _functions() -> dict[str, Callable[..., object]]:
    functions = {
        name: function
        for name, function in sprig.text_func_map().items()
        if name not in _BANNED and not name.startswith(_BANNED_PREFIXES)
    }

    def unwrapping(function: Callable[..., object]) -> Callable[..., object]:
        return lambda value: function(_plain(value))

    return functions | {name: unwrapping(functions[name]) for name in _TO_JSON}


_FUNCTIONS = _functions()
_SANDBOX = gotpl.SandboxPolicy.strict(
    allow_attributes=("Major", "Minor", "Patch"),
    allow_methods=("Prerelease", "Metadata", "Original", "Compare"),
    allow_functions=_FUNCTIONS,
    default_budget=gotpl.ExecutionBudget(
        limits.OUTPUT_CHARACTERS, limits.ITERATIONS, limits.DEPTH, limits.CALLS
    ),
)


@lru_cache(maxsize=64)
def _compiled(source: str) -> gotpl.Template:
    return gotpl.Template(source, functions=_FUNCTIONS, missing_key="error", sandbox=_SANDBOX)


def render(source: str, data: dict[str, dict[str, list[dict[str, str]]]]) -> str:
    # In Go an element is a map of strings, so `index` gives "" for a key that it lacks.
    typed = {
        domain: {
            name: [gotpl.TypedMap(one, "") for one in found] for name, found in features.items()
        }
        for domain, features in data.items()
    }
    return _compiled(source).render(typed)


def _answer(line: str) -> dict[str, str]:
    # A single call into C can outlast the timer. Then the kernel ends this process.
    usage = resource.getrusage(resource.RUSAGE_SELF)
    backstop = int(usage.ru_utime + usage.ru_stime) + limits.CPU_SECONDS + 2
    resource.setrlimit(resource.RLIMIT_CPU, (backstop, resource.getrlimit(resource.RLIMIT_CPU)[1]))
    try:
        signal.setitimer(signal.ITIMER_PROF, limits.CPU_SECONDS)
        try:
            return {"output": render(*json.loads(line))}
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except _OutOfTime:
        return {"limit": f"it ran for more than {limits.CPU_SECONDS}s"}
    except Exception as error:
        return _explained(error)


def _explained(error: BaseException) -> dict[str, str]:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, MemoryError | OverflowError):
            return {"limit": f"it needs more than {limits.MEMORY_BYTES >> 20} MiB of memory"}
        if isinstance(cause, RecursionError):
            return {"limit": "it is nested too deeply"}
        if isinstance(cause, gotpl.BudgetExceededError):
            return {"limit": str(cause)[:300]}
        cause = cause.__cause__ or cause.__context__
    return {"error": str(error)[:300] or type(error).__name__}


def _out_of_time(*_: object) -> None:
    raise _OutOfTime


def main() -> None:
    os.nice(10)
    signal.signal(signal.SIGPROF, _out_of_time)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + limits.MEMORY_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    print("ready", flush=True)
    for line in sys.stdin:
        # A template can make bytes that are not text.
        answer = json.dumps(_answer(line), ensure_ascii=False).encode(errors="replace")
        sys.stdout.buffer.write(answer + b"\n")
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
