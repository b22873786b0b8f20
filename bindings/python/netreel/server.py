"""Listening."""

import contextlib
import ctypes
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, Self, TypedDict, Unpack

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._callbacks import Holding, callback, free_with, held, notify
from ._deadline import Deadline
from ._recipe import Recipe
from ._stages import Stage, check_factory, class_of
from ._turn import in_order
from .errors import WrongThreadError
from .futures import Ending, Future, runs_here
from .group import Group, default_group, handle_of
from .options import ChannelOptions, native_options


class ListenOptions(TypedDict, total=False):
    """The keyword arguments of `listen`."""

    workers: Group | None
    """Its chooser picks a loop for each connection. Default: `default_group()`."""
    boss: Group | None
    """One of its loops accepts. Default: the workers do."""
    threads: int | None
    """In place of `workers`: a group of so many loops that ends with the server."""
    executor: Executor | None
    """Runs the Python handlers, which may then block. A channel's events stay in order."""
    options: ChannelOptions | None
    """For the accepted channels."""
    on_accept: Callable[[str], bool | ChannelOptions] | None
    """Gets the peer's address. Returns False to refuse it, True, or options for that channel."""
    max_connections: int | None
    """With this many channels open, further clients wait in the backlog."""
    backlog: int | None
    reuse_port: bool
    """`SO_REUSEPORT`, so that other processes can listen on the same port."""
    listener_per_loop: bool
    """Each worker loop listens, with `SO_REUSEPORT`, and keeps what it accepts."""
    ipv6_only: bool


