"""TLS, and a node speaking only for itself."""

import base64
import json
import socket
import ssl
import time
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from nodefacts_proto.v1 import facts_pb2 as pb
from nodefacts_runtime.serving import certificates
from tests.support.common import F, N, eventually
from tests.support.kube import NAMESPACE, NODES
from tests.support.machines import write
from tests.support.wire import facts_of, report, stream

COUNT = N + "gpu.count"
SECRET = f"/api/v1/namespaces/{NAMESPACE}/secrets/nodefacts-tls"


def reissued(token, key_file, age):
    """The token as the API server would have issued it that many seconds ago."""

    def encode(data):
        return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

    header, body, _ = token.split(".")
    claims = json.loads(base64.urlsafe_b64decode(body + "=="))
    start = int(time.time()) - age
    claims |= {"iat": start, "nbf": start, "exp": start + 600}
    signed = f"{header}.{encode(json.dumps(claims).encode())}"
    key = serialization.load_pem_private_key(key_file.read_bytes(), None)
    numbers = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(hashes.SHA256())))
    return f"{signed}.{encode(b''.join(number.to_bytes(32) for number in numbers))}"


def served_certificate(master):
    host, _, port = master.address.partition(":")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with context.wrap_socket(socket.create_connection((host, int(port)))) as connection:
        return connection.getpeercert(binary_form=True)


def test_only_the_right_token_is_accepted(cluster, kube):
    kube.add_node("gpu-01")
    kube.add_node("gpu-02")
    master, key = cluster.master(tls=True), kube.plane.folder / "ca.key"
    ca, good = cluster.mount_ca(), cluster.pod_token("gpu-01")
    for token, name, code, text in (
        (good, "gpu-02", "PERMISSION_DENIED", "from node gpu-01 and cannot report for node gpu-02"),
        (cluster.pod_token("gpu-01", audience="other"), "gpu-01", "UNAUTHENTICATED", "audience"),
        (
            cluster.pod_token("gpu-01", "nodefacts-placer"),
            "gpu-01",
            "PERMISSION_DENIED",
            "belongs to",
        ),
        (
            kube.token("nodefacts-agent", audiences=["nodefacts"]),
            "gpu-01",
            "PERMISSION_DENIED",
            "not bound",
        ),
        (reissued(good, key, age=3600), "gpu-01", "UNAUTHENTICATED", "expired"),
        (kube.plane.token, "gpu-01", "UNAUTHENTICATED", "refused"),
        (None, "gpu-01", "UNAUTHENTICATED", "no token"),
    ):
        with stream(master.address, ca, token) as opened:
            opened.send(hello=pb.Hello(node_name=name))
            ended = opened.end()
        assert (ended[0], text in ended[1]) == (code, True), ended
    assert cluster.node_writes() == []
    report(master.address, "gpu-01", facts_of("t4"), ca=ca, token=reissued(good, key, age=60))
    kube.wait_for("gpu-01", {COUNT: "1"})
    assert kube.labels("gpu-02") == {}


def test_the_agent_reads_its_token_again_and_outlives_its_node(cluster, kube):
    kube.add_node("n")
    kube.add_node("other")
    master = cluster.master("--stream-max-age=1s", tls=True)
    agent = cluster.agent(master, "n", "--fake=t4", tls=True)
    kube.wait_for("n", {COUNT: "1"})
    good = (cluster.folder / "n.token").read_text()
    write(cluster.folder, {"n.token": cluster.pod_token("other")})
    agent.says("the token is from node other")
    kube.delete(f"{NODES}/n")
    kube.add_node("n")
    write(cluster.folder, {"n.token": good})
    kube.wait_for("n", {COUNT: "1"})


def test_an_agent_says_when_only_one_end_is_insecure(cluster):
    cluster.agent(cluster.master(tls=True), "n", "--fake=cpu").says("--insecure")


def test_racing_replicas_serve_one_certificate(cluster):
    masters = [cluster.master("--leader-elect", tls=True, wait=False) for _ in range(3)]
    assert len({served_certificate(master.wait_until_ready()) for master in masters}) == 1
    assert sum("wrote certificates" in master.output for master in masters) == 1


def test_certificates_and_ca_rotate_under_a_running_agent(cluster, kube, box):
    machine = box("t4")
    kube.add_node("node")
    master = cluster.master("--tls-lifetime=6s", "--stream-max-age=1s", tls=True)
    cluster.agent(master, "node", *machine.flags, tls=True)
    first_ca, served, watch = kube.get(SECRET)["data"]["ca.key"], set(), cluster.watch()

    def ca_was_replaced():
        cluster.mount_ca()
        served.add(served_certificate(master))
        return kube.get(SECRET)["data"]["ca.key"] != first_ca

    eventually(ca_was_replaced)
    assert len(served) > 2
    reports = master.metric("reports_total")
    eventually(lambda: cluster.mount_ca() and master.metric("reports_total") > reports + 1)
    machine.feature_file("rotated=true\n")
    eventually(lambda: cluster.mount_ca() and F + "rotated" in kube.labels("node"))
    assert watch.lost_labels() == set()


def test_an_emptied_secret_gets_its_ca_back(cluster, kube):
    cluster.master("--tls-lifetime=60s", tls=True)
    ca_key = kube.get(SECRET)["data"]["ca.key"]
    kube.patch(SECRET, {"data": None})
    assert eventually(lambda: kube.get(SECRET).get("data"))["ca.key"] == ca_key


def test_a_certificate_of_an_unknown_version_does_not_end_the_master(cluster, kube):
    master = cluster.master("--tls-lifetime=60s", tls=True)
    good = kube.get(SECRET)["data"]
    der = ssl.PEM_cert_to_DER_cert(base64.b64decode(good["tls.crt"]).decode())
    version_3, version_4 = b"\xa0\x03\x02\x01\x02", b"\xa0\x03\x02\x01\x03"
    bad = ssl.DER_cert_to_PEM_cert(der.replace(version_3, version_4, 1))
    kube.patch(SECRET, {"data": {"tls.crt": base64.b64encode(bad.encode()).decode()}})
    master.says("Secret nodefacts-tls cannot be served")
    kube.patch(SECRET, {"data": None})
    assert eventually(lambda: kube.get(SECRET).get("data"))["ca.key"] == good["ca.key"]


def test_a_supplied_secret_is_served_and_never_written(cluster, kube):
    kube.add_node("n")
    master = cluster.master("--tls-supplied", tls=True, wait=False)
    master.says("Secret nodefacts-tls cannot be served")
    made = certificates.advance({}, ["127.0.0.1"], timedelta(days=1), datetime.now(UTC))
    data = {
        name: base64.b64encode(made[name]).decode() for name in ("ca.crt", "tls.crt", "tls.key")
    }
    kube.patch(SECRET, {"data": data})
    master.wait_until_ready()
    report(master.address, "n", facts_of("t4"), ca=cluster.mount_ca(), token=cluster.pod_token("n"))
    kube.wait_for("n", {COUNT: "1"})
    assert kube.get(SECRET)["data"] == data
