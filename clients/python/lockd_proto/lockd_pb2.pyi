from google.protobuf import timestamp_pb2 as _timestamp_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SessionRequest(_message.Message):
    __slots__ = ("calls",)
    CALLS_FIELD_NUMBER: _ClassVar[int]
    calls: _containers.RepeatedCompositeFieldContainer[Call]
    def __init__(self, calls: _Optional[_Iterable[_Union[Call, _Mapping]]] = ...) -> None: ...

class SessionResponse(_message.Message):
    __slots__ = ("results",)
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    results: _containers.RepeatedCompositeFieldContainer[Result]
    def __init__(self, results: _Optional[_Iterable[_Union[Result, _Mapping]]] = ...) -> None: ...

class Call(_message.Message):
    __slots__ = ("id", "method", "request")
    ID_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    id: int
    method: str
    request: bytes
    def __init__(self, id: _Optional[int] = ..., method: _Optional[str] = ..., request: _Optional[bytes] = ...) -> None: ...

class Result(_message.Message):
    __slots__ = ("id", "code", "message", "response")
    ID_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    RESPONSE_FIELD_NUMBER: _ClassVar[int]
    id: int
    code: int
    message: str
    response: bytes
    def __init__(self, id: _Optional[int] = ..., code: _Optional[int] = ..., message: _Optional[str] = ..., response: _Optional[bytes] = ...) -> None: ...

class Run(_message.Message):
    __slots__ = ("id", "name", "guid", "attempt", "token", "state", "status", "outcome", "description", "params", "user", "host", "pid", "supervised", "ttl_seconds", "on_expiry", "requested_at", "started_at", "ended_at", "heartbeat_at", "stale", "stop_reason", "leftovers", "exit_code", "writes", "reads", "once", "fence_keys", "fence_checks", "expected_seconds", "overrun_after_seconds", "overrun", "open_steps", "rows", "inserted", "updated", "deleted", "errors", "too_many_errors", "vars", "imported", "key_label", "settling", "connections", "overtaken_at", "outstanding", "observed", "waited_for")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class VarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    SUPERVISED_FIELD_NUMBER: _ClassVar[int]
    TTL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ON_EXPIRY_FIELD_NUMBER: _ClassVar[int]
    REQUESTED_AT_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_AT_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    LEFTOVERS_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    FENCE_KEYS_FIELD_NUMBER: _ClassVar[int]
    FENCE_CHECKS_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_FIELD_NUMBER: _ClassVar[int]
    OPEN_STEPS_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    INSERTED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    TOO_MANY_ERRORS_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    IMPORTED_FIELD_NUMBER: _ClassVar[int]
    KEY_LABEL_FIELD_NUMBER: _ClassVar[int]
    SETTLING_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    OVERTAKEN_AT_FIELD_NUMBER: _ClassVar[int]
    OUTSTANDING_FIELD_NUMBER: _ClassVar[int]
    OBSERVED_FIELD_NUMBER: _ClassVar[int]
    WAITED_FOR_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    guid: str
    attempt: int
    token: int
    state: str
    status: str
    outcome: str
    description: str
    params: _containers.ScalarMap[str, str]
    user: str
    host: str
    pid: int
    supervised: bool
    ttl_seconds: float
    on_expiry: str
    requested_at: _timestamp_pb2.Timestamp
    started_at: _timestamp_pb2.Timestamp
    ended_at: _timestamp_pb2.Timestamp
    heartbeat_at: _timestamp_pb2.Timestamp
    stale: bool
    stop_reason: str
    leftovers: str
    exit_code: int
    writes: _containers.RepeatedScalarFieldContainer[str]
    reads: _containers.RepeatedScalarFieldContainer[str]
    once: str
    fence_keys: _containers.RepeatedScalarFieldContainer[str]
    fence_checks: _containers.RepeatedScalarFieldContainer[str]
    expected_seconds: float
    overrun_after_seconds: float
    overrun: bool
    open_steps: _containers.RepeatedCompositeFieldContainer[OpenStep]
    rows: int
    inserted: int
    updated: int
    deleted: int
    errors: int
    too_many_errors: str
    vars: _containers.ScalarMap[str, str]
    imported: bool
    key_label: str
    settling: str
    connections: _containers.RepeatedCompositeFieldContainer[Connection]
    overtaken_at: _timestamp_pb2.Timestamp
    outstanding: _containers.RepeatedCompositeFieldContainer[Outstanding]
    observed: bool
    waited_for: _containers.RepeatedCompositeFieldContainer[Wait]
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., state: _Optional[str] = ..., status: _Optional[str] = ..., outcome: _Optional[str] = ..., description: _Optional[str] = ..., params: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ..., supervised: bool = ..., ttl_seconds: _Optional[float] = ..., on_expiry: _Optional[str] = ..., requested_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., started_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., ended_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., heartbeat_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., stale: bool = ..., stop_reason: _Optional[str] = ..., leftovers: _Optional[str] = ..., exit_code: _Optional[int] = ..., writes: _Optional[_Iterable[str]] = ..., reads: _Optional[_Iterable[str]] = ..., once: _Optional[str] = ..., fence_keys: _Optional[_Iterable[str]] = ..., fence_checks: _Optional[_Iterable[str]] = ..., expected_seconds: _Optional[float] = ..., overrun_after_seconds: _Optional[float] = ..., overrun: bool = ..., open_steps: _Optional[_Iterable[_Union[OpenStep, _Mapping]]] = ..., rows: _Optional[int] = ..., inserted: _Optional[int] = ..., updated: _Optional[int] = ..., deleted: _Optional[int] = ..., errors: _Optional[int] = ..., too_many_errors: _Optional[str] = ..., vars: _Optional[_Mapping[str, str]] = ..., imported: bool = ..., key_label: _Optional[str] = ..., settling: _Optional[str] = ..., connections: _Optional[_Iterable[_Union[Connection, _Mapping]]] = ..., overtaken_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., outstanding: _Optional[_Iterable[_Union[Outstanding, _Mapping]]] = ..., observed: bool = ..., waited_for: _Optional[_Iterable[_Union[Wait, _Mapping]]] = ...) -> None: ...

