"""In a pod the master needs no kubeconfig, and follows its token as the kubelet replaces it."""

import asyncio
from urllib.parse import urlsplit

import pytest

from nodefacts_core.base.errors import BadInput
from nodefacts_runtime.kube import credentials, login
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.cluster import NODES, ApiError
from nodefacts_runtime.kube.target import Kubeconfig


def test_a_service_accounts_files(kube, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "ACCOUNT", tmp_path)
    monkeypatch.setattr(login, "_TOKEN_LIFE", 0)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(kube.plane.url).port))

    async def run():
        with pytest.raises(BadInput, match="this pod's service account"):
            await credentials.load_credentials(Kubeconfig())
        (tmp_path / "ca.crt").write_bytes(kube.plane.ca_file.read_bytes())
        (tmp_path / "namespace").write_text("ours\n")
        (tmp_path / "token").write_text(kube.plane.token)
        async with connect(Kubeconfig()) as api:
            assert api.namespace == "ours"
            assert b"NodeList" in await api.call("GET", NODES)
            (tmp_path / "token").write_text("another")
            with pytest.raises(ApiError, match="401"):
                await api.call("GET", NODES)

    asyncio.run(run())
