"""Signals, for loops that run on the caller's thread. An exception cannot pass through the library.

A signal that comes while the library is running is handled on entry to the next callback, outside
any `try`. ctypes would print the handler's exception, drop it, and return junk to the library.
"""

import signal
import threading
from _signal import getsignal  # type: ignore[import-not-found]  # Without `signal`'s slow enums.
from collections.abc import Callable
from signal import SIGHUP, SIGINT, SIGTERM
from typing import Any

from ._turn import apply_replies, local
from .futures import current_loop

_STOP_SIGNALS = (SIGINT, SIGTERM, SIGHUP)

_harmless: tuple[object, ...] = ()
"""The last handlers of those signals that were found to need no shield."""


class _Shield:
    """Stands in for signal handlers during a turn, and keeps what they raise until its end."""

    def __init__(self) -> None:
        self.handlers: dict[int, Callable[..., object]] = {}
        self.raised: BaseException | None = None
        self.is_up = True

    def __call__(self, number: int, frame: object) -> None:
        try:
            self.handlers[number](number, frame)
        except BaseException as error:
            if self.raised is not None or not self.is_up:
                raise  # A second one gets a stuck handler out.
            self.raised = error

    def cover(self, handlers: tuple[Any, ...]) -> None:
        global _harmless
        exposed = {
            number: each for number, each in zip(_STOP_SIGNALS, handlers, strict=True) if _may_raise(each)
        }
        if not exposed:
            _harmless = handlers
        elif threading.current_thread() is threading.main_thread():
            for number, handler in exposed.items():
                # A turn inside another's handler is covered already.
                if not (isinstance(handler, _Shield) and handler.is_up):
                    self.handlers[number] = handler
                    signal.signal(number, self)

    def lower(self) -> None:
        self.is_up = False
        for number, handler in self.handlers.items():
            if getsignal(number) is self:
                signal.signal(number, handler)
        if self.raised is not None:
            raise self.raised


def _may_raise(handler: object) -> bool:
    """An event loop's own handlers only wake it, and it looks for them by identity."""
    function = getattr(handler, "func", handler)
    owner = getattr(function, "__module__", None) or ""
    return callable(handler) and owner.partition(".")[0] not in ("asyncio", "uvloop")


def run_turns(function: Callable[..., Any], *arguments: object) -> None:
    """Make a call that runs handlers, and then raise any KeyboardInterrupt or SystemExit."""
    turn = local.turn
    turn.interrupt, buffer = None, turn.replies_address
    handlers = getsignal(SIGINT), getsignal(SIGTERM), getsignal(SIGHUP)
    shield = None if handlers == _harmless else _Shield()
    try:
        if shield is not None:
            shield.cover(handlers)
        apply_replies(turn)
        function(*arguments)
    finally:
        if turn.replies_address != buffer:
            turn.disturbed = True  # Another loop's batch may be under way around this call.
            if current_loop():
                # One is. The next call in it must come here too, as its batch will clear the mark.
                turn.replies_address = 0
        if shield is not None:
            shield.lower()
    if turn.interrupt is not None:
        interrupt, turn.interrupt = turn.interrupt, None
        raise interrupt