class Wait(_message.Message):
    __slots__ = ("name", "run_id", "run_name", "pause", "seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_NAME_FIELD_NUMBER: _ClassVar[int]
    PAUSE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    run_id: int
    run_name: str
    pause: Pause
    seconds: float
    def __init__(self, name: _Optional[str] = ..., run_id: _Optional[int] = ..., run_name: _Optional[str] = ..., pause: _Optional[_Union[Pause, _Mapping]] = ..., seconds: _Optional[float] = ...) -> None: ...

class Outstanding(_message.Message):
    __slots__ = ("kind", "place", "state", "remedy")
    KIND_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    REMEDY_FIELD_NUMBER: _ClassVar[int]
    kind: str
    place: str
    state: str
    remedy: str
    def __init__(self, kind: _Optional[str] = ..., place: _Optional[str] = ..., state: _Optional[str] = ..., remedy: _Optional[str] = ...) -> None: ...

class Connection(_message.Message):
    __slots__ = ("client", "server", "state")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    client: str
    server: str
    state: str
    def __init__(self, client: _Optional[str] = ..., server: _Optional[str] = ..., state: _Optional[str] = ...) -> None: ...

class Sighting(_message.Message):
    __slots__ = ("client", "server", "state", "unseen_seconds", "reported", "shared", "relay")
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    UNSEEN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    RELAY_FIELD_NUMBER: _ClassVar[int]
    client: str
    server: str
    state: str
    unseen_seconds: float
    reported: float
    shared: bool
    relay: bool
    def __init__(self, client: _Optional[str] = ..., server: _Optional[str] = ..., state: _Optional[str] = ..., unseen_seconds: _Optional[float] = ..., reported: _Optional[float] = ..., shared: bool = ..., relay: bool = ...) -> None: ...

class Supervisor(_message.Message):
    __slots__ = ("id", "programs", "reported", "remote", "was_cut_short")
    ID_FIELD_NUMBER: _ClassVar[int]
    PROGRAMS_FIELD_NUMBER: _ClassVar[int]
    REPORTED_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    WAS_CUT_SHORT_FIELD_NUMBER: _ClassVar[int]
    id: str
    programs: _containers.RepeatedScalarFieldContainer[str]
    reported: float
    remote: _containers.RepeatedCompositeFieldContainer[RemoteWork]
    was_cut_short: bool
    def __init__(self, id: _Optional[str] = ..., programs: _Optional[_Iterable[str]] = ..., reported: _Optional[float] = ..., remote: _Optional[_Iterable[_Union[RemoteWork, _Mapping]]] = ..., was_cut_short: bool = ...) -> None: ...

class RemoteWork(_message.Message):
    __slots__ = ("kind", "place", "was_abandoned")
    KIND_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    WAS_ABANDONED_FIELD_NUMBER: _ClassVar[int]
    kind: str
    place: str
    was_abandoned: bool
    def __init__(self, kind: _Optional[str] = ..., place: _Optional[str] = ..., was_abandoned: bool = ...) -> None: ...

class OpenStep(_message.Message):
    __slots__ = ("name", "started_at", "expected_seconds", "overrun_after_seconds", "overrun")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_FIELD_NUMBER: _ClassVar[int]
    name: str
    started_at: _timestamp_pb2.Timestamp
    expected_seconds: float
    overrun_after_seconds: float
    overrun: bool
    def __init__(self, name: _Optional[str] = ..., started_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expected_seconds: _Optional[float] = ..., overrun_after_seconds: _Optional[float] = ..., overrun: bool = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("name", "status", "started_at", "ended_at", "exit_code", "expected_seconds", "overrun_after_seconds", "overrun", "rows", "inserted", "updated", "deleted", "errors", "passes", "failed_passes", "total_seconds", "failed_exit_code")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    INSERTED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    PASSES_FIELD_NUMBER: _ClassVar[int]
    FAILED_PASSES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    FAILED_EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    name: str
    status: str
    started_at: _timestamp_pb2.Timestamp
    ended_at: _timestamp_pb2.Timestamp
    exit_code: int
    expected_seconds: float
    overrun_after_seconds: float
    overrun: bool
    rows: int
    inserted: int
    updated: int
    deleted: int
    errors: int
    passes: int
    failed_passes: int
    total_seconds: float
    failed_exit_code: int
    def __init__(self, name: _Optional[str] = ..., status: _Optional[str] = ..., started_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., ended_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., exit_code: _Optional[int] = ..., expected_seconds: _Optional[float] = ..., overrun_after_seconds: _Optional[float] = ..., overrun: bool = ..., rows: _Optional[int] = ..., inserted: _Optional[int] = ..., updated: _Optional[int] = ..., deleted: _Optional[int] = ..., errors: _Optional[int] = ..., passes: _Optional[int] = ..., failed_passes: _Optional[int] = ..., total_seconds: _Optional[float] = ..., failed_exit_code: _Optional[int] = ...) -> None: ...

class StepLog(_message.Message):
    __slots__ = ("step", "failed", "text")
    STEP_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    TEXT_FIELD_NUMBER: _ClassVar[int]
    step: str
    failed: bool
    text: str
    def __init__(self, step: _Optional[str] = ..., failed: bool = ..., text: _Optional[str] = ...) -> None: ...

class WorkTable(_message.Message):
    __slots__ = ("name", "kind", "dialect", "target", "session", "job", "guid", "scope", "run_id", "allocated_at", "released_at", "orphan", "keep_reason", "drop_sql")
    NAME_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    ALLOCATED_AT_FIELD_NUMBER: _ClassVar[int]
    RELEASED_AT_FIELD_NUMBER: _ClassVar[int]
    ORPHAN_FIELD_NUMBER: _ClassVar[int]
    KEEP_REASON_FIELD_NUMBER: _ClassVar[int]
    DROP_SQL_FIELD_NUMBER: _ClassVar[int]
    name: str
    kind: str
    dialect: str
    target: str
    session: str
    job: str
    guid: str
    scope: str
    run_id: int
    allocated_at: _timestamp_pb2.Timestamp
    released_at: _timestamp_pb2.Timestamp
    orphan: bool
    keep_reason: str
    drop_sql: str
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[str] = ..., dialect: _Optional[str] = ..., target: _Optional[str] = ..., session: _Optional[str] = ..., job: _Optional[str] = ..., guid: _Optional[str] = ..., scope: _Optional[str] = ..., run_id: _Optional[int] = ..., allocated_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., released_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., orphan: bool = ..., keep_reason: _Optional[str] = ..., drop_sql: _Optional[str] = ...) -> None: ...

class RunDetail(_message.Message):
    __slots__ = ("run", "steps", "events", "tables", "error_log", "next_page_token", "logs")
    RUN_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    ERROR_LOG_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    run: Run
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    tables: _containers.RepeatedCompositeFieldContainer[WorkTable]
    error_log: str
    next_page_token: str
    logs: _containers.RepeatedCompositeFieldContainer[StepLog]
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., tables: _Optional[_Iterable[_Union[WorkTable, _Mapping]]] = ..., error_log: _Optional[str] = ..., next_page_token: _Optional[str] = ..., logs: _Optional[_Iterable[_Union[StepLog, _Mapping]]] = ...) -> None: ...

