"""Groups of event loops, each on a Python thread."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, Self

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._callbacks import Holding, callback, held
from ._deadline import Deadline
from ._logging import forward_logs
from ._stalls import holds_up
from ._turn import in_order
from .errors import ClosedError, TimedOutError
from .futures import Ending, Future, loop_threads, runs_here
from .loop import DEFAULT_MAX_PENDING_TASKS, Loop
from .metrics import Metrics, read_metrics

_CHOOSERS = {"round_robin": abi.CHOOSER_ROUND_ROBIN, "least_connections": abi.CHOOSER_LEAST_CONNECTIONS}

running: set["Group"] = set()
"""The groups that have not finished shutting down. Dropping a reference does not stop one."""


class Group:
    """Event loops, and a chooser that shares channels among them.

    A loop's thread starts when the loop is first used. Leaving a `with` or `async with` block shuts
    the group down and waits for that.

    Args:
        threads: The number of loops. Python handlers share the GIL, so more than one helps only
            with the library's own work, such as TLS. None is `NETREEL_THREADS`, else twice the CPUs.
        name: Threads are called NAME-0, NAME-1 and so on.
        chooser: A strategy, or a function from the number of loops to the index of one.
        initializer: Runs first on each loop's thread, which is the place to pin it.
        embedded: Makes one loop with no thread, for the caller to drive with `Loop.run_once`.
        io_ratio: The percentage of a busy loop's time that goes to I/O rather than tasks. Default 50.
        max_pending_tasks: How many tasks may wait on each loop. Default 4,194,304.
        rebuild_threshold: After so many premature selects a loop rebuilds its selector. Default 512.
        busy_poll: Seconds for which an idle loop polls before it sleeps.
        slow_callback: A turn's callbacks that take more seconds than this are logged. Default 0.5.
        buffer_budget_bytes: The buffer space that all channels together may hold. Default 1 GiB.
    """

    def __init__(
        self,
        threads: int | None = 1,
        *,
        name: str = "netreel",
        chooser: Literal["round_robin", "least_connections"] | Callable[[int], int] = "round_robin",
        initializer: Callable[[Loop], object] | None = None,
        embedded: bool = False,
        io_ratio: int | None = None,
        max_pending_tasks: float = DEFAULT_MAX_PENDING_TASKS,
        rebuild_threshold: float | None = None,
        busy_poll: float | None = None,
        slow_callback: float | None = None,
        buffer_budget_bytes: float | None = None,
    ) -> None:
        if not callable(chooser) and chooser not in _CHOOSERS:
            raise ValueError(f"chooser must be a function or one of {list(_CHOOSERS)}, not {chooser!r}")
        self._chooser, self._initializer, self._embedded = chooser, initializer, embedded
        self._threads: list[threading.Thread] = []
        self._deadline = Deadline()
        self._last_metrics: Metrics | None = None
        self._loop_ids: list[int] = []
        self._terminated = Ending(self._loop_ids, self._is_held_up)
        forward_logs()
        with Holding(self) as token:
            options = arguments.options(
                abi.GroupOptions,
                name=arguments.text(name, "name"),
                threads=arguments.limit(threads, "threads"),
                chooser=None if callable(chooser) else _CHOOSERS[chooser],
                choose=_choose if callable(chooser) else None,
                io_ratio=arguments.limit(io_ratio, "io_ratio"),
                embedded=embedded,
                max_pending_tasks=arguments.limit(max_pending_tasks, "max_pending_tasks"),
                rebuild_threshold=arguments.limit(rebuild_threshold, "rebuild_threshold"),
                busy_poll_ns=arguments.duration(busy_poll or None, "busy_poll"),
                slow_callback_ns=arguments.duration(slow_callback, "slow_callback"),
                buffer_budget_bytes=arguments.limit(buffer_budget_bytes, "buffer_budget_bytes"),
                thread_factory=None if embedded else _start_thread,
                on_terminated=_on_terminated,
                user=token,
            )
            self._id = arguments.output(c.group_new, options)
        size = arguments.output(c.group_size, self._id, ctype=ctypes.c_uint32)
        self._loop_ids += (arguments.output(c.group_loop, self._id, index) for index in range(size))
        self.loops: Sequence[Loop] = tuple(Loop(each, max_pending_tasks) for each in self._loop_ids)
        if embedded:
            loop_threads[self._loop_ids[0]] = threading.get_ident()
        running.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        ended = self.shutdown()
        if not self._is_held_up(blocking=False):
            await ended

    def __iter__(self) -> Iterator[Loop]:
        return iter(self.loops)

    def next(self) -> Loop:
        """Return the loop that the chooser picks."""
        return self.loops[self._loop_ids.index(arguments.output(c.group_next, self._id))]

    def metrics(self) -> Metrics:
        """Return the totals of the group's loops, after shutdown too."""
        try:
            return read_metrics(c.group_metrics, self._id, [loop._queue for loop in self.loops])
        except ClosedError:
            if self._last_metrics is None:
                raise
            return self._last_metrics

    def shutdown(self, timeout: float | None = None, *, quiet_period: float = 0) -> Future[None]:
        """Start to drain: stop accepting, let work in flight finish, close channels, stop the loops.

        Channels that are still busy after `timeout` seconds are aborted: by default 15, and at once
        with 0. A later call that gives a timeout brings the deadline and the quiet period forward, if
        its own are sooner, and never puts them back. One that gives none changes nothing.
        """
        options = arguments.options(
            abi.ShutdownOptions,
            timeout_ns=arguments.duration(timeout, "timeout"),
            quiet_period_ns=arguments.nanoseconds(quiet_period, "quiet_period"),
        )
        self._deadline.propose(timeout)
        with contextlib.suppress(ClosedError):
            in_order(c.group_shutdown, self._id, options)
        return self._terminated.follower()

    def close(self, timeout: float | None = None) -> None:
        """Shut down and, unless that would hold up the group's own callbacks, wait until its threads end.

        `timeout` is as in `shutdown`: without one, a shutdown that has begun keeps its deadline.
        Raises `TimedOutError` if a handler is still running at the deadline.
        """
        self.shutdown(timeout)
        if any(loop.is_current for loop in self.loops) or self._is_held_up(blocking=True):
            return
        end = time.monotonic() + self._deadline.patience()
        if self._embedded and runs_here(self._loop_ids):
            while not self._terminated.done() and (left := end - time.monotonic()) > 0:
                self.loops[0].run_once(left)
        try:
            super(Future, self._terminated).result(max(end - time.monotonic(), 0))
        except TimeoutError:
            raise TimedOutError("a handler or task was still running at the shutdown's deadline") from None
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _is_held_up(self, blocking: bool) -> bool:
        return holds_up(lambda link: link.loop._id in self._loop_ids, blocking)

    def _run(self, handle: int) -> None:
        loop_threads[handle] = threading.get_ident()
        try:
            if self._initializer is not None:
                self._initializer(self.loops[self._loop_ids.index(handle)])
        finally:
            c.loop_run(handle)


