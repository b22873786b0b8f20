"""netreel inside a running asyncio loop, on that loop's thread.

Handlers can then use asyncio freely, and their callbacks may be `async def`.
"""

import asyncio
import contextlib
import os
import socket
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any, Self, Unpack

from . import _arguments as arguments
from . import _functions as c
from . import client, server
from ._interrupts import run_turns
from ._library import quick
from ._process import shut_down_for_exit
from ._stages import Stage
from .channel import Channel
from .errors import Error
from .futures import Future
from .group import Group
from .handler import Context, Handler
from .options import ChannelOptions

__all__ = ["Stream", "connect", "current_group", "listen", "open_stream", "open_udp"]

_BUFFERED_MESSAGES = 256
_BUFFERED_BYTES = 256 << 10

# It never waits, and fails only once the loop has finished.
_run_once = quick(c.loop_run_once)
_guests: dict[asyncio.AbstractEventLoop, tuple[Group, AsyncGenerator[None, None]]] = {}


def current_group() -> Group:
    """Return the group of one loop that the running asyncio loop drives.

    It is made on first use, and drained when `asyncio.run` ends.
    """
    host = asyncio.get_running_loop()
    if host in _guests and not _guests[host][0]._deadline.is_set:
        return _guests[host][0]
    group = Group(name="asyncio", embedded=True)
    fd = os.dup(group.loops[0].fileno())  # The library closes its own before asyncio could forget it.

    def leave(_: object) -> None:
        if not host.is_closed():
            host.remove_reader(fd)
        os.close(fd)
        if host in _guests and _guests[host][0] is group:
            del _guests[host]

    host.add_reader(fd, run_turns, _run_once, group.loops[0]._id, 0, None)
    group._terminated.add_done_callback(leave)
    keeper = _drain_at_end(group)
    with contextlib.suppress(StopIteration):
        keeper.asend(None).send(None)
    _guests[host] = group, keeper
    return group


async def _drain_at_end(group: Group) -> AsyncGenerator[None, None]:
    """Closing its generators is the last thing that an asyncio loop does while it can still run."""
    try:
        yield
    finally:
        with contextlib.suppress(TimeoutError):
            if not group._terminated.done():
                ended = shut_down_for_exit(group)
                await asyncio.wait_for(ended, group._deadline.patience())


def listen(
    address: arguments.Address | socket.socket, *stages: Stage, **options: Unpack[server.ListenOptions]
) -> server.Server:
    """`netreel.listen` on the running asyncio loop. Use it with `async with`."""
    if options.get("workers") is None and options.get("threads") is None:
        options["workers"] = current_group()
    return server.listen(address, *stages, **options)


def connect(
    address: arguments.Address | socket.socket, *stages: Stage, **options: Unpack[client.ConnectOptions]
) -> Future[Channel]:
    """`netreel.connect` on the running asyncio loop."""
    options["loop"] = options.get("loop") or current_group()
    return client.connect(address, *stages, **options)


def open_udp(
    address: arguments.Address | None, *stages: Stage, **options: Unpack[client.UdpOptions]
) -> Future[Channel]:
    """`netreel.open_udp` on the running asyncio loop."""
    options["loop"] = options.get("loop") or current_group()
    return client.open_udp(address, *stages, **options)


class _Inbox(Handler):
    """Keeps messages for a `Stream`, and pauses the channel while too many wait."""

    def __init__(self) -> None:
        self.messages: deque[Any] = deque()
        self.size = 0
        self.paused = self.ended = False
        self.error: BaseException | None = None
        self.changed = asyncio.Event()

    def on_read(self, ctx: Context, message: Any) -> None:
        self.messages.append(message)
        self.size += len(message) if isinstance(message, bytes | str) else 0
        self.changed.set()
        if len(self.messages) >= _BUFFERED_MESSAGES or self.size >= _BUFFERED_BYTES:
            self.paused = True
            ctx.channel.pause()

    def on_input_shutdown(self, ctx: Context) -> None:
        self.end(None)

    def on_error(self, ctx: Context, error: BaseException) -> None:
        self.end(error)
        ctx.close()

    def on_inactive(self, ctx: Context, cause: Error | None) -> None:
        self.end(cause)

    def end(self, error: BaseException | None) -> None:
        if not self.ended:
            self.ended, self.error = True, error
            self.changed.set()


class Stream:
    """A connection whose messages are read with `async for`. Leaving `async with` closes it."""

    def __init__(self, channel: Channel, inbox: _Inbox) -> None:
        self.channel = channel
        self._inbox = inbox

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        try:
            return await self.read()
        except EOFError:
            raise StopAsyncIteration from None

    async def read(self) -> Any:
        """Return the next message. After the last, raise EOFError, or the error that ended the input."""
        inbox = self._inbox
        while not inbox.messages:
            if inbox.ended:
                raise inbox.error or EOFError("the peer has sent its last message")
            inbox.size = 0
            if inbox.paused:
                inbox.paused = False
                self.channel.resume()
            inbox.changed.clear()
            await inbox.changed.wait()
        return inbox.messages.popleft()

    def write(self, message: Any) -> None:
        """As `Channel.write`."""
        self.channel.write(message)

    async def drain(self) -> None:
        """Wait until the channel is writable."""
        if not self.channel.is_writable:
            await self.channel.drain()

    async def close(self) -> None:
        """Send what is queued, close, and wait for that."""
        await self.channel.close()


async def open_stream(
    address: arguments.Address | socket.socket,
    *stages: Stage,
    options: ChannelOptions | None = None,
    timeout: float | None = None,
) -> Stream:
    """Connect, and return a stream of whatever passes the last of the stages."""
    inbox = _Inbox()
    return Stream(await connect(address, *stages, inbox, options=options, timeout=timeout), inbox)
