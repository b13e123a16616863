import click

from nodefacts import options
from nodefacts.render.terminal import show
from nodefacts_core.labelers.nvidia.resources import product_value
from nodefacts_core.reports.views import SanitizeView


@click.command()
@click.argument("text", nargs=-1, required=True)
@options.output
def sanitize(text: tuple[str, ...], output: str) -> None:
    """Print the label value that a device's name becomes.

    \b
    nodefacts sanitize 'NVIDIA H100 80GB HBM3'
    """
    name = " ".join(text).encode(errors="replace").decode()
    value = product_value(name)
    show(output, SanitizeView(text=name, value=value), lambda: print(value))
