from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class NodeRequest(_message.Message):
    __slots__ = ("node", "key")
    NODE_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    node: str
    key: str
    def __init__(self, node: _Optional[str] = ..., key: _Optional[str] = ...) -> None: ...

class FleetRequest(_message.Message):
    __slots__ = ("selector", "kind", "columns", "expect")
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    EXPECT_FIELD_NUMBER: _ClassVar[int]
    selector: str
    kind: str
    columns: _containers.RepeatedScalarFieldContainer[str]
    expect: _containers.RepeatedCompositeFieldContainer[File]
    def __init__(self, selector: _Optional[str] = ..., kind: _Optional[str] = ..., columns: _Optional[_Iterable[str]] = ..., expect: _Optional[_Iterable[_Union[File, _Mapping]]] = ...) -> None: ...

class GoodNodeRequest(_message.Message):
    __slots__ = ("node", "selector")
    NODE_FIELD_NUMBER: _ClassVar[int]
    SELECTOR_FIELD_NUMBER: _ClassVar[int]
    node: str
    selector: str
    def __init__(self, node: _Optional[str] = ..., selector: _Optional[str] = ...) -> None: ...

class DiffRequest(_message.Message):
    __slots__ = ("config", "gpu_config", "gpu_config_is_folder", "rules", "deleted_rules")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    GPU_CONFIG_FIELD_NUMBER: _ClassVar[int]
    GPU_CONFIG_IS_FOLDER_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    DELETED_RULES_FIELD_NUMBER: _ClassVar[int]
    config: _containers.RepeatedCompositeFieldContainer[File]
    gpu_config: _containers.RepeatedCompositeFieldContainer[File]
    gpu_config_is_folder: bool
    rules: _containers.RepeatedCompositeFieldContainer[File]
    deleted_rules: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, config: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., gpu_config: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., gpu_config_is_folder: _Optional[bool] = ..., rules: _Optional[_Iterable[_Union[File, _Mapping]]] = ..., deleted_rules: _Optional[_Iterable[str]] = ...) -> None: ...

class LabelsRequest(_message.Message):
    __slots__ = ("node", "policy", "explain", "stable")
    NODE_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    STABLE_FIELD_NUMBER: _ClassVar[int]
    node: str
    policy: DiffRequest
    explain: bool
    stable: bool
    def __init__(self, node: _Optional[str] = ..., policy: _Optional[_Union[DiffRequest, _Mapping]] = ..., explain: _Optional[bool] = ..., stable: _Optional[bool] = ...) -> None: ...

class File(_message.Message):
    __slots__ = ("name", "content")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    content: bytes
    def __init__(self, name: _Optional[str] = ..., content: _Optional[bytes] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("json",)
    JSON_FIELD_NUMBER: _ClassVar[int]
    json: bytes
    def __init__(self, json: _Optional[bytes] = ...) -> None: ...
