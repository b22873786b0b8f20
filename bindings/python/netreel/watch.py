"""Descriptors that a loop watches for their owner."""

import contextlib
import ctypes
from collections.abc import Callable
from typing import Any

from . import _abi as abi
from . import _functions as c
from ._callbacks import Holding, callback, held, logger, optional_error
from .errors import ClosedError
from .futures import Ending, Future


class Watch:
    """A watched descriptor. It stays the caller's, to close once `cancel` has finished."""

    def __init__(self, loop: int, fd: int, events: int, on_ready: Callable[[bool, bool], object]) -> None:
        self._on_ready = on_ready
        self._ended = Ending((loop,))
        self._handle = ctypes.c_uint64()  # Set by the library before the first callback.
        with Holding(self) as token:
            c.loop_watch(loop, fd, events, _on_watch, token, self._handle)

    def modify(self, *, readable: bool = False, writable: bool = False) -> None:
        """Change what is watched for."""
        c.watch_modify(self._handle.value, event_mask(readable, writable))

    def cancel(self) -> Future[None]:
        """End the watch. The future finishes after its last callback."""
        with contextlib.suppress(ClosedError):
            c.watch_cancel(self._handle.value)
        return self._ended.follower()


def event_mask(readable: bool, writable: bool) -> int:
    return (abi.READABLE if readable else 0) | (abi.WRITABLE if writable else 0)


@callback(abi.WatchCallback)
def _on_watch(_handle: int, events: int, error: Any, token: int) -> None:
    if (cause := optional_error(error)) is not None:
        if cause.status != abi.ERR_CANCELLED:
            logger.error("a watch has ended: %s", cause)
        held.pop(token)._ended._settle(None)
        return
    try:
        held[token]._on_ready(bool(events & abi.READABLE), bool(events & abi.WRITABLE))
    except BaseException:
        # It would be ready, and fail, again in every turn.
        held[token].cancel()
        raise
