"""What Tab offers for a node or a fake machine.

Imports are inside the functions, since every command loads this module and few complete anything.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import click

from nodefacts_core.base.errors import Failure
from nodefacts_runtime.kube.target import Kubeconfig

# The shell hangs meanwhile, so a cluster that is slower than this offers nothing.
_PATIENCE = 3


def fakes(_context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    from nodefacts_fakes.hardware.catalog import machine_names

    return _starting_with(start, machine_names())


def nodes(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    """The Nodes of the cluster that the command would reach. A failure prints nothing."""
    import asyncio

    from nodefacts.cluster import connected
    from nodefacts_runtime.kube.cluster import NODES

    flags = context.params
    kubeconfig = Kubeconfig(flags.get("kubeconfig"), flags.get("context") or None)
    listing = connected(kubeconfig, lambda api: api.names(NODES, _PATIENCE))
    logging.disable()
    with suppress(Failure, TimeoutError):
        return _starting_with(start, asyncio.run(asyncio.wait_for(listing, _PATIENCE)))
    return []


def lab_nodes(context: click.Context, _parameter: click.Parameter, start: str) -> list[str]:
    """The folder may be given before the lab's command, or after it."""
    folder: Path = context.params["folder"]
    if (
        context.parent
        and context.get_parameter_source("folder") is click.core.ParameterSource.DEFAULT
    ):
        folder = context.parent.params["folder"] or folder
    return _starting_with(start, (path.name for path in folder.glob("nodes/*")))


def _starting_with(start: str, names: Iterable[str]) -> list[str]:
    return sorted(name for name in names if name.startswith(start))
