"""The command blocks of the task pages are well formed, and the test of the pages can fail."""

import re

import pytest

from tests.support.common import ROOT
from tests.support.pages import (
    PAGES,
    TASKS,
    PageError,
    blocks_in,
    calls_in,
    checkout_in,
    follow,
    usage_error,
)

MARKER = "<!-- not run: needs a real cluster -->\n"


def console(*lines):
    return "\n".join(["```console", *lines, "```\n"])


def sh(*lines):
    return "\n".join(["```sh", *lines, "```\n"])


def usage_errors(page):
    steps = [step for block in blocks_in(page) for step in block.steps]
    errors = [(step, usage_error(call)) for step in steps for call in calls_in(step.command)]
    return [f"{step.place}: {error}" for step, error in errors if error]


@pytest.fixture
def mismatches(file, tmp_path):
    return lambda text, **options: follow(file(text, "page.md"), checkout_in(tmp_path), **options)


def test_every_task_of_the_readme_is_among_the_pages():
    index = re.search(r"^## Tasks\n(.*?)^## ", (ROOT / "README.md").read_text(), re.M | re.S)[1]
    assert re.findall(r"^\| \[.*?\]\((.*?)\)", index, re.M) == TASKS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_call_of_nodefacts_parses_even_if_it_is_not_run(page):
    assert blocks_in(page)
    assert usage_errors(page) == []


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("nodefacts adopt --undone", "--undone"),
        ("nodefacts adpot", "there is no command 'adpot'"),
        ("nodefacts status one two", "unexpected extra argument"),
        ("nodefacts status -o xml > file", "'xml' is not one of"),
        ("nodefacts lab --dir .lab --cluster three", "'three' is not one of"),
        ("nodefacts lab --dir .lab break", "Missing argument"),
        ("nodefacts prune \\\n  --inherit", "--inherit"),
        ("cat job.yaml |\n  nodefacts fit --fil -", "--fil"),
        ("until nodefacts check --all; do sleep 1; done", "--all"),
        ("echo $(nodefacts check --all)", "--all"),
        ("KUBECONFIG=file nodefacts check --all", "--all"),
        ("kubectl nodefacts check --all", "--all"),
        ("kubectl -n nodefacts exec POD -- nodefacts selftest --all", "--all"),
    ],
)
def test_a_wrong_call_is_found_in_a_marked_block(file, command, error):
    (found,) = usage_errors(file(MARKER + sh(command), "page.md"))
    assert found.startswith("page.md:3: ")
    assert error in found


@pytest.mark.parametrize(
    ("command", "calls"),
    [
        ("helm install nodefacts chart -n nodefacts --wait", []),
        ("cat > file <<EOF\nit's; nodefacts --all\nEOF", []),
        ("nodefacts check 2> errors  # or --all", [["check"]]),
        ("nodefacts sanitize 'a b' && nodefacts --help | head", [["sanitize", "a b"], ["--help"]]),
    ],
)
def test_only_calls_and_their_arguments_are_parsed(command, calls):
    assert list(calls_in(command)) == calls
    assert [call for call in calls if usage_error(call)] == []


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("```bash\nls\n```\n", "page.md:1: the block's language"),
        ("```\nls\n```\n", "page.md:1: the block's language"),
        (console("ls"), "page.md:2: a console block must start with"),
        ("<!-- not run -->\n" + sh("ls"), "page.md:1: the reason"),
        ("<!-- not run: it is slow -->\n" + sh("ls"), "page.md:1: the reason"),
        (MARKER + "Words.\n" + sh("ls"), "page.md:2: a command block must follow"),
    ],
)
def test_a_block_cannot_slip_past(file, text, error):
    with pytest.raises(PageError, match=error):
        blocks_in(file(text, "page.md"))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(console("$ seq 4", "1", "...", "4", "..."), id="lines-left-out"),
        pytest.param(console("$ echo one two three", "one ... three"), id="words-left-out"),
        pytest.param(console("$ echo no >&2; false", "no"), id="a-failure-that-is-shown"),
        pytest.param(sh("name=one") + console("$ echo $name", "one"), id="one-shell"),
        pytest.param(console("$ cat <<'END'", "$ 1", "END", "...1"), id="here-document"),
        pytest.param(MARKER + sh("false"), id="marked"),
        pytest.param("```yaml\nfalse\n```\n", id="data"),
    ],
)
def test_a_true_page_passes(mismatches, text):
    assert mismatches(text) == []


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        pytest.param(console("$ seq 2", "1"), 2, "  1\n+ 2\n", id="a-line-more"),
        pytest.param(console("$ seq 1", "1", "2"), 2, "  1\n- 2\n", id="a-line-fewer"),
        pytest.param(console("$ echo one"), 2, "+ one\n", id="nothing-shown"),
        pytest.param(console("$ seq 2", "...", "2", "...", "1"), 2, "- 1\n", id="another-order"),
        pytest.param(console("$ seq 3", "1 ... 3"), 2, "- 1 ... 3\n", id="dots-keep-to-a-line"),
        pytest.param(console("$ echo 'a  b'", "a b"), 2, "- a b\n+ a  b\n", id="spaces"),
        pytest.param(console("$ false", "..."), 2, "status 1", id="a-hidden-failure"),
        pytest.param(sh("false", "true"), 2, "status 1", id="sh"),
        pytest.param(MARKER + sh("false") + sh("false"), 6, "status 1", id="after-a-marked-one"),
        pytest.param("1. Do:\n   ```sh\n   false\n   ```\n", 3, "status 1", id="in-a-list"),
        pytest.param("> ~~~sh\n> false\n> ~~~\n", 2, "status 1", id="in-a-quotation"),
        pytest.param(sh("exit"), 2, "has ended the shell", id="exit"),
    ],
)
def test_a_false_page_fails(mismatches, text, line, words):
    (found,) = mismatches(text)
    assert found.startswith(f"page.md:{line}: ")
    assert words in found


def test_a_wait_that_never_ends_names_its_line(mismatches):
    (found,) = mismatches(sh("until false; do sleep 1; done"), timeout=0.1)
    assert found.startswith("page.md:2: `until false; do sleep 1; done` has not ended after 0.1s")


def test_each_mismatch_comes_with_the_edit_that_mends_it(mismatches):
    page = console(
        r"$ printf 'at 12:00\nnoise\nthe GPU has failed\nmore noise\n'",
        "at ...",
        "...",
        "the GPU failed",
        "...",
        "$ nodefacts sanitize 'Tesla T4'",
        "Tesla_T4",
    )
    first, second = mismatches(page)
    assert "\n  at ...\n  ...\n- the GPU failed\n+ the GPU has failed\n  ...\n" in first
    assert second == (
        "page.md:7: `nodefacts sanitize 'Tesla T4'` prints something else"
        " (- the page, + the command):\n- Tesla_T4\n+ Tesla-T4\nIts whole output:\n    Tesla-T4\n"
    )
