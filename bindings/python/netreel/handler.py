"""Handlers, and the contexts through which they act."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any, ClassVar, TypeAlias, TypeVarTuple

from . import _abi as abi
from . import _functions as c
from ._link import Link
from ._writer import Writer
from .errors import Error
from .timers import Timer, repeating

if TYPE_CHECKING:
    from .channel import Channel

Arguments = TypeVarTuple("Arguments")
Done: TypeAlias = Awaitable[None] | None
"""What a callback returns, which lets it be either `def` or `async def`."""


class Idle(enum.Enum):
    """The user events of an `IdleHandler`."""

    READER = abi.EVENT_READER_IDLE
    WRITER = abi.EVENT_WRITER_IDLE
    ALL = abi.EVENT_ALL_IDLE


class TlsEvent(enum.Enum):
    """The user event of TLS that was added to an active channel."""

    HANDSHAKE = abi.EVENT_TLS_HANDSHAKE


class Handler:
    """Reacts to a channel's events. Override the callbacks that matter.

    A callback that is not overridden passes its event to the next handler. One that is consumes
    the event, unless it calls the matching `ctx.fire_*`. A channel's callbacks run one at a time
    and in order. Under asyncio, any but `on_write` may be `async def`.
    """

    __slots__ = ()
    _callbacks: ClassVar[frozenset[str]] = frozenset()
    _awaits: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        names = [name for name in vars(Handler) if name.startswith("on_")]
        cls._callbacks = frozenset(name for name in names if getattr(cls, name) is not vars(Handler)[name])
        cls._awaits = any(inspect.iscoroutinefunction(getattr(cls, name)) for name in names)
        if inspect.iscoroutinefunction(cls.on_write):
            raise TypeError(f"{cls.__name__}.on_write cannot be `async def`, since write() does not wait")

    def on_added(self, ctx: Context, /) -> Done:
        """The first call on a channel."""
        return None

    def on_registered(self, ctx: Context, /) -> Done:
        """The channel has joined its loop."""
        ctx.fire_registered()
        return None

    def on_active(self, ctx: Context, /) -> Done:
        """The channel is connected. Behind TLS, the handshake is done."""
        ctx.fire_active()
        return None

    def on_read(self, ctx: Context, message: Any, /) -> Done:
        """A frame or some input as `bytes`, or whatever the handler before this one passed on."""
        ctx.fire_read(message)
        return None

    def on_read_complete(self, ctx: Context, /) -> Done:
        """A burst of reads is over."""
        ctx.fire_read_complete()
        return None

    def on_writability_changed(self, ctx: Context, writable: bool, /) -> Done:
        """Queued output has passed the high-water mark, or fallen below the low one."""
        ctx.fire_writability_changed(writable)
        return None

    def on_input_shutdown(self, ctx: Context, /) -> Done:
        """The peer will send no more. A handler that consumes this must close the channel itself."""
        ctx.fire_input_shutdown()
        return None

    def on_shutdown(self, ctx: Context, /) -> Done:
        """The server or group is draining. A handler that consumes this must close the channel itself."""
        ctx.fire_shutdown()
        return None

    def on_user_event(self, ctx: Context, event: Any, /) -> Done:
        """An `Idle` or `TlsEvent` value, or any object from `fire_user_event`."""
        ctx.fire_user_event(event)
        return None

    def on_error(self, ctx: Context, error: BaseException, /) -> Done:
        """An error from the library, or an exception from this handler or an earlier one.

        One that nobody consumes is logged and closes the channel. A decoder's always closes it.
        """
        ctx.fire_error(error)
        return None

    def on_inactive(self, ctx: Context, cause: Error | None, /) -> Done:
        """The channel has closed. The cause is None after an orderly close."""
        ctx.fire_inactive(cause)
        return None

    def on_unregistered(self, ctx: Context, /) -> Done:
        """The channel has left its loop."""
        ctx.fire_unregistered()
        return None

    def on_removed(self, ctx: Context, /) -> Done:
        """The last call on a channel."""
        return None

    def on_write(self, ctx: Context, message: Any, /) -> None:
        """Encode what a later handler, or the channel, has written, and `ctx.write` the result.

        It runs on the writer's thread, one call at a time, and its exceptions go to the writer.
        """
        ctx.write(message)


class Context(Writer):
    """One handler's place on one channel. It may be kept, and written to from any thread."""

    __slots__ = ("_next", "_removed", "handler")

    def __init__(self, link: Link, handler: Handler) -> None:
        self._link, self._outlet, self._encoder = link, link, None
        self._next: Context | None = None
        self._removed = False
        self.handler = handler

    def __repr__(self) -> str:
        return f"<netreel.Context of {self.name}>"

    @property
    def name(self) -> str:
        """The name of the handler's class."""
        return type(self.handler).__name__

    @property
    def channel(self) -> Channel:
        """The channel that the handler is on."""
        return self._link.channel

    def call_later(
        self, delay: float, callback: Callable[[*Arguments], object], *arguments: *Arguments
    ) -> Timer:
        """Like `Loop.call_later`, but the timer ends with the handler, whose `on_error` gets its errors."""
        timer = Timer(self._ring, (callback, arguments))
        return timer._start(c.context_schedule, self._link.key, delay)

    def call_every(
        self,
        period: float,
        callback: Callable[[*Arguments], object],
        *arguments: *Arguments,
        delay: float | None = None,
        fixed_delay: bool = False,
    ) -> Timer:
        """Like `Loop.call_every`, but the timer ends with the handler, whose `on_error` gets its errors."""
        timer: Timer = Timer(lambda: timer.cancel() if self._removed else self._ring(callback, arguments), ())
        return timer._start(c.context_schedule, self._link.key, *repeating(period, delay, fixed_delay))

    def _ring(self, callback: Callable[..., object], arguments: tuple[object, ...]) -> None:
        if not self._removed:
            self._link.call(self, self, callback, *arguments)

    def fire_read(self, message: Any) -> None:
        """Pass any object to the next handler's `on_read`."""
        # This is `Link.read` without the call, which every frame would pay once per handler.
        if (context := self._next) is None:
            self._link.read(None, message)
            return
        try:
            if (result := context.handler.on_read(context, message)) is not None:
                self._link.await_later(context, result, context)
        except BaseException as error:
            self._link.fail(context, error)

    def fire_registered(self) -> None:
        """Pass on `on_registered`."""
        self._link.fire(self._next, "on_registered")

    def fire_active(self) -> None:
        """Pass on `on_active`."""
        self._link.fire(self._next, "on_active")

    def fire_read_complete(self) -> None:
        """Pass on `on_read_complete`."""
        self._link.fire(self._next, "on_read_complete")

    def fire_writability_changed(self, writable: bool) -> None:
        """Pass on `on_writability_changed`."""
        self._link.fire(self._next, "on_writability_changed", writable)

    def fire_input_shutdown(self) -> None:
        """Pass on `on_input_shutdown`. Past the last handler, it closes the channel."""
        self._link.fire(self._next, "on_input_shutdown")

    def fire_shutdown(self) -> None:
        """Pass on `on_shutdown`. Past the last handler, it closes the channel."""
        self._link.fire(self._next, "on_shutdown")

    def fire_user_event(self, event: Any) -> None:
        """Pass any object to the next handler's `on_user_event`."""
        self._link.fire(self._next, "on_user_event", event)

    def fire_error(self, error: BaseException) -> None:
        """Pass on `on_error`. Past the last handler, it is logged and closes the channel."""
        if not isinstance(error, BaseException):
            raise TypeError(f"an exception is required, not {type(error).__name__!r}")
        self._link.fire(self._next, "on_error", error)

    def fire_inactive(self, cause: Error | None) -> None:
        """Pass on `on_inactive`."""
        self._link.fire(self._next, "on_inactive", cause)

    def fire_unregistered(self) -> None:
        """Pass on `on_unregistered`."""
        self._link.fire(self._next, "on_unregistered")
