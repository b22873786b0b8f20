"""Turns a batch's records, other than frames, into calls on a channel's handlers."""

import ctypes
from collections.abc import Callable
from typing import Any

from . import _abi as abi
from . import _functions as c
from ._callbacks import optional_error
from ._library import quick
from ._link import Link, channels, links
from .channel import PYTHON_EVENT
from .decoder import failures
from .errors import ClosedError, Error, from_status
from .handler import Idle, TlsEvent

Record = tuple[int, int, Any]
"""A kind, a value and a payload."""

_EVENTS = {event.value: event for event in (*Idle, *TlsEvent)}
_close_cause, _context_channel = quick(c.channel_close_cause), quick(c.context_channel)


def _error(status: int, payload: bytes) -> Error:
    errno = int.from_bytes(payload[:4], "little", signed=True)
    return from_status(status, errno, payload[4:].decode(errors="replace"))


def _added(link: Link, _value: int, _payload: bytes) -> None:
    for context in list(link.contexts()) if "on_added" in link.callbacks else ():
        if "on_added" in context.handler._callbacks and not context._removed:
            link.call(context, context, context.handler.on_added, context)


def _active(link: Link, _value: int, _payload: bytes) -> None:
    if "on_active" in link.callbacks:
        link.fire(link.first, "on_active")
    if (opening := link.recipe.opening) is not None and not opening.done():
        opening._settle(None, link.channel)


def _writability(link: Link, writable: int, _payload: bytes) -> None:
    link.fire(link.first, "on_writability_changed", bool(writable))
    if writable and link.runner is None:
        link.wake()


def _user_event(link: Link, code: int, _payload: bytes) -> None:
    event = link.extras.events.popleft() if code == PYTHON_EVENT else _EVENTS.get(code, code)
    link.fire(link.first, "on_user_event", event)


def _failure(link: Link, status: int, payload: bytes) -> None:
    raised = failures.pop(c.context_channel(link.key), None) if failures else None
    link.fire(link.first, "on_error", raised or _error(status, payload))


def _inactive(link: Link, status: int, payload: bytes) -> None:
    cause = _error(status, payload) if status else None
    link.outcome = (cause,)
    if "on_inactive" in link.callbacks:
        link.fire(link.first, "on_inactive", cause)
    if link.rare is not None or link.recipe.opening is not None:
        _announce_end(link, cause)


def _announce_end(link: Link, cause: Error | None) -> None:
    link.end(cause)
    if (opening := link.recipe.opening) is not None:
        opening._settle(cause or ClosedError("the channel closed before it was active"))


def close_cause(link: Link) -> Error | None:
    cause = ctypes.POINTER(abi.Error)()
    _close_cause(_context_channel(link.key), ctypes.byref(cause))
    return optional_error(cause)


def _removed(link: Link, _value: int, _payload: bytes) -> None:
    if link.outcome is None or link.is_opening:
        # After a failed TLS handshake or PROXY header, the channel was neither active nor inactive.
        _announce_end(link, close_cause(link))
    del links[link.key]
    if link.facade is not None:
        channels.pop(link.facade._id, None)
    if failures:
        failures.pop(c.context_channel(link.key), None)
    context = link.first
    while context is not None:
        context._removed = True
        if "on_removed" in context.handler._callbacks:
            link.call(context, None, context.handler.on_removed, context)
        context = context._next
    # This breaks the cycles, so that the handlers are freed without the collector.
    link.first = link.reader = None


def _always(name: str) -> Callable[[Link, int, bytes], None]:
    return lambda link, _value, _payload: link.fire(link.first, name)


def _if_wanted(name: str) -> Callable[[Link, int, bytes], None]:
    return lambda link, _value, _payload: link.fire(link.first, name) if name in link.callbacks else None


NOTICES: dict[int, Callable[[Link, int, bytes], None]] = {
    abi.RECORD_ADDED: _added,
    abi.RECORD_REGISTERED: _if_wanted("on_registered"),
    abi.RECORD_ACTIVE: _active,
    abi.RECORD_WRITABILITY: _writability,
    abi.RECORD_INPUT_SHUTDOWN: _always("on_input_shutdown"),
    abi.RECORD_SHUTDOWN: _always("on_shutdown"),
    abi.RECORD_USER_EVENT: _user_event,
    abi.RECORD_ERROR: _failure,
    abi.RECORD_INACTIVE: _inactive,
    abi.RECORD_UNREGISTERED: _if_wanted("on_unregistered"),
    abi.RECORD_REMOVED: _removed,
}
