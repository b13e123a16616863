"""Where the API server is, and what proves who we are: a kubeconfig, or this pod's account."""

import os
import ssl
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from nodefacts_core.base.errors import BadInput
from nodefacts_runtime.kube.kubeconfig import read_context, searched_paths
from nodefacts_runtime.kube.login import Login, RequestAuth, TokenFile, log_in
from nodefacts_runtime.kube.target import Kubeconfig

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# Many requests are refused at once, and a person must not be asked to log in for each.
_RENEWAL_PAUSE = 5


@dataclass(frozen=True, slots=True)
class Endpoint:
    server: str
    # Where kubectl would look, or where this pod runs.
    namespace: str
    proxy: str | None = None
    tls_server_name: str | None = None


class ApiCredentials(Protocol):
    endpoint: Endpoint

    async def auth(self) -> RequestAuth: ...

    async def renew(self) -> None:
        """Get fresh credentials, since the API server has refused the last ones."""


async def load_credentials(kubeconfig: Kubeconfig) -> ApiCredentials:
    searched = searched_paths(kubeconfig)
    if paths := [path for path in searched if os.path.exists(path)]:  # noqa: PTH110
        return _KubeconfigUser(paths, await log_in(read_context(paths, kubeconfig.context)))
    if kubeconfig != Kubeconfig() or "KUBERNETES_SERVICE_HOST" not in os.environ:
        listed = os.pathsep.join(map(str, searched))
        raise BadInput(f"there is no kubeconfig at {listed}; name one with --kubeconfig")
    try:
        return _PodAccount()
    except OSError as error:
        raise BadInput(
            f"cannot use this pod's service account: {error}; check that its token is mounted"
        ) from None


class _PodAccount:
    """This stands in for the library's `load_incluster_config`, whose import costs 18 MB."""

    def __init__(self) -> None:
        host = os.environ["KUBERNETES_SERVICE_HOST"]
        port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
        server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self.endpoint = Endpoint(server, (ACCOUNT / "namespace").read_text().strip())
        self._tls = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        # Python 3.13 would refuse CAs that kubectl takes: old EKS has no key identifier in its own,
        # and MicroK8s no keyUsage. The chain and the name are still checked.
        self._tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._token = TokenFile(ACCOUNT / "token")

    async def auth(self) -> RequestAuth:
        return RequestAuth((self._token.header(),), self._tls)

    async def renew(self) -> None:
        self._token.read()


class _KubeconfigUser:
    def __init__(self, paths: list[Path], login: Login) -> None:
        self._paths, self._login = paths, login
        self._renewed_at = time.monotonic()
        server = login.context.cluster.value
        self.endpoint = Endpoint(
            server.server,
            login.context.namespace,
            server.proxy_url or None,
            server.tls_server_name or None,
        )

    async def auth(self) -> RequestAuth:
        return await self._login.auth()

    async def renew(self) -> None:
        """Read the files again, for a new token or certificate, and have the plugin run again."""
        if time.monotonic() - self._renewed_at < _RENEWAL_PAUSE:
            return
        self._renewed_at = time.monotonic()
        self._login.forget_plugin_credential()
        with suppress(BadInput):
            # The context stays, and so must its server: another's credentials are not sent here.
            context = read_context(self._paths, self._login.context.name)
            if context.cluster.value.server == self.endpoint.server:
                self._login = await log_in(context)
