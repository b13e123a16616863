"""A kubeconfig means to nodefacts what it means to the real kubectl, on one API server."""

import asyncio
import base64
import json
import os
import pty
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import click
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from nodefacts.main import commands
from nodefacts_core.base.errors import Failure
from nodefacts_fakes.cluster.binaries import binary
from nodefacts_fakes.cluster.control_plane import ControlPlane
from nodefacts_fakes.cluster.processes import nodefacts
from nodefacts_runtime.kube import credentials, login
from nodefacts_runtime.kube.client import connect
from nodefacts_runtime.kube.cluster import ApiError
from nodefacts_runtime.kube.target import Kubeconfig
from nodefacts_runtime.serving.certificates import BUNDLE, CA_KEY
from tests.support.common import OURS, F, cli
from tests.support.kube import Kube

WHO_AM_I = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
V1, BETA = "client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1"
# The plugin notes what it is given, and prints the file `answer`.
PLUGIN = """#!/bin/sh
cd "$(dirname "$0")"
echo "$KUBERNETES_EXEC_INFO" | grep . >> runs
echo "enter the code ${CODE:-none} $1" >&2
cat answer
"""


def jwt(ends):
    parts = ({"alg": "none"}, {"exp": ends, "name": "???>>>"}, {})
    return ".".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts
    )


ID_TOKEN, OLD_ID_TOKEN = jwt(2**32), jwt(1)
TOKENS = {"root": "root,1,system:masters", "ann": "ann,2", "bob": "bob,3", ID_TOKEN: "olga,4"}


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plane")
    plane = ControlPlane(
        folder, flags=[f"--client-ca-file={folder / BUNDLE}", f"--token-auth-file={folder}/more"]
    )
    tokens = TOKENS | {plane.token: "admin,0,system:masters"}
    (folder / "more").write_text("".join(f"{token},{who}\n" for token, who in tokens.items()))
    with plane:
        yield plane


def certificate_for(name, plane):
    authority = x509.load_pem_x509_certificate(plane.ca_file.read_bytes())
    signer = serialization.load_pem_private_key((plane.folder / CA_KEY).read_bytes(), None)
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    valid = (now - timedelta(hours=1), now + timedelta(days=1))
    made = x509.CertificateBuilder(authority.subject, subject, key.public_key(), 1, *valid)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return made.sign(signer, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


class Home:
    """A folder with a kubeconfig, and all the files that one may name."""

    def __init__(self, folder, plane):
        self.folder, self.plane, self.path = folder, plane, folder / "config"
        self.certificate, self.key = certificate_for("carl", plane)
        files = {"ca": plane.ca_file.read_text(), "crt": self.certificate, "key": self.key}
        for name, text in (files | {"bob": "bob\n", "empty": "", "plugin": PLUGIN}).items():
            (folder / name).write_text(text)
        (folder / "plugin").chmod(0o755)
        self.answer({"token": "bob"})

    def answer(self, status, version=V1):
        answer = {"apiVersion": version, "kind": "ExecCredential", "status": status}
        (self.folder / "answer").write_text(json.dumps(answer))

    def runs(self):
        return [json.loads(line) for line in (self.folder / "runs").read_text().splitlines()]

    def write(self, user, cluster=None, name="config", **top):
        cluster = {"server": self.plane.url, "certificate-authority": "ca"} | (cluster or {})
        config = {
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user}, {"name": "b", "user": {"token": "bob"}}],
            "contexts": [
                {"name": "main", "context": {"cluster": "c", "user": "u"}},
                {"name": "other", "context": {"cluster": "c", "user": "b"}},
                {"name": "no-user", "context": {"cluster": "c", "user": "gone"}},
                {"name": "no-cluster", "context": {"cluster": "gone", "user": "u"}},
            ],
            "current-context": "main",
        }
        text = json.dumps(config | top)
        for word, value in {"CRT": self.certificate, "KEY": self.key}.items():
            text = text.replace(f"<{word}>", base64.b64encode(value.encode()).decode())
        (self.folder / name).write_text(text.replace("<PORT>", str(self.plane.port)))
        return Kubeconfig(self.folder / name)


@pytest.fixture
def home(tmp_path, plane, monkeypatch):
    monkeypatch.setattr(login, "_PLUGIN_CACHE", {})
    return Home(tmp_path, plane)


def identity_of_kubectl(kubeconfig):
    """None if kubectl, or the server, refuses."""
    flags = [f"--kubeconfig={kubeconfig.path or ''}", f"--context={kubeconfig.context or ''}"]
    command = [binary("kubectl"), *flags, "auth", "whoami", "-o", "json"]
    result = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL)
    print(result.stderr.decode())
    return None if result.returncode else json.loads(result.stdout)["status"]["userInfo"]


