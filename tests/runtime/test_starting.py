"""What keeps a daemon from starting, or stops it, on real clusters."""

import socket
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodefacts_core.base.errors import BadInput
from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_fakes.cluster.processes import Process, free_port, nodefacts, with_file_limit
from nodefacts_runtime.kube.proxy import proxy_for, usable
from tests.support.cluster import http_get
from tests.support.common import F, cli, eventually
from tests.support.kube import NAMESPACE


def master_under(cluster, limit):
    port, http = free_port(), free_port()
    flags = (f"--listen=127.0.0.1:{port}", f"--http=127.0.0.1:{http}", f"--namespace={NAMESPACE}")
    account = cluster.as_account("nodefacts-master")
    command = nodefacts("master", "--insecure", f"--query=127.0.0.1:{free_port()}", account, *flags)
    master = cluster.track(Process(with_file_limit(command, limit), cluster.folder / "master.log"))
    master.wait_until(lambda: http_get(http, "/readyz")[0] == 200)
    return master, f"127.0.0.1:{port}", http


def start_fleet(cluster, address, size):
    flags = (f"--nodes={size}", f"--master={address}", "--insecure", cluster.kubeconfig)
    return cluster.track(Process(nodefacts("fleet", *flags), cluster.folder / "fleet.log"))


def test_1500_agents_on_a_master_that_starts_with_1024_files(cluster):
    _, address, http = master_under(cluster, "-Sn 1024")
    fleet = start_fleet(cluster, address, 1500)

    def metrics():
        return http_get(http, "/metrics")[1]

    eventually(lambda: "nodefacts_agents_connected 1500.0" in metrics(), metrics, timeout=400)
    assert http_get(http, "/readyz")[0] == 200
    eventually(lambda: F + "kernel-version.full" in cluster.kube.labels("sim-1499"), timeout=400)
    fleet.kill()


def test_a_hard_limit_that_is_near_is_reported(cluster):
    master, address, http = master_under(cluster, "-n 150")
    start_fleet(cluster, address, 40)
    eventually(lambda: "near the limit of 150 open files" in master.output, lambda: master.output)
    assert "LimitNOFILE" in http_get(http, "/readyz")[1]
    assert http_get(http, "/readyz?exclude=partial")[0] == 200


def certificate(name, key, issuer_key, *extensions):
    """With no key identifier and no keyUsage."""
    now = datetime.now(UTC)
    builder = x509.CertificateBuilder(
        x509.Name.from_rfc4514_string("CN=kubernetes"),
        x509.Name.from_rfc4514_string(f"CN={name}"),
        key.public_key(),
        x509.random_serial_number(),
        now - timedelta(hours=1),
        now + timedelta(days=1),
    )
    for extension in extensions:
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def test_a_ca_that_kubectl_takes_is_taken_and_a_wrong_one_is_named(tmp_path, file):
    ca_key, key, other_key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(3))
    is_ca = x509.BasicConstraints(ca=True, path_length=None)
    names = x509.SubjectAlternativeName(
        [x509.DNSName("localhost"), x509.IPAddress(ip_address("127.0.0.1"))]
    )
    ca = file(certificate("kubernetes", ca_key, ca_key, is_ca), "old-ca")
    leaf = file(certificate("kube-apiserver", key, ca_key, names), "leaf")
    encoding = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8)
    private = file(key.private_bytes(*encoding, serialization.NoEncryption()), "key")
    # The API server gives this certificate to those who ask for it by the name localhost.
    flags = [f"--tls-sni-cert-key={leaf},{private}:localhost"]
    with ControlPlane(tmp_path / "plane", flags=flags) as plane:
        strict = ssl.create_default_context(cafile=ca)
        strict.verify_flags |= ssl.VERIFY_X509_STRICT  # Python 3.13's default.
        with (
            socket.create_connection(("127.0.0.1", plane.port)) as raw,
            pytest.raises(ssl.SSLCertVerificationError, match=r"Key Identifier|key usage|critical"),
        ):
            strict.wrap_socket(raw, server_hostname="localhost")

        def check_with(authority, status):
            plane.ca_file = authority
            url = f"https://localhost:{plane.port}"
            kubeconfig = plane.write_kubeconfig(tmp_path / "kubeconfig", plane.token, url)
            return cli("check", f"--kubeconfig={kubeconfig}", status=status)

        check_with(ca, status=0)
        other = file(certificate("kubernetes", other_key, other_key, is_ca), "other-ca")
        assert "its certificate is refused: " in check_with(other, status=1).stderr


PROXY = "http://proxy.example:3128"


@pytest.mark.parametrize(
    ("server", "no_proxy", "is_proxied"),
    [
        pytest.param("10.96.0.1", "", True, id="no exception"),
        pytest.param("10.96.0.1:443", "a.example, 10.96.0.0/12", False, id="in a range"),
        pytest.param("10.200.0.1", "10.96.0.0/12", True, id="outside a range"),
        pytest.param("[fd00::1]:443", "fd00::/64", False, id="in an IPv6 range"),
        pytest.param("[fd00::1]:443", "fd00:0::1", False, id="an IPv6 address, spelt otherwise"),
        pytest.param("[fd00::1]:443", "[fd00::1]:6443", True, id="another port"),
        pytest.param("127.0.0.1:6443", "", False, id="loopback"),
        pytest.param("[::1]:6443", "", False, id="IPv6 loopback"),
        pytest.param("localhost:6443", "", False, id="localhost"),
        pytest.param("api.corp.example", "corp.example", False, id="a subdomain"),
        pytest.param("corp.example", ".corp.example", True, id="a dot means subdomains only"),
        pytest.param("notcorp.example", "corp.example", True, id="a suffix is no subdomain"),
        pytest.param("api.example", "*", False, id="everything"),
        pytest.param("api.example", "10.0.0.0/99,,:", True, id="nonsense is skipped"),
    ],
)
def test_which_servers_are_reached_through_the_proxy(server, no_proxy, is_proxied):
    found = proxy_for(f"https://{server}", {"https_proxy": PROXY, "NO_PROXY": no_proxy})
    assert found == (PROXY if is_proxied else None)


def test_a_proxy_without_a_scheme_is_http_and_socks_is_refused_without_its_password():
    assert usable("proxy.example:3128") == PROXY
    with pytest.raises(BadInput, match="is socks5, and only http"):
        usable("socks5://me:secret@proxy.example")


def test_a_proxy_in_the_environment_does_not_catch_loopback(cluster, monkeypatch):
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", f"127.0.0.1:{free_port()}")
    assert cluster.cli_json("check")["findings"] == []


def test_an_agent_reports_by_the_services_address_when_there_is_no_dns(cluster, kube):
    master = cluster.master()
    kube.add_node("n")
    # No DNS name has a label this long, so no query leaves the machine.
    name = f"{'a' * 64}.invalid:{master.address.rpartition(':')[2]}"
    without = cluster.agent(name, "n", "--fake=cpu")
    without.says("its name does not resolve")
    without.stop()
    cluster.agent(name, "n", "--fake=cpu", env={"NODEFACTS_MASTER_SERVICE_HOST": "127.0.0.1"})
    eventually(lambda: F + "kernel-version.full" in kube.labels("n"))
