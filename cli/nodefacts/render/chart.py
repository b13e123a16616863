"""What `chart` has written, and the commands that come next."""

import shlex
from pathlib import Path

import click

from nodefacts import deployment
from nodefacts_core.base.text import printable
from nodefacts_core.version import VERSION

_CONTENTS = {
    deployment.CHART: "The Helm chart",
    deployment.MANIFEST: "The same objects, for `kubectl apply` in place of Helm",
    deployment.CONTAINERFILE: "The recipe of the image",
    deployment.SOURCE: "What the image is built from",
    deployment.EXAMPLES: "Rules, with their tests",
    deployment.OPERATOR_VALUES: "Values that turn the GPU Operator's NFD and GFD off",
}


def print_next_steps(folder: Path, repository: str, is_placeholder: bool) -> None:
    def path(name: str) -> str:
        # Helm takes a path that starts with no dot or slash for a chart in one of its repositories.
        start = "" if folder.is_absolute() else "./"
        return printable(shlex.quote(f"{start}{folder / name}"))

    image, width = f"{repository}:{VERSION}", max(map(len, _CONTENTS))
    lines = [
        f"Wrote the files of nodefacts {VERSION} to {printable(str(folder))}:",
        "",
        *(f"  {name:{width}}  {about}" for name, about in _CONTENTS.items()),
        "",
        "Build the image and push it. docker takes the same arguments as podman.",
        "",
        f"  podman build -f {path(deployment.CONTAINERFILE)} -t {image} {path(deployment.SOURCE)}",
        f"  podman push {image}",
        "",
        "Then install it, and watch the nodes get their labels.",
        "",
        f"  helm install nodefacts {path(deployment.CHART)} -n nodefacts --create-namespace \\",
        f"    --set image.repository={repository}",
        "  nodefacts status",
        "",
        "Where Pod Security is enforced, the agents' namespace needs this label:",
        "",
        "  kubectl label namespace nodefacts pod-security.kubernetes.io/enforce=privileged",
        "",
        "If NFD runs in the cluster, as it does with the GPU Operator, start with a dry run: add",
        "--skip-crds --set master.dryRun=true to the helm command, and run `nodefacts preflight`.",
    ]
    if is_placeholder:
        lines += [
            "",
            f"{repository} is only a placeholder. Put your own repository into these",
            f"commands and into {deployment.MANIFEST}, or give it to this command with --image.",
        ]
    click.echo("\n".join(lines))