async def ask(api):
    return json.loads(await api.call("POST", WHO_AM_I, REVIEW))["status"]["userInfo"]


def our_identity(kubeconfig):
    async def run():
        async with connect(kubeconfig) as api:
            return await ask(api)

    return asyncio.run(run())


def both_are(name, kubeconfig):
    theirs = identity_of_kubectl(kubeconfig)
    assert theirs["username"] == name
    assert our_identity(kubeconfig) == theirs


def both_refuse(cause, kubeconfig):
    assert identity_of_kubectl(kubeconfig) is None
    with pytest.raises(Failure, match=cause):
        our_identity(kubeconfig)


def plugin(**fields):
    usual = {"apiVersion": V1, "command": "./plugin", "interactiveMode": "IfAvailable"}
    return {"exec": usual | fields}


def oidc(token):
    config = {"id-token": token, "client-id": "a", "idp-issuer-url": "https://127.0.0.1:1"}
    return {"auth-provider": {"name": "oidc", "config": config}}


ANN, ROOT = {"token": "ann"}, {"token": "root"}
FILES = {"client-certificate": "crt", "client-key": "key"}
DATA = {"client-certificate-data": "<CRT>", "client-key-data": "<KEY>"}
EVERYTHING = {
    "as": "eve",
    "as-uid": "7",
    "as-groups": ["a", "b"],
    "as-user-extra": {"example.com/scope": ["x", "y"]},
}
ACCEPTED = {
    "a token": (ANN, "ann"),
    "keys with no value": (ANN | {"as": None, "exec": None, "client-certificate": ""}, "ann"),
    "a key that kubectl does not know": (ANN | {"colour": "blue"}, "ann"),
    "a token file beside the kubeconfig": ({"tokenFile": "bob"}, "bob"),
    "a token file wins over a token": (ANN | {"tokenFile": "bob"}, "bob"),
    "a token stands in for a missing file": (ANN | {"tokenFile": "gone"}, "ann"),
    "certificate files": (FILES, "carl"),
    "certificate data": (DATA, "carl"),
    "a key with no certificate": (ANN | {"client-key": "key"}, "ann"),
    "a certificate and a token": (DATA | ANN, "carl"),
    "as": (ROOT | {"as": "eve"}, "eve"),
    "as, with uid, groups and extras": (ROOT | EVERYTHING, "eve"),
    "as, with an accent": (ROOT | {"as": "zoë"}, "zoë"),
    "a plugin beside the kubeconfig": (plugin(args=None, env=None), "bob"),
    "a plugin on the path": (plugin(command="sh", args=["-c", 'cat "$HOME/answer"']), "bob"),
    "a token wins over a plugin": (ANN | plugin(), "ann"),
    "a certificate wins over a plugin": (FILES | plugin(command="false"), "carl"),
    "a current id-token": (oidc(ID_TOKEN), "olga"),
}
REFUSED = {
    "as, without the right to": (ANN | {"as": "eve"}, "cannot impersonate"),
    "as, with a plugin's token": (plugin() | {"as": "eve"}, '"bob" cannot impersonate'),
    "as, with a line break": (ROOT | {"as": "a\nb"}, "control character"),
    "as-groups alone": (ROOT | {"as-groups": ["a"]}, "without `as`"),
    "as-uid alone": (ROOT | {"as-uid": "7"}, "without `as`"),
    "as-groups as one word": (ROOT | {"as": "eve", "as-groups": "a"}, "as-groups"),
    "no credentials": ({}, "has no credentials"),
    "a token and a password": (ANN | {"username": "a", "password": "b"}, "remove one"),
    "a password, which the server ignores": ({"username": "a", "password": "b"}, "403"),
    "a missing token file": ({"tokenFile": "gone"}, "No such file"),
    "a certificate with no key": ({"client-certificate": "crt"}, "client-key"),
    "a certificate given twice": (FILES | DATA, "remove one"),
    "a missing certificate": (FILES | {"client-certificate": "gone"}, "gone"),
    "a plugin that fails": (plugin(command="false"), "false failed with exit status 1"),
    "a plugin that prints nothing": (plugin(command="true"), "printed no ExecCredential"),
    "a plugin that is missing": (plugin(command="gone", installHint="Get\nit."), "; Get it."),
    "a plugin that needs a terminal": (plugin(interactiveMode="Always"), "in a terminal"),
    "a plugin with no mode": (plugin(interactiveMode=None), "interactiveMode"),
    "a plugin of a removed version": (plugin(apiVersion=f"{V1}alpha1"), "apiVersion"),
    "a plugin that answers in another version": (plugin(apiVersion=BETA), "answered in"),
    "a removed auth-provider": ({"auth-provider": {"name": "gcp"}}, "auth-provider 'gcp'"),
    "an id-token that cannot be renewed": (oidc(OLD_ID_TOKEN), "no current id-token"),
}


