"""Flags that several commands share."""

import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import click

from nodefacts import completing, logs
from nodefacts_core.base.errors import BadInput
from nodefacts_core.base.text import parse_duration
from nodefacts_core.kube.syntax import is_subdomain
from nodefacts_runtime.kube.target import Kubeconfig

F = TypeVar("F", bound=Callable[..., Any])

# Whoever opens the file says what is wrong with it, in the same words everywhere.
PATH = click.Path(path_type=Path, readable=False)


def option(*names: str, **settings: Any) -> Callable[[F], F]:
    """Returns a flag that can also come from a NODEFACTS_ variable."""
    flag = next(name for name in names if name.startswith("--")).partition("/")[0]
    variable = f"NODEFACTS_{flag[2:].upper().replace('-', '_')}"
    has_default = settings.get("default") != ""
    return click.option(*names, envvar=variable, show_default=has_default, **settings)


def node_argument(name: str = "node", **settings: Any) -> Callable[[F], F]:
    """Returns an argument that Tab completes with the cluster's Nodes."""
    return click.argument(name, shell_complete=completing.nodes, **settings)


def together(*decorators: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


class _Address(click.ParamType[tuple[str, int]]):
    name = "HOST:PORT"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> tuple[str, int]:
        host = r"\[(?P<ipv6>[0-9a-fA-F:.]+)\]|(?P<host>[-\w.]*)"
        match = re.fullmatch(rf"(?:{host}):(?P<port>[0-9]{{1,5}})", str(value).strip())
        if not match or int(match["port"]) > 65535:
            self.fail(f"{value!r} is not HOST:PORT, such as 127.0.0.1:8080")
        return match["ipv6"] or match["host"], int(match["port"])


class _Duration(click.ParamType[float]):
    name = "DURATION"

    def convert(
        self, value: Any, param: click.Parameter | None, ctx: click.Context | None
    ) -> float:
        if not (seconds := parse_duration(value)) or seconds < 0:
            self.fail(f"{value!r} is not a duration such as 90s or 10m")
        return seconds


class _Namespace(click.ParamType[str]):
    name = "NAME"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if value and not is_subdomain(value):
            self.fail(f"{value!r} cannot be a namespace's name")
        return str(value)


ADDRESS, DURATION = _Address(), _Duration()


def node_name(name: str) -> str:
    if not is_subdomain(name):
        raise BadInput(
            f"{name!r} cannot be a Node's name; use the one that `kubectl get nodes` shows"
        )
    return name


def daemon_logs(command: Callable[..., None]) -> Callable[..., None]:
    @option("--log-format", type=click.Choice(["text", "json"]), default="text", help="How to log.")
    @option(
        "--log-level",
        type=click.Choice(["debug", "info", "warning", "error"]),
        default="info",
        help="What to log.",
    )
    @wraps(command)
    def with_logs(log_format: str, log_level: str, **flags: Any) -> None:
        logs.set_up(log_format, log_level)
        command(**flags)

    return with_logs


def cluster_flags(**settings: Any) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The command gets --kubeconfig and --context as one value. The settings are the former's."""

    def add_to(command: Callable[..., None]) -> Callable[..., None]:
        @option("--kubeconfig", type=PATH, **settings)
        @option("--context", help="The kubeconfig's context.  [default: the current one]")
        @wraps(command)
        def with_cluster(kubeconfig: Path | None, context: str | None, **flags: Any) -> None:
            command(kubeconfig=Kubeconfig(kubeconfig, context or None), **flags)

        return with_cluster

    return add_to


class MasterFlags(NamedTuple):
    """Which master a command asks: the one at an address, or else the cluster's leader."""

    address: tuple[str, int] | None
    kubeconfig: Kubeconfig
    # Where the leader's Lease is. Without it, the Lease is looked for.
    namespace: str | None = None


def master(command: Callable[..., None]) -> Callable[..., None]:
    @option("--master", type=ADDRESS, help="Ask this master, in place of the cluster's leader.")
    @master_namespace
    @kubeconfig
    @wraps(command)
    def with_master(
        master: tuple[str, int] | None,
        master_namespace: str | None,
        kubeconfig: Kubeconfig,
        **flags: Any,
    ) -> None:
        command(master=MasterFlags(master, kubeconfig, master_namespace), **flags)

    return with_master


def output_with(*more: str, help: str = "How to print.") -> Callable[[F], F]:
    """Returns the flag -o, with more formats than those that every command has."""
    formats = click.Choice(["table", "json", "yaml", *more])
    return option("-o", "--output", type=formats, default="table", help=help)


kubeconfig = cluster_flags(help="The kubeconfig file. By default, the one that kubectl uses.")
hardware = together(
    option("--root", type=PATH, help="A mounted host, a fixture or a snapshot.  [default: /]"),
    option("--gpus", type=PATH, help="A YAML file whose `nvml` key answers in place of NVML."),
    option(
        "--fake",
        metavar="NAME",
        shell_complete=completing.fakes,
        help="A shipped machine: t4, l4, a100, a100-mig, h100, h100-rdma, gb200, gb200-rdma, "
        "mixed, mi300x, gaudi, no-driver or cpu; with faults, h100-lost or h100-worn.",
    ),
    option(
        "--driver-root",
        multiple=True,
        metavar="DIR",
        help="A folder of the host to look for NVML in, before the usual ones. Repeatable.",
    ),
    option(
        "--machine-type-file",
        default="",
        metavar="FILE",
        help="A file of the host that gives nvidia.com/gpu.machine.  [default: DMI's product name]",
    ),
)
recording = option(
    "--recording",
    type=PATH,
    multiple=True,
    help="In place of a machine: the output of `nvidia-smi -q`, `-L` or `nvlink -s`, a kernel log, "
    "or nvidia-bug-report.log. Repeatable.",
)
config = option(
    "--config",
    type=PATH,
    multiple=True,
    help="The configuration, with NFD's keys and those of nodefacts: a plain file, Helm values or "
    "a manifest. Repeatable; later files win.",
)
gpu_config = option(
    "--gpu-config",
    type=PATH,
    help="The device plugin's file, or a folder, ConfigMap or Helm values with files for nodes to "
    "choose from.",
)
fabric_files = together(
    option("--ibnetdiscover", type=PATH, help="The output of ibnetdiscover, plain or gzipped."),
    option("--slurm-topology", type=PATH, help="Slurm's topology.conf."),
)
from_file = option(
    "--from-file",
    type=PATH,
    help="In place of a cluster: the output of `kubectl get nodes -o json` or yaml, with any DRA "
    "objects and workloads. - is stdin.",
)
selector = option(
    "-l", "--selector", default="", help="Only the nodes that match this label selector."
)
expect = option(
    "--expect",
    type=PATH,
    multiple=True,
    help="A file with the key `expect`, as `nodefacts expect` prints it. Repeatable.",
)
namespace = option(
    "-n", "--namespace", type=_Namespace(), help="The namespace. By default, the kubeconfig's."
)
master_namespace = option(
    "--master-namespace",
    type=_Namespace(),
    help="The namespace that the master runs in.  [default: where its Lease is found]",
)
rules = option("--rules", type=PATH, multiple=True, help="NodeFeatureRule manifests. Repeatable.")
dry_run = option("--dry-run", is_flag=True, help="Show what would be done, and write nothing.")
output = output_with()
