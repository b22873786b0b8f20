"""`async def` handlers.

Each channel has an asyncio task, so that context variables, timeouts and cancellation work as they
should. Waking it costs several times what a typical callback does. So on the asyncio thread a run
starts inside its batch, in the task's name, and the task takes over only if something suspends.
"""

import asyncio
import contextvars
import types
from asyncio.tasks import _enter_task, _leave_task  # Documented in "Extending asyncio".
from collections import deque
from collections.abc import Coroutine, Generator
from threading import get_ident
from typing import Any

from . import _abi as abi
from ._link import Link, links
from ._records import Record
from ._runners import Awaited, Runner
from ._stalls import serving
from ._turn import Turn, gather_once_caught_up, pack_reply
from .handler import Context


class TaskRunner(Runner):
    __slots__ = (
        "cancelled",
        "due",
        "loop",
        "suspended",
        "task",
        "thread",
        "turn",
        "variables",
        "waiter",
    )
    awaited: Awaited

    def __init__(self, link: Link, loop: asyncio.AbstractEventLoop, thread: int) -> None:
        super().__init__(link)
        self.loop, self.thread = loop, thread
        self.awaited = deque()
        self.variables = contextvars.copy_context()
        self.task: asyncio.Task[None] | None = None
        self.cancelled = False
        self.waiter: asyncio.Future[None] | None = None
        """What the task waits on while it has nothing to do."""
        self.due: list[Record] = []
        self.turn: Turn | None = None
        """Set while a run is going on inside its batch."""
        self.suspended: tuple[Coroutine[Any, Any, None], Any] | None = None
        """A run that began inside its batch, and the future that it stopped at."""

    def start(self, turn: Turn) -> None:
        records, self.records = self.records, []
        task, waiter, loop = self.task, self.waiter, self.loop
        if task and waiter and get_ident() == self.thread and not waiter.done() and loop.is_running():
            try:
                _enter_task(loop, task)
            except RuntimeError:
                pass  # Another task is running this turn.
            else:
                try:
                    return self.start_in_batch(turn, records)
                finally:
                    _leave_task(loop, task)
        self.defer(turn)
        self.due = records
        try:
            self.wake()
        except RuntimeError as closed:
            self.due = []
            self.give_up(records, closed)

    def start_in_batch(self, turn: Turn, records: list[Record]) -> None:
        link, (kind, room, _) = self.link, records[-1]
        if kind == abi.RECORD_FRAMES:
            link.gathered, turn.running = [], link
            link.excess = 1 if turn.disturbed else -room
            if link.excess > 0:
                gather_once_caught_up(link, room)
        self.turn, run = turn, self.run(records)
        try:
            future = self.variables.run(run.send, None)
        except StopIteration:
            if kind == abi.RECORD_REMOVED:
                self.wake()
            return
        except (KeyboardInterrupt, SystemExit) as interrupt:
            turn.interrupt = interrupt
            link.channel.abort()
            return
        finally:
            self.turn = None
        if asyncio.isfuture(future):
            future._asyncio_future_blocking = False  # As a task would, so that others can await it.
        self.suspended = run, future
        turn.stop_gathering()
        self.defer(turn)
        self.wake()

    def take(self, frames: int) -> None:
        if (turn := self.turn) is None:
            super().take(frames)
        else:
            turn.stop_gathering()
            turn.replies.append(pack_reply(self.link.key, abi.REPLY_TAKE, frames))

    def runs_on(self, host: asyncio.AbstractEventLoop) -> bool:
        return host is self.loop

    def await_later(self, coroutine: Coroutine[Any, Any, object], blamed: Context | None) -> bool:
        if self.loop.is_closed():
            coroutine.close()
            return True
        self.awaited.append((coroutine, blamed))
        if self.turn is None or get_ident() != self.thread:
            self.wake()
        return True

    def wake(self) -> None:
        """Raises RuntimeError if the asyncio loop is closed."""
        if get_ident() != self.thread or self.loop.is_closed():
            self.loop.call_soon_threadsafe(self.wake)
        elif self.task is None:
            self.task = self.loop.create_task(self.serve(), name="netreel channel", context=self.variables)
            self.task.add_done_callback(self.ended)
        elif self.waiter is not None and not self.waiter.done():
            self.waiter.set_result(None)

    async def serve(self) -> None:
        serving.set((self.link, asyncio.current_task()))
        while True:
            if self.suspended is not None:
                suspended, self.suspended = self.suspended, None
                await _resume(*suspended)
            elif self.cancelled:
                return
            elif self.awaited:
                await self.finish_awaited()
            elif self.due:
                records, self.due = self.due, []
                await self.run(records)
            elif self.link.key in links:
                await self.rest()
            else:
                return

    async def rest(self) -> None:
        self.waiter = self.loop.create_future()
        try:
            await self.waiter
        except asyncio.CancelledError as cancellation:
            if self.suspended is None or self.task is None:
                raise
            # It was meant for what the run is waiting on.
            self.task.uncancel()
            self.task.cancel(*cancellation.args)
        finally:
            self.waiter = None

    def ended(self, _task: object) -> None:
        """A task that was cancelled is made again when there is work."""
        self.task, self.cancelled = None, False
        if self.due or self.awaited:
            self.wake()

    async def finish_awaited(self) -> None:
        while self.awaited:
            coroutine, blamed = self.awaited.popleft()
            try:
                await coroutine
            except (Exception, asyncio.CancelledError) as error:
                self.fail(blamed, error)

    def fail(self, blamed: Context | None, error: BaseException) -> None:
        if isinstance(error, asyncio.CancelledError) and self.task is not None and self.task.cancelling():
            # Its frame is half handled, so the next cannot follow. A new task has the last events.
            self.cancelled = True
            self.link.channel.abort()
        else:
            self.link.fail(blamed, error)


@types.coroutine
def _resume(run: Coroutine[Any, Any, None], future: Any) -> Generator[Any, None, None]:
    """Go on with a coroutine that has already yielded `future`."""
    if asyncio.isfuture(future):
        future._asyncio_future_blocking = True
    try:
        while True:
            try:
                yield future
            except BaseException as error:
                thrown: BaseException | None = error
            else:
                thrown = None
            future = run.send(None) if thrown is None else run.throw(thrown)
    except StopIteration:
        return
