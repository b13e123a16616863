import logging

import click

from nodefacts import options
from nodefacts.event_loop import run
from nodefacts.render.demo import print_demo
from nodefacts.render.terminal import say, show
from nodefacts_fakes.scenarios.demo import MACHINES, run_demo


@click.command()
@options.output
def demo(output: str) -> None:
    """Label some fake nodes, undo a hand edit, and exit.

    Real agent processes read fake machines and report over gRPC to the real master. Only the
    hardware and the API server are fake.
    """
    logging.getLogger("nodefacts_master").setLevel(logging.ERROR)
    if output == "table":
        say(f"Starting a master, and {len(MACHINES)} agent processes on fake machines...")
    result = run(run_demo())
    show(output, result, lambda: print_demo(result))
