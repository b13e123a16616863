import re
from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import serve
from nodefacts.options import ADDRESS, DURATION, option
from nodefacts_core.base.errors import BadInput
from nodefacts_master.policy.files import PolicyFiles, gpu_config_files, wiring_files
from nodefacts_master.run import MasterOptions, run_master
from nodefacts_runtime.reloading import config_files
from nodefacts_runtime.serving.tls import TlsOptions


@click.command()
@option("--listen", type=ADDRESS, required=True, help="Where to take the agents' streams.")
@options.kubeconfig
@options.config
@options.gpu_config
@option(
    "--gpu-config-map",
    default="",
    metavar="NAMESPACE/NAME",
    help="In place of --gpu-config: the device plugin's ConfigMap, which is then watched.",
)
@option("--topology-map", type=options.PATH, help="A YAML file of nodes' and switches' paths.")
@options.fabric_files
@option("--insecure", is_flag=True, help="Use no TLS and no tokens: any caller can label any node.")
@option("--dry-run", is_flag=True, help="Plan and log, but write no Node. Safe beside NFD.")
@option(
    "--namespace",
    help="The namespace of the Lease, the certificates and the NodeFeatureGroups.  "
    "[default: the current one]",
)
@option("--numa", is_flag=True, help="Write NodeResourceTopology objects. Agents need --numa too.")
@option("--leader-elect", is_flag=True, help="Share a Lease with other replicas.")
@option("--http", type=ADDRESS, help="Serve /healthz, /readyz and /metrics here.")
@option("--query", type=ADDRESS, help="A loopback address for `status`, `explain` and `diff`.")
@option(
    "--agent-service-account",
    default="nodefacts-agent",
    help="The ServiceAccount whose tokens may report.",
)
@option(
    "--stream-max-age",
    type=DURATION,
    default="10m",
    help="How long a token is trusted after it was checked.",
)
@option("--tls-secret", default="nodefacts-tls", help="The Secret that holds the certificates.")
@option("--tls-supplied", is_flag=True, help="The Secret is made by someone else; never write it.")
@option("--tls-name", multiple=True, help="A further name for the certificate. Repeatable.")
@option(
    "--tls-lifetime",
    type=DURATION,
    default="2160h",
    help="How long a serving certificate is valid.",
)
@option("--ca-config-map", default="nodefacts-ca", help="Where the CA is published for the agents.")
@options.daemon_logs
def master(
    config: tuple[Path, ...],
    gpu_config: Path | None,
    gpu_config_map: str,
    insecure: bool,
    tls_secret: str,
    tls_supplied: bool,
    tls_name: tuple[str, ...],
    tls_lifetime: float,
    topology_map: Path | None,
    ibnetdiscover: Path | None,
    slurm_topology: Path | None,
    **flags: Any,
) -> None:
    """Take the agents' facts, and keep every Node labelled.

    Its files are read again when they change.
    """
    if gpu_config_map and gpu_config:
        raise BadInput("give --gpu-config or --gpu-config-map, not both")
    if gpu_config_map and not re.fullmatch(r"[-a-z0-9]+/[-.a-z0-9]+", gpu_config_map):
        raise BadInput(f"--gpu-config-map {gpu_config_map!r} is not NAMESPACE/NAME")
    wiring = wiring_files(topology_map, ibnetdiscover, slurm_topology)
    files = PolicyFiles(config_files(config), gpu_config_files(gpu_config), wiring, gpu_config_map)

    names = (*tls_name, "localhost", "127.0.0.1")
    tls = None if insecure else TlsOptions(tls_secret, names, tls_lifetime, tls_supplied)
    serve(run_master(MasterOptions(tls=tls, **flags), files))
