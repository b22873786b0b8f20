"""A channel with no socket and a virtual clock, for testing handlers."""

import contextlib
import ctypes
import threading
import weakref
from collections.abc import Callable
from typing import Any, Self

from . import _arguments as arguments
from . import _functions as c
from ._interrupts import run_turns
from ._logging import forward_logs
from ._recipe import Recipe
from ._stages import Stage
from .errors import Error, ForkedError
from .futures import Future, current_loop, loop_threads
from .options import ChannelOptions, native_options


class _Recorder(Recipe):
    def __init__(self, stages: tuple[Stage, ...]) -> None:
        self.messages: list[Any] = []
        self.errors: list[BaseException] = []
        super().__init__(stages)

    def check_can_run(self, kind: type) -> None:
        if getattr(kind, "_awaits", False):
            raise TypeError(f"{kind.__name__} has `async def` callbacks; test it over a socket pair")

    def unconsumed(self, message: object) -> None:
        self.messages.append(message)

    def unhandled(self, error: BaseException) -> None:
        self.errors.append(error)


class _Abandoned(threading.local):
    """The handles of this thread's channels that were dropped unclosed. No other thread may free them."""

    def __init__(self) -> None:
        self.handles: list[int] = []


_abandoned = _Abandoned()


def _free_abandoned() -> None:
    # The collector may have interrupted a batch, in the middle of which no other can run.
    while _abandoned.handles and not current_loop():
        with contextlib.suppress(ForkedError):
            run_turns(c.embedded_free, _abandoned.handles.pop())


def _abandon(handle: int, loop: int, owners_handles: list[int]) -> None:
    loop_threads.pop(loop, None)
    owners_handles.append(handle)
    _free_abandoned()


class EmbeddedChannel:
    """Runs a pipeline on the calling thread, with the test playing the peer.

    Each method runs everything that is due, and then raises any error that no handler consumed.
    One that is dropped unclosed is closed then, or else when its thread makes the next.
    """

    def __init__(self, *stages: Stage, options: ChannelOptions | None = None) -> None:
        forward_logs()
        _free_abandoned()
        self._recipe = recipe = _Recorder(stages)
        recipe.opening = Future()
        with recipe.pipeline() as pipeline:
            handle = ctypes.c_uint64()
            run_turns(c.embedded_new, pipeline, native_options(options), None, handle)
        self._id, self._freed = handle.value, False
        self._output = bytearray()
        try:
            self.channel = recipe.opening.result(0)
            """The channel under test."""
            self.advance(0)
        except BaseException:
            c.embedded_free(self._id)
            raise
        loop = self.channel.loop._id
        loop_threads[loop] = threading.get_ident()
        self._finalizer = weakref.finalize(self, _abandon, self._id, loop, _abandoned.handles)
        self._finalizer.atexit = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def cause(self) -> Error | None:
        """Why the channel closed, or None if it is open or the close was orderly."""
        outcome = self.channel._link.outcome
        return outcome[0] if outcome else None

    def feed(self, data: arguments.Bytes) -> None:
        """Have the peer send `data`, as one read if it is at most 128 KiB."""
        data = arguments.as_bytes(data)
        self._run(c.embedded_feed, data, len(data))

    def end_input(self) -> None:
        """Have the peer end its input."""
        self._run(c.embedded_end_input)

    def set_blocked(self, blocked: bool) -> None:
        """Have the peer stop taking output, or take it again."""
        self._run(c.embedded_set_blocked, blocked)

    def advance(self, seconds: float) -> None:
        """Move the clock on, and fire each timer at its time."""
        self._run(c.embedded_advance, arguments.nanoseconds(seconds, "seconds"))

    def read_output(self) -> bytes:
        """Take all that the channel has sent."""
        if not self._freed:
            self._collect_output()
        self._raise_unhandled()
        output, self._output = self._output, bytearray()
        return bytes(output)

    def read_inbound(self) -> list[Any]:
        """Take the messages that have passed the last handler."""
        if not self._freed:
            self.advance(0)
        messages, self._recipe.messages = self._recipe.messages, []
        return messages

    def close(self) -> None:
        """Close the channel and run its last callbacks. What it has sent or passed on can still be read."""
        if not self._freed:
            # A call from the wrong thread fails here, before it has closed anything.
            run_turns(c.embedded_advance, self._id, 0)
            self.channel.close()
            self._collect_output()
            self._freed = True
            self._finalizer.detach()
            loop_threads.pop(self.channel.loop._id, None)
            self._run(c.embedded_free)

    def _collect_output(self) -> None:
        buffer, length = ctypes.create_string_buffer(1 << 16), ctypes.c_size_t(1)
        while length:
            run_turns(c.embedded_read_output, self._id, buffer, len(buffer), length)
            self._output += memoryview(buffer)[: length.value]

    def _run(self, function: Callable[..., object], *rest: object) -> None:
        run_turns(function, self._id, *rest)
        self._raise_unhandled()

    def _raise_unhandled(self) -> None:
        if self._recipe.errors:
            raise self._recipe.errors.pop(0)
