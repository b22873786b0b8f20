"""The writes that a batch has gathered in Python, and their order among direct calls.

While a loop delivers a channel's frames, that channel's small writes, from whichever thread, only
join a list. They reach the library with the batch's replies, ahead of anything that other threads
have queued there. Two rules keep that invisible:

- Before a direct call, a thread hands over what its own batch has gathered: `apply_replies`.
- After one, it tells every batch to ask the library before going on: `disturb`.
"""

from __future__ import annotations

import ctypes
import marshal
import struct
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _abi as abi
from . import _functions as c
from ._library import quick

if TYPE_CHECKING:
    from ._link import Link

pack_reply = struct.Struct("<QII").pack
is_interrupted = quick(c.batch_is_interrupted)
_batch_reply, _batch_room = quick(c.batch_reply), quick(c.batch_room)

# A view only names an address. Nothing past a batch's own length is ever touched.
_Memory = ctypes.c_char * (1 << 40)

_CATCHING_UP = 2
"""An `excess` with no room, which shows afterwards whether `disturb` has come by."""


class Turn:
    """One thread's part in batches."""

    __slots__ = (
        "disturbed",
        "events",
        "events_address",
        "interrupt",
        "redirect",
        "replies",
        "replies_address",
        "reply_buffer",
        "running",
    )

    def __init__(self) -> None:
        self.events_address = self.replies_address = 0
        self.events = self.reply_buffer = memoryview(b"")
        self.replies: list[bytes] = []
        self.running: Link | None = None
        """The channel whose writes are being gathered."""
        self.disturbed = True
        """Whether any channel may have changed since the batch was packed."""
        self.interrupt: BaseException | None = None
        """What to raise once an embedded loop's turn has returned."""
        self.redirect: tuple[Link, Callable[[bytes], object]] | None = None
        """Where a channel's encoders' output goes, in place of a plain write."""

    def map(self, events: int, replies: int) -> None:
        self.events_address, self.events = events, memoryview(_Memory.from_address(events)).cast("B")
        self.replies_address, self.reply_buffer = replies, memoryview(_Memory.from_address(replies)).cast("B")
        if self not in _batching:
            _batching.append(self)
            local.membership = _Membership(self)

    def stop_gathering(self) -> None:
        if (link := self.running) is not None:
            # In this order, since `disturb` finds a link that gathers only through `running`.
            link.excess = 1
            self.running = None
            gathered, link.gathered = link.gathered, None
            if len(gathered) == 1:
                self.replies += pack_reply(link.key, abi.REPLY_WRITE, len(gathered[0])), gathered[0]
            elif gathered:
                body = marshal.dumps(gathered, 2)
                self.replies += pack_reply(link.key, abi.REPLY_WRITE_LIST, len(body)), body


class _Membership:
    """Takes a turn off the list when its thread ends."""

    def __init__(self, turn: Turn) -> None:
        self.turn, self.turns = turn, _batching

    def __del__(self) -> None:
        # In place but in one step, with None for a gap, since other threads may be iterating.
        self.turns[self.turns.index(self.turn)] = None
        while self.turns and self.turns[-1] is None:
            self.turns.pop()


class _Local(threading.local):
    membership: _Membership

    def __init__(self) -> None:
        self.turn = Turn()


_batching: list[Turn | None] = []
local = _Local()


def reply_now(key: int, operation: int, length: int = 0) -> None:
    _batch_reply(pack_reply(key, operation, length), 16)


def gather_once_caught_up(link: Link, room: int) -> bool:
    """Catch up with direct calls made since the batch was packed, and tell whether frames may follow.

    Nothing is gathered until then, as it would fall behind a later direct call that this lets in.
    """
    link.excess = _CATCHING_UP
    reply_now(link.key, abi.REPLY_SYNC)
    may_go_on = not is_interrupted(link.key)
    link.excess = -room if may_go_on and link.excess == _CATCHING_UP else 1
    return may_go_on


def gather_in_further_room(link: Link) -> None:
    """Catch up in the same way in the middle of a run, and gather again if the library has room."""
    link.excess = _CATCHING_UP
    reply_now(link.key, abi.REPLY_SYNC)
    room = _batch_room(link.key)
    link.excess = -room if room >= 0 and link.excess == _CATCHING_UP else 1


def apply_replies(turn: Turn) -> None:
    if turn.running is not None:
        turn.stop_gathering()
    if turn.replies:
        packed = b"".join(turn.replies)
        turn.replies.clear()
        _batch_reply(packed, len(packed))


def disturb() -> None:
    for turn in _batching:
        if turn is not None:
            turn.disturbed = True
            if (link := turn.running) is not None:
                link.excess = 1


def in_order(function: Callable[..., Any], *arguments: object) -> Any:
    """Make a call that has a place among writes, or that may stop a channel's frames."""
    apply_replies(local.turn)
    try:
        return function(*arguments)
    finally:
        disturb()
