"""A channel's Python side: its chain of handlers, and the end of that chain."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _functions as c
from ._callbacks import logger
from ._library import last_error, quick
from ._turn import Turn, apply_replies, disturb, gather_in_further_room, in_order, local
from .errors import ClosedError, Error, to_struct
from .futures import Waiters

if TYPE_CHECKING:
    from ._prepending import Prepending
    from ._recipe import Recipe
    from ._runners import Runner
    from .channel import Channel
    from .handler import Context
    from .loop import Loop

links: dict[int, Link] = {}
"""By the handle of the batch handler's context, for as long as the library has the channel."""

channels: dict[int, Channel] = {}
"""Those that the user has asked for, by the channel's handle, for just as long."""

_write = quick(c.write)
_union = functools.cache(frozenset[str].union)
"""Cached, so that channels with the same handlers share one set."""
_creating = threading.RLock()
# The close that these lead to waits for the run to end, so they need no place among the writes.
_PASSED_TO_THE_LIBRARY = {
    "on_input_shutdown": quick(c.fire_input_shutdown),
    "on_shutdown": quick(c.fire_shutdown),
}


class Outlet:
    """Where `write` gathers. One that is not a link never has room, which forces the slow path."""

    __slots__ = ("excess", "gathered")

    def __init__(self) -> None:
        self.excess = 1
        """Minus the bytes that may still be gathered, or positive if none may."""
        self.gathered: Any = None

    def write(self, data: bytes) -> None:
        """Take what has passed any encoders, and found no room."""
        raise NotImplementedError


class DirectOutlet(Outlet):
    """Gathers nothing."""

    __slots__ = ("link",)

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def write(self, data: bytes) -> None:
        self.link.write(data)


class PrependedOutlet(DirectOutlet):
    """Counts headers against the room, and leaves a length that may be refused to a direct write."""

    __slots__ = ("header_bytes", "longest", "shortest")

    def __init__(self, link: Link, prepending: Prepending) -> None:
        super().__init__(link)
        self.shortest, longest, self.header_bytes = prepending
        # The interpreter compares small integers faster.
        self.longest = min(longest - self.header_bytes, (1 << 30) - 1)

    def write(self, data: bytes) -> None:
        to, size = self.link, len(data)
        # One line, as in `Writer.write`.
        # fmt: off
        if self.shortest <= size <= self.longest:  # noqa: SIM102
            if (over := size + self.header_bytes + to.excess) <= 0: to.excess = over; to.gathered.append(data); return  # noqa: E501, E701, E702
        # fmt: on
        to.write(data)


class Extras:
    """What most channels never need."""

    __slots__ = ("closing", "draining", "events", "is_told_to_close", "lock")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        """Held while encoders run or the chain changes."""
        self.events: deque[object] = deque()
        self.draining, self.closing = Waiters(), Waiters()
        self.is_told_to_close = False
        """The library's state shows a close from another thread only once the loop has seen it."""


