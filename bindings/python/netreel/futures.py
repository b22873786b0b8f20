"""Results that come later, for threads and coroutines alike."""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import Callable, Generator, Iterable
from typing import Any, TypeVar

from .errors import ForkedError, WrongThreadError

T = TypeVar("T")

loop_threads: dict[int, int] = {}
"""The thread of each loop that has one, by the loop's handle."""


def runs_here(loops: Iterable[int]) -> bool:
    """Whether the calling thread is the one that runs any of these loops."""
    return threading.get_ident() in map(loop_threads.get, loops)


class Future(concurrent.futures.Future[T]):
    """A `concurrent.futures.Future` that can also be awaited.

    Blocking on it where it could never finish, on its own loop's thread or in a forked child,
    raises an error.
    """

    def __init__(self, loops: Iterable[int] = ()) -> None:
        super().__init__()
        self._loops = loops
        self._process = os.getpid()
        self._among: Waiters | None = None

    def __await__(self) -> Generator[Any, None, T]:
        if self.done() and not self.cancelled():
            return self.result()
        return (yield from asyncio.wrap_future(self))

    def result(self, timeout: float | None = None) -> T:
        self._check_may_block()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_may_block()
        return super().exception(timeout)

    def add_done_callback(self, fn: Callable[[concurrent.futures.Future[T]], object]) -> None:
        waiters, self._among = self._among, None
        if waiters is not None:
            waiters.keep(self)
        super().add_done_callback(fn)

    def _check_may_block(self) -> None:
        if self.done():
            return
        if self._process != os.getpid():
            raise ForkedError("the future belongs to the parent process")
        if runs_here(self._loops):
            raise WrongThreadError("a loop cannot wait for itself; await the future or use add_done_callback")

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

    def __init__(self, loops: Iterable[int]) -> None:
        super().__init__(loops)
        self._followers = followers = Waiters()
        self.add_done_callback(lambda _: followers.settle(None))

    def follower(self) -> Future[None]:
        """Return a future for the same end, which can be cancelled without harm to others."""
        follower: Future[None] = Future(self._loops)
        follower._process = self._process
        self._followers.add(follower)
        if self.done():
            self._followers.settle(None)
        return follower
