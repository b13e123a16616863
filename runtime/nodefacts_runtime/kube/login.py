"""What proves who we are under one context of a kubeconfig."""

import asyncio
import base64
import json
import ssl
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote

import msgspec

from nodefacts_core.base.errors import BadInput, Failure, quoted
from nodefacts_runtime.kube.kubeconfig import Context, Plugin, User
from nodefacts_runtime.kube.plugin import PluginCredential, PluginFailed, run_plugin

# The kubelet replaces a token long before it ends, and client-go reads the file this often.
_TOKEN_LIFE = 60
# A command may connect several times, and a person logs in only once. The key is all that the
# plugin is given: its own settings and the cluster.
_PLUGIN_CACHE: dict[object, PluginCredential] = {}

Header = tuple[str, str]


@dataclass(frozen=True, slots=True)
class RequestAuth:
    """The headers and the client certificate that authenticate one request."""

    headers: tuple[Header, ...]
    tls: ssl.SSLContext


class TokenFile:
    def __init__(self, path: Path, fallback: str = "") -> None:
        """Raises OSError if there is no token to start with."""
        self._path, self._token = path, fallback
        self.read()

    def header(self) -> Header:
        if time.monotonic() > self._read_at + _TOKEN_LIFE:
            self.read()
        return _bearer(self._token)

    def read(self) -> None:
        self._read_at = time.monotonic()
        try:
            token = self._path.read_text("ascii", errors="replace").strip()
            if not (token and token.isprintable()):
                raise OSError(f"{self._path} does not hold one token")
            self._token = token
        except OSError:
            # The token at hand is still good if the file cannot be read now.
            if not self._token:
                raise


class Login:
    def __init__(self, context: Context, configuration: Any, headers: list[Header]) -> None:
        self.context, self._configuration = context, configuration
        user = context.user.value
        self._auth = self._static_auth = RequestAuth(tuple(headers), _tls_of(configuration))
        self._token_file = TokenFile(Path(user.token_file), user.token) if user.token_file else None
        self._plugin = None if user.has_static_credentials else user.plugin
        self._cache_key = (self._plugin, context.cluster.value)
        self._credential: PluginCredential | None = None
        self._running_plugin = asyncio.Lock()

    async def auth(self) -> RequestAuth:
        if self._token_file:
            return RequestAuth((*self._auth.headers, self._token_file.header()), self._auth.tls)
        if self._plugin is None:
            return self._auth
        async with self._running_plugin:
            credential = _PLUGIN_CACHE.get(self._cache_key)
            if credential is None or credential.has_expired:
                credential = await run_plugin(self._plugin, self.context.cluster)
            if credential is not self._credential:
                self._auth = self._auth_from(credential, self._plugin)
                self._credential = _PLUGIN_CACHE[self._cache_key] = credential
        return self._auth

    def forget_plugin_credential(self) -> None:
        _PLUGIN_CACHE.pop(self._cache_key, None)

    def _auth_from(self, credential: PluginCredential, plugin: Plugin) -> RequestAuth:
        headers, tls = self._static_auth.headers, self._static_auth.tls
        if credential.token:
            headers = (*headers, _bearer(credential.token))
        if credential.client_certificate_data:
            # The context is a new one, so that no connection with the old certificate is reused.
            tls = _tls_of(self._configuration)
            try:
                with NamedTemporaryFile("w", encoding="utf-8") as file:
                    file.write(
                        f"{credential.client_certificate_data}\n{credential.client_key_data}"
                    )
                    file.flush()
                    tls.load_cert_chain(file.name, password="")
            except OSError as error:
                what = f"gave a certificate or key that cannot be loaded: {error}"
                raise PluginFailed(plugin, what) from None
        return RequestAuth(headers, tls)


async def log_in(context: Context) -> Login:
    try:
        configuration = await _configuration_of(context)
        headers = list(_impersonation(context.user.value))
        for setting in (await configuration.auth_settings()).values():
            if setting["value"]:
                headers.append((setting["key"], setting["value"].strip()))
        if not all(value.isprintable() for _, value in headers):
            raise ValueError("a token or a name in it has a control character")
        return Login(context, configuration, headers)
    except Failure:
        raise
    except Exception as error:
        raise BadInput(
            f"cannot use the kubeconfig {context.user.file}, context {quoted(context.name)}: "
            f"{error}; check that kubectl works with it"
        ) from None


async def _configuration_of(context: Context) -> Any:
    """The library is given only what it reads as kubectl does: TLS, and a fixed secret."""
    from kubernetes.aio import client, config

    user, fields = context.user.value, {}
    if user.has_certificate:
        parts = {
            "client-certificate": user.client_certificate,
            "client-certificate-data": user.client_certificate_data,
            "client-key": user.client_key,
            "client-key-data": user.client_key_data,
        }
        fields = {name: value for name, value in parts.items() if value}
    if user.username:
        fields |= {"username": user.username, "password": user.password}
    elif not user.token_file:
        fields["token"] = user.token or _id_token(context)
    alone = {
        "clusters": [{"name": "it", "cluster": msgspec.to_builtins(context.cluster.value)}],
        "users": [{"name": "it", "user": fields}],
        "contexts": [{"name": "it", "context": {"cluster": "it", "user": "it"}}],
    }
    configuration = client.Configuration()
    configuration.disable_strict_ssl_verification = True
    await config.load_kube_config_from_dict(alone, "it", configuration)
    return configuration


def _tls_of(configuration: Any) -> ssl.SSLContext:
    from kubernetes.aio.client.rest import RESTClientObject

    context: ssl.SSLContext = RESTClientObject(configuration).ssl_context
    return context


def _id_token(context: Context) -> str:
    """Returns the token of the auth-provider `oidc`, which we leave to kubectl to renew.

    The library would send the refresh token without checking the issuer's certificate.
    """
    if (provider := context.user.value.auth_provider) is None:
        return ""
    token = provider.config.get("id-token", "")
    with suppress(ValueError, TypeError, KeyError):
        _, claims, _ = token.split(".")
        if json.loads(base64.urlsafe_b64decode(f"{claims}=="))["exp"] > time.time():
            return token
    raise BadInput(
        f"the auth-provider oidc of user {quoted(context.user.name)} has no current id-token, and "
        "nodefacts does not renew one; run any kubectl command first, or use an exec plugin"
    )


def _impersonation(user: User) -> Iterator[Header]:
    if user.as_user:
        yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    for group in user.as_groups:
        yield "Impersonate-Group", group
    for key, values in user.as_user_extra.items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", value


def _bearer(token: str) -> Header:
    return "Authorization", f"Bearer {token}"
