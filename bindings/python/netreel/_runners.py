"""Handlers that may outlast their batch.

The library keeps a channel's run open until it is told how many frames were taken. That gives
order, back-pressure and a graceful shutdown without any of them being written again here.
"""

import asyncio
from collections import deque
from collections.abc import Coroutine
from concurrent.futures import Executor
from concurrent.futures import Future as Job
from threading import get_ident
from types import CoroutineType
from typing import Any

from . import _abi as abi
from ._callbacks import logger
from ._link import Link
from ._records import NOTICES, Record
from ._stalls import serving
from ._turn import Turn, is_interrupted, pack_reply, reply_now
from .errors import Error
from .handler import Context

Awaited = deque[tuple[Coroutine[Any, Any, object], Context | None]]
"""Callbacks' coroutines, each with the handler that is to hear of its exception."""


class Runner:
    """Runs one channel's handlers. The channel has one run out at a time."""

    __slots__ = ("awaited", "link", "records")

    def __init__(self, link: Link) -> None:
        self.link = link
        self.records: list[Record] = []
        """The run that the batch is collecting."""
        self.awaited: Awaited | tuple[()] = ()

    def start(self, turn: Turn) -> None:
        """Have `run` called for the collected records. The batch is still under way."""
        raise NotImplementedError

    def runs_on(self, host: asyncio.AbstractEventLoop) -> bool:
        """Whether the handlers need this asyncio loop."""
        return False

    def await_later(self, coroutine: Coroutine[Any, Any, object], blamed: Context | None) -> bool:
        """Take a callback's coroutine, if this runner can."""
        return False

    async def finish_awaited(self) -> None:
        """Run the coroutines that were taken."""

    def fail(self, blamed: Context | None, error: BaseException) -> None:
        self.link.fail(blamed, error)

    def defer(self, turn: Turn) -> None:
        turn.replies.append(pack_reply(self.link.key, abi.REPLY_DEFER, 0))

    def take(self, frames: int) -> None:
        reply_now(self.link.key, abi.REPLY_TAKE, frames)

    async def run(self, records: list[Record]) -> None:
        link, taken = self.link, 0
        try:
            for kind, value, payload in records:
                if kind:
                    NOTICES[kind](link, value, payload)
                else:
                    for frame in payload:
                        # For as long as writes are being gathered, nothing has happened to the channel.
                        if link.excess > 0 and is_interrupted(link.key):
                            break
                        taken += 1
                        if (context := link.first) is None or not context.handler._awaits:
                            link.read(context, frame)
                        else:
                            # What `link.read` would queue is awaited on the spot.
                            try:
                                if type(result := context.handler.on_read(context, frame)) is CoroutineType:
                                    await result
                            except (Exception, asyncio.CancelledError) as error:
                                self.fail(context, error)
                        if self.awaited:
                            await self.finish_awaited()
                    if link.completes and taken:
                        link.fire(link.first, "on_read_complete")
                if self.awaited:
                    await self.finish_awaited()
        finally:
            self.take(taken)

    def run_here(self, records: list[Record]) -> None:
        """Run to the end on this thread, which works as long as nothing is awaited."""
        before = serving.set((self.link, get_ident()))
        try:
            self.run(records).send(None)
        except StopIteration:
            pass
        finally:
            serving.reset(before)

    def give_up(self, records: list[Record], reason: object) -> None:
        """With nowhere to run, abort the channel. Its handlers still hear of its end."""
        if self.link.outcome is None:
            logger.warning("aborting %r, whose handlers cannot run: %s", self.link.channel, reason)
            self.link.channel.abort()
        self.run_here(records)


class PoolRunner(Runner):
    """Its writes are never gathered in Python, where a handler that blocks would hold them back."""

    __slots__ = ("executor",)

    def __init__(self, link: Link, executor: Executor) -> None:
        super().__init__(link)
        self.executor = executor

    def start(self, turn: Turn) -> None:
        # An executor may both refuse a job and run it, so the records go to whoever comes first.
        unclaimed, self.records = iter((self.records,)), []

        def run() -> None:
            for records in unclaimed:
                self.run_here(records)

        def drop(reason: object) -> None:
            for records in unclaimed:
                self.give_up(records, reason)

        def check(job: Job[None]) -> None:
            if reason := "the executor cancelled them" if job.cancelled() else job.exception():
                # The executor may be holding its lock, which a handler or the loop would wait for.
                try:
                    self.link.loop.submit(drop, reason).add_done_callback(lambda _: drop(reason))
                except Error:
                    drop(reason)

        self.defer(turn)
        try:
            self.executor.submit(run).add_done_callback(check)
        except Exception as error:
            drop(error)
