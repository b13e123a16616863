"""The page of `report`. Its template escapes every value, and it has no script."""

import re
from collections.abc import Sequence

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from nodefacts.render.health import standings
from nodefacts_core.base.text import count, printable, some
from nodefacts_core.reports.fleet_report import FleetReport, Mark
from nodefacts_core.reports.report_layout import Layout
from nodefacts_core.version import VERSION

# Each mark has a shape and a word, so that none rests on its colour.
_SIGNS = {
    Mark.FAIL: "✕",
    Mark.MISSING: "–",  # noqa: RUF001
    Mark.WARN: "!",
    Mark.UNKNOWN: "?",
    Mark.OK: "✓",
    Mark.UNCHECKED: "·",
}
_WORDS = {
    Mark.FAIL: "failing",
    Mark.MISSING: "missing",
    Mark.WARN: "warning",
    Mark.UNKNOWN: "unknown",
    Mark.OK: "healthy",
    Mark.UNCHECKED: "covered by no check",
}
_BOXES = {mark: Markup('<i class="{}">{}</i>').format(mark, _SIGNS[mark]) for mark in Mark}


def as_page(report: FleetReport, layout: Layout, scope: Sequence[str]) -> str:
    """`scope` says in words which nodes were chosen, and what they were held against."""
    templates = Environment(
        loader=PackageLoader("nodefacts.render", "report_page"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    templates.filters |= {"count": count, "some": some, "boxes": _boxes, "step": _step}
    templates.filters |= {"number": "{:,}".format, "with_code": _with_code}
    return templates.get_template("page.html").render(
        report=report,
        layout=layout,
        scope=scope,
        standings=standings(layout.standings),
        box=_BOXES,
        signs=_SIGNS,
        words=_WORDS,
        version=VERSION,
    )


def _visible(value: object) -> object:
    """A control character in a node's text is spelt out, or it could reorder or hide others."""
    return printable(value) if type(value) is str else value


def _boxes(marks: Sequence[Mark]) -> Markup:
    return Markup("").join(_BOXES[mark] for mark in marks)


def _with_code(text: str) -> Markup:
    """Our messages have their commands between backticks."""
    parts = re.split("`([^`]*)`", printable(text))
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if number % 2 else part
        for number, part in enumerate(parts)
    )


def _step(text: str) -> Markup:
    return _with_code(text[:1].upper() + text[1:].removesuffix("."))
