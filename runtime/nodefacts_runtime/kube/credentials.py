"""Where the API server is, and what proves who we are: a kubeconfig, or this pod's account."""

import os
import ssl
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from nodefacts_core.base.errors import BadInput
from nodefacts_core.parsing.documents import MAX_FILE_BYTES, parse_mapping

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
# The kubelet replaces the token long before it ends, and client-go reads it this often.
_TOKEN_LIFE = 60


class PodAccount:
    """What `Api` uses of the official client's Configuration, which would cost a daemon 15 MB."""

    proxy: str | None = None
    tls_server_name = None

    def __init__(self, host: str, port: str) -> None:
        self.host = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
        self.ssl_context = ssl.create_default_context(cafile=ACCOUNT / "ca.crt")
        # Python 3.13 would refuse CAs that kubectl takes: old EKS has no key identifier in its own,
        # and MicroK8s no keyUsage. The chain and the name are still checked.
        self.ssl_context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self._token, self._read_at = (ACCOUNT / "token").read_text(), time.monotonic()

    async def auth_settings(self) -> dict[str, dict[str, str]]:
        if time.monotonic() > self._read_at + _TOKEN_LIFE:
            # The token at hand is still good if the file cannot be read now.
            with suppress(OSError):
                self._token, self._read_at = (ACCOUNT / "token").read_text(), time.monotonic()
        return {"BearerToken": {"key": "authorization", "value": f"Bearer {self._token}"}}


def ssl_context_of(configuration: Any) -> ssl.SSLContext:
    if isinstance(configuration, PodAccount):
        return configuration.ssl_context
    from kubernetes.aio.client.rest import RESTClientObject

    context: ssl.SSLContext = RESTClientObject(configuration).ssl_context
    return context


async def load_configuration(kubeconfig: Path | None) -> tuple[Any, str]:
    """With the namespace where kubectl would look, or where this pod runs."""
    listed = str(kubeconfig or os.environ.get("KUBECONFIG") or Path("~/.kube/config").expanduser())
    paths = [Path(path) for path in listed.split(os.pathsep) if path and Path(path).exists()]
    if not paths and (kubeconfig or "KUBERNETES_SERVICE_HOST" not in os.environ):
        raise BadInput(f"there is no kubeconfig at {listed}; name one with --kubeconfig")
    try:
        if not paths:
            port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
            account = PodAccount(os.environ["KUBERNETES_SERVICE_HOST"], port)
            return account, (ACCOUNT / "namespace").read_text().strip()
        # Parsed here for a message that names the line, and to skip empty files as kubectl does.
        filled = [str(path) for path in paths if _is_filled(path)]
        if not filled:
            raise BadInput(f"the kubeconfig {listed} is empty; name another with --kubeconfig")
        return await _from_kubeconfig(os.pathsep.join(filled))
    except BadInput:
        raise
    except Exception as error:
        what = f"the kubeconfig {listed}" if paths else "this pod's service account"
        raise BadInput(f"cannot use {what}: {error}; check that kubectl works with it") from None


async def _from_kubeconfig(files: str) -> tuple[Any, str]:
    from kubernetes.aio import client, config

    configuration = client.Configuration()
    configuration.disable_strict_ssl_verification = True
    loader = await config.load_kube_config(files, None, configuration, persist_config=False)
    # Fails now, with a message, if a certificate in the file is damaged.
    ssl_context_of(configuration)
    return configuration, loader.current_context["context"].get("namespace") or "default"


def _is_filled(kubeconfig: Path) -> bool:
    with kubeconfig.open("rb") as file:
        return bool(parse_mapping(file.read(MAX_FILE_BYTES + 1), str(kubeconfig)))
