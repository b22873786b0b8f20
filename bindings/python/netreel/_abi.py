"""Constants and types. Generated from include/netreel.h by `make python-declarations`."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char_p, c_int32, c_size_t, c_uint32, c_uint64, c_void_p

ADDRESS_CAPACITY = 336
CHANNEL_CLOSING = 3
CHANNEL_CONNECTED = 2
CHANNEL_CONNECTING = 1
CHANNEL_GONE = 0
CHOOSER_LEAST_CONNECTIONS = 1
CHOOSER_ROUND_ROBIN = 0
EVENT_ALL_IDLE = -3
EVENT_READER_IDLE = -1
EVENT_TLS_HANDSHAKE = -4
EVENT_WRITER_IDLE = -2
LOG_DEBUG = 4
LOG_ERROR = 1
LOG_INFO = 3
LOG_WARN = 2
OFF = 2
ON = 1
PLACE_AFTER = 4
PLACE_BEFORE = 3
PLACE_FIRST = 1
PLACE_INSTEAD_OF = 5
PLACE_LAST = 2
READABLE = 1
RECORD_ACTIVE = 3
RECORD_ADDED = 1
RECORD_ERROR = 8
RECORD_FRAMES = 0
RECORD_INACTIVE = 9
RECORD_INPUT_SHUTDOWN = 5
RECORD_REGISTERED = 2
RECORD_REMOVED = 11
RECORD_SHUTDOWN = 6
RECORD_SPANS = 12
RECORD_UNREGISTERED = 10
RECORD_USER_EVENT = 7
RECORD_WRITABILITY = 4
REPLY_CAPACITY = 524288
REPLY_DEFER = 4
REPLY_SYNC = 5
REPLY_TAKE = 3
REPLY_WRITE = 1
REPLY_WRITE_LIST = 2
REPLY_WRITE_SPAN = 6
TIMER_FIXED_DELAY = 2
TIMER_FIXED_RATE = 1
TIMER_ONCE = 0
TLS_1_2 = 771
TLS_1_3 = 772
TLS_VERIFY_NONE = 2
TLS_VERIFY_OPTIONAL = 3
TLS_VERIFY_REQUIRED = 1
UNLIMITED = 2**64 - 1
VERSION_MAJOR = 0
VERSION_MINOR = 1
VERSION_PATCH = 0
WRITABLE = 2
ERR_ABORTED = 19
ERR_ADDRESS = 12
ERR_BUFFER_BUDGET = 22
ERR_CANCELLED = 8
ERR_CLOSED = 10
ERR_DUPLICATE = 15
ERR_FORKED = 5
ERR_FRAME_CORRUPT = 24
ERR_FRAME_TOO_LONG = 23
ERR_FRAME_TRUNCATED = 25
ERR_HANDLER = 26
ERR_INTERNAL = 18
ERR_INVALID_ARGUMENT = 1
ERR_INVALID_HANDLE = 2
ERR_IO = 11
ERR_LIMIT = 16
ERR_NOT_FOUND = 14
ERR_PROXY_PROTOCOL = 29
ERR_QUEUE_FULL = 7
ERR_RESOLVE = 13
ERR_SHUT_DOWN = 6
ERR_STALE_HANDLE = 3
ERR_TIMED_OUT = 9
ERR_TLS = 27
ERR_TLS_TRUNCATED = 28
ERR_UNSUPPORTED = 17
ERR_WRITE_LIMIT = 21
ERR_WRITE_STALLED = 20
ERR_WRONG_THREAD = 4
OK = 0
PROPERTY_LOCAL_ADDRESS = 1
PROPERTY_PROXY_ADDRESS = 11
PROPERTY_PROXY_TLVS = 12
PROPERTY_REMOTE_ADDRESS = 2
PROPERTY_REMOTE_HOST = 3
PROPERTY_TLS_ALPN = 6
PROPERTY_TLS_CIPHER = 5
PROPERTY_TLS_PEER_CERTIFICATE = 9
PROPERTY_TLS_PEER_CHAIN = 10
PROPERTY_TLS_PEER_FINGERPRINT = 14
PROPERTY_TLS_PEER_NAME = 13
PROPERTY_TLS_RESUMED = 8
PROPERTY_TLS_SERVER_NAME = 7
PROPERTY_TLS_VERSION = 4

BatchCallback = CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_void_p)
Release = CFUNCTYPE(None, c_void_p)
BatchInPlaceCallback = CFUNCTYPE(c_size_t, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p)

class Error(Structure):
    _fields_ = (
        ("status", c_int32),
        ("os_error", c_int32),
        ("message", c_char_p),
    )

Completion = CFUNCTYPE(None, POINTER(Error), c_void_p)

class Credentials(Structure):
    _fields_ = (
        ("pid", c_uint32),
        ("uid", c_uint32),
        ("gid", c_uint32),
    )


class ChannelOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("high_water_bytes", c_uint64),
        ("low_water_bytes", c_uint64),
        ("max_queued_bytes", c_uint64),
        ("write_timeout_ns", c_uint64),
        ("close_timeout_ns", c_uint64),
        ("close_quiet_ns", c_uint64),
        ("send_buffer_bytes", c_uint32),
        ("receive_buffer_bytes", c_uint32),
        ("pause_when_unwritable", c_uint32),
        ("no_delay", c_uint32),
        ("keep_alive", c_uint32),
    )

ConnectOptionsOnConnect = CFUNCTYPE(None, c_uint64, POINTER(Error), c_void_p)

class ConnectOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("event_loop", c_uint64),
        ("group", c_uint64),
        ("channel", POINTER(ChannelOptions)),
        ("timeout_ns", c_uint64),
        ("on_connect", ConnectOptionsOnConnect),
        ("user", c_void_p),
        ("channel_user", c_void_p),
    )


class LineOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("max_frame_bytes", c_uint64),
        ("keep_delimiter", c_uint32),
    )


class LengthOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("max_frame_bytes", c_uint64),
        ("offset", c_uint32),
        ("width", c_uint32),
        ("adjustment", c_int32),
        ("strip", c_uint32),
        ("little_endian", c_uint32),
    )


class PrependerOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("width", c_uint32),
        ("adjustment", c_int32),
        ("little_endian", c_uint32),
    )


class IdleOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("reader_ns", c_uint64),
        ("writer_ns", c_uint64),
        ("all_ns", c_uint64),
    )

Callback = CFUNCTYPE(None, c_int32, c_void_p)

class Metrics(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("channels", c_uint64),
        ("channels_opened", c_uint64),
        ("bytes_read", c_uint64),
        ("bytes_written", c_uint64),
        ("buffered_bytes", c_uint64),
        ("pending_tasks", c_uint64),
        ("rejected_tasks", c_uint64),
        ("tasks_run", c_uint64),
        ("io_ns", c_uint64),
        ("task_ns", c_uint64),
        ("idle_ns", c_uint64),
        ("longest_turn_ns", c_uint64),
        ("turns", c_uint64),
        ("wake_ups", c_uint64),
        ("rebuilds", c_uint64),
    )

GroupOptionsChoose = CFUNCTYPE(c_uint32, c_uint32, c_void_p)
GroupOptionsThreadFactory = CFUNCTYPE(c_int32, c_uint64, c_char_p, c_void_p)

class GroupOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("threads", c_uint32),
        ("chooser", c_uint32),
        ("io_ratio", c_uint32),
        ("embedded", c_uint32),
        ("max_pending_tasks", c_uint64),
        ("rebuild_threshold", c_uint64),
        ("busy_poll_ns", c_uint64),
        ("slow_callback_ns", c_uint64),
        ("buffer_budget_bytes", c_uint64),
        ("choose", GroupOptionsChoose),
        ("thread_factory", GroupOptionsThreadFactory),
        ("on_terminated", Release),
        ("user", c_void_p),
    )


class ShutdownOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("timeout_ns", c_uint64),
        ("quiet_period_ns", c_uint64),
    )

LogCallback = CFUNCTYPE(None, c_uint32, c_char_p, c_void_p)
EventCallback = CFUNCTYPE(None, c_uint64, c_void_p)
ErrorCallback = CFUNCTYPE(None, c_uint64, POINTER(Error), c_void_p)
HandlerOnAdded = CFUNCTYPE(c_void_p, c_uint64, c_void_p)
HandlerOnRead = CFUNCTYPE(None, c_uint64, c_void_p, c_size_t, c_void_p)
HandlerOnDecode = CFUNCTYPE(c_size_t, c_uint64, c_void_p, c_size_t, c_size_t, c_void_p)
HandlerOnWritabilityChanged = CFUNCTYPE(None, c_uint64, c_bool, c_void_p)
HandlerOnUserEvent = CFUNCTYPE(None, c_uint64, c_int32, c_void_p, c_size_t, c_void_p)
HandlerOnWrite = CFUNCTYPE(c_int32, c_uint64, c_void_p, c_size_t, c_void_p)

class Handler(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("on_added", HandlerOnAdded),
        ("on_removed", EventCallback),
        ("on_registered", EventCallback),
        ("on_active", EventCallback),
        ("on_read", HandlerOnRead),
        ("on_decode", HandlerOnDecode),
        ("on_read_complete", EventCallback),
        ("on_writability_changed", HandlerOnWritabilityChanged),
        ("on_input_shutdown", EventCallback),
        ("on_shutdown", EventCallback),
        ("on_user_event", HandlerOnUserEvent),
        ("on_error", ErrorCallback),
        ("on_inactive", ErrorCallback),
        ("on_unregistered", EventCallback),
        ("on_write", HandlerOnWrite),
        ("on_flush", EventCallback),
        ("on_shutdown_output", EventCallback),
        ("on_close", EventCallback),
        ("on_release", Release),
        ("max_frame_bytes", c_uint64),
    )


class PoolOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("name", c_char_p),
        ("max_pending_jobs", c_uint64),
        ("threads", c_uint32),
    )


class ProxyProtocolOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("timeout_ns", c_uint64),
    )


class Accept(Structure):
    _fields_ = (
        ("fd", c_int32),
        ("remote_address", c_char_p),
        ("options", POINTER(ChannelOptions)),
        ("channel_user", c_void_p),
        ("on_dropped", Release),
    )

ListenOptionsOnAccept = CFUNCTYPE(c_bool, POINTER(Accept), c_void_p)

class ListenOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("boss", c_uint64),
        ("workers", c_uint64),
        ("channel", POINTER(ChannelOptions)),
        ("max_connections", c_uint64),
        ("backlog", c_uint32),
        ("reuse_port", c_uint32),
        ("listener_per_loop", c_uint32),
        ("ipv6_only", c_uint32),
        ("on_accept", ListenOptionsOnAccept),
        ("on_closed", Release),
        ("user", c_void_p),
    )


class TlsOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("certificate_file", c_char_p),
        ("certificate_pem", c_char_p),
        ("key_file", c_char_p),
        ("key_pem", c_char_p),
        ("trust_file", c_char_p),
        ("trust_pem", c_char_p),
        ("alpn", c_char_p),
        ("handshake_timeout_ns", c_uint64),
        ("verify", c_uint32),
        ("min_version", c_uint32),
        ("max_version", c_uint32),
        ("resumption", c_uint32),
        ("allow_truncation", c_uint32),
    )


class UdpOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("event_loop", c_uint64),
        ("group", c_uint64),
        ("remote_address", c_char_p),
        ("channel", POINTER(ChannelOptions)),
        ("channel_user", c_void_p),
        ("reuse_port", c_uint32),
        ("broadcast", c_uint32),
        ("ipv6_only", c_uint32),
    )

WatchCallback = CFUNCTYPE(None, c_uint64, c_uint32, POINTER(Error), c_void_p)
