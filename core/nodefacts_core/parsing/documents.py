"""YAML and JSON files as plain data in which every scalar is the text that was typed.

YAML's own typing misreads this field's values: `0300` becomes 192 and `22.10` becomes 22.1.
So nothing is guessed here, and whoever knows what a value means converts it.
"""

import json
import math
import re
from collections.abc import Hashable, Iterator
from contextlib import suppress
from typing import Any

import yaml

from nodefacts_core.base.errors import BadInput, quoted
from nodefacts_core.base.text import decode

MAX_FILE_BYTES = 8 * 2**20
# Aliases and merge keys can blow a small file up into billions of values.
MAX_ALIASED_VALUES = 100_000
# libyaml builds nested values by recursion in C, which has no limit of its own.
MAX_DEPTH = 100
# Long text counts as one value for each so many characters, since each alias of it is copied.
_CHARACTERS_PER_VALUE = 64
# PyYAML trips over tabs at the end of a line.
_TRAILING_SPACE = re.compile(r"(?<![ \t])[ \t]++$", re.MULTILINE)
_FENCE = re.compile(r"^(?:```|~~~)", re.MULTILINE)
_TAG = "tag:yaml.org,2002:"
_MERGE = f"{_TAG}merge"
_TYPES = yaml.resolver.Resolver()


class _TextKeys:
    def construct_mapping(self: Any, node: yaml.Node, deep: bool = False) -> dict[Hashable, Any]:
        if not isinstance(node, yaml.MappingNode):
            raise _bad_tag(node)
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.tag != _MERGE:
                if key.value in seen:
                    problem = f"the key {quoted(key.value)} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
                key.tag = f"{_TAG}str"
        return yaml.constructor.SafeConstructor.construct_mapping(self, node, deep)


def _tagged_scalar(_: object, node: yaml.Node) -> str | None:
    """A value with a tag such as `!!int` stays text too, but it must be of that type."""
    if not isinstance(node, yaml.ScalarNode):
        raise _bad_tag(node)
    found = _TYPES.resolve(yaml.ScalarNode, node.value, (True, False))  # type: ignore[no-untyped-call]
    if node.tag != found and (node.tag, found) != (f"{_TAG}float", f"{_TAG}int"):
        raise _bad_tag(node)
    return None if found == f"{_TAG}null" else str(node.value)


def _bad_tag(node: yaml.Node) -> yaml.MarkedYAMLError:
    problem = f"the tag {quoted(node.tag.replace(_TAG, '!!'))} does not suit this value"
    return yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)


def _text_loader(base: Any) -> Any:
    # PyYAML's constructors of the other types raise all kinds of error on a value of another type.
    constructors: dict[str | None, Any] = {None: _tagged_scalar}
    for tag in (f"{_TAG}str", f"{_TAG}seq", f"{_TAG}map"):
        constructors[tag] = base.yaml_constructors[tag]
    tables = {"yaml_implicit_resolvers": {}, "yaml_constructors": constructors}
    loader: Any = type("TextLoader", (_TextKeys, base), tables)
    null = re.compile(r"^(?:~|null|Null|NULL|)$")
    loader.add_implicit_resolver(f"{_TAG}null", null, ["~", "n", "N", ""])
    loader.add_implicit_resolver(_MERGE, re.compile(r"^<<$"), ["<"])
    return loader


_LOADER = _text_loader(yaml.CSafeLoader)


def parse_documents(data: bytes | str, name: str) -> list[Any]:
    """Every non-empty document of a file."""
    if len(data) > MAX_FILE_BYTES:
        raise BadInput(f"{name} is larger than {MAX_FILE_BYTES >> 20} MiB; is it the right file?")
    return parse_dump(data, name)


def parse_dump(data: bytes | str, name: str) -> list[Any]:
    """Parses a file of any size, such as one with all the Nodes of a cluster."""
    text = decode(data) if isinstance(data, bytes) else data
    try:
        return [_as_text(one, MAX_DEPTH) for one in _parse(text, name) if one is not None]
    except RecursionError:
        raise _too_deep(name) from None


def count_values(text: str, name: str, stop_after: float = math.inf) -> int:
    """How many values a file has once its aliases are expanded, without building any of them.

    Refuses a file that is past a limit. One that is not YAML counts as far as it can be read.
    """
    total = aliased = 0
    sizes: dict[str | None, int | None] = {}
    # The anchor of each open list or mapping, and the total at its start.
    above: list[tuple[str | None, int]] = []
    with suppress(yaml.YAMLError, ValueError):
        for event in yaml.parse(_TRAILING_SPACE.sub("", text), yaml.CSafeLoader):
            if isinstance(event, yaml.ScalarEvent):
                sizes[event.anchor] = size = 1 + len(event.value) // _CHARACTERS_PER_VALUE
                total += size
            elif isinstance(event, yaml.CollectionStartEvent):
                above.append((event.anchor, total))
                sizes[event.anchor] = None
                total += 1
            elif isinstance(event, yaml.CollectionEndEvent):
                anchor, start = above.pop()
                sizes[anchor] = total - start
            elif isinstance(event, yaml.AliasEvent):
                if (copied := sizes.get(event.anchor, 0)) is None:
                    raise BadInput(f"{name}: the alias *{event.anchor} refers to itself; remove it")
                total, aliased = total + copied, aliased + copied
            if len(above) > MAX_DEPTH:
                raise _too_deep(name)
            if aliased > MAX_ALIASED_VALUES:
                limit = f"more than {MAX_ALIASED_VALUES:,} values"
                raise BadInput(f"{name}: its aliases and merge keys expand to {limit}; use fewer")
            if total > stop_after:
                break
    return total


