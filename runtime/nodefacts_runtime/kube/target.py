"""The cluster that a command is aimed at. Every command loads this, so it imports little."""

from pathlib import Path
from typing import NamedTuple


class Kubeconfig(NamedTuple):
    """The flags --kubeconfig and --context. None leaves the choice to kubectl's rules."""

    path: Path | None = None
    context: str | None = None
