"""The outbound operations, which contexts and channels share."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _arguments as arguments
from . import _functions as c
from ._callbacks import Holding, complete
from ._link import DirectOutlet, Link, Outlet, PrependedOutlet
from ._turn import in_order, local
from .errors import ClosedError, Error
from .futures import Future

if TYPE_CHECKING:
    from .handler import Context


class Writer:
    """A place in a pipeline from which to write. Any thread may call these methods."""

    __slots__ = ("_encoder", "_link", "_outlet")
    _encoder: Context | None
    _link: Link
    _outlet: Outlet

    def write(self, message: Any) -> None:
        """Queue a message: any bytes-like object, or whatever an earlier handler's `on_write` takes.

        Writes are copied, gathered, and flushed without being asked. One that has returned
        precedes every later write or close, on any thread. Raises `ClosedError` once the channel
        is closing.
        """
        to = self._outlet
        # No other thread may come between reading `excess` and appending. So no call does, nor a
        # new line, at which a tracer would run.
        # fmt: off
        if type(message) is bytes:  # noqa: SIM102
            if (over := len(message) + to.excess) <= 0: to.excess = over; to.gathered.append(message); return  # noqa: E701, E702
        # fmt: on
        if (encoder := self._encoder) is not None:
            with self._link.extras.lock:
                encoder.handler.on_write(encoder, message)
        elif type(message) is bytes:
            to.write(message)
        else:
            self.write(arguments.as_bytes(message))

    def send(self, message: Any) -> Future[None]:
        """Write, and return a future that finishes once the socket has taken the bytes."""
        futures: list[Future[None]] = []
        self._write_through(message, lambda data: futures.append(self._then(c.write_then, data, len(data))))
        if not futures:
            futures.append(Future())
            futures[0].set_result(None)
        return futures[-1]

    def write_to(self, address: arguments.Address, message: Any) -> None:
        """Send a datagram to a numeric address, on a UDP channel."""
        target, key = arguments.address(address), self._link.key
        self._write_through(message, lambda data: in_order(c.write_to, key, target, data, len(data)))

    def send_file(
        self, file: int | arguments.HasFileno, offset: int = 0, count: int | None = None
    ) -> Future[None]:
        """Send part of a regular file with `sendfile`, by default all that follows `offset`.

        The file may be closed at once. It cannot pass through an encoder or TLS.
        """
        if self._encoder is not None:
            raise ValueError(f"a file cannot pass through {self._encoder.name}.on_write; write its bytes")
        fd, offset = arguments.descriptor(file), arguments.integer(offset, "offset")
        count = max(os.fstat(fd).st_size - offset, 0) if count is None else arguments.integer(count, "count")
        return self._then(c.write_file, fd, offset, count)

    def drain(self) -> Future[None]:
        """Return a future that finishes when the channel is writable, and fails if it closes first."""
        link = self._link
        future: Future[None] = Future(link.channel._loops)
        link.extras.draining.add(future)
        if link.outcome is not None or link.channel.is_writable:
            link.wake()
        return future

    def flush(self) -> None:
        """Send what is queued now, rather than at the end of the turn."""
        self._link.tell_library(c.flush)

    def shutdown_output(self) -> None:
        """Send what is queued and then FIN. Input goes on."""
        self._link.tell_library(c.shutdown_output)

    def close(self) -> Future[Error | None]:
        """Drop further input, send what is queued, and close. The future is `Channel.closed()`."""
        self._link.extras.is_told_to_close = True
        self._link.tell_library(c.close)
        return self._link.channel.closed()

    def _route(self, encoder: Context | None) -> None:
        link = self._link
        if encoder is not None:
            # If another thread removes the encoder in the middle of a write, this takes the bytes.
            self._encoder, self._outlet = encoder, DirectOutlet(link)
        elif link.prepending is None:
            self._encoder, self._outlet = None, link
        else:
            self._encoder, self._outlet = None, PrependedOutlet(link, link.prepending)

    def _then(self, function: Callable[..., object], *rest: object) -> Future[None]:
        future: Future[None] = Future(self._link.channel._loops)
        try:
            with Holding(future._settle) as token:
                in_order(function, self._link.key, *rest, complete, token)
        except ClosedError as error:
            raise self._link.own(error) from None
        return future

    def _write_through(self, message: Any, emit: Callable[[bytes], object]) -> None:
        """Encode a message, and give the result to `emit` in place of a plain write."""
        link, turn = self._link, local.turn
        if self._encoder is None:
            emit(arguments.as_bytes(message))
            return
        with link.extras.lock, contextlib.ExitStack() as undo:
            undo.callback(setattr, turn, "redirect", turn.redirect)
            for context in link.contexts():
                undo.callback(lambda each: each._route(each._encoder), context)
                context._outlet = DirectOutlet(link)
            turn.redirect = link, emit
            self.write(message)