class Server:
    """A listening socket, from `listen`. Leaving a `with` or `async with` block drains it."""

    def __init__(
        self,
        address: arguments.Address | socket.socket,
        stages: tuple[Stage, ...],
        *,
        workers: Group | None = None,
        boss: Group | None = None,
        threads: int | None = None,
        executor: Executor | None = None,
        options: ChannelOptions | None = None,
        on_accept: Callable[[str], bool | ChannelOptions] | None = None,
        max_connections: int | None = None,
        backlog: int | None = None,
        reuse_port: bool = False,
        listener_per_loop: bool = False,
        ipv6_only: bool = False,
    ) -> None:
        if threads is not None and workers is not None:
            raise ValueError("give either threads or workers, not both")
        if on_accept is not None and not callable(on_accept):
            raise TypeError(f"on_accept must be callable, not {type(on_accept).__name__!r}")
        recipe = Recipe(stages, executor)
        for factory in recipe.factories:
            check_factory(factory)
        awaits = any(getattr(class_of(factory), "_awaits", False) for factory in recipe.factories)
        self._coroutine_thread = recipe.asyncio_thread if awaits else None
        self._on_accept, self._is_held_up = on_accept, recipe.is_held_up
        self._loops: list[int] = []
        self._closed = Ending(self._loops)
        self._deadline = Deadline()
        self._owns_workers = threads is not None
        with contextlib.ExitStack() as undo:
            if threads is not None:
                workers = undo.enter_context(Group(threads, name="workers"))
            self.workers = workers or default_group()
            """The group that serves the connections."""
            if boss is not None and boss._embedded and not self.workers._embedded:
                # It may hold the GIL, and so must never wait for another thread to start a worker.
                for loop in self.workers:
                    loop.call_soon(int)
            with recipe.pipeline() as pipeline, Holding(self) as token:
                native = arguments.options(
                    abi.ListenOptions,
                    boss=handle_of(boss),
                    workers=handle_of(self.workers),
                    channel=native_options(options),
                    max_connections=arguments.limit(max_connections, "max_connections"),
                    backlog=arguments.limit(backlog, "backlog"),
                    reuse_port=reuse_port,
                    listener_per_loop=listener_per_loop,
                    ipv6_only=ipv6_only,
                    on_accept=_on_accept if on_accept else None,
                    on_closed=_on_closed,
                    user=token,
                )
                self._id = arguments.open_endpoint(address, c.listen, c.listen_descriptor, pipeline, native)
            undo.pop_all()
        self._loops += self.workers._loop_ids + (boss._loop_ids if boss else [])
        self.address = arguments.read_address(c.server_address, self._id)
        """The address that is bound, with its real port."""
        # The library holds the server until its socket has closed, so this never has to wait.
        free_with(self, c.server_free, self._id)

    def __repr__(self) -> str:
        return f"<netreel.Server on {self.address!r}>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        drained = self.drain()
        if self._needs_this_thread() or self._is_held_up(blocking=True):
            return
        try:
            drained.result(self._deadline.patience())
        finally:
            if self._owns_workers and drained.done():
                self.workers.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        drained = self.drain()
        if not self._is_held_up(blocking=False):
            await drained

    def _needs_this_thread(self) -> bool:
        return runs_here(self._loops) or self._coroutine_thread == threading.get_ident()

    @property
    def port(self) -> int:
        """The TCP port that is bound."""
        if self.address.startswith("unix:"):
            raise ValueError(f"{self.address} has no port")
        return int(self.address.rpartition(":")[2])

    @property
    def connections(self) -> int:
        """How many of the server's channels are open."""
        return arguments.output(c.server_connections, self._id)

    def pause(self) -> None:
        """Stop accepting. Clients wait in the backlog."""
        c.server_pause(self._id)

    def resume(self) -> None:
        """Accept again."""
        c.server_resume(self._id)

    def closed(self) -> Future[None]:
        """Return a future that finishes when the listening socket has closed."""
        return self._closed.follower()

    def serve_forever(self) -> None:
        """Block until the listening socket has closed. Ctrl-C raises KeyboardInterrupt."""
        if self._needs_this_thread() and not self._closed.done():
            raise WrongThreadError("this would block the server's own handlers; use `await server.closed()`")
        self._closed.result()

    def close(self) -> Future[None]:
        """Close the listening socket. The channels stay open."""
        c.server_close(self._id)
        return self.closed()

    def drain(self, timeout: float | None = None) -> Future[None]:
        """Stop listening, and close each channel when its work is done, or after `timeout` seconds.

        The default is 15, or the time that a shutdown of the workers has left, and 0 is at once.
        A later call that gives a timeout can bring the deadline forward, never back. One that gives
        none changes nothing.
        """
        if timeout is None and not self._deadline.is_set and self.workers._deadline.is_set:
            timeout = self.workers._deadline.seconds_left()
        timeout_ns = arguments.duration(timeout, "timeout") or 0
        self._deadline.propose(timeout)
        drained: Future[None] = Future(self._loops, self._is_held_up)

        def finish() -> None:
            if self._owns_workers:
                self.workers.shutdown()
            self._closed.add_done_callback(lambda _: drained._settle(None))

        with Holding(finish) as token:
            in_order(c.server_drain, self._id, timeout_ns, notify, token)
        return drained


def listen(
    address: arguments.Address | socket.socket, *stages: Stage, **options: Unpack[ListenOptions]
) -> Server:
    """Bind an address and start accepting. Each connection gets a pipeline of the stages.

    A socket that is already listening, such as one from systemd, is taken over.
    """
    return Server(address, stages, **options)


@callback(abi.ListenOptionsOnAccept, failure=False)
def _on_accept(connection: Any, token: int) -> bool:
    verdict = held[token]._on_accept(connection.contents.remote_address.decode(errors="replace"))
    if isinstance(verdict, ChannelOptions):
        ctypes.memmove(
            connection.contents.options, native_options(verdict), ctypes.sizeof(abi.ChannelOptions)
        )
    elif not isinstance(verdict, bool):
        raise TypeError(f"on_accept must return a bool or ChannelOptions, not {verdict!r}")
    return bool(verdict)


@callback(abi.Release)
def _on_closed(token: int) -> None:
    held.pop(token)._closed._settle(None)
