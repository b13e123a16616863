from pathlib import Path
from typing import Any

import click

from nodefacts import options
from nodefacts.event_loop import serve
from nodefacts.footprint import trim_heap, with_lax_grpc_timers
from nodefacts.inputs.machine import open_machine
from nodefacts.options import ADDRESS, DURATION, PATH, option
from nodefacts_agent.daemon.channel import Credentials
from nodefacts_agent.numa.options import NumaOptions
from nodefacts_agent.run import run_agent
from nodefacts_core.base.errors import BadInput
from nodefacts_runtime.addresses import as_ip, dial_target

_MOUNT = Path("/var/run/nodefacts")


@click.command()
@option(
    "--master",
    type=ADDRESS,
    required=True,
    multiple=True,
    help="Where the master listens. Repeat it for replicas that have no Service.",
)
@click.option(
    "--master-ip",
    default="",
    envvar=["NODEFACTS_MASTER_IP", "NODEFACTS_MASTER_SERVICE_HOST"],
    help="The master's IP address, tried before DNS.  [default: the Service's, in a pod]",
)
@option("--node-name", required=True, help="The name of this machine's Node.")
@options.hardware
@option(
    "--kubelet-root",
    default="",
    metavar="DIR",
    help="The kubelet's folder on the host, if it is not the usual one or that of k0s or MicroK8s.",
)
@option("--insecure", is_flag=True, help="Use no TLS and no token. The master needs it too.")
@option(
    "--ca-file", type=PATH, default=_MOUNT / "ca.crt", help="The CA of the master's certificate."
)
@option("--token-file", type=PATH, default=_MOUNT / "token", help="A token bound to this pod.")
@option("--server-name", default="", help="The name in the master's certificate, if not its host.")
@option("--http", type=ADDRESS, help="Serve /healthz and /readyz here.")
@option(
    "--lldp", is_flag=True, help="Listen for switches. Needs the host's network and CAP_NET_RAW."
)
@option(
    "--lldp-interface",
    multiple=True,
    metavar="GLOB",
    help="Where to listen, in place of the physical interfaces. Repeatable.",
)
@option("--numa", is_flag=True, help="Report NUMA zones, for NodeResourceTopology. Needs root.")
@option(
    "--numa-interval",
    type=DURATION,
    default="60s",
    help="How often to read the zones when no pod starts or ends.",
)
@option(
    "--numa-exclude",
    multiple=True,
    metavar="NODE=RESOURCE",
    help="Leave a resource out of the zones of a node, or of all nodes with *. Repeatable.",
)
@option(
    "--numa-fingerprint/--no-numa-fingerprint",
    default=True,
    help="Report a fingerprint of the node's pods with the zones.",
)
@option(
    "--kubelet-config",
    default="",
    metavar="FILE",
    help="The kubelet's configuration on the host, for --numa.  [default: the running kubelet's]",
)
@options.daemon_logs
def agent(
    master: tuple[tuple[str, int], ...],
    master_ip: str,
    node_name: str,
    kubelet_root: str,
    insecure: bool,
    ca_file: Path,
    token_file: Path,
    server_name: str,
    http: tuple[str, int] | None,
    lldp: bool,
    lldp_interface: tuple[str, ...],
    numa: bool,
    numa_interval: float,
    numa_exclude: tuple[str, ...],
    numa_fingerprint: bool,
    kubelet_config: str,
    **hardware: Any,
) -> None:
    """Read this machine and stream its facts to the master.

    The agent has no Kubernetes rights, and never exits because of the master.
    """
    if master_ip and as_ip(master_ip) is None:
        raise BadInput(f"--master-ip is {master_ip!r}; give an IP address, with no port")
    machine = open_machine(options.node_name(node_name), **hardware)
    # The CA may come later, from a master that has yet to start. The kubelet gives the token first.
    if not insecure and not token_file.exists():
        raise BadInput(
            f"there is no token at {token_file}; set --token-file, or use --insecure for a trial"
        )
    credentials = None if insecure else Credentials(ca_file, token_file, server_name)
    interfaces = lldp_interface if lldp or lldp_interface else None
    masters = list(map(dial_target, master))
    excluded = _excluded_on(machine.name, numa_exclude)
    zones = NumaOptions(numa_interval, excluded, numa_fingerprint, kubelet_config) if numa else None
    work = run_agent(
        machine, masters, credentials, http, interfaces, master_ip, kubelet_root, zones, trim_heap
    )
    serve(with_lax_grpc_timers(work))


def _excluded_on(node_name: str, entries: tuple[str, ...]) -> frozenset[str]:
    excluded = set()
    for entry in entries:
        node, _, resource = entry.partition("=")
        if not (node and resource):
            raise BadInput(f"--numa-exclude {entry!r} is not NODE=RESOURCE, such as '*=memory'")
        if node in (node_name, "*"):
            excluded.add(resource)
    return frozenset(excluded)
