import re
from pathlib import Path

import click

from nodefacts.deployment import write_deployment
from nodefacts.options import PATH, option
from nodefacts.render.chart import print_next_steps
from nodefacts_core.base.errors import BadInput

_PLACEHOLDER = "registry.example/nodefacts"
# An optional registry with its port, and then a path in lower case.
_REPOSITORY = re.compile(r"([-A-Za-z0-9.]+(:[0-9]+)?/)?[a-z0-9]+([-._/]+[a-z0-9]+)*")


@click.command()
@click.argument("folder", type=PATH, metavar="DIR")
@option(
    "--image",
    default=_PLACEHOLDER,
    metavar="REPOSITORY",
    help="Where you will push the image. Its tag is the version of nodefacts.",
)
def chart(folder: Path, image: str) -> None:
    """Write the chart, the manifest, the Containerfile and the examples.

    They come from this installation, with the source that the image is built from. The command
    then prints how to build the image, push it and install it. It replaces no file in DIR.

    \b
    nodefacts chart deploy --image registry.example/team/nodefacts
    """
    if not _REPOSITORY.fullmatch(image):
        raise BadInput(
            f"--image {image!r} is not a repository; give one in lower case with no tag and no "
            f"https://, such as {_PLACEHOLDER}"
        )
    write_deployment(folder, image)
    print_next_steps(folder, image, is_placeholder=image == _PLACEHOLDER)