class Feed(_message.Message):
    __slots__ = ("name", "cursor", "unread", "trouble")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    UNREAD_FIELD_NUMBER: _ClassVar[int]
    TROUBLE_FIELD_NUMBER: _ClassVar[int]
    name: str
    cursor: int
    unread: int
    trouble: str
    def __init__(self, name: _Optional[str] = ..., cursor: _Optional[int] = ..., unread: _Optional[int] = ..., trouble: _Optional[str] = ...) -> None: ...

class Pause(_message.Message):
    __slots__ = ("name", "prefix", "reason", "paused_by", "paused_at", "until")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    PAUSED_BY_FIELD_NUMBER: _ClassVar[int]
    PAUSED_AT_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    prefix: bool
    reason: str
    paused_by: str
    paused_at: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    def __init__(self, name: _Optional[str] = ..., prefix: bool = ..., reason: _Optional[str] = ..., paused_by: _Optional[str] = ..., paused_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("name", "limit", "max_duration_seconds", "expect_every_seconds", "last_success_at", "missed", "vars", "schedule", "timezone", "within_seconds", "deadline_at", "owner", "runbook", "notify", "remote")
    class VarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPECT_EVERY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LAST_SUCCESS_AT_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_AT_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    RUNBOOK_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    name: str
    limit: int
    max_duration_seconds: float
    expect_every_seconds: float
    last_success_at: _timestamp_pb2.Timestamp
    missed: bool
    vars: _containers.ScalarMap[str, str]
    schedule: str
    timezone: str
    within_seconds: float
    deadline_at: _timestamp_pb2.Timestamp
    owner: str
    runbook: str
    notify: _containers.RepeatedScalarFieldContainer[str]
    remote: bool
    def __init__(self, name: _Optional[str] = ..., limit: _Optional[int] = ..., max_duration_seconds: _Optional[float] = ..., expect_every_seconds: _Optional[float] = ..., last_success_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., missed: bool = ..., vars: _Optional[_Mapping[str, str]] = ..., schedule: _Optional[str] = ..., timezone: _Optional[str] = ..., within_seconds: _Optional[float] = ..., deadline_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., owner: _Optional[str] = ..., runbook: _Optional[str] = ..., notify: _Optional[_Iterable[str]] = ..., remote: bool = ...) -> None: ...

class Rival(_message.Message):
    __slots__ = ("id", "name", "guid", "state", "user", "host", "started_at", "stale", "settling")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    SETTLING_FIELD_NUMBER: _ClassVar[int]
    id: int
    name: str
    guid: str
    state: str
    user: str
    host: str
    started_at: _timestamp_pb2.Timestamp
    stale: bool
    settling: str
    def __init__(self, id: _Optional[int] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., state: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., started_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., stale: bool = ..., settling: _Optional[str] = ...) -> None: ...

class Blocker(_message.Message):
    __slots__ = ("name", "run", "pause")
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    PAUSE_FIELD_NUMBER: _ClassVar[int]
    name: str
    run: Rival
    pause: Pause
    def __init__(self, name: _Optional[str] = ..., run: _Optional[_Union[Rival, _Mapping]] = ..., pause: _Optional[_Union[Pause, _Mapping]] = ...) -> None: ...

class Waiter(_message.Message):
    __slots__ = ("run", "position", "blockers")
    RUN_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    BLOCKERS_FIELD_NUMBER: _ClassVar[int]
    run: Run
    position: int
    blockers: _containers.RepeatedCompositeFieldContainer[Blocker]
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., position: _Optional[int] = ..., blockers: _Optional[_Iterable[_Union[Blocker, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("number", "at", "kind", "name", "run_id", "guid", "token", "status", "description", "prefix")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    AT_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    number: int
    at: _timestamp_pb2.Timestamp
    kind: str
    name: str
    run_id: int
    guid: str
    token: int
    status: str
    description: str
    prefix: bool
    def __init__(self, number: _Optional[int] = ..., at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., kind: _Optional[str] = ..., name: _Optional[str] = ..., run_id: _Optional[int] = ..., guid: _Optional[str] = ..., token: _Optional[int] = ..., status: _Optional[str] = ..., description: _Optional[str] = ..., prefix: bool = ...) -> None: ...

class AcquireRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "restart", "supervised", "ttl_seconds", "on_expiry", "wait_seconds", "poll_seconds", "params", "user", "host", "pid", "writes", "reads", "once", "max_errors", "enclosing_tokens", "brief", "attended", "once_per", "timezone", "remote", "former_once", "redo", "observe")
    class ParamsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    SUPERVISED_FIELD_NUMBER: _ClassVar[int]
    TTL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ON_EXPIRY_FIELD_NUMBER: _ClassVar[int]
    WAIT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    POLL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PID_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    READS_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    MAX_ERRORS_FIELD_NUMBER: _ClassVar[int]
    ENCLOSING_TOKENS_FIELD_NUMBER: _ClassVar[int]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    ATTENDED_FIELD_NUMBER: _ClassVar[int]
    ONCE_PER_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    FORMER_ONCE_FIELD_NUMBER: _ClassVar[int]
    REDO_FIELD_NUMBER: _ClassVar[int]
    OBSERVE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    restart: bool
    supervised: bool
    ttl_seconds: float
    on_expiry: str
    wait_seconds: float
    poll_seconds: float
    params: _containers.ScalarMap[str, str]
    user: str
    host: str
    pid: int
    writes: _containers.RepeatedScalarFieldContainer[str]
    reads: _containers.RepeatedScalarFieldContainer[str]
    once: str
    max_errors: int
    enclosing_tokens: _containers.RepeatedScalarFieldContainer[int]
    brief: bool
    attended: bool
    once_per: str
    timezone: str
    remote: bool
    former_once: str
    redo: bool
    observe: bool
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., restart: bool = ..., supervised: bool = ..., ttl_seconds: _Optional[float] = ..., on_expiry: _Optional[str] = ..., wait_seconds: _Optional[float] = ..., poll_seconds: _Optional[float] = ..., params: _Optional[_Mapping[str, str]] = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., pid: _Optional[int] = ..., writes: _Optional[_Iterable[str]] = ..., reads: _Optional[_Iterable[str]] = ..., once: _Optional[str] = ..., max_errors: _Optional[int] = ..., enclosing_tokens: _Optional[_Iterable[int]] = ..., brief: bool = ..., attended: bool = ..., once_per: _Optional[str] = ..., timezone: _Optional[str] = ..., remote: bool = ..., former_once: _Optional[str] = ..., redo: bool = ..., observe: bool = ...) -> None: ...

class AcquireResponse(_message.Message):
    __slots__ = ("answer", "run", "message", "position", "blockers", "vars", "database_ports")
    class VarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ANSWER_FIELD_NUMBER: _ClassVar[int]
    RUN_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    BLOCKERS_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    DATABASE_PORTS_FIELD_NUMBER: _ClassVar[int]
    answer: str
    run: Run
    message: str
    position: int
    blockers: _containers.RepeatedCompositeFieldContainer[Blocker]
    vars: _containers.ScalarMap[str, str]
    database_ports: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, answer: _Optional[str] = ..., run: _Optional[_Union[Run, _Mapping]] = ..., message: _Optional[str] = ..., position: _Optional[int] = ..., blockers: _Optional[_Iterable[_Union[Blocker, _Mapping]]] = ..., vars: _Optional[_Mapping[str, str]] = ..., database_ports: _Optional[_Iterable[int]] = ...) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("request_id",)
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    def __init__(self, request_id: _Optional[str] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class HeartbeatRequest(_message.Message):
    __slots__ = ("name", "guid", "attempt", "token", "leftovers", "brief", "connections", "supervisor")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    LEFTOVERS_FIELD_NUMBER: _ClassVar[int]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    name: str
    guid: str
    attempt: int
    token: int
    leftovers: str
    brief: bool
    connections: _containers.RepeatedCompositeFieldContainer[Sighting]
    supervisor: Supervisor
    def __init__(self, name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., leftovers: _Optional[str] = ..., brief: bool = ..., connections: _Optional[_Iterable[_Union[Sighting, _Mapping]]] = ..., supervisor: _Optional[_Union[Supervisor, _Mapping]] = ...) -> None: ...

class HeartbeatResponse(_message.Message):
    __slots__ = ("run", "stop_reason", "notice")
    RUN_FIELD_NUMBER: _ClassVar[int]
    STOP_REASON_FIELD_NUMBER: _ClassVar[int]
    NOTICE_FIELD_NUMBER: _ClassVar[int]
    run: Run
    stop_reason: str
    notice: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., stop_reason: _Optional[str] = ..., notice: _Optional[str] = ...) -> None: ...

class CompleteRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "exit_code", "brief", "connections", "late_seconds", "errors", "report_id", "counted_logs", "explain", "if_silent_since", "supervisor")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    BRIEF_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    LATE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    REPORT_ID_FIELD_NUMBER: _ClassVar[int]
    COUNTED_LOGS_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    IF_SILENT_SINCE_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    exit_code: int
    brief: bool
    connections: _containers.RepeatedCompositeFieldContainer[Sighting]
    late_seconds: float
    errors: int
    report_id: str
    counted_logs: str
    explain: bool
    if_silent_since: _timestamp_pb2.Timestamp
    supervisor: Supervisor
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., exit_code: _Optional[int] = ..., brief: bool = ..., connections: _Optional[_Iterable[_Union[Sighting, _Mapping]]] = ..., late_seconds: _Optional[float] = ..., errors: _Optional[int] = ..., report_id: _Optional[str] = ..., counted_logs: _Optional[str] = ..., explain: bool = ..., if_silent_since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., supervisor: _Optional[_Union[Supervisor, _Mapping]] = ...) -> None: ...

