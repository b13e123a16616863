from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Urgency(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    UNSAID: _ClassVar[Urgency]
    QUIET: _ClassVar[Urgency]
    FACTS: _ClassVar[Urgency]
    HEALTH: _ClassVar[Urgency]
UNSAID: Urgency
QUIET: Urgency
FACTS: Urgency
HEALTH: Urgency

class AgentMessage(_message.Message):
    __slots__ = ("hello", "report", "contents", "heartbeat", "numa")
    HELLO_FIELD_NUMBER: _ClassVar[int]
    REPORT_FIELD_NUMBER: _ClassVar[int]
    CONTENTS_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_FIELD_NUMBER: _ClassVar[int]
    NUMA_FIELD_NUMBER: _ClassVar[int]
    hello: Hello
    report: Report
    contents: Contents
    heartbeat: Heartbeat
    numa: Numa
    def __init__(self, hello: _Optional[_Union[Hello, _Mapping]] = ..., report: _Optional[_Union[Report, _Mapping]] = ..., contents: _Optional[_Union[Contents, _Mapping]] = ..., heartbeat: _Optional[_Union[Heartbeat, _Mapping]] = ..., numa: _Optional[_Union[Numa, _Mapping]] = ...) -> None: ...

class MasterMessage(_message.Message):
    __slots__ = ("settings", "need", "accepted", "refresh", "list_pods", "written")
    SETTINGS_FIELD_NUMBER: _ClassVar[int]
    NEED_FIELD_NUMBER: _ClassVar[int]
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    REFRESH_FIELD_NUMBER: _ClassVar[int]
    LIST_PODS_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    settings: Settings
    need: Need
    accepted: Accepted
    refresh: Refresh
    list_pods: ListPods
    written: Written
    def __init__(self, settings: _Optional[_Union[Settings, _Mapping]] = ..., need: _Optional[_Union[Need, _Mapping]] = ..., accepted: _Optional[_Union[Accepted, _Mapping]] = ..., refresh: _Optional[_Union[Refresh, _Mapping]] = ..., list_pods: _Optional[_Union[ListPods, _Mapping]] = ..., written: _Optional[_Union[Written, _Mapping]] = ...) -> None: ...

class Hello(_message.Message):
    __slots__ = ("node_name", "agent_version", "instance", "urgency", "reports_numa")
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    AGENT_VERSION_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    URGENCY_FIELD_NUMBER: _ClassVar[int]
    REPORTS_NUMA_FIELD_NUMBER: _ClassVar[int]
    node_name: str
    agent_version: str
    instance: str
    urgency: Urgency
    reports_numa: bool
    def __init__(self, node_name: _Optional[str] = ..., agent_version: _Optional[str] = ..., instance: _Optional[str] = ..., urgency: _Optional[_Union[Urgency, str]] = ..., reports_numa: _Optional[bool] = ...) -> None: ...

class Report(_message.Message):
    __slots__ = ("sections", "urgency", "contents")
    SECTIONS_FIELD_NUMBER: _ClassVar[int]
    URGENCY_FIELD_NUMBER: _ClassVar[int]
    CONTENTS_FIELD_NUMBER: _ClassVar[int]
    sections: _containers.RepeatedCompositeFieldContainer[Section]
    urgency: Urgency
    contents: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, sections: _Optional[_Iterable[_Union[Section, _Mapping]]] = ..., urgency: _Optional[_Union[Urgency, str]] = ..., contents: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Section(_message.Message):
    __slots__ = ("name", "state", "digest", "reason", "pending", "age_seconds")
    class State(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        UNKNOWN: _ClassVar[Section.State]
        OK: _ClassVar[Section.State]
        ABSENT: _ClassVar[Section.State]
    UNKNOWN: Section.State
    OK: Section.State
    ABSENT: Section.State
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    DIGEST_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PENDING_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    state: Section.State
    digest: bytes
    reason: str
    pending: bool
    age_seconds: float
    def __init__(self, name: _Optional[str] = ..., state: _Optional[_Union[Section.State, str]] = ..., digest: _Optional[bytes] = ..., reason: _Optional[str] = ..., pending: _Optional[bool] = ..., age_seconds: _Optional[float] = ...) -> None: ...

class Contents(_message.Message):
    __slots__ = ("features",)
    FEATURES_FIELD_NUMBER: _ClassVar[int]
    features: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, features: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Feature(_message.Message):
    __slots__ = ("flags", "attributes", "instances", "unread", "notes")
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    UNREAD_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    flags: Names
    attributes: Pairs
    instances: Instances
    unread: _containers.RepeatedScalarFieldContainer[str]
    notes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, flags: _Optional[_Union[Names, _Mapping]] = ..., attributes: _Optional[_Union[Pairs, _Mapping]] = ..., instances: _Optional[_Union[Instances, _Mapping]] = ..., unread: _Optional[_Iterable[str]] = ..., notes: _Optional[_Iterable[str]] = ...) -> None: ...

class Names(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class Pairs(_message.Message):
    __slots__ = ("names", "values")
    NAMES_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[str]] = ...) -> None: ...

