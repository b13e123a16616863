from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class KubeletPods(_message.Message):
    __slots__ = ("pods",)
    class Pod(_message.Message):
        __slots__ = ("name", "namespace", "containers")
        NAME_FIELD_NUMBER: _ClassVar[int]
        NAMESPACE_FIELD_NUMBER: _ClassVar[int]
        CONTAINERS_FIELD_NUMBER: _ClassVar[int]
        name: str
        namespace: str
        containers: _containers.RepeatedCompositeFieldContainer[KubeletPods.Container]
        def __init__(self, name: _Optional[str] = ..., namespace: _Optional[str] = ..., containers: _Optional[_Iterable[_Union[KubeletPods.Container, _Mapping]]] = ...) -> None: ...
    class Container(_message.Message):
        __slots__ = ("from_plugins", "cpus", "memory", "claims")
        FROM_PLUGINS_FIELD_NUMBER: _ClassVar[int]
        CPUS_FIELD_NUMBER: _ClassVar[int]
        MEMORY_FIELD_NUMBER: _ClassVar[int]
        CLAIMS_FIELD_NUMBER: _ClassVar[int]
        from_plugins: _containers.RepeatedCompositeFieldContainer[KubeletPods.PluginDevices]
        cpus: _containers.RepeatedScalarFieldContainer[int]
        memory: _containers.RepeatedCompositeFieldContainer[KubeletPods.Memory]
        claims: _containers.RepeatedCompositeFieldContainer[KubeletPods.Claim]
        def __init__(self, from_plugins: _Optional[_Iterable[_Union[KubeletPods.PluginDevices, _Mapping]]] = ..., cpus: _Optional[_Iterable[int]] = ..., memory: _Optional[_Iterable[_Union[KubeletPods.Memory, _Mapping]]] = ..., claims: _Optional[_Iterable[_Union[KubeletPods.Claim, _Mapping]]] = ...) -> None: ...
    class PluginDevices(_message.Message):
        __slots__ = ("resource", "ids", "topology")
        RESOURCE_FIELD_NUMBER: _ClassVar[int]
        IDS_FIELD_NUMBER: _ClassVar[int]
        TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
        resource: str
        ids: _containers.RepeatedScalarFieldContainer[str]
        topology: KubeletPods.Topology
        def __init__(self, resource: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., topology: _Optional[_Union[KubeletPods.Topology, _Mapping]] = ...) -> None: ...
    class Memory(_message.Message):
        __slots__ = ("resource", "size", "topology")
        RESOURCE_FIELD_NUMBER: _ClassVar[int]
        SIZE_FIELD_NUMBER: _ClassVar[int]
        TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
        resource: str
        size: int
        topology: KubeletPods.Topology
        def __init__(self, resource: _Optional[str] = ..., size: _Optional[int] = ..., topology: _Optional[_Union[KubeletPods.Topology, _Mapping]] = ...) -> None: ...
    class Topology(_message.Message):
        __slots__ = ("nodes",)
        NODES_FIELD_NUMBER: _ClassVar[int]
        nodes: _containers.RepeatedCompositeFieldContainer[KubeletPods.NumaNode]
        def __init__(self, nodes: _Optional[_Iterable[_Union[KubeletPods.NumaNode, _Mapping]]] = ...) -> None: ...
    class NumaNode(_message.Message):
        __slots__ = ("id",)
        ID_FIELD_NUMBER: _ClassVar[int]
        id: int
        def __init__(self, id: _Optional[int] = ...) -> None: ...
    class Claim(_message.Message):
        __slots__ = ("devices",)
        DEVICES_FIELD_NUMBER: _ClassVar[int]
        devices: _containers.RepeatedCompositeFieldContainer[KubeletPods.ClaimedDevice]
        def __init__(self, devices: _Optional[_Iterable[_Union[KubeletPods.ClaimedDevice, _Mapping]]] = ...) -> None: ...
    class ClaimedDevice(_message.Message):
        __slots__ = ("driver", "pool", "name")
        DRIVER_FIELD_NUMBER: _ClassVar[int]
        POOL_FIELD_NUMBER: _ClassVar[int]
        NAME_FIELD_NUMBER: _ClassVar[int]
        driver: str
        pool: str
        name: str
        def __init__(self, driver: _Optional[str] = ..., pool: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...
    PODS_FIELD_NUMBER: _ClassVar[int]
    pods: _containers.RepeatedCompositeFieldContainer[KubeletPods.Pod]
    def __init__(self, pods: _Optional[_Iterable[_Union[KubeletPods.Pod, _Mapping]]] = ...) -> None: ...

class KubeletAllocatable(_message.Message):
    __slots__ = ("from_plugins", "cpus", "memory")
    FROM_PLUGINS_FIELD_NUMBER: _ClassVar[int]
    CPUS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    from_plugins: _containers.RepeatedCompositeFieldContainer[KubeletPods.PluginDevices]
    cpus: _containers.RepeatedScalarFieldContainer[int]
    memory: _containers.RepeatedCompositeFieldContainer[KubeletPods.Memory]
    def __init__(self, from_plugins: _Optional[_Iterable[_Union[KubeletPods.PluginDevices, _Mapping]]] = ..., cpus: _Optional[_Iterable[int]] = ..., memory: _Optional[_Iterable[_Union[KubeletPods.Memory, _Mapping]]] = ...) -> None: ...