@pytest.mark.parametrize(("user", "name"), ACCEPTED.values(), ids=ACCEPTED)
def test_the_same_identity(home, user, name, monkeypatch):
    monkeypatch.setenv("HOME", str(home.folder))
    both_are(name, home.write(user))


@pytest.mark.parametrize(("user", "cause"), REFUSED.values(), ids=REFUSED)
def test_the_same_refusal(home, user, cause):
    both_refuse(cause, home.write(user))


def test_what_a_plugin_may_answer(home):
    kubeconfig = home.write(plugin())
    home.answer({})
    both_refuse("neither a token nor a certificate", kubeconfig)
    home.answer({"clientCertificateData": home.certificate})
    both_refuse("only one of a certificate and its key", kubeconfig)
    home.answer({"clientCertificateData": "a", "clientKeyData": "b"})
    both_refuse("cannot be loaded", kubeconfig)
    home.answer({"clientCertificateData": home.certificate, "clientKeyData": home.key})
    both_are("carl", kubeconfig)
    login._PLUGIN_CACHE.clear()
    home.answer({"token": "ann", "clientCertificateData": None, "expirationTimestamp": None})
    both_are("ann", kubeconfig)
    home.answer({"token": "ann"}, BETA)
    both_are("ann", home.write(plugin(apiVersion=BETA, interactiveMode=None)))


def test_the_settings_of_a_cluster(home):
    unchecked = {"insecure-skip-tls-verify": True}
    both_are("ann", home.write(ANN, unchecked | {"certificate-authority": None}))
    both_are("ann", home.write(ANN, {"tls-server-name": "localhost"}))
    both_are("ann", home.write(ANN, {"server": "https://localhost:<PORT>/"}))
    both_refuse("remove one", home.write(ANN, unchecked))
    both_refuse("remove one", home.write(ANN, {"certificate-authority-data": "<CRT>"}))
    both_refuse("gone", home.write(ANN, {"certificate-authority": "gone"}))


def test_what_cannot_be_sent_as_it_is_written_is_refused_by_name(home):
    for name in (" ", " eve "):
        with pytest.raises(Failure, match="a space around a name"):
            our_identity(home.write(ROOT | {"as": name}))
    for server in ("https://a:b@localhost:<PORT>", "https://localhost:<PORT>/?a=b"):
        with pytest.raises(Failure, match="keep only the address"):
            our_identity(home.write(ANN, {"server": server}))


def test_a_slip_in_another_users_entry_costs_nothing(home):
    users = [{"name": "u", "user": ANN}, {"name": "b", "user": plugin(env=[{"value": "x"}])}, None]
    both_are("ann", home.write(ANN, users=users))
    both_refuse("exec.env without a name", Kubeconfig(home.path, "other"))


def test_no_credentials_go_to_a_server_without_tls(home):
    async def proof_for(user):
        kubeconfig = home.write(user | {"as": "eve"}, {"server": "127.0.0.1:1"})
        return await (await credentials.load_credentials(kubeconfig)).auth()

    for user in (ANN, {"tokenFile": "bob"}, plugin(), {"username": "a"}, {}):
        assert asyncio.run(proof_for(user)).headers == (("Impersonate-User", "eve"),)


def test_contexts(home):
    home.write(ANN)
    both_are("bob", Kubeconfig(home.path, "other"))
    both_refuse("no context 'othre'; did you mean other", Kubeconfig(home.path, "othre"))
    both_refuse("user 'gone' is missing", Kubeconfig(home.path, "no-user"))
    # For these kubectl falls back on localhost:8080, which is not the tests' to dial.
    with pytest.raises(Failure, match="no cluster 'gone'"):
        our_identity(Kubeconfig(home.path, "no-cluster"))
    with pytest.raises(Failure, match="has no server"):
        our_identity(home.write(ANN, {"server": ""}))
    with pytest.raises(Failure, match="no current-context"):
        our_identity(home.write(ANN, **{"current-context": ""}))
    both_refuse("twice", home.write(ANN, users=[{"name": "u", "user": ANN}] * 2))
    both_refuse("kind", home.write(ANN, kind="Pod"))


