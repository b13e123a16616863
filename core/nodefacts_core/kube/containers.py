"""A container as it is started: its arguments, its environment, and its files from ConfigMaps."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class MapEntry:
    """A key of a ConfigMap, or the whole of it if `key` is empty."""

    namespace: str
    name: str
    key: str = ""

    def __str__(self) -> str:
        return "/".join(filter(None, (self.namespace, self.name, self.key)))


@dataclass(frozen=True, slots=True)
class StartedContainer:
    # Such as `DaemonSet gpu-operator/gpu-feature-discovery`.
    owner: str
    namespace: str
    container: Mapping[str, Any]
    pod: Mapping[str, Any]

    @property
    def arguments(self) -> list[str]:
        return [*self.container.get("command", ()), *self.container.get("args", ())]

    @property
    def environment(self) -> dict[str, str]:
        """The variables that have a literal value."""
        variables = self.container.get("env", ())
        return {one["name"]: one["value"] for one in variables if "value" in one}

    def runs(self, program: str) -> bool:
        """A container with a script or its image's entrypoint for a command goes by its name."""
        command = posixpath.basename(next(iter(self.container.get("command", ())), ""))
        return command == program or self.container["name"] in (program, f"{program}-ctr")

    def siblings(self) -> list["StartedContainer"]:
        """Lists all the containers of its pod, including this one."""
        containers = (*self.pod["containers"], *self.pod.get("initContainers", ()))
        return [StartedContainer(self.owner, self.namespace, one, self.pod) for one in containers]

    def source_of(self, path: str) -> MapEntry | None:
        """What is mounted at a file's or a folder's path, if that is from a ConfigMap."""
        volume, inside = self._volume_at(path)
        if not (source := volume.get("configMap")):
            return None
        if inside == ".":
            return MapEntry(self.namespace, source["name"])
        keys = {item["path"]: item["key"] for item in source.get("items", ())}
        if keys and inside not in keys:
            return None
        return MapEntry(self.namespace, source["name"], keys.get(inside, inside))

    def on_the_host(self, path: str) -> str | None:
        """Where a path of the container is on the host, if it is in a hostPath volume."""
        volume, inside = self._volume_at(path)
        if not (source := volume.get("hostPath")):
            return None
        return posixpath.normpath(f"{source['path']}/{inside}")

    def _volume_at(self, path: str) -> tuple[Mapping[str, Any], str]:
        """Returns the volume that holds a path, and the path inside it. Both may be empty."""
        mounts = self.container.get("volumeMounts", ())
        above = [one for one in mounts if f"{path}/".startswith(f"{one['mountPath'].rstrip('/')}/")]
        if not above:
            return {}, ""
        mount = max(above, key=lambda one: len(one["mountPath"]))
        volume = next(one for one in self.pod["volumes"] if one["name"] == mount["name"])
        below = path.removeprefix(mount["mountPath"].rstrip("/")).lstrip("/")
        return volume, posixpath.normpath(posixpath.join(mount.get("subPath", ""), below))


def containers_of(kind: str, workload: Mapping[str, Any]) -> Iterator[StartedContainer]:
    """Lists the containers of a Deployment or a DaemonSet, as the API server gives it."""
    metadata, pod = workload["metadata"], workload["spec"]["template"]["spec"]
    owner = f"{kind} {metadata['namespace']}/{metadata['name']}"
    for container in pod["containers"]:
        yield StartedContainer(owner, metadata["namespace"], container, pod)
