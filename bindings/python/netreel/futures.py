"""Results that come later, for threads and coroutines alike."""

import asyncio
import concurrent.futures
import contextlib
import math
import os
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from . import _functions as c
from ._library import quick
from .errors import ForkedError, WrongThreadError

T = TypeVar("T")
Stalls = Callable[[bool], bool]
"""Whether the caller would keep a future from finishing by blocking on it (True) or awaiting it (False)."""

_RECHECK_SECONDS = 0.05

current_loop = quick(c.loop_current)

loop_threads: dict[int, int] = {}
"""The thread of each loop that has one, by the loop's handle."""


def runs_here(loops: Iterable[int]) -> bool:
    """Whether the calling thread is the one that runs any of these loops."""
    # An embedded loop's thread is known only after its first turn.
    return threading.get_ident() in map(loop_threads.get, loops) or current_loop() in loops


def running_asyncio_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


class Future(concurrent.futures.Future[T]):
    """A `concurrent.futures.Future` that can also be awaited.

    Waiting for it where it could never finish raises an error: on its own loop's thread, in a
    handler that must return first, or in a forked child.
    """

    def __init__(self, loops: Iterable[int] = (), stalls: Stalls | None = None) -> None:
        super().__init__()
        self._loops, self._stalls = loops, stalls
        self._process = os.getpid()
        self._among: Waiters | None = None

    def __await__(self) -> Generator[Any, None, T]:
        if self.done() and not self.cancelled():
            return self.result()
        self._check_handlers(blocking=False)
        return (yield from asyncio.wrap_future(self))

    def result(self, timeout: float | None = None) -> T:
        return super().result(self._prepare_to_block(timeout))

    def exception(self, timeout: float | None = None) -> BaseException | None:
        return super().exception(self._prepare_to_block(timeout))

    def add_done_callback(self, fn: Callable[[concurrent.futures.Future[T]], object]) -> None:
        waiters, self._among = self._among, None
        if waiters is not None:
            waiters.keep(self)
        super().add_done_callback(fn)

    def _prepare_to_block(self, timeout: float | None) -> float | None:
        """Raise if the wait could never end, and return how long may still be waited."""
        if self.done():
            return timeout
        if self._process != os.getpid():
            raise ForkedError("the future belongs to the parent process")
        if runs_here(self._loops):
            raise WrongThreadError("a loop cannot wait for itself; await the future or use add_done_callback")
        self._check_handlers(blocking=True)
        if self._stalls is None or running_asyncio_loop() is None:
            return timeout
        # A channel with `async def` handlers, which need this thread, may start during the wait.
        end = time.monotonic() + (math.inf if timeout is None else timeout)
        while not self.done() and (left := end - time.monotonic()) > 0:
            concurrent.futures.wait([self], min(left, _RECHECK_SECONDS))
            self._check_handlers(blocking=True)
        return 0

    def _check_handlers(self, blocking: bool) -> None:
        if self._stalls is not None and self._stalls(blocking) and not self.done():
            raise WrongThreadError(
                "the future needs a handler that this wait would hold up; "
                "use add_done_callback, or await it in a task of its own"
            )

    def _settle(self, error: BaseException | None, value: Any = None) -> bool:
        """Finish the future. Returns False if it was cancelled or finished before."""
        with contextlib.suppress(concurrent.futures.InvalidStateError):
            if error is None:
                self.set_result(value)
            else:
                self.set_exception(error)
            return True
        return False

    def _wait_unless_on_loop(self) -> None:
        if not runs_here(self._loops):
            self.result()


class Waiters(dict[weakref.ref[Future[Any]], Future[Any] | None]):
    """Futures for one event, which any thread may add to or settle.

    Only one that has a callback is kept alive, and only until it is done, so asking again and again
    costs nothing that lasts.
    """

    __slots__ = ()

    def add(self, future: Future[Any]) -> None:
        future._among = self
        self[weakref.ref(future, self._forget)] = None

    def keep(self, future: Future[Any]) -> None:
        key = weakref.ref(future)
        self[key] = future
        future.add_done_callback(lambda _: self._forget(key))

    def settle(self, error: BaseException | None, value: object = None) -> None:
        """Finish those that are there now."""
        for key in self.copy():
            future = key()
            self._forget(key)
            if future is not None:
                future._settle(error, value)

    def _forget(self, key: weakref.ref[Future[Any]]) -> None:
        self.pop(key, None)


class Ending(Future[None]):
    """The end of a server, group or watch."""

    def __init__(self, loops: Iterable[int], stalls: Stalls | None = None) -> None:
        super().__init__(loops, stalls)
        self._followers = followers = Waiters()
        self.add_done_callback(lambda _: followers.settle(None))

    def follower(self) -> Future[None]:
        """Return a future for the same end, which can be cancelled without harm to others."""
        follower: Future[None] = Future(self._loops, self._stalls)
        follower._process = self._process
        self._followers.add(follower)
        if self.done():
            self._followers.settle(None)
        return follower