class CompleteResponse(_message.Message):
    __slots__ = ("run", "changed", "message", "verdict")
    RUN_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    run: Run
    changed: bool
    message: str
    verdict: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., changed: bool = ..., message: _Optional[str] = ..., verdict: _Optional[str] = ...) -> None: ...

class FailRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "exit_code", "reason", "connections", "all_closed", "work_may_go_on", "if_silent_since", "nothing_done", "supervisor")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    ALL_CLOSED_FIELD_NUMBER: _ClassVar[int]
    WORK_MAY_GO_ON_FIELD_NUMBER: _ClassVar[int]
    IF_SILENT_SINCE_FIELD_NUMBER: _ClassVar[int]
    NOTHING_DONE_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    exit_code: int
    reason: str
    connections: _containers.RepeatedCompositeFieldContainer[Sighting]
    all_closed: bool
    work_may_go_on: bool
    if_silent_since: _timestamp_pb2.Timestamp
    nothing_done: bool
    supervisor: Supervisor
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., exit_code: _Optional[int] = ..., reason: _Optional[str] = ..., connections: _Optional[_Iterable[_Union[Sighting, _Mapping]]] = ..., all_closed: bool = ..., work_may_go_on: bool = ..., if_silent_since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., nothing_done: bool = ..., supervisor: _Optional[_Union[Supervisor, _Mapping]] = ...) -> None: ...

class FailResponse(_message.Message):
    __slots__ = ("run", "changed", "message", "verdict")
    RUN_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    run: Run
    changed: bool
    message: str
    verdict: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., changed: bool = ..., message: _Optional[str] = ..., verdict: _Optional[str] = ...) -> None: ...

class ForceReleaseRequest(_message.Message):
    __slots__ = ("request_id", "name", "run_id", "reason", "now", "user", "host", "expected_state", "expected_stale", "expected_heartbeat_at", "expected_outcome")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_STATE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_STALE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_HEARTBEAT_AT_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_OUTCOME_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    run_id: int
    reason: str
    now: bool
    user: str
    host: str
    expected_state: str
    expected_stale: bool
    expected_heartbeat_at: _timestamp_pb2.Timestamp
    expected_outcome: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., run_id: _Optional[int] = ..., reason: _Optional[str] = ..., now: bool = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., expected_state: _Optional[str] = ..., expected_stale: bool = ..., expected_heartbeat_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expected_outcome: _Optional[str] = ...) -> None: ...

class ForceReleaseResponse(_message.Message):
    __slots__ = ("run", "message")
    RUN_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    run: Run
    message: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., message: _Optional[str] = ...) -> None: ...