def _too_deep(name: str) -> BadInput:
    return BadInput(f"{name} is nested more than {MAX_DEPTH} levels deep; is it the right file?")


def parse_mapping(data: bytes | str, name: str) -> dict[str, Any]:
    """Parses a file that holds one mapping. An empty file is an empty mapping."""
    documents = parse_documents(data, name)
    if len(documents) > 1:
        raise BadInput(f"{name} holds {len(documents)} YAML documents; keep one for each file")
    if documents and not isinstance(documents[0], dict):
        raise BadInput(f"{name} must hold `key: value` lines, not {describe(documents[0])}")
    return documents[0] if documents else {}


def after_the_first(documents: list[Any], name: str) -> list[str]:
    """The warning, if any, for a file of which the peers read only the first document."""
    if len(documents) == 1:
        return []
    return [f"{name}: only the first of its {len(documents)} YAML documents is read; remove `---`"]


def first_unquoted(data: bytes, kind: str) -> tuple[int, str] | None:
    """The line and text of a number or truth value in the spec of an object of that kind."""
    if len(data) > MAX_FILE_BYTES:
        return None
    text = _TRAILING_SPACE.sub("", decode(data))
    with suppress(yaml.YAMLError, BadInput):
        count_values(text, kind)
        for document in yaml.compose_all(text, yaml.CSafeLoader):
            top = {}
            if isinstance(document, yaml.MappingNode):
                top = {str(key.value): value for key, value in document.value}
            if "spec" in top and "kind" in top and top["kind"].value == kind:
                for node in _values_under(top["spec"]):
                    if node.tag.endswith((":int", ":float", ":bool")):
                        return node.start_mark.line + 1, node.value
    return None


def _values_under(node: yaml.Node) -> Iterator[yaml.Node]:
    yield node
    if isinstance(node, yaml.MappingNode):
        for _, value in node.value:
            yield from _values_under(value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _values_under(item)


def describe(value: object) -> str:
    if isinstance(value, str):
        return f"the text {value[:60]!r}"
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "a mapping"
    return "nothing"


def _parse(text: str, name: str) -> list[Any]:
    if text.lstrip().startswith(("{", "[")):
        try:
            # Faster, and JSON may be indented with tabs, which YAML may not.
            return [_JSON.decode(text)]
        except ValueError:
            pass  # YAML in flow style, or an error that the YAML parser will place.
    count_values(text, name)
    text = _TRAILING_SPACE.sub("", text)
    try:
        return list(yaml.load_all(text, Loader=_LOADER))
    except yaml.MarkedYAMLError as error:
        if fence := _FENCE.search(text):
            line = text.count("\n", 0, fence.start()) + 1
            raise BadInput(
                f"{name}, line {line}: {fence[0]} is a Markdown code fence, not YAML; "
                "keep only the lines between the fences"
            ) from None
        mark = error.problem_mark
        where = f"{name}, line {mark.line + 1}" if mark else name
        problem = error.problem or "cannot be parsed"
        hint = _hint(text, mark.line) if mark else "fix that line"
        raise BadInput(f"{where}: not valid YAML: {problem}; {hint}") from None
    except (yaml.YAMLError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise BadInput(f"{name}: not valid YAML: {cause}; save it as UTF-8 text") from None


def _hint(text: str, line: int) -> str:
    lines = text.split("\n", line + 1)[: line + 1]
    if "\xa0" in "".join(lines[-2:]):
        return "that line or the one before has a no-break space; type a plain one"
    if lines[-1].lstrip(" -").startswith("\t"):
        return "indent with spaces, not tabs"
    if "{{" in lines[-1]:
        return "quote a value that has `{{`, or render a chart's file with `helm template` first"
    return "fix that line"


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) != len(pairs):
        raise ValueError("a key is given twice")
    return mapping


_JSON = json.JSONDecoder(
    parse_int=str, parse_float=str, parse_constant=str, object_pairs_hook=_unique
)


def _as_text(value: Any, levels_left: int) -> Any:
    if isinstance(value, str):
        return value if value.isascii() else _without_surrogates(value)
    if isinstance(value, bool):
        return str(value).lower()
    if value is None:
        return None
    # JSON and aliases can both nest deeper than the parser's events show.
    if levels_left == 0:
        raise RecursionError
    if isinstance(value, list):
        return [_as_text(item, levels_left - 1) for item in value]
    return {_as_text(str(key), 0): _as_text(item, levels_left - 1) for key, item in value.items()}


def _without_surrogates(text: str) -> str:
    """JSON can spell half a character, which nothing can encode. As in Go, it becomes U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
