"""A real etcd and kube-apiserver on loopback, with a scheduler and controllers on request."""

import base64
import json
import secrets
import shutil
import signal
import ssl
import urllib.request
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.processes import Process, free_port
from nodefacts_runtime.serving import certificates
from nodefacts_runtime.serving.certificates import BUNDLE, CA_KEY, CERT, KEY

# Not the node controllers: with no kubelets, they would mark every Node as lost.
_CONTROLLERS = (
    "job-controller,deployment-controller,replicaset-controller,daemonset-controller,"
    "statefulset-controller,garbage-collector-controller,namespace-controller,"
    "serviceaccount-controller,root-ca-certificate-publisher-controller"
)


class ControlPlane:
    def __init__(
        self,
        folder: Path,
        extra_names: Sequence[str] = (),
        flags: Sequence[str] = (),
        feature_gates: Sequence[str] = (),
    ) -> None:
        """`extra_names` go into the API server's certificate, and `flags` onto its command line."""
        self.folder = folder
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.ca_file = folder / BUNDLE
        self.kubeconfig = folder / "admin.kubeconfig"
        self.processes: dict[str, Process] = {}
        self._names, self._flags = ["127.0.0.1", "localhost", *extra_names], flags
        self._gates = [f"--feature-gates={gate}=true" for gate in feature_gates]

    def __enter__(self) -> "ControlPlane":
        self.folder.mkdir(parents=True, exist_ok=True)
        material = certificates.advance({}, self._names, timedelta(days=365), datetime.now(UTC))
        for name, content in material.items():
            _write_private(self.folder / name, content.decode())
        _write_private(self.folder / "tokens.csv", f"{self.token},admin,admin,system:masters\n")
        self.write_kubeconfig(self.kubeconfig, self.token)
        try:
            self._start_api_server(self._start_etcd())
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        # Nothing here is worth keeping, and an API server takes its time over open watches.
        for process in reversed(self.processes.values()):
            process.kill()

    def write_kubeconfig(self, path: Path, token: str, url: str = "", namespace: str = "") -> Path:
        authority = base64.b64encode(self.ca_file.read_bytes()).decode()
        cluster = {"server": url or self.url, "certificate-authority-data": authority}
        context = {"cluster": "lab", "user": "lab", "namespace": namespace or "default"}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": context}],
            "current-context": "lab",
        }
        _write_private(path, json.dumps(config, indent=2))
        return path

    def start_scheduler(self) -> None:
        self._start_client("kube-scheduler")

    def start_controllers(self, *more: str) -> None:
        controllers = f"--controllers={','.join((_CONTROLLERS, *more))}"
        self._start_client("kube-controller-manager", controllers, f"--root-ca-file={self.ca_file}")

    def wait_until_ready(self) -> None:
        self.processes["kube-apiserver"].wait_until(self._is_ready)

    def back_up(self) -> None:
        etcd, backup = self.processes["etcd"], self.folder / "etcd-backup"
        shutil.rmtree(backup, ignore_errors=True)
        etcd.popen.send_signal(signal.SIGSTOP)
        shutil.copytree(self.folder / "etcd", backup)
        etcd.popen.send_signal(signal.SIGCONT)

    def restore(self) -> None:
        """Take the cluster back to the last backup, resource versions included."""
        servers = (self.processes["etcd"], self.processes["kube-apiserver"])
        for server in reversed(servers):
            server.kill()
        shutil.rmtree(self.folder / "etcd")
        (self.folder / "etcd-backup").rename(self.folder / "etcd")
        for server in servers:
            server.start()

    def _start(self, name: str, *flags: object) -> None:
        self.processes[name] = Process([binary(name), *flags], self.folder / f"{name}.log")

    def _start_client(self, name: str, *flags: str) -> None:
        quiet = ("--leader-elect=false", "--secure-port=0")
        fast = ("--kube-api-qps=500", "--kube-api-burst=500")
        self._start(name, f"--kubeconfig={self.kubeconfig}", *quiet, *fast, *self._gates, *flags)

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            *(f"--{flag}={clients}" for flag in ("listen-client-urls", "advertise-client-urls")),
            *(f"--{flag}={peers}" for flag in ("listen-peer-urls", "initial-advertise-peer-urls")),
            f"--initial-cluster=default={peers}",
            "--unsafe-no-fsync",
        )
        return clients

    def _start_api_server(self, etcd: str) -> None:
        folder = self.folder
        self._start(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--tls-cert-file={folder / CERT}",
            f"--tls-private-key-file={folder / KEY}",
            f"--token-auth-file={folder / 'tokens.csv'}",
            "--authorization-mode=Node,RBAC",
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
            "--allow-privileged",
            "--service-cluster-ip-range=10.96.0.0/16",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={folder / CA_KEY}",
            f"--service-account-signing-key-file={folder / CA_KEY}",
            *self._gates,
            *self._flags,
        )
        self.wait_until_ready()

    def _is_ready(self) -> bool:
        self.processes["etcd"].check()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_file))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        opener.addheaders = [("Authorization", f"Bearer {self.token}")]
        try:
            for path in ("/readyz", "/api/v1/namespaces/default"):
                opener.open(self.url + path, timeout=5).close()
        except OSError:
            return False
        return True


def _write_private(path: Path, text: str) -> None:
    # Renamed into place, since a kubeconfig's arrival is how others learn that all is ready.
    draft = path.with_name(f".{path.name}")
    draft.touch(0o600)
    draft.write_text(text)
    draft.replace(path)