class PauseRequest(_message.Message):
    __slots__ = ("request_id", "name", "prefix", "reason", "for_seconds", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    FOR_SECONDS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    prefix: bool
    reason: str
    for_seconds: float
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., prefix: bool = ..., reason: _Optional[str] = ..., for_seconds: _Optional[float] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class PauseResponse(_message.Message):
    __slots__ = ("message", "pauses")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    message: str
    pauses: _containers.RepeatedCompositeFieldContainer[Pause]
    def __init__(self, message: _Optional[str] = ..., pauses: _Optional[_Iterable[_Union[Pause, _Mapping]]] = ...) -> None: ...

class ResumeRequest(_message.Message):
    __slots__ = ("request_id", "name", "prefix", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    prefix: bool
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., prefix: bool = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class ResumeResponse(_message.Message):
    __slots__ = ("message", "pauses")
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    message: str
    pauses: _containers.RepeatedCompositeFieldContainer[Pause]
    def __init__(self, message: _Optional[str] = ..., pauses: _Optional[_Iterable[_Union[Pause, _Mapping]]] = ...) -> None: ...

class DrainRequest(_message.Message):
    __slots__ = ("name", "prefix", "poll_seconds")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    POLL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    name: str
    prefix: bool
    poll_seconds: float
    def __init__(self, name: _Optional[str] = ..., prefix: bool = ..., poll_seconds: _Optional[float] = ...) -> None: ...

class DrainResponse(_message.Message):
    __slots__ = ("runs", "paused")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    PAUSED_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Rival]
    paused: bool
    def __init__(self, runs: _Optional[_Iterable[_Union[Rival, _Mapping]]] = ..., paused: bool = ...) -> None: ...

class SetJobRequest(_message.Message):
    __slots__ = ("request_id", "name", "user", "host", "limit", "max_duration_seconds", "expect_every_seconds", "vars", "unset_vars", "schedule", "timezone", "within_seconds", "owner", "runbook", "notify", "remote", "unset_remote")
    class VarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    MAX_DURATION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    EXPECT_EVERY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    UNSET_VARS_FIELD_NUMBER: _ClassVar[int]
    SCHEDULE_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    WITHIN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    RUNBOOK_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    REMOTE_FIELD_NUMBER: _ClassVar[int]
    UNSET_REMOTE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    user: str
    host: str
    limit: int
    max_duration_seconds: float
    expect_every_seconds: float
    vars: _containers.ScalarMap[str, str]
    unset_vars: _containers.RepeatedScalarFieldContainer[str]
    schedule: str
    timezone: str
    within_seconds: float
    owner: str
    runbook: str
    notify: _containers.RepeatedScalarFieldContainer[str]
    remote: bool
    unset_remote: bool
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., limit: _Optional[int] = ..., max_duration_seconds: _Optional[float] = ..., expect_every_seconds: _Optional[float] = ..., vars: _Optional[_Mapping[str, str]] = ..., unset_vars: _Optional[_Iterable[str]] = ..., schedule: _Optional[str] = ..., timezone: _Optional[str] = ..., within_seconds: _Optional[float] = ..., owner: _Optional[str] = ..., runbook: _Optional[str] = ..., notify: _Optional[_Iterable[str]] = ..., remote: bool = ..., unset_remote: bool = ...) -> None: ...

class SetJobResponse(_message.Message):
    __slots__ = ("job", "expected_seconds", "overrun_after_seconds")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    job: Job
    expected_seconds: float
    overrun_after_seconds: float
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., expected_seconds: _Optional[float] = ..., overrun_after_seconds: _Optional[float] = ...) -> None: ...

class GetJobRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class GetJobResponse(_message.Message):
    __slots__ = ("job", "expected_seconds", "overrun_after_seconds")
    JOB_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_SECONDS_FIELD_NUMBER: _ClassVar[int]
    OVERRUN_AFTER_SECONDS_FIELD_NUMBER: _ClassVar[int]
    job: Job
    expected_seconds: float
    overrun_after_seconds: float
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., expected_seconds: _Optional[float] = ..., overrun_after_seconds: _Optional[float] = ...) -> None: ...

