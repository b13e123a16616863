"""Running a kubeconfig's credential plugin, as kubectl does.

The `kubernetes` library hides a plugin's prompts, gives it no cluster, and goes on as the anonymous
user when it fails.
"""

import asyncio
import base64
import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec

from nodefacts_core.base.errors import BadInput, Failure
from nodefacts_runtime.files import read_file
from nodefacts_runtime.kube.kubeconfig import Definition, Plugin, Server

_STDIN = 0
_EXTENSION = "client.authentication.k8s.io/exec"


class PluginFailed(Failure):
    def __init__(self, plugin: Plugin, what: str, advice: str = "") -> None:
        advice = " ".join(advice.split()) or "check that kubectl can log in with this kubeconfig"
        super().__init__(f"the credential plugin {plugin.command} {what}; {advice}")


class PluginCredential(msgspec.Struct, frozen=True, rename="camel"):
    """The status of an ExecCredential."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None

    @property
    def has_expired(self) -> bool:
        # The plugin has set the time by this machine's clock.
        ends = self.expiration_timestamp
        return ends is not None and datetime.now(UTC).timestamp() > ends.timestamp()


class _ExecCredential(msgspec.Struct, frozen=True, rename="camel"):
    api_version: str
    status: PluginCredential
    kind: Literal["ExecCredential"] = "ExecCredential"


async def run_plugin(plugin: Plugin, cluster: Definition[Server]) -> PluginCredential:
    """The plugin shares our standard error, since it prints a prompt or a login code there."""
    is_interactive = plugin.interactive_mode != "Never" and os.isatty(_STDIN)
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise PluginFailed(plugin, "has interactiveMode Always", "run this in a terminal")
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(cluster)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env}
    variables["KUBERNETES_EXEC_INFO"] = msgspec.json.encode(request).decode()
    try:
        process = await asyncio.create_subprocess_exec(
            plugin.command,
            *plugin.args,
            env=os.environ | variables,
            stdin=None if is_interactive else asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
        )
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise PluginFailed(plugin, f"cannot be run: {cause}", plugin.install_hint) from None
    try:
        output, _ = await process.communicate()
    finally:
        with suppress(ProcessLookupError):
            process.kill()
    if process.returncode:
        raise PluginFailed(plugin, f"failed with exit status {process.returncode}")
    return _parse_credential(output, plugin)


def _parse_credential(output: bytes, plugin: Plugin) -> PluginCredential:
    try:
        # YAML is not read, since its errors would quote the output, which may hold a secret.
        answer = msgspec.json.decode(output, type=_ExecCredential)
    except (ValueError, msgspec.DecodeError) as error:
        raise PluginFailed(plugin, f"printed no ExecCredential in JSON: {error}") from None
    credential = answer.status
    if answer.api_version != plugin.api_version:
        raise PluginFailed(plugin, f"answered in {answer.api_version}, not {plugin.api_version}")
    if bool(credential.client_certificate_data) != bool(credential.client_key_data):
        raise PluginFailed(plugin, "gave only one of a certificate and its key")
    if not (credential.token or credential.client_certificate_data):
        raise PluginFailed(plugin, "gave neither a token nor a certificate")
    if credential.token and not credential.token.isprintable():
        raise PluginFailed(plugin, "gave a token with a control character")
    return credential


def _cluster_info(cluster: Definition[Server]) -> dict[str, Any]:
    info: dict[str, Any] = msgspec.to_builtins(cluster.value)
    if authority := info.pop("certificate-authority", None):
        info["certificate-authority-data"] = base64.b64encode(read_file(Path(authority))).decode()
    return info | {"config": _plugin_config(cluster)}


def _plugin_config(cluster: Definition[Server]) -> Any:
    """The file is read again with YAML's own types, since this part goes to the plugin as JSON."""
    content = read_file(cluster.file)
    if _EXTENSION.encode() not in content:
        return None
    try:
        for entry in msgspec.yaml.decode(content)["clusters"]:
            for extension in entry["cluster"].get("extensions") or ():
                if (str(entry["name"]), extension["name"]) == (cluster.name, _EXTENSION):
                    return extension["extension"]
    except (msgspec.DecodeError, AttributeError, LookupError, TypeError):
        raise BadInput(
            f"the extension {_EXTENSION} in {cluster.file} cannot be read; check that kubectl can"
        ) from None
    return None
