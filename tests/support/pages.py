"""Finding the command blocks of a page, and following them in a shell as a reader does.

CONTRIBUTING.md has the convention for the blocks.
"""

import difflib
import os
import re
import select
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack, closing
from functools import cache
from itertools import pairwise, takewhile
from pathlib import Path
from typing import NamedTuple

import click

from nodefacts.main import commands
from tests.support.common import ROOT
from tests.support.lab import running_lab

# In the order of the README's index.
TASKS = [
    "docs/tutorial.md",
    "docs/install.md",
    "docs/migrate.md",
    "docs/gpu-failed.md",
    "docs/rack-arrived.md",
    "docs/rule-tests.md",
    "docs/place-a-gang.md",
    "docs/waiting.md",
]
PAGES = [ROOT / name for name in ("README.md", *TASKS)]

REASONS = (
    "needs a real cluster",
    "needs a registry",
    "needs a container engine",
    "is the test suite itself",
)
_COMMAND_LANGUAGES, _DATA_LANGUAGES = ("console", "sh"), ("yaml", "json", "text")
_MARKER = re.compile(r"<!--\s*not run\b:?\s*(.*?)\s*-->")
_LEFT_OUT = "..."
# A reader who follows this link runs the tutorial's first two blocks, one in each terminal.
_START_THE_LAB = "[start the lab](tutorial.md#1-start-the-lab)"


class PageError(Exception):
    """The page breaks the convention, or a command of it has not ended."""


class Step(NamedTuple):
    # The page and the line, as in docs/tutorial.md:12.
    place: str
    command: str
    # The lines of output that the page shows.
    shown: list[str]


class Block(NamedTuple):
    steps: list[Step]
    # Why the block is not run, or None if it is.
    excuse: str | None


def blocks_in(page):
    name = page.relative_to(ROOT) if page.is_relative_to(ROOT) else page.name
    lines = enumerate(page.read_text().splitlines(), 1)
    blocks, excuse = [], None
    for number, line in lines:
        fence = re.fullmatch(r"(.*?)(`{3,}|~{3,})([^`]*)", line)
        language = fence[3].strip() if fence else None
        if excuse and language not in _COMMAND_LANGUAGES:
            raise PageError(f"{name}:{number}: a command block must follow the marker at once")
        if marker := _MARKER.search(line):
            excuse = marker[1]
            if not set(excuse.split(", ")) <= set(REASONS):
                raise PageError(f"{name}:{number}: the reason must be among {REASONS}")
        elif fence:
            body = list(_fenced(lines, indent=len(fence[1]), end=fence[2]))
            if language in _COMMAND_LANGUAGES:
                blocks.append(Block(_steps(name, body, language), excuse))
            elif language not in _DATA_LANGUAGES:
                known = (*_COMMAND_LANGUAGES, *_DATA_LANGUAGES)
                raise PageError(f"{name}:{number}: the block's language must be among {known}")
            excuse = None
        elif _START_THE_LAB in line:
            start, second_terminal, *_ = blocks_in(ROOT / "docs/tutorial.md")
            blocks += [start, second_terminal]
    return blocks


def _fenced(lines, indent, end):
    for number, line in lines:
        if line[indent:].strip() == end:
            return
        yield number, line[indent:]


def _steps(name, body, language):
    steps, lines = [], iter(body)
    for number, line in lines:
        place = f"{name}:{number}"
        if language == "sh":
            if line.strip() and not line.startswith("#"):
                steps.append(Step(place, _whole_command(line, lines), [_LEFT_OUT]))
        elif line.startswith("$ "):
            steps.append(Step(place, _whole_command(line[2:], lines), []))
        elif steps:
            steps[-1].shown.append(line)
        else:
            raise PageError(f"{place}: a console block must start with `$ `")
    return steps


