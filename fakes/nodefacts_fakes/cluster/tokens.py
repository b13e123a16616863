"""Pod-bound tokens for agents that run outside a pod, got as a kubelet gets them."""

from typing import Any

import msgspec

from nodefacts_master.ingest.identity import AUDIENCE
from nodefacts_runtime.kube.cluster import Cluster, tolerating


async def create(cluster: Cluster, path: str, body: Any) -> bool:
    """Create an object. Return False if it exists already."""
    with tolerating(409):
        await cluster.call("POST", path, body, timeout=60)
        return True
    return False


async def agent_token(cluster: Cluster, namespace: str, account: str, node: str) -> str:
    base, pod = f"/api/v1/namespaces/{namespace}", f"{account}-{node}"
    spec = {
        "nodeName": node,
        "serviceAccountName": account,
        "automountServiceAccountToken": False,
        "containers": [{"name": "agent", "image": "simulated"}],
    }
    await create(cluster, f"{base}/pods", {"metadata": {"name": pod}, "spec": spec})
    bound = {"apiVersion": "v1", "kind": "Pod", "name": pod}
    request = {"audiences": [AUDIENCE], "expirationSeconds": 7 * 86400, "boundObjectRef": bound}
    answer = await cluster.call(
        "POST", f"{base}/serviceaccounts/{account}/token", {"spec": request}, timeout=60
    )
    return str(msgspec.json.decode(answer)["status"]["token"])