class Instances(_message.Message):
    __slots__ = ("items",)
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    items: _containers.RepeatedCompositeFieldContainer[Pairs]
    def __init__(self, items: _Optional[_Iterable[_Union[Pairs, _Mapping]]] = ...) -> None: ...

class Heartbeat(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Numa(_message.Message):
    __slots__ = ("zones", "policy", "scope", "pods_fingerprint", "problem")
    class Amount(_message.Message):
        __slots__ = ("resource", "capacity", "allocatable", "available")
        RESOURCE_FIELD_NUMBER: _ClassVar[int]
        CAPACITY_FIELD_NUMBER: _ClassVar[int]
        ALLOCATABLE_FIELD_NUMBER: _ClassVar[int]
        AVAILABLE_FIELD_NUMBER: _ClassVar[int]
        resource: str
        capacity: int
        allocatable: int
        available: int
        def __init__(self, resource: _Optional[str] = ..., capacity: _Optional[int] = ..., allocatable: _Optional[int] = ..., available: _Optional[int] = ...) -> None: ...
    class Zone(_message.Message):
        __slots__ = ("id", "distances", "amounts")
        ID_FIELD_NUMBER: _ClassVar[int]
        DISTANCES_FIELD_NUMBER: _ClassVar[int]
        AMOUNTS_FIELD_NUMBER: _ClassVar[int]
        id: int
        distances: _containers.RepeatedScalarFieldContainer[int]
        amounts: _containers.RepeatedCompositeFieldContainer[Numa.Amount]
        def __init__(self, id: _Optional[int] = ..., distances: _Optional[_Iterable[int]] = ..., amounts: _Optional[_Iterable[_Union[Numa.Amount, _Mapping]]] = ...) -> None: ...
    ZONES_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    PODS_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    PROBLEM_FIELD_NUMBER: _ClassVar[int]
    zones: _containers.RepeatedCompositeFieldContainer[Numa.Zone]
    policy: str
    scope: str
    pods_fingerprint: str
    problem: str
    def __init__(self, zones: _Optional[_Iterable[_Union[Numa.Zone, _Mapping]]] = ..., policy: _Optional[str] = ..., scope: _Optional[str] = ..., pods_fingerprint: _Optional[str] = ..., problem: _Optional[str] = ...) -> None: ...

class Settings(_message.Message):
    __slots__ = ("interval_seconds", "probe_timeout_seconds", "disabled_sources", "kconfig_file", "nvml_paused", "follow_virtual_interfaces", "lldp_grace_period_seconds", "pause_is_overdue", "return_period_seconds")
    INTERVAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PROBE_TIMEOUT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DISABLED_SOURCES_FIELD_NUMBER: _ClassVar[int]
    KCONFIG_FILE_FIELD_NUMBER: _ClassVar[int]
    NVML_PAUSED_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_VIRTUAL_INTERFACES_FIELD_NUMBER: _ClassVar[int]
    LLDP_GRACE_PERIOD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PAUSE_IS_OVERDUE_FIELD_NUMBER: _ClassVar[int]
    RETURN_PERIOD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    interval_seconds: float
    probe_timeout_seconds: float
    disabled_sources: _containers.RepeatedScalarFieldContainer[str]
    kconfig_file: str
    nvml_paused: bool
    follow_virtual_interfaces: bool
    lldp_grace_period_seconds: float
    pause_is_overdue: bool
    return_period_seconds: float
    def __init__(self, interval_seconds: _Optional[float] = ..., probe_timeout_seconds: _Optional[float] = ..., disabled_sources: _Optional[_Iterable[str]] = ..., kconfig_file: _Optional[str] = ..., nvml_paused: _Optional[bool] = ..., follow_virtual_interfaces: _Optional[bool] = ..., lldp_grace_period_seconds: _Optional[float] = ..., pause_is_overdue: _Optional[bool] = ..., return_period_seconds: _Optional[float] = ...) -> None: ...

class Need(_message.Message):
    __slots__ = ("digests",)
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class Accepted(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Written(_message.Message):
    __slots__ = ("report", "urgency")
    REPORT_FIELD_NUMBER: _ClassVar[int]
    URGENCY_FIELD_NUMBER: _ClassVar[int]
    report: int
    urgency: Urgency
    def __init__(self, report: _Optional[int] = ..., urgency: _Optional[_Union[Urgency, str]] = ...) -> None: ...

class Refresh(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListPods(_message.Message):
    __slots__ = ("is_for_a_fault",)
    IS_FOR_A_FAULT_FIELD_NUMBER: _ClassVar[int]
    is_for_a_fault: bool
    def __init__(self, is_for_a_fault: _Optional[bool] = ...) -> None: ...