def _whole_command(command, lines):
    """Take from `lines` the rest of a command that goes on, and its here-document."""
    while command.endswith(("\\", "|", "&&")) and (following := next(lines, None)):
        command += "\n" + following[1]
    if opening := re.search(r"(?<!<)<<\s*['\"]?(\w+)", command):
        for _, line in lines:
            command += "\n" + line
            if line == opening[1]:
                break
    return command


# The words after which a shell, or `kubectl exec`, expects a program's name.
_BEFORE_A_PROGRAM = {"", "do", "then", "else", "if", "until", "while", "!", "{", "sudo", "--"}


def calls_in(command):
    """The arguments of each call of nodefacts in a shell command."""
    text = re.sub(r"(<<\s*['\"]?\w+.*)\n(?s:.*)", r"\1", command.replace("\\\n", " "))
    lexer = shlex.shlex(re.sub(r" \d>", " >", text), posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    words = list(lexer)
    for index, (before, word) in enumerate(pairwise(["", *words])):
        is_program = before in _BEFORE_A_PROGRAM or _is_operator(before)
        if word == "nodefacts" and (is_program or re.match(r"kubectl$|[A-Z_]+=", before)):
            yield list(takewhile(lambda one: not _is_operator(one), words[index + 1 :]))


def _is_operator(word):
    return bool(re.fullmatch(r"[();<>|&]+", word))


def usage_error(arguments):
    """What the real command line has against these arguments, or None. It runs no command."""
    command, context = commands, None
    try:
        while isinstance(command, click.Group):
            context = command.make_context(command.name, list(arguments), context)
            _, arguments, _ = command.make_parser(context).parse_args(list(arguments))
            if not arguments:
                return None
            _, command, arguments = command.resolve_command(context, arguments)
        command.make_context(command.name, arguments, context)
    except click.UsageError as error:
        return error.format_message()
    except click.exceptions.Exit:
        pass  # That is how --help and --version end.
    return None


def _line_matches(shown, printed):
    parts = re.split(r" *\.\.\. *", shown.rstrip())
    return bool(re.fullmatch(".*".join(map(re.escape, parts)), printed.rstrip()))


def _matches(shown, printed):
    # The numbers of printed lines that the shown lines so far can stand for.
    reached = {0}
    for line in shown:
        if line.strip() == _LEFT_OUT:
            reached = set(range(min(reached), len(printed) + 1))
        else:
            reached = {
                n + 1 for n in reached if n < len(printed) and _line_matches(line, printed[n])
            }
        if not reached:
            return False
    return len(printed) in reached


def _diff(shown, printed):
    """The edit that mends the page. It keeps each `...`, and every line that still matches."""

    @cache
    def edit(one, other):
        """The cost and the lines of the cheapest edit from these two positions on."""
        choices = []

        def consider(cost, lines, step_one, step_other):
            later_cost, later = edit(one + step_one, other + step_other)
            choices.append((cost + later_cost, lines + later))

        old = shown[one] if one < len(shown) else None
        new = printed[other] if other < len(printed) else None
        if old is not None and old.strip() == _LEFT_OUT:
            later = (edit(one + 1, end) for end in range(other, len(printed) + 1))
            cost, lines = min(later, key=lambda choice: choice[0])
            return cost, (f"  {old}", *lines)
        if old is not None and new is not None:
            if _line_matches(old, new):
                consider(0, (f"  {old}",), 1, 1)
            else:
                likeness = difflib.SequenceMatcher(None, old, new).ratio()
                consider(1.4 - likeness, (f"- {old}", f"+ {new}"), 1, 1)
        if old is not None:
            consider(1, (f"- {old}",), 1, 0)
        if new is not None:
            consider(1, (f"+ {new}",), 0, 1)
        return min(choices, key=lambda choice: choice[0], default=(0, ()))

    # From the end, so that the recursion stays shallow for a long output.
    for other in reversed(range(len(printed) + 1)):
        for one in reversed(range(len(shown) + 1)):
            edit(one, other)
    return "\n".join(edit(0, 0)[1])


def _mismatch(step, status, output):
    """How a command has differed from its page, or None."""
    shown, printed = (
        "\n".join(step.shown).strip("\n").splitlines(),
        output.strip("\n").splitlines(),
    )
    if not _matches(shown, printed):
        fault = f"prints something else (- the page, + the command):\n{_diff(shown, printed)}"
    elif status and {line.strip() for line in shown} <= {_LEFT_OUT}:
        # Findings give a status too, so a command may fail where the page shows what it says.
        fault = f"ends with status {status}, and the page shows no output that says why."
    else:
        return None
    return f"{_named(step)} {fault}\nIts whole output:\n{textwrap.indent(output, '    ')}"


def _named(step):
    return f"{step.place}: `{step.command.splitlines()[0]}`"


class _Terminal:
    """One bash, which keeps its variables and functions from one command to the next."""

    def __init__(self, checkout):
        self._script, self._output = checkout.parent / "command", checkout.parent / "output"
        self._bash = subprocess.Popen(
            ["bash"],
            cwd=checkout,
            # None of the caller's variables is passed on, so no command can find a real cluster.
            env={"PATH": f"{checkout.parent / 'bin'}:{os.defpath}", "HOME": str(checkout.parent)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )

    def run(self, step, timeout):
        self._script.write_text(step.command + "\n")
        self._output.write_text("")
        script, output = shlex.quote(str(self._script)), shlex.quote(str(self._output))
        self._bash.stdin.write(f". {script} < /dev/null > {output} 2>&1; echo $?\n".encode())
        has_ended = select.select([self._bash.stdout], [], [], timeout)[0]
        status = self._bash.stdout.readline() if has_ended else None
        printed = self._output.read_text(errors="replace")
        if not status:
            what = "has ended the shell" if has_ended else f"has not ended after {timeout:g}s"
            raise PageError(f"{_named(step)} {what}. Its last output:\n{printed[-2000:]}")
        return int(status), printed

    def close(self):
        os.killpg(self._bash.pid, signal.SIGKILL)
        self._bash.communicate()


def checkout_in(folder):
    """Make what the pages use of a checkout in which `make demo` has installed the product."""
    checkout, programs = folder / "checkout", Path(sys.executable).parent
    shutil.copytree(ROOT / "deploy", checkout / "deploy")
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, checkout)
    (checkout / ".venv").mkdir()
    (checkout / ".venv/bin").symlink_to(programs)
    # This file is newer than those, so make installs nothing into the tests' own environment.
    (checkout / ".venv/runnable").touch()
    (folder / "bin").mkdir()
    (folder / "bin/nodefacts").symlink_to(programs / "nodefacts")
    return checkout


def follow(page, checkout, timeout=90):
    """Run each block that has no marker, with no pause and no second try. Return the mismatches."""
    steps = [step for block in blocks_in(page) if not block.excuse for step in block.steps]
    mismatches = []
    with ExitStack() as opened:
        terminal = opened.enter_context(closing(_Terminal(checkout)))
        for step in steps:
            if _starts_a_lab(step):
                # A lab takes over its terminal, so the reader stops any earlier lab first, and
                # goes on in a new terminal.
                opened.close()
                status, output = 0, opened.enter_context(_lab_of(step, checkout)).output
                terminal = opened.enter_context(closing(_Terminal(checkout)))
            else:
                try:
                    status, output = terminal.run(step, timeout)
                except PageError as error:
                    return [*mismatches, str(error)]
            if mismatch := _mismatch(step, status, output):
                mismatches.append(mismatch)
    return mismatches


def _starts_a_lab(step):
    return bool(re.fullmatch(r"nodefacts lab( --\S+( [^-\s]\S*)?)+( +#.*)?", step.command))


def _lab_of(step, checkout):
    (arguments,) = calls_in(step.command)
    folder = arguments[arguments.index("--dir") + 1]
    program = ["env", "--chdir", checkout, checkout.parent / "bin/nodefacts"]
    return running_lab([*program, *arguments], checkout / folder)
