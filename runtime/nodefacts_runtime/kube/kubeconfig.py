"""Finding the cluster and the user of a kubeconfig, by the rules of kubectl.

The `kubernetes` library's own rules differ: it takes the last file's current context, and goes on
without the settings that it does not know or cannot use.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import field
from msgspec.structs import replace

from nodefacts_core.base.errors import BadInput, did_you_mean, quoted
from nodefacts_core.base.text import some
from nodefacts_core.parsing.documents import parse_mapping
from nodefacts_core.parsing.fields import as_bool, as_struct
from nodefacts_runtime.files import read_file
from nodefacts_runtime.kube.target import Kubeconfig

T = TypeVar("T")

_PLUGIN_V1 = "client.authentication.k8s.io/v1"
_PLUGIN_VERSIONS = (_PLUGIN_V1, "client.authentication.k8s.io/v1beta1")
_INTERACTIVE_MODES = ("Never", "IfAvailable", "Always")
_TRUTH_VALUES = ("insecure-skip-tls-verify", "disable-compression", "provideClusterInfo")


class Variable(msgspec.Struct, frozen=True):
    name: str = ""
    value: str = ""


class Plugin(msgspec.Struct, frozen=True, rename="camel"):
    command: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    api_version: str = ""
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(msgspec.Struct, frozen=True):
    name: str = ""
    config: dict[str, str] = field(default_factory=dict)


class User(msgspec.Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    auth_provider: AuthProvider | None = None
    plugin: Plugin | None = field(default=None, name="exec")
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def has_certificate(self) -> bool:
        return bool(self.client_certificate or self.client_certificate_data)

    @property
    def has_static_credentials(self) -> bool:
        """kubectl runs no plugin for such a user."""
        return bool(self.token or self.token_file or self.username or self.has_certificate)


class Server(msgspec.Struct, frozen=True, rename="kebab", omit_defaults=True):
    """An entry of `clusters`."""

    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False

    @property
    def is_secure(self) -> bool:
        return self.server.startswith("https://")


class _Context(msgspec.Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _ListItem(msgspec.Struct, frozen=True):
    """An entry of any of the three lists, which fills in only its own field."""

    name: str = ""
    cluster: Server = Server()
    user: User = field(default_factory=User)
    context: _Context = _Context()


class _File(msgspec.Struct, frozen=True, rename="kebab"):
    kind: Literal["", "Config"] = ""
    api_version: Literal["", "v1"] = field(default="", name="apiVersion")
    current_context: str = ""
    clusters: tuple[_ListItem, ...] = ()
    users: tuple[_ListItem, ...] = ()
    contexts: tuple[_ListItem, ...] = ()


@dataclass(frozen=True, slots=True)
class Definition(Generic[T]):
    name: str
    value: T
    # The file that defines it.
    file: Path


@dataclass(frozen=True, slots=True)
class Context:
    """One context, checked, and with every path made absolute."""

    name: str
    namespace: str
    cluster: Definition[Server]
    user: Definition[User]


def searched_paths(kubeconfig: Kubeconfig) -> list[Path]:
    if kubeconfig.path:
        return [kubeconfig.path]
    listed = os.environ.get("KUBECONFIG") or os.path.expanduser("~/.kube/config")  # noqa: PTH111
    return [Path(path) for path in listed.split(os.pathsep) if path]


def read_context(paths: Sequence[Path], name: str | None) -> Context:
    """Of several files, the first that gives a setting or defines a name wins."""
    files = {path: _read(path) for path in paths}
    where = f"the kubeconfig {os.pathsep.join(map(str, paths))}"
    if all(file == _File() for file in files.values()):
        raise BadInput(f"{where} is empty; name another with --kubeconfig")
    contexts = _merged({path: file.contexts for path, file in files.items()})
    name = name or next((f.current_context for f in files.values() if f.current_context), "")
    if not name:
        raise BadInput(f"{where} has no current-context; choose one with --context")
    if name not in contexts:
        hint = did_you_mean(name, contexts) or f"; it has {some(sorted(contexts), 8) or 'none'}"
        raise BadInput(f"{where} has no context {quoted(name)}{hint}")
    chosen = contexts[name].value.context
    clusters = _merged({path: file.clusters for path, file in files.items()})
    if chosen.cluster not in clusters:
        raise BadInput(f"{where} has no cluster {quoted(chosen.cluster)}; correct context {name}")
    users = _merged({path: file.users for path, file in files.items()})
    cluster = _cluster(clusters[chosen.cluster])
    user = _user(
        users.get(chosen.user) or Definition(chosen.user, _ListItem(), contexts[name].file)
    )
    if mistake := next(_cluster_mistakes(cluster.value), None):
        raise BadInput(f"the kubeconfig {cluster.file}: cluster {quoted(cluster.name)} {mistake}")
    if mistake := next(_user_mistakes(user.value, cluster.value), None):
        raise BadInput(f"the kubeconfig {user.file}: user {quoted(user.name)} {mistake}")
    if not cluster.value.is_secure:
        user = Definition(user.name, _without_credentials(user.value), user.file)
    return Context(name, chosen.namespace or "default", cluster, user)


def _read(path: Path) -> _File:
    content = parse_mapping(read_file(path), str(path))
    return as_struct(_typed(content, str(path)), _File, f"the kubeconfig {path}")


def _typed(value: Any, where: str) -> Any:
    """A key with no value counts as left out, and YAML has several words for true."""
    if isinstance(value, list):
        return [_typed(item, where) for item in value if item is not None]
    if not isinstance(value, dict):
        return value
    return {
        key: as_bool(item, f"{where}: {key}") if key in _TRUTH_VALUES else _typed(item, where)
        for key, item in value.items()
        if item is not None
    }


def _merged(lists: Mapping[Path, Sequence[_ListItem]]) -> dict[str, Definition[_ListItem]]:
    found: dict[str, Definition[_ListItem]] = {}
    for path, entries in lists.items():
        in_file: dict[str, Definition[_ListItem]] = {}
        for entry in entries:
            if entry.name in in_file:
                twice = f"has the name {quoted(entry.name)} twice in one list"
                raise BadInput(f"the kubeconfig {path} {twice}; remove or rename one")
            in_file[entry.name] = Definition(entry.name, entry, path)
        found = in_file | found
    return found


def _cluster(entry: Definition[_ListItem]) -> Definition[Server]:
    server = entry.value.cluster
    url = server.server.rstrip("/")
    scheme, _, rest = url.partition("://")
    url = f"{scheme.lower()}://{rest}" if rest else f"http://{url}"
    authority = _beside(entry.file, server.certificate_authority)
    server = replace(server, server=url, certificate_authority=authority)
    return Definition(entry.name, server, entry.file)


def _user(entry: Definition[_ListItem]) -> Definition[User]:
    user, file = entry.value.user, entry.file
    # A bare command is looked for on the PATH.
    if (plugin := user.plugin) and os.sep in plugin.command:
        plugin = replace(plugin, command=_beside(file, plugin.command))
    user = replace(
        user,
        client_certificate=_beside(file, user.client_certificate),
        client_key=_beside(file, user.client_key),
        token_file=_beside(file, user.token_file),
        plugin=plugin,
    )
    return Definition(entry.name, user, file)


def _without_credentials(user: User) -> User:
    """kubectl sends only this much to a server without TLS, such as `kubectl proxy`."""
    return User(
        as_user=user.as_user,
        as_uid=user.as_uid,
        as_groups=user.as_groups,
        as_user_extra=user.as_user_extra,
    )


def _beside(file: Path, path: str) -> str:
    return os.path.normpath(file.absolute().parent / path) if path else ""


def _is_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("https", "http") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _cluster_mistakes(server: Server) -> Iterator[str]:
    if not _is_url(server.server):
        yield "has no server such as https://example.com:6443; add its address"
    elif "@" in urlsplit(server.server).netloc or {"?", "#"} & set(server.server):
        yield "has a user name, a `?` or a `#` in its server; keep only the address and its path"
    if server.certificate_authority and server.certificate_authority_data:
        yield "has both certificate-authority and certificate-authority-data; remove one"
    has_authority = server.certificate_authority or server.certificate_authority_data
    if server.is_secure and has_authority and server.insecure_skip_tls_verify:
        yield "has both a certificate-authority and insecure-skip-tls-verify; remove one"


def _user_mistakes(user: User, server: Server) -> Iterator[str]:
    if (user.as_uid or user.as_groups or user.as_user_extra) and not user.as_user:
        yield "has as-uid, as-groups or as-user-extra without `as`; name the user to impersonate"
    # HTTP drops the spaces around a header's value, and an empty one impersonates nobody.
    if any(name != name.strip() for name in (user.as_user, user.as_uid, *user.as_groups)):
        yield "has a space around a name in `as`, as-uid or as-groups; remove it"
    if (user.token or user.token_file) and (user.username or user.password):
        yield "has both a token and a username or password; remove one"
    if user.client_certificate and user.client_certificate_data:
        yield "has both client-certificate and client-certificate-data; remove one"
    if user.has_certificate and bool(user.client_key) == bool(user.client_key_data):
        yield "needs exactly one of client-key and client-key-data for its certificate"
    if user.plugin and user.auth_provider:
        yield "has both exec and auth-provider; remove one"
    if user.plugin:
        yield from _plugin_mistakes(user.plugin)
    if not server.is_secure:
        return
    if user.auth_provider and user.auth_provider.name != "oidc":
        yield f"has the auth-provider {quoted(user.auth_provider.name)}; use an exec plugin"
    if not (user.has_static_credentials or user.plugin or user.auth_provider):
        yield "is missing or has no credentials; log in to the cluster again"


def _plugin_mistakes(plugin: Plugin) -> Iterator[str]:
    if not plugin.command:
        yield "has no exec.command; add it"
    if not all(variable.name for variable in plugin.env):
        yield "has an entry of exec.env without a name; add it"
    if plugin.api_version not in _PLUGIN_VERSIONS:
        yield f"has the exec.apiVersion {quoted(plugin.api_version)}; use {_PLUGIN_V1}"
    is_needed = plugin.interactive_mode or plugin.api_version == _PLUGIN_V1
    if is_needed and plugin.interactive_mode not in _INTERACTIVE_MODES:
        yield f"needs an exec.interactiveMode; use one of {', '.join(_INTERACTIVE_MODES)}"
