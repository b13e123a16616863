"""Running a command with a service account's files, in a mount namespace of its own."""

import shutil
from urllib.parse import urlsplit

from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_runtime.kube.credentials import ACCOUNT

_MOUNT = f"""
mount -t tmpfs tmpfs /var/run
mkdir -p {ACCOUNT.parent}
ln -s "$1" {ACCOUNT}
shift
exec "$@"
"""


def as_in_a_pod(
    command: list[object], plane: ControlPlane, namespace: str
) -> tuple[list[object], dict[str, str]]:
    """Return the command and its variables. The account is the control plane's administrator."""
    folder = plane.folder / "account"
    folder.mkdir(mode=0o700, exist_ok=True)
    shutil.copy(plane.ca_file, folder / "ca.crt")
    (folder / "token").write_text(plane.token)
    (folder / "namespace").write_text(namespace)
    server = urlsplit(plane.url)
    variables = {
        "KUBERNETES_SERVICE_HOST": server.hostname or "",
        "KUBERNETES_SERVICE_PORT": str(server.port),
        "KUBECONFIG": str(folder / "none"),
    }
    isolated = ("unshare", "--map-root-user", "--mount", "sh", "-ec", _MOUNT, "sh", folder)
    return [*isolated, *command], variables
