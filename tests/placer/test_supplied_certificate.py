"""The placer and the master with Secrets as cert-manager writes them, under the chart's roles.

The placer's flags for its certificate are the chart's too. No cert-manager runs here.
"""

import base64
import re
import socket
import ssl
from contextlib import closing
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from nodefacts_core.placement.gangs import JOB_NAME
from nodefacts_fakes.cluster.processes import free_port
from nodefacts_placer.webhook import CONFIGURATIONS
from tests.deploy.rendering import container_in, render
from tests.support.cluster import Cluster, Daemon, control_plane
from tests.support.common import ROOT, N, eventually, refused
from tests.support.gangs import PODS, pod_spec
from tests.support.kube import NAMESPACE

HOOK = f"{CONFIGURATIONS}/nodefacts-placer"
SECRETS = f"/api/v1/namespaces/{NAMESPACE}/secrets"
# A daemon reads its Secret twenty times in a lifetime.
OFTEN = "--tls-lifetime=4s"
PEM = serialization.Encoding.PEM


class Issued(NamedTuple):
    key: rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @property
    def pem(self):
        return self.certificate.public_bytes(PEM)


def issue(subject, key, extension, issuer, days):
    now = datetime.now(UTC)
    builder = (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer.certificate.subject if issuer else subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(minutes=1))
        .not_valid_after(now + timedelta(days=days))
        .add_extension(extension, critical=True)
    )
    return Issued(key, builder.sign(issuer.key if issuer else key, hashes.SHA256()))


def authority(name, issuer=None):
    key, is_ca = ec.generate_private_key(ec.SECP256R1()), x509.BasicConstraints(True, None)
    return issue(x509.Name.from_rfc4514_string(f"CN={name}"), key, is_ca, issuer, 365)


class Issuer:
    """A company's root CA, with an intermediate one that signs."""

    def __init__(self, kube, name):
        self._kube = kube
        self.root = authority(f"{name} root")
        self._intermediate = authority(f"{name} intermediate", self.root)

    def write(self, wanted, days=90, with_ca=True):
        """Takes a Certificate's spec. As by default in cert-manager, the key is RSA in PKCS #1 and
        the subject is empty. tls.crt has the chain without the root, which is in ca.crt."""
        # The API server dials loopback, since no Service leads to a process there.
        names = [*map(x509.DNSName, wanted["dnsNames"]), x509.IPAddress(ip_address("127.0.0.1"))]
        key = rsa.generate_private_key(65537, 2048)
        alternatives = x509.SubjectAlternativeName(names)
        leaf = issue(x509.Name([]), key, alternatives, self._intermediate, days)
        form = serialization.PrivateFormat.TraditionalOpenSSL
        files = {
            "tls.crt": leaf.pem + self._intermediate.pem,
            "tls.key": key.private_bytes(PEM, form, serialization.NoEncryption()),
        }
        if with_ca:
            files["ca.crt"] = self.root.pem
        self._kube.apply(
            {
                "apiVersion": "v1",
                "kind": "Secret",
                "type": "kubernetes.io/tls",
                "metadata": {"name": wanted["secretName"], "namespace": NAMESPACE},
                "data": {name: encoded(content) for name, content in files.items()},
            }
        )
        return leaf.certificate


def encoded(content):
    return base64.b64encode(content).decode()


def documented(start):
    blocks = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/chart.md").read_text(), re.S)
    return list(yaml.safe_load_all(next(block for block in blocks if block.startswith(start))))


MASTERS, PLACERS = (one["spec"] for one in documented("apiVersion: cert-manager.io"))
(VALUES,) = documented("tls:")


@pytest.fixture
def cluster(tmp_path):
    """Each test changes the chart's roles, and so has a control plane of its own."""
    with control_plane(tmp_path / "plane") as kube, closing(Cluster(kube, tmp_path)) as used:
        yield used


def install(cluster, component, values):
    """Applies a daemon's roles. Returns the chart's objects, and its flags for certificates."""
    objects, name = render(values), f"nodefacts-{component}"
    cluster.kube.apply(objects[f"ClusterRole/{name}"])
    cluster.kube.apply(objects[f"Role/{name}"])
    arguments = container_in(objects[f"Deployment/{name}"])["args"]
    return objects, [one for one in arguments if re.search("--tls-|publish-ca", one)]


def start_placer(cluster, values):
    objects, flags = install(cluster, "placer", values)
    assert "Secret/nodefacts-placer-tls" not in objects
    port, hook = free_port(), objects["MutatingWebhookConfiguration/nodefacts-placer"]
    hook["webhooks"][0]["clientConfig"] = {"url": f"https://127.0.0.1:{port}/gate"}
    cluster.kube.create(hook)
    account = cluster.as_account("nodefacts-placer")
    arguments = ["placer", f"--listen=127.0.0.1:{port}", account, *flags, OFTEN]
    return cluster.track(Daemon(arguments, cluster.folder / "placer.log")), port


