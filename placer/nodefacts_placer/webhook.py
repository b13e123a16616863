"""The admission webhook. A pod can get a scheduling gate only while it is being created."""

import base64
import ssl
from collections.abc import Collection
from tempfile import TemporaryFile
from typing import Any

import msgspec
from aiohttp import web

from nodefacts_core.base.errors import Failure
from nodefacts_core.placement.gangs import JOB_NAME
from nodefacts_core.placement.patches import add_scheduling_gate
from nodefacts_runtime.kube.cluster import Cluster, get
from nodefacts_runtime.serving.certificates import CERT, KEY, Material
from nodefacts_runtime.serving.tls import Publish, Tls

NAME = "nodefacts-placer"
CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
PATH = "/gate"


def publish_to_webhook(cluster: Cluster, url: str) -> Publish:
    """With a URL the configuration is made here. Otherwise it is the chart's."""

    async def publish(bundle: bytes) -> None:
        wanted = {"caBundle": base64.b64encode(bundle).decode()} | ({"url": url} if url else {})
        found = await get(cluster, f"{CONFIGURATIONS}/{NAME}")
        if found is None and not url:
            raise Failure(
                f"there is no MutatingWebhookConfiguration {NAME}; install the chart, or use "
                "--register"
            )
        if found is None:
            await cluster.call("POST", CONFIGURATIONS, _configuration(wanted))
        elif not wanted.items() <= (client := found["webhooks"][0]["clientConfig"]).items():
            client |= wanted
            await cluster.call("PUT", f"{CONFIGURATIONS}/{NAME}", found)

    return publish


def _configuration(client: dict[str, str]) -> dict[str, Any]:
    webhook = {
        "name": "gate.nodefacts.nfd.node.kubernetes.io",
        "clientConfig": client,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Fail",
        "objectSelector": {"matchExpressions": [{"key": JOB_NAME, "operator": "Exists"}]},
        "rules": [
            {
                "apiGroups": [""],
                "apiVersions": ["v1"],
                "operations": ["CREATE"],
                "resources": ["pods"],
            }
        ],
    }
    return {"metadata": {"name": NAME}, "webhooks": [webhook]}


def webhook(schedulers: Collection[str]) -> web.Application:
    async def review(http: web.Request) -> web.Response:
        try:
            request = msgspec.json.decode(await http.read())["request"]
            response = {"uid": request["uid"], "allowed": True}
            patch = add_scheduling_gate(request["object"], schedulers)
        except (msgspec.DecodeError, LookupError, TypeError, AttributeError, RecursionError):
            return web.Response(status=400, text="expected an AdmissionReview of a pod\n")
        if patch:
            encoded = base64.b64encode(msgspec.json.encode(patch)).decode()
            response |= {"patchType": "JSONPatch", "patch": encoded}
        return web.json_response(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )

    application = web.Application(client_max_size=8 * 2**20)
    application.add_routes([web.post(PATH, review)])
    return application


def server_context(tls: Tls) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.on_change(lambda material: _load(context, material))
    return context


def _load(context: ssl.SSLContext, material: Material) -> None:
    # The key goes through a nameless file in memory, because Python takes a key only from a file.
    # os.memfd_create would do too, but conda's builds of Python lack it.
    with TemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(material[CERT] + b"\n" + material[KEY])
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
