from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import serve
from nodefacts.options import ADDRESS, DURATION, option
from nodefacts_core.base.errors import BadInput
from nodefacts_placer.run import PlacerOptions, run_placer
from nodefacts_placer.webhook import NAME
from nodefacts_runtime.reloading import config_files


@click.command()
@option(
    "--listen",
    type=ADDRESS,
    default="127.0.0.1:8443",
    help="Where to serve the webhook that gates pods.",
)
@option("--register", is_flag=True, help="Outside the chart: point the API server at --listen.")
@options.kubeconfig
@option(
    "--namespace", help="The namespace of the Lease and certificates.  [default: the current one]"
)
@option("--leader-elect", is_flag=True, help="Share a Lease with other replicas.")
@option(
    "--config",
    type=options.PATH,
    multiple=True,
    help="The master's configuration. Only leaderElection is read.",
)
@option("--http", type=ADDRESS, help="Serve /healthz, /readyz and /metrics here.")
@option(
    "--scheduler-name",
    multiple=True,
    default=["default-scheduler"],
    help="Gate only the pods of this scheduler. Repeatable.",
)
@option(
    "--bind-timeout",
    type=DURATION,
    default="30s",
    help="Roll back a gang that is not bound within this time.",
)
@option(
    "--nominate/--no-nominate",
    default=True,
    help="Reserve nodes through the pods' nominatedNodeName.",
)
@option("--tls-secret", default=f"{NAME}-tls", help="The Secret that holds the certificates.")
@option("--tls-supplied", is_flag=True, help="The Secret is made by someone else; never write it.")
@option(
    "--tls-lifetime",
    type=DURATION,
    default="2160h",
    help="How long a serving certificate is valid.",
)
@option(
    "--publish-ca/--no-publish-ca",
    default=True,
    help="Write the webhook's caBundle. Turn it off where an injector writes that.",
)
@options.daemon_logs
def placer(config: tuple[Path, ...], **flags: Any) -> None:
    """Place each gang of pods together in the network.

    It gates the pods that name a JobNetworkTopology, chooses their nodes, and lets the stock
    scheduler bind them. It never writes a Node.
    """
    _, port = flags["listen"]
    if port == 0:
        raise BadInput(
            "the API server must know the webhook's port; give --listen one that is not 0"
        )
    if flags["register"] and not flags["publish_ca"]:
        raise BadInput("--register writes the webhook with its CA; leave out --no-publish-ca")
    serve(run_placer(PlacerOptions(**flags), config_files(config).value))