def gates(kube):
    probe = {"metadata": {"name": "probe", "labels": {JOB_NAME: "x"}}, "spec": pod_spec()}
    return b"schedulingGates" in kube.request("POST", f"{PODS}?dryRun=All", probe).data


def served(port):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2", "http/1.1"])
    with context.wrap_socket(socket.create_connection(("127.0.0.1", port), 30)) as connection:
        return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))


def bundle(kube):
    return kube.get(HOOK)["webhooks"][0]["clientConfig"].get("caBundle")


def asked_of(cluster, resource):
    requests = (r for r in cluster.requests() if r.get("objectRef", {}).get("resource") == resource)
    return {request["verb"] for request in requests}


def test_the_placer_awaits_serves_and_follows_a_supplied_secret(cluster, kube):
    placer, port = start_placer(cluster, VALUES)
    placer.says(f"Secret {PLACERS['secretName']} cannot be served: it does not exist")
    assert not placer.ready
    issuer = Issuer(kube, "first")
    first = issuer.write(PLACERS, days=30)
    placer.wait_until_ready()
    eventually(lambda: gates(kube))
    assert (served(port), bundle(kube)) == (first, encoded(issuer.root.pem))
    assert placer.metric("certificate_expiry_seconds") == first.not_valid_after_utc.timestamp()

    renewed = issuer.write(PLACERS)
    eventually(lambda: served(port) == renewed)
    assert gates(kube)
    assert placer.metric("certificate_expiry_seconds") == renewed.not_valid_after_utc.timestamp()

    # A bad edit costs nothing, since the last good certificate stays in use.
    kube.patch(f"{SECRETS}/{PLACERS['secretName']}", {"data": {"tls.key": encoded(b"torn")}})
    eventually(lambda: placer.output.count("cannot be served") == 2)
    assert (served(port), gates(kube)) == (renewed, True)

    successor = Issuer(kube, "second")
    last = successor.write(PLACERS)
    eventually(lambda: (served(port), bundle(kube)) == (last, encoded(successor.root.pem)))
    eventually(lambda: gates(kube))
    assert asked_of(cluster, "secrets") == {"get"}


def test_the_placer_leaves_the_webhook_to_an_injector(cluster, kube):
    (injecting,) = documented("placer:")
    issuer = Issuer(kube, "company")
    issuer.write(PLACERS, with_ca=False)
    placer, port = start_placer(cluster, injecting)
    placer.wait_until_ready()
    assert bundle(kube) is None
    hook = kube.get(HOOK)
    hook["webhooks"][0]["clientConfig"]["caBundle"] = encoded(issuer.root.pem)
    kube.call("PUT", HOOK, hook)
    renewed = issuer.write(PLACERS, with_ca=False)
    eventually(lambda: served(port) == renewed)
    eventually(lambda: gates(kube))
    assert asked_of(cluster, "mutatingwebhookconfigurations") == set()
    role = kube.get("/apis/rbac.authorization.k8s.io/v1/clusterroles/nodefacts-placer")
    assert "mutatingwebhookconfigurations" not in str(role["rules"])


def test_a_placer_cannot_register_without_publishing_its_ca():
    assert "leave out --no-publish-ca" in refused("placer", "--register", "--no-publish-ca")


def test_agents_report_to_a_master_whose_certificate_is_renewed(cluster, kube):
    objects, flags = install(cluster, "master", VALUES)
    (address,) = (
        one
        for one in container_in(objects["DaemonSet/nodefacts-agent"])["args"]
        if "master=" in one
    )
    name = address.removeprefix("--master=").removesuffix(":8080")
    issuer, port = Issuer(kube, "first"), free_port()
    issuer.write(MASTERS)
    master = cluster.master(*flags, OFTEN, tls=True, port=port)

    def is_labelled(node):
        kube.add_node(node)
        cluster.agent(master, node, "--fake=t4", f"--server-name={name}", tls=True)
        return kube.wait_for(node, {N + "gpu.count": "1"})

    assert is_labelled("before")
    renewed = issuer.write(MASTERS)
    eventually(lambda: served(port) == renewed)
    assert is_labelled("renewed")
    successor = Issuer(kube, "second")
    successor.write(MASTERS)
    eventually(lambda: cluster.mount_ca().read_bytes() == successor.root.pem)
    assert is_labelled("under-another-ca")
    assert asked_of(cluster, "secrets") == {"get"}
