"""JSON that is nested too deeply to decode. Anyone who may write a custom object can store it."""

import re

_MOST_LEVELS = 100
_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"|(?P<opens>[\[{])|(?P<closes>[\]}])')


def flattened(data: bytes) -> bytes:
    """Returns the JSON with null in place of each value that lies deeper than any field of ours."""
    parts, kept_from, depth = [], 0, 0
    for token in _TOKEN.finditer(data):
        if token["opens"]:
            depth += 1
            if depth == _MOST_LEVELS:
                parts += [data[kept_from : token.start()], b"null"]
        elif token["closes"]:
            if depth == _MOST_LEVELS:
                kept_from = token.end()
            depth -= 1
    return b"".join((*parts, data[kept_from:]))