def test_of_several_files_the_first_wins_and_paths_are_from_their_own_file(home, monkeypatch):
    def listed(*names):
        monkeypatch.setenv("KUBECONFIG", ":".join(str(home.folder / name) for name in names))
        return Kubeconfig()

    (home.folder / "sub").mkdir()
    home.write(ANN, name="first")
    home.write(ROOT, name="second", **{"current-context": "other"})
    only_user = {"clusters": None, "contexts": None, "current-context": ""}
    home.write(plugin(command="../plugin") | {"token": None}, name="sub/user", **only_user)
    both_are("ann", listed("gone", "empty", "first", "second"))
    both_are("bob", listed("second", "first"))
    both_are("bob", listed("sub/user", "first"))


def test_a_plugin_is_given_what_kubectl_gives_it(home):
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"n": 1, "on": True}}
    cluster = {"tls-server-name": "localhost", "extensions": [extension]}
    both_are("bob", home.write(plugin(provideClusterInfo=True), cluster))
    both_are("bob", home.write(plugin(), cluster))
    theirs, ours, theirs_without, ours_without = home.runs()
    assert theirs["spec"]["cluster"]["config"] == {"n": 1, "on": True}
    assert (ours, ours_without) == (theirs, theirs_without)


def test_a_command_shows_the_plugins_prompt_once_and_lends_it_the_terminal(home):
    home.answer(ROOT)
    home.write(plugin(args=["now"], env=[{"name": "CODE", "value": "1234"}]))
    pod = {"kind": "Pod", "apiVersion": "v1", "metadata": {"name": "p"}}
    Kube(home.plane).create(
        {"kind": "ServiceAccount", "apiVersion": "v1", "metadata": {"name": "default"}}
    )
    Kube(home.plane).create(pod | {"spec": {"containers": [{"name": "c", "image": "c"}]}})
    with closing(os.fdopen((ends := pty.openpty())[0])), closing(os.fdopen(ends[1])) as terminal:
        # This command connects twice: for the pod, and for the Nodes.
        command = nodefacts("why", "pod/p", f"--kubeconfig={home.path}")
        result = subprocess.run(command, stdin=terminal, capture_output=True, text=True)
    print(result.stdout, result.stderr, file=sys.stderr)
    assert result.stderr.count("enter the code 1234 now\n") == 1
    assert [run["spec"] for run in home.runs()] == [{"interactive": True}]


def test_a_renewed_certificate_is_used_and_a_plugin_that_breaks_sends_nothing(home):
    def grant(name):
        certificate, key = certificate_for(name, home.plane)
        ended = {"expirationTimestamp": "2020-01-01T00:00:00Z"}
        home.answer({"clientCertificateData": certificate, "clientKeyData": key} | ended)

    async def run():
        grant("first")
        async with connect(home.write(plugin())) as api:
            assert (await ask(api))["username"] == "first"
            grant("second")
            assert (await ask(api))["username"] == "second"
            (home.folder / "answer").unlink()
            with pytest.raises(ApiError, match="failed with exit status 1"):
                await ask(api)
            grant("third")
            assert (await ask(api))["username"] == "third"

    asyncio.run(run())


def test_after_a_refusal_the_same_context_is_read_again(home, monkeypatch):
    monkeypatch.setattr(credentials, "_RENEWAL_PAUSE", 0)
    monkeypatch.setattr(login, "_TOKEN_LIFE", 0)

    async def run():
        async with connect(home.write({"tokenFile": "bob"})) as api:
            (home.folder / "bob").write_text("revoked")
            home.answer(ANN)
            home.write(plugin(), **{"current-context": "other"})
            with pytest.raises(ApiError, match="401"):
                await ask(api)
            assert (await ask(api))["username"] == "ann"

    asyncio.run(run())


def test_prune_has_only_the_rights_of_the_impersonated_user(home):
    kube = Kube(home.plane)
    kube.add_node("n", {F + "gpu-pci": "true"}, {OURS + "feature-labels": "gpu-pci"})
    kube.kubectl("create", "clusterrole", "see", "--verb=get,list", "--resource=nodes,leases,ds")
    kube.kubectl("create", "clusterrolebinding", "see", "--clusterrole=see", "--user=eve")
    home.write(ROOT | {"as": "eve"})
    result = cli("prune", "--force", f"--kubeconfig={home.path}", status=1)
    assert "you may not patch nodes" in result.output
    assert F + "gpu-pci" in kube.labels("n")
    result = cli("prune", "--force", f"--kubeconfig={home.path}", "--context=other", status=1)
    assert "you may not list nodes" in result.output


def test_every_command_that_takes_a_kubeconfig_takes_a_context():
    root = click.Context(commands)
    flags = {
        name: {flag for one in commands.get_command(root, name).params for flag in one.opts}
        for name in commands.list_commands(root)
    }
    reaching = {name for name in flags if "--kubeconfig" in flags[name]}
    assert {"prune", "master", "placer", "fleet", "check"} < reaching
    assert reaching == {name for name in flags if "--context" in flags[name]}