def handle_of(group: Group | None) -> int | None:
    if group is not None and not isinstance(group, Group):
        raise TypeError(f"a Group is required, not {type(group).__name__!r}")
    return group._id if group is not None else None


_default: list[Group] = []
_default_lock = threading.RLock()


def default_group() -> Group:
    """Return the group of one loop that serves whoever names no other. It stops at exit."""
    with _default_lock:
        if not _default or _default[0]._deadline.is_set:
            _default[:] = [Group()]
        return _default[0]


def forget_groups() -> None:
    """In a forked child, the groups are the parent's."""
    global _default_lock
    _default_lock = threading.RLock()
    _default.clear()
    running.clear()
    loop_threads.clear()


@callback(abi.GroupOptionsChoose, failure=0)
def _choose(count: int, token: int) -> int:
    return arguments.integer(held[token]._chooser(count) % count, "the chooser's result")


@callback(abi.GroupOptionsThreadFactory, failure=abi.ERR_LIMIT)
def _start_thread(handle: int, name: bytes, token: int) -> int:
    from ._process import drain_at_end_of_child  # It is built on this module.

    drain_at_end_of_child()
    group = held[token]
    thread = threading.Thread(target=group._run, args=(handle,), name=name.decode(), daemon=True)
    thread.start()
    group._threads.append(thread)
    return abi.OK


@callback(abi.Release)
def _on_terminated(token: int) -> None:
    group = held.pop(token)
    try:
        group._last_metrics = group.metrics()
        c.group_free(group._id)
    finally:
        for handle in group._loop_ids:
            loop_threads.pop(handle, None)
        group._terminated._settle(None)
        running.discard(group)
