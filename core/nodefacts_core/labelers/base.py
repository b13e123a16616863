"""What a labeler yields."""

from dataclasses import dataclass

from nodefacts_core.base.errors import Problem
from nodefacts_core.kube.syntax import legal_value


@dataclass(frozen=True, slots=True)
class Label:
    key: str
    value: str
    because: str
    raw: str | None = None
    # A best guess from incomplete facts: good for a bare node, but no reason to change a value.
    tentative: bool = False


@dataclass(frozen=True, slots=True)
class Keep:
    """Our built-in labels that start with this stay, since their facts could not be read."""

    prefix: str
    because: str


LabelerFinding = Label | Keep | Problem


def label(key: str, text: str, because: str) -> Label:
    """A label from text that the machine supplied, made legal if it is not."""
    value = legal_value(text)
    return Label(key, value, because, None if value == text else text)
