"""Files into plain data, and that into typed values."""

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_core.parsing import fields
from nodefacts_core.parsing.documents import parse_mapping

ALIASES = "a: &a [" + "x, " * 999 + "]\nb: [" + "*a, " * 101 + "]"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("a: [0300, 22.10, no]", {"a": ["0300", "22.10", "no"]}, id="as-typed"),
        pytest.param('{\n\t"a": [22.10, true]}', {"a": ["22.10", "true"]}, id="json-with-tabs"),
        pytest.param("a: &x {b: 1}\nc: {<<: *x}", {"a": {"b": "1"}, "c": {"b": "1"}}, id="a-merge"),
        pytest.param("---\n# nothing\n", {}, id="only-a-comment"),
        pytest.param("a: [!!int 0300, !!float 1, !!null ~]", {"a": ["0300", "1", None]}, id="tags"),
        pytest.param('{"a": [NaN, "\\ud800"]}', {"a": ["NaN", "\ufffd"]}, id="odd-json"),
        pytest.param("a: |\n  ```\n", {"a": "```\n"}, id="a-fence-in-a-value"),
    ],
)
def test_documents(text, expected):
    assert parse_mapping(text, "f") == expected


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        pytest.param("a: 1\na: 2", "line 2.*given twice", id="a-key-twice"),
        pytest.param('{"a": 1, "a": 2}', "given twice", id="a-key-twice-in-json"),
        pytest.param("a:\n\tb: 1", "not tabs", id="a-tab"),
        pytest.param("a: 1\n---\nb: 2", "2 YAML documents", id="two-documents"),
        pytest.param("a: " + "[" * 100 + "]" * 100, "100 levels", id="one-level-too-deep"),
        pytest.param("a: &a [*a]", "refers to itself", id="an-alias-in-its-anchor"),
        pytest.param(ALIASES, "100,000 values", id="too-many-aliased-values"),
        pytest.param("#" * (8 * 2**20 + 1), "8 MiB", id="one-byte-too-large"),
        pytest.param('{"a":' * 101 + "1" + "}" * 101, "100 levels", id="json-too-deep"),
        pytest.param("Try this:\n```yaml\na: b\n```", "line 2: ``` is a Markdown", id="a-fence"),
        pytest.param("a: {{ .Values.a }}", "helm template", id="a-charts-template"),
        *(
            pytest.param(f"a: b\nc: {value}", f"line 2.*the tag '{value.split()[0]}'", id=value)
            for value in (
                *("!!bool x", "!!int ''", "!!timestamp x", "!!map [b]", "!!float x", "!!null x"),
                *("!!set {a}", "!!binary eA==", "!!omap [a]", "!vault x"),
            )
        ),
    ],
)
def test_documents_that_are_refused(text, hint):
    with pytest.raises(BadInput, match=hint):
        parse_mapping(text, "f")


@pytest.mark.parametrize(
    ("parse", "good", "expected", "bad"),
    [
        pytest.param(fields.as_bool, "Off", False, "maybe", id="a-truth-value"),
        pytest.param(fields.as_count, "010", 10, "1.5", id="a-count-is-decimal-and-whole"),
        pytest.param(fields.as_count, "1", 1, "0", id="a-count-starts-at-one"),
        pytest.param(fields.as_seconds, "7d", 604800, "1w", id="days-and-no-weeks"),
        pytest.param(fields.as_seconds, "1h30m", 5400, "60", id="a-duration-needs-a-unit"),
        pytest.param(fields.as_period, "500ms", 0.5, "0s", id="a-period-is-not-zero"),
        pytest.param(fields.as_seconds, "876000h", 3.1536e9, "9999999h", id="as-long-as-in-go"),
        pytest.param(fields.as_words, [" a ", None], ("a",), ["a b"], id="a-forgotten-comma"),
        pytest.param(fields.as_list, None, [], "a", id="text-is-no-list"),
    ],
)
def test_a_field_gives_its_value_or_names_its_place(parse, good, expected, bad):
    assert parse(good, "the.key") == expected
    with pytest.raises(BadInput, match=r"^the\.key"):
        parse(bad, "the.key")