class ListJobsRequest(_message.Message):
    __slots__ = ("prefix", "page_token")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    page_token: str
    def __init__(self, prefix: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListJobsResponse(_message.Message):
    __slots__ = ("jobs", "next_page_token")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[Job]
    next_page_token: str
    def __init__(self, jobs: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ExportJobsRequest(_message.Message):
    __slots__ = ("prefix", "page_token")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    page_token: str
    def __init__(self, prefix: _Optional[str] = ..., page_token: _Optional[str] = ...) -> None: ...

class ExportJobsResponse(_message.Message):
    __slots__ = ("text", "next_page_token")
    TEXT_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    text: str
    next_page_token: str
    def __init__(self, text: _Optional[str] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ApplyJobsRequest(_message.Message):
    __slots__ = ("request_id", "user", "host", "document", "dry_run", "prune")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    DOCUMENT_FIELD_NUMBER: _ClassVar[int]
    DRY_RUN_FIELD_NUMBER: _ClassVar[int]
    PRUNE_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    user: str
    host: str
    document: str
    dry_run: bool
    prune: bool
    def __init__(self, request_id: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ..., document: _Optional[str] = ..., dry_run: bool = ..., prune: bool = ...) -> None: ...

class ApplyJobsResponse(_message.Message):
    __slots__ = ("added", "changed", "deleted", "diff", "message")
    ADDED_FIELD_NUMBER: _ClassVar[int]
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    DIFF_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    added: int
    changed: int
    deleted: int
    diff: _containers.RepeatedScalarFieldContainer[str]
    message: str
    def __init__(self, added: _Optional[int] = ..., changed: _Optional[int] = ..., deleted: _Optional[int] = ..., diff: _Optional[_Iterable[str]] = ..., message: _Optional[str] = ...) -> None: ...

class DeleteJobRequest(_message.Message):
    __slots__ = ("request_id", "name", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class DeleteJobResponse(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class SucceededRequest(_message.Message):
    __slots__ = ("name", "once", "poll_seconds", "once_per", "timezone", "since")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    POLL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ONCE_PER_FIELD_NUMBER: _ClassVar[int]
    TIMEZONE_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    name: str
    once: str
    poll_seconds: float
    once_per: str
    timezone: str
    since: _timestamp_pb2.Timestamp
    def __init__(self, name: _Optional[str] = ..., once: _Optional[str] = ..., poll_seconds: _Optional[float] = ..., once_per: _Optional[str] = ..., timezone: _Optional[str] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class SucceededResponse(_message.Message):
    __slots__ = ("succeeded", "message", "once", "succeeded_at", "warning")
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_AT_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    succeeded: bool
    message: str
    once: str
    succeeded_at: _timestamp_pb2.Timestamp
    warning: str
    def __init__(self, succeeded: bool = ..., message: _Optional[str] = ..., once: _Optional[str] = ..., succeeded_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., warning: _Optional[str] = ...) -> None: ...

class MarkOnceRequest(_message.Message):
    __slots__ = ("request_id", "name", "once", "reason", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    once: str
    reason: str
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., once: _Optional[str] = ..., reason: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class MarkOnceResponse(_message.Message):
    __slots__ = ("changed", "message")
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    changed: bool
    message: str
    def __init__(self, changed: bool = ..., message: _Optional[str] = ...) -> None: ...

class ClearOnceRequest(_message.Message):
    __slots__ = ("request_id", "name", "once", "reason", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    once: str
    reason: str
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., once: _Optional[str] = ..., reason: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class ClearOnceResponse(_message.Message):
    __slots__ = ("changed", "message")
    CHANGED_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    changed: bool
    message: str
    def __init__(self, changed: bool = ..., message: _Optional[str] = ...) -> None: ...

class ListNamesRequest(_message.Message):
    __slots__ = ("prefix",)
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    def __init__(self, prefix: _Optional[str] = ...) -> None: ...

class ListNamesResponse(_message.Message):
    __slots__ = ("names",)
    NAMES_FIELD_NUMBER: _ClassVar[int]
    names: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, names: _Optional[_Iterable[str]] = ...) -> None: ...

class CheckRequest(_message.Message):
    __slots__ = ("name", "poll_seconds", "verify_name", "enclosing_tokens")
    NAME_FIELD_NUMBER: _ClassVar[int]
    POLL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    VERIFY_NAME_FIELD_NUMBER: _ClassVar[int]
    ENCLOSING_TOKENS_FIELD_NUMBER: _ClassVar[int]
    name: str
    poll_seconds: float
    verify_name: bool
    enclosing_tokens: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., poll_seconds: _Optional[float] = ..., verify_name: bool = ..., enclosing_tokens: _Optional[_Iterable[int]] = ...) -> None: ...

class CheckResponse(_message.Message):
    __slots__ = ("free", "message", "blockers", "warning", "waits_for_caller")
    FREE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BLOCKERS_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    WAITS_FOR_CALLER_FIELD_NUMBER: _ClassVar[int]
    free: bool
    message: str
    blockers: _containers.RepeatedCompositeFieldContainer[Blocker]
    warning: str
    waits_for_caller: bool
    def __init__(self, free: bool = ..., message: _Optional[str] = ..., blockers: _Optional[_Iterable[_Union[Blocker, _Mapping]]] = ..., warning: _Optional[str] = ..., waits_for_caller: bool = ...) -> None: ...

class FindRunRequest(_message.Message):
    __slots__ = ("name", "guid", "latest")
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    LATEST_FIELD_NUMBER: _ClassVar[int]
    name: str
    guid: str
    latest: bool
    def __init__(self, name: _Optional[str] = ..., guid: _Optional[str] = ..., latest: bool = ...) -> None: ...

class FindRunResponse(_message.Message):
    __slots__ = ("run",)
    RUN_FIELD_NUMBER: _ClassVar[int]
    run: Run
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ...) -> None: ...

class StatusRequest(_message.Message):
    __slots__ = ("name", "page_token", "prefix")
    NAME_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    name: str
    page_token: str
    prefix: str
    def __init__(self, name: _Optional[str] = ..., page_token: _Optional[str] = ..., prefix: _Optional[str] = ...) -> None: ...

class StatusResponse(_message.Message):
    __slots__ = ("runs", "waiters", "now", "pauses", "missed", "next_page_token", "rivals")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    WAITERS_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    PAUSES_FIELD_NUMBER: _ClassVar[int]
    MISSED_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    RIVALS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Run]
    waiters: _containers.RepeatedCompositeFieldContainer[Waiter]
    now: _timestamp_pb2.Timestamp
    pauses: _containers.RepeatedCompositeFieldContainer[Pause]
    missed: _containers.RepeatedCompositeFieldContainer[Job]
    next_page_token: str
    rivals: _containers.RepeatedCompositeFieldContainer[Blocker]
    def __init__(self, runs: _Optional[_Iterable[_Union[Run, _Mapping]]] = ..., waiters: _Optional[_Iterable[_Union[Waiter, _Mapping]]] = ..., now: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., pauses: _Optional[_Iterable[_Union[Pause, _Mapping]]] = ..., missed: _Optional[_Iterable[_Union[Job, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., rivals: _Optional[_Iterable[_Union[Blocker, _Mapping]]] = ...) -> None: ...

class ListOverlapsRequest(_message.Message):
    __slots__ = ("prefix", "since")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    since: _timestamp_pb2.Timestamp
    def __init__(self, prefix: _Optional[str] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ListOverlapsResponse(_message.Message):
    __slots__ = ("overlaps", "done_twice", "safe", "more")
    OVERLAPS_FIELD_NUMBER: _ClassVar[int]
    DONE_TWICE_FIELD_NUMBER: _ClassVar[int]
    SAFE_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    overlaps: _containers.RepeatedCompositeFieldContainer[Overlap]
    done_twice: _containers.RepeatedCompositeFieldContainer[DoneTwice]
    safe: _containers.RepeatedScalarFieldContainer[str]
    more: bool
    def __init__(self, overlaps: _Optional[_Iterable[_Union[Overlap, _Mapping]]] = ..., done_twice: _Optional[_Iterable[_Union[DoneTwice, _Mapping]]] = ..., safe: _Optional[_Iterable[str]] = ..., more: bool = ...) -> None: ...

class Overlap(_message.Message):
    __slots__ = ("name", "jobs", "count", "seconds", "last_at", "ongoing", "last_run_id")
    NAME_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    LAST_AT_FIELD_NUMBER: _ClassVar[int]
    ONGOING_FIELD_NUMBER: _ClassVar[int]
    LAST_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    name: str
    jobs: _containers.RepeatedScalarFieldContainer[str]
    count: int
    seconds: float
    last_at: _timestamp_pb2.Timestamp
    ongoing: bool
    last_run_id: int
    def __init__(self, name: _Optional[str] = ..., jobs: _Optional[_Iterable[str]] = ..., count: _Optional[int] = ..., seconds: _Optional[float] = ..., last_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., ongoing: bool = ..., last_run_id: _Optional[int] = ...) -> None: ...

class DoneTwice(_message.Message):
    __slots__ = ("job", "once", "repeats", "last_at", "last_run_id")
    JOB_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    REPEATS_FIELD_NUMBER: _ClassVar[int]
    LAST_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    job: str
    once: str
    repeats: int
    last_at: _timestamp_pb2.Timestamp
    last_run_id: int
    def __init__(self, job: _Optional[str] = ..., once: _Optional[str] = ..., repeats: _Optional[int] = ..., last_at: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., last_run_id: _Optional[int] = ...) -> None: ...

class HistoryRequest(_message.Message):
    __slots__ = ("name", "statuses", "since", "until", "page_size", "page_token", "prefix", "claimed")
    NAME_FIELD_NUMBER: _ClassVar[int]
    STATUSES_FIELD_NUMBER: _ClassVar[int]
    SINCE_FIELD_NUMBER: _ClassVar[int]
    UNTIL_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    CLAIMED_FIELD_NUMBER: _ClassVar[int]
    name: str
    statuses: _containers.RepeatedScalarFieldContainer[str]
    since: _timestamp_pb2.Timestamp
    until: _timestamp_pb2.Timestamp
    page_size: int
    page_token: str
    prefix: str
    claimed: str
    def __init__(self, name: _Optional[str] = ..., statuses: _Optional[_Iterable[str]] = ..., since: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., until: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., prefix: _Optional[str] = ..., claimed: _Optional[str] = ...) -> None: ...

class HistoryResponse(_message.Message):
    __slots__ = ("runs", "next_page_token")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[Run]
    next_page_token: str
    def __init__(self, runs: _Optional[_Iterable[_Union[Run, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class WatchRequest(_message.Message):
    __slots__ = ("name", "after", "poll_seconds", "prefix")
    NAME_FIELD_NUMBER: _ClassVar[int]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    POLL_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    name: str
    after: int
    poll_seconds: float
    prefix: str
    def __init__(self, name: _Optional[str] = ..., after: _Optional[int] = ..., poll_seconds: _Optional[float] = ..., prefix: _Optional[str] = ...) -> None: ...

class WatchResponse(_message.Message):
    __slots__ = ("events", "cursor")
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    CURSOR_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    cursor: int
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., cursor: _Optional[int] = ...) -> None: ...

class GetRunRequest(_message.Message):
    __slots__ = ("run_id", "page_token")
    RUN_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    run_id: int
    page_token: str
    def __init__(self, run_id: _Optional[int] = ..., page_token: _Optional[str] = ...) -> None: ...

class GetRunResponse(_message.Message):
    __slots__ = ("run", "steps", "events", "tables", "error_log", "next_page_token", "logs")
    RUN_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    ERROR_LOG_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    run: Run
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    tables: _containers.RepeatedCompositeFieldContainer[WorkTable]
    error_log: str
    next_page_token: str
    logs: _containers.RepeatedCompositeFieldContainer[StepLog]
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ..., tables: _Optional[_Iterable[_Union[WorkTable, _Mapping]]] = ..., error_log: _Optional[str] = ..., next_page_token: _Optional[str] = ..., logs: _Optional[_Iterable[_Union[StepLog, _Mapping]]] = ...) -> None: ...

class StartStepRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "step", "holder", "supervisor")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    step: str
    holder: str
    supervisor: Supervisor
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., step: _Optional[str] = ..., holder: _Optional[str] = ..., supervisor: _Optional[_Union[Supervisor, _Mapping]] = ...) -> None: ...

class StartStepResponse(_message.Message):
    __slots__ = ("run", "vars", "database_ports")
    class VarsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    RUN_FIELD_NUMBER: _ClassVar[int]
    VARS_FIELD_NUMBER: _ClassVar[int]
    DATABASE_PORTS_FIELD_NUMBER: _ClassVar[int]
    run: Run
    vars: _containers.ScalarMap[str, str]
    database_ports: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., vars: _Optional[_Mapping[str, str]] = ..., database_ports: _Optional[_Iterable[int]] = ...) -> None: ...

class EndStepRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "step", "failed", "exit_code", "connections", "holder", "unfinished", "supervisor")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    CONNECTIONS_FIELD_NUMBER: _ClassVar[int]
    HOLDER_FIELD_NUMBER: _ClassVar[int]
    UNFINISHED_FIELD_NUMBER: _ClassVar[int]
    SUPERVISOR_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    step: str
    failed: bool
    exit_code: int
    connections: _containers.RepeatedCompositeFieldContainer[Sighting]
    holder: str
    unfinished: bool
    supervisor: Supervisor
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., step: _Optional[str] = ..., failed: bool = ..., exit_code: _Optional[int] = ..., connections: _Optional[_Iterable[_Union[Sighting, _Mapping]]] = ..., holder: _Optional[str] = ..., unfinished: bool = ..., supervisor: _Optional[_Union[Supervisor, _Mapping]] = ...) -> None: ...

class EndStepResponse(_message.Message):
    __slots__ = ("run", "warning")
    RUN_FIELD_NUMBER: _ClassVar[int]
    WARNING_FIELD_NUMBER: _ClassVar[int]
    run: Run
    warning: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., warning: _Optional[str] = ...) -> None: ...

class ReportRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "step", "rows", "inserted", "updated", "deleted", "errors", "error_log", "max_errors", "log_trouble", "counted_logs", "only_new_logs", "log_doubt")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    INSERTED_FIELD_NUMBER: _ClassVar[int]
    UPDATED_FIELD_NUMBER: _ClassVar[int]
    DELETED_FIELD_NUMBER: _ClassVar[int]
    ERRORS_FIELD_NUMBER: _ClassVar[int]
    ERROR_LOG_FIELD_NUMBER: _ClassVar[int]
    MAX_ERRORS_FIELD_NUMBER: _ClassVar[int]
    LOG_TROUBLE_FIELD_NUMBER: _ClassVar[int]
    COUNTED_LOGS_FIELD_NUMBER: _ClassVar[int]
    ONLY_NEW_LOGS_FIELD_NUMBER: _ClassVar[int]
    LOG_DOUBT_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    step: str
    rows: int
    inserted: int
    updated: int
    deleted: int
    errors: int
    error_log: str
    max_errors: int
    log_trouble: str
    counted_logs: str
    only_new_logs: bool
    log_doubt: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., step: _Optional[str] = ..., rows: _Optional[int] = ..., inserted: _Optional[int] = ..., updated: _Optional[int] = ..., deleted: _Optional[int] = ..., errors: _Optional[int] = ..., error_log: _Optional[str] = ..., max_errors: _Optional[int] = ..., log_trouble: _Optional[str] = ..., counted_logs: _Optional[str] = ..., only_new_logs: bool = ..., log_doubt: _Optional[str] = ...) -> None: ...

class ReportResponse(_message.Message):
    __slots__ = ("run", "too_many_errors")
    RUN_FIELD_NUMBER: _ClassVar[int]
    TOO_MANY_ERRORS_FIELD_NUMBER: _ClassVar[int]
    run: Run
    too_many_errors: str
    def __init__(self, run: _Optional[_Union[Run, _Mapping]] = ..., too_many_errors: _Optional[str] = ...) -> None: ...

class AllocateTableRequest(_message.Message):
    __slots__ = ("request_id", "name", "guid", "attempt", "token", "target", "tag", "kind", "session", "scope", "dialect", "max_length", "prefix")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    GUID_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    TARGET_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SCOPE_FIELD_NUMBER: _ClassVar[int]
    DIALECT_FIELD_NUMBER: _ClassVar[int]
    MAX_LENGTH_FIELD_NUMBER: _ClassVar[int]
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    guid: str
    attempt: int
    token: int
    target: str
    tag: bool
    kind: str
    session: str
    scope: str
    dialect: str
    max_length: int
    prefix: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., guid: _Optional[str] = ..., attempt: _Optional[int] = ..., token: _Optional[int] = ..., target: _Optional[str] = ..., tag: bool = ..., kind: _Optional[str] = ..., session: _Optional[str] = ..., scope: _Optional[str] = ..., dialect: _Optional[str] = ..., max_length: _Optional[int] = ..., prefix: _Optional[str] = ...) -> None: ...

class AllocateTableResponse(_message.Message):
    __slots__ = ("table",)
    TABLE_FIELD_NUMBER: _ClassVar[int]
    table: str
    def __init__(self, table: _Optional[str] = ...) -> None: ...

class ReleaseTablesRequest(_message.Message):
    __slots__ = ("request_id", "tables")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    TABLES_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    tables: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, request_id: _Optional[str] = ..., tables: _Optional[_Iterable[str]] = ...) -> None: ...

