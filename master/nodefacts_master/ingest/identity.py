"""A node speaks only for itself: the agent's token must come from a pod on that node."""

from dataclasses import dataclass

import grpc
import msgspec

from nodefacts_runtime.kube.cluster import ApiError, Cluster

AUDIENCE = "nodefacts"
_EXTRA = "authentication.kubernetes.io/"
_MAX_TOKEN_LENGTH = 8192


class Refused(Exception):
    """A stream is ended. The agent is told the code and the text."""

    def __init__(self, code: grpc.StatusCode, reason: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        # One of a few fixed words, for the metric.
        self.reason = reason


@dataclass(frozen=True, slots=True)
class TokenCheck:
    cluster: Cluster
    # As Kubernetes names it: system:serviceaccount:<namespace>:<name>.
    agent_user: str

    async def __call__(self, authorization: str, node: str) -> None:
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() != "bearer" or not 0 < len(token) <= _MAX_TOKEN_LENGTH:
            raise _unauthenticated(
                "no token was sent; mount a projected token and set --token-file"
            )
        review = {"spec": {"token": token, "audiences": [AUDIENCE]}}
        try:
            answer = await self.cluster.call(
                "POST", "/apis/authentication.k8s.io/v1/tokenreviews", review
            )
        except ApiError as error:
            raise Refused(
                grpc.StatusCode.UNAVAILABLE, "review", f"tokens cannot be checked now: {error}"
            ) from None
        status = msgspec.json.decode(answer).get("status", {})
        # An authenticator that knows nothing of audiences answers without ours.
        if not status.get("authenticated") or AUDIENCE not in status.get("audiences", ()):
            cause = status.get("error") or "it is not valid"
            raise _unauthenticated(
                f"the token was refused: {cause}. "
                f"It must be current and have the audience {AUDIENCE}"
            )
        user = status["user"]
        extra = user.get("extra", {})
        if user.get("username") != self.agent_user:
            raise _denied(
                f"the token belongs to {user.get('username')}, "
                f"and only {self.agent_user} may report"
            )
        if not extra.get(f"{_EXTRA}pod-name") or not extra.get(f"{_EXTRA}node-name"):
            raise _denied(
                "the token is not bound to a pod on a node; "
                "use a projected token (Kubernetes 1.30 or later)"
            )
        # By name and not by UID, since a pod outlives a Node that is deleted and registered again.
        if (bound := extra[f"{_EXTRA}node-name"][0]) != node:
            raise _denied(
                f"the token is from node {bound} and cannot report for node {node}; "
                "check --node-name"
            )


def _unauthenticated(message: str) -> Refused:
    return Refused(grpc.StatusCode.UNAUTHENTICATED, "token", message)


def _denied(message: str) -> Refused:
    return Refused(grpc.StatusCode.PERMISSION_DENIED, "identity", message)