class Link(Outlet):
    """One per channel."""

    __slots__ = (
        "callbacks",
        "completes",
        "facade",
        "first",
        "key",
        "loop",
        "outcome",
        "prepending",
        "rare",
        "reader",
        "recipe",
        "runner",
    )

    def __init__(self, key: int, recipe: Recipe, loop: Loop) -> None:
        self.excess, self.gathered = 1, None
        self.key, self.recipe, self.loop = key, recipe, loop
        self.prepending = recipe.prepending
        self.first: Context | None = None
        self.reader: Context | None = None
        """The handler that a batch may call directly with each frame, if there is one."""
        self.callbacks: frozenset[str] = frozenset()
        """Those that any of the handlers has."""
        self.completes = False
        """Whether `on_read_complete` is among them."""
        self.runner: Runner | None = None
        """What runs the handlers, if they do not run inside the batch."""
        self.outcome: tuple[Error | None] | None = None
        """The cause, once the channel has closed."""
        self.facade: Channel | None = None
        self.rare: Extras | None = None

    @property
    def extras(self) -> Extras:
        if self.rare is None:
            with _creating:
                self.rare = self.rare or Extras()
        return self.rare

    @property
    def channel(self) -> Channel:
        if self.facade is None:
            from .channel import Channel  # It is built on this module.

            with _creating:
                if self.facade is None:
                    self.facade = channel = Channel(self)
                    channels[channel._id] = channel
                    if self.key not in links:
                        channels.pop(channel._id, None)
                    self.connect_chain(list(self.contexts()))
        return self.facade

    @property
    def is_opening(self) -> bool:
        """Whether a future still waits for the channel to become active."""
        return (opening := self.recipe.opening) is not None and not opening.done()

    def contexts(self) -> Iterator[Context]:
        context = self.first
        while context is not None:
            yield context
            context = context._next

    def connect_chain(self, chain: list[Context]) -> None:
        """Make these the handlers, from head to tail."""
        following = None
        for context in reversed(chain):
            context._next, following = following, context
        self.first = following
        if (reader := following if self.runner is None else None) is not self.reader:
            # In one step, so that a link with room still has the reader that its run began with.
            self.reader, self.excess = reader, 1
        encoder, wanted = None, None
        for context in chain:
            context._route(encoder)
            callbacks = context.handler._callbacks
            encoder = context if "on_write" in callbacks else encoder
            wanted = callbacks if wanted is None else _union(wanted, callbacks)
        self.callbacks = wanted or frozenset()
        self.completes = "on_read_complete" in self.callbacks
        if self.facade is not None:
            self.facade._route(encoder)

    def write(self, data: bytes) -> None:
        """Write directly, having passed any encoders."""
        turn = local.turn
        if turn.running or turn.replies:
            if turn.running is self and self.excess <= 0 and self.reader is not None and not turn.redirect:
                self._write_past_room(turn, data)
                return
            apply_replies(turn)
        if turn.redirect and turn.redirect[0] is self:
            turn.redirect[1](data)
        elif _write(self.key, data, len(data)):
            raise self.own(last_error())
        disturb()

    def _write_past_room(self, turn: Turn, data: bytes) -> None:
        """The socket has usually taken it all, and then the rest of an inline run can be gathered too."""
        reader, gathered, is_undisturbed = self.reader, self.gathered, self.excess <= 0
        turn.stop_gathering()
        self.write(data)
        if not is_undisturbed:
            return
        # The same list, since the batch holds it.
        gathered.clear()
        self.gathered, turn.running = gathered, self
        gather_in_further_room(self)
        if self.reader is not reader:
            self.excess = 1

    def own(self, error: Error) -> Error:
        """Mark a failed write as this channel's."""
        vars(error)["_link_key"] = self.key
        return error

    def read(self, context: Context | None, message: object) -> None:
        if context is None:
            self.recipe.unconsumed(message)
            return
        try:
            if (result := context.handler.on_read(context, message)) is not None:
                self.await_later(context, result, context)
        except BaseException as error:
            self.fail(context, error)

    def fire(self, context: Context | None, name: str, *arguments: object) -> None:
        """Call the first handler, from `context` on, that has the callback."""
        while context is not None and name not in context.handler._callbacks:
            context = context._next
        if context is not None:
            blamed = context._next if name == "on_error" else context
            self.call(context, blamed, getattr(context.handler, name), context, *arguments)
        elif name in _PASSED_TO_THE_LIBRARY:
            _PASSED_TO_THE_LIBRARY[name](self.key)
        elif name == "on_error":
            self.unhandled(*arguments)

    def call(
        self, context: Context, blamed: Context | None, function: Callable[..., object], *arguments: object
    ) -> None:
        """Run a handler's code. An exception goes to the chain, starting at `blamed`."""
        try:
            if (result := function(*arguments)) is not None:
                self.await_later(context, result, blamed)
        except BaseException as error:
            self.fail(blamed, error)

    def await_later(self, context: Context, result: Any, blamed: Context | None) -> None:
        if hasattr(result, "cr_frame") and not (self.runner and self.runner.await_later(result, blamed)):
            result.close()
            raise TypeError(f"{context.name} returned a coroutine, but has no `async def` callback")

    def fail(self, context: Context | None, error: BaseException) -> None:
        if isinstance(error, KeyboardInterrupt | SystemExit):
            local.turn.interrupt = error
        self.fire(context, "on_error", error)
        if self.is_opening and not self.channel.is_open:
            self.fail_opening(error)

    def fail_opening(self, error: BaseException) -> None:
        if self.recipe.opening is not None:
            self.recipe.opening._settle(error)

    def unhandled(self, error: Any) -> None:
        if vars(error).get("_link_key") == self.key and isinstance(error, ClosedError):
            # A reply came too late. The channel is closing already, and its cause says why.
            return
        self.recipe.unhandled(error)
        if error.__traceback__ is not None:
            logger.error("unhandled exception in a handler", exc_info=error)
        self.tell_library(c.fire_error, to_struct(error))
        if error.__traceback__ is not None:
            self.fail_opening(error)

    def tell_library(self, function: Callable[..., object], *arguments: object) -> None:
        with contextlib.suppress(ClosedError):
            in_order(function, self.key, *arguments)

    def wake(self) -> None:
        """Finish the futures that wait for room, or for the end."""
        if (extras := self.rare) is None:
            return
        if extras.draining:
            error = self.outcome and (self.outcome[0] or ClosedError("the channel has closed"))
            extras.draining.settle(self.own(error) if error else None)
        if self.outcome is not None:
            extras.closing.settle(None, self.outcome[0])

    def end(self, cause: Error | None) -> None:
        self.outcome = (cause,)
        self.wake()