class ReleaseTablesResponse(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class ListTablesRequest(_message.Message):
    __slots__ = ("orphans", "older_than_seconds", "page_token")
    ORPHANS_FIELD_NUMBER: _ClassVar[int]
    OLDER_THAN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    orphans: bool
    older_than_seconds: float
    page_token: str
    def __init__(self, orphans: bool = ..., older_than_seconds: _Optional[float] = ..., page_token: _Optional[str] = ...) -> None: ...

class ListTablesResponse(_message.Message):
    __slots__ = ("tables", "next_page_token", "now")
    TABLES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    NOW_FIELD_NUMBER: _ClassVar[int]
    tables: _containers.RepeatedCompositeFieldContainer[WorkTable]
    next_page_token: str
    now: _timestamp_pb2.Timestamp
    def __init__(self, tables: _Optional[_Iterable[_Union[WorkTable, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., now: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ...) -> None: ...

class ExportRequest(_message.Message):
    __slots__ = ("older_than_seconds", "ended_before", "after_id", "in_parts")
    OLDER_THAN_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ENDED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    AFTER_ID_FIELD_NUMBER: _ClassVar[int]
    IN_PARTS_FIELD_NUMBER: _ClassVar[int]
    older_than_seconds: float
    ended_before: _timestamp_pb2.Timestamp
    after_id: int
    in_parts: bool
    def __init__(self, older_than_seconds: _Optional[float] = ..., ended_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., after_id: _Optional[int] = ..., in_parts: bool = ...) -> None: ...

class ExportResponse(_message.Message):
    __slots__ = ("runs", "next_after_id", "held_back_by", "ended_before", "expected_runs")
    RUNS_FIELD_NUMBER: _ClassVar[int]
    NEXT_AFTER_ID_FIELD_NUMBER: _ClassVar[int]
    HELD_BACK_BY_FIELD_NUMBER: _ClassVar[int]
    ENDED_BEFORE_FIELD_NUMBER: _ClassVar[int]
    EXPECTED_RUNS_FIELD_NUMBER: _ClassVar[int]
    runs: _containers.RepeatedCompositeFieldContainer[RunDetail]
    next_after_id: int
    held_back_by: _containers.RepeatedScalarFieldContainer[str]
    ended_before: _timestamp_pb2.Timestamp
    expected_runs: int
    def __init__(self, runs: _Optional[_Iterable[_Union[RunDetail, _Mapping]]] = ..., next_after_id: _Optional[int] = ..., held_back_by: _Optional[_Iterable[str]] = ..., ended_before: _Optional[_Union[_timestamp_pb2.Timestamp, _Mapping]] = ..., expected_runs: _Optional[int] = ...) -> None: ...

class PurgeRequest(_message.Message):
    __slots__ = ("request_id", "run_ids", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RUN_IDS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    run_ids: _containers.RepeatedScalarFieldContainer[int]
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., run_ids: _Optional[_Iterable[int]] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class PurgeResponse(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...

class ListFeedsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListFeedsResponse(_message.Message):
    __slots__ = ("feeds",)
    FEEDS_FIELD_NUMBER: _ClassVar[int]
    feeds: _containers.RepeatedCompositeFieldContainer[Feed]
    def __init__(self, feeds: _Optional[_Iterable[_Union[Feed, _Mapping]]] = ...) -> None: ...

class ForgetFeedRequest(_message.Message):
    __slots__ = ("request_id", "name", "user", "host")
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    request_id: str
    name: str
    user: str
    host: str
    def __init__(self, request_id: _Optional[str] = ..., name: _Optional[str] = ..., user: _Optional[str] = ..., host: _Optional[str] = ...) -> None: ...

class ForgetFeedResponse(_message.Message):
    __slots__ = ("message",)
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    message: str
    def __init__(self, message: _Optional[str] = ...) -> None: ...
