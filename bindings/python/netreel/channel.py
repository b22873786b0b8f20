"""Connections."""

import contextlib
import ctypes
import struct
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._editing import edit
from ._link import Link
from ._stages import Stage
from ._stalls import holds_up
from ._turn import apply_replies, in_order, local
from ._writer import Writer
from .errors import ClosedError, Error, NotFoundError, from_status, to_struct
from .futures import Future
from .handler import Handler
from .loop import Loop
from .options import ChannelOptions, native_options
from .proxy import ProxyHeader, split_tlvs
from .tls import TlsSession, split_chain

PYTHON_EVENT = 0
"""The code of a user event whose object waits on the Python side."""


class Credentials(NamedTuple):
    """The process at the other end of a Unix socket, as it was when it connected."""

    pid: int
    uid: int
    gid: int


class Channel(Writer):
    """A connection, or a UDP socket. It may be kept, and used from any thread.

    Its writes start at the tail, and so pass every encoder. Leaving a `with` or `async with`
    block closes it and waits for that.
    """

    __slots__ = ("__weakref__", "_id", "_loops", "_peer", "data", "loop")

    def __init__(self, link: Link) -> None:
        self._link, self._outlet, self._encoder = link, link, None
        self._id: int = c.context_channel(link.key)
        self.loop: Loop = link.loop
        """The loop that the channel stays on."""
        self._loops = (self.loop._id,)
        self._peer: str | None = None
        self.data: Any = None
        """Anything that the user wants to keep with the channel."""

    def __repr__(self) -> str:
        with contextlib.suppress(Error):
            return f"<netreel.Channel with {self.remote_address!r}>"
        return "<netreel.Channel>"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()._wait_unless_on_loop()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def local_address(self) -> str:
        """The channel's own address."""
        return arguments.read_address(c.channel_local_address, self._id)

    @property
    def remote_address(self) -> str:
        """The peer's address. On a UDP channel, the sender of the datagram that is being handled.

        After the last callback it is the last one given, and raises `ClosedError` if none was.
        """
        try:
            self._peer = arguments.read_address(c.channel_remote_address, self._id)
        except ClosedError:
            if self._peer is None:
                raise
        return self._peer

    @property
    def peer_credentials(self) -> Credentials:
        """Who is at the other end of a Unix socket."""
        found = abi.Credentials()
        c.channel_peer_credentials(self._id, found)
        return Credentials(found.pid, found.uid, found.gid)

    @property
    def remote_host(self) -> str | None:
        """The host name that was given to `connect`, if it was given one."""
        return self._text(abi.PROPERTY_REMOTE_HOST)

    @property
    def tls(self) -> TlsSession | None:
        """What the TLS handshake agreed, once it has finished."""
        if (version := self._text(abi.PROPERTY_TLS_VERSION)) is None:
            return None
        return TlsSession(
            version=version,
            cipher=self._text(abi.PROPERTY_TLS_CIPHER) or "",
            alpn=self._text(abi.PROPERTY_TLS_ALPN),
            server_name=self._text(abi.PROPERTY_TLS_SERVER_NAME),
            resumed=self._text(abi.PROPERTY_TLS_RESUMED) == "1",
            peer_chain=split_chain(self._property(abi.PROPERTY_TLS_PEER_CHAIN) or b""),
            peer_name=self._text(abi.PROPERTY_TLS_PEER_NAME),
            peer_fingerprint=self._text(abi.PROPERTY_TLS_PEER_FINGERPRINT),
        )

    @property
    def proxy(self) -> ProxyHeader | None:
        """What else the PROXY header said, once it has replaced the channel's addresses."""
        if (balancer := self._text(abi.PROPERTY_PROXY_ADDRESS)) is None:
            return None
        return ProxyHeader(balancer, split_tlvs(self._property(abi.PROPERTY_PROXY_TLVS) or b""))

    @property
    def is_open(self) -> bool:
        """False once the channel is closing or closed."""
        return c.channel_state(self._id) in (abi.CHANNEL_CONNECTING, abi.CHANNEL_CONNECTED)

    @property
    def is_connected(self) -> bool:
        """Whether the socket is connected and not closing."""
        return bool(c.channel_state(self._id) == abi.CHANNEL_CONNECTED)

    @property
    def is_writable(self) -> bool:
        """False above the high-water mark, and once the channel is closing."""
        apply_replies(local.turn)
        return bool(c.channel_is_writable(self._id))

    @property
    def handlers(self) -> list[Handler]:
        """The Python handlers, from head to tail."""
        return [context.handler for context in self._link.contexts()]

    def closed(self) -> Future[Error | None]:
        """Return a future for the end of the channel. Its result is the cause, or None if orderly."""
        future: Future[Error | None] = Future(self._loops, self._stalls_while_open)
        self._link.extras.closing.add(future)
        if self._link.outcome is not None:
            self._link.wake()
        return future

    def abort(self, reason: BaseException | str | None = None) -> None:
        """Close at once: drop queued output and reset the connection. `reason` becomes the cause."""
        self._link.extras.is_told_to_close = True
        if reason is None:
            self._unless_closed(c.channel_abort)
        else:
            cause = (
                reason if isinstance(reason, BaseException) else from_status(abi.ERR_ABORTED, 0, str(reason))
            )
            self._unless_closed(c.channel_abort_with, to_struct(cause))

    def pause(self) -> None:
        """Stop delivering input, from the next frame. Pauses do not nest."""
        self._unless_closed(c.channel_pause)

    def resume(self) -> None:
        """Undo `pause`."""
        self._unless_closed(c.channel_resume)

    def hold(self) -> None:
        """Count one piece of work in flight. The peer's EOF and a shutdown wait for it to be released."""
        self._unless_closed(c.channel_hold)

    def release(self) -> None:
        """Undo one `hold`."""
        self._unless_closed(c.channel_release)

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """`hold` for the length of a `with` block."""
        self.hold()
        try:
            yield
        finally:
            self.release()

    def link(self, sink: "Channel") -> None:
        """For relays: pause this channel while `sink` is unwritable, and no longer for its own output."""
        self._unless_closed(c.channel_link, handle_of(sink))

    def unlink(self, sink: "Channel") -> None:
        """Undo `link`."""
        self._unless_closed(c.channel_unlink, handle_of(sink))

    def fire_user_event(self, event: object) -> None:
        """Send any object to the handlers' `on_user_event`, in order with the channel's other events."""
        self._link.extras.events.append(event)
        in_order(c.fire_user_event, c.channel_context(self._id), PYTHON_EVENT, None, 0)

    def configure(self, options: ChannelOptions) -> None:
        """Change the options that are not None."""
        in_order(c.channel_configure, self._id, native_options(options))

    def setsockopt(self, level: int, name: int, value: int | arguments.Bytes) -> None:
        """As `socket.setsockopt`."""
        data = struct.pack("i", value) if isinstance(value, int) else arguments.as_bytes(value)
        in_order(c.channel_set_socket_option, self._id, *_option(level, name), data, len(data))

    def getsockopt(self, level: int, name: int, size: int | None = None) -> int | bytes:
        """As `socket.getsockopt`: an integer, or with `size` up to that many bytes."""
        buffer = ctypes.create_string_buffer(4 if size is None else size)
        length = arguments.output(
            c.channel_socket_option, self._id, *_option(level, name), buffer, len(buffer)
        )
        return int(struct.unpack("i", buffer)[0]) if size is None else buffer.raw[:length]

    def add_first(self, *stages: Stage) -> None:
        """Add stages at the head. Like every change to a pipeline, it applies from the very next byte.

        Built-in handlers and decoders always stay ahead of the Python handlers.
        """
        edit(self._link, abi.PLACE_FIRST, None, stages)

    def add_last(self, *stages: Stage) -> None:
        """Add stages at the tail."""
        edit(self._link, abi.PLACE_LAST, None, stages)

    def add_before(self, target: Stage | type | str, *stages: Stage) -> None:
        """Add stages on the head's side of a stage, which is given itself, by class or by class name."""
        edit(self._link, abi.PLACE_BEFORE, target, stages)

    def add_after(self, target: Stage | type | str, *stages: Stage) -> None:
        """Add stages on the tail's side of a stage."""
        edit(self._link, abi.PLACE_AFTER, target, stages)

    def replace(self, target: Stage | type | str, *stages: Stage) -> None:
        """Put stages in place of one. Input that a decoder had not consumed goes to the new ones."""
        edit(self._link, abi.PLACE_INSTEAD_OF, target, stages)

    def remove(self, target: Stage | type | str) -> None:
        """Remove a stage. A decoder passes on what it held."""
        self.replace(target)

    def _stalls_while_open(self, blocking: bool) -> bool:
        """The peer's EOF has to pass the handlers, whereas a close that has begun needs none of them."""
        if self._link.extras.is_told_to_close:
            return False
        return holds_up(lambda link: link is self._link and self.is_open, blocking)

    def _unless_closed(self, function: Callable[..., object], *rest: object) -> None:
        with contextlib.suppress(ClosedError):
            in_order(function, self._id, *rest)

    def _text(self, number: int) -> str | None:
        value = self._property(number)
        return None if value is None else value.decode(errors="replace")

    def _property(self, number: int) -> bytes | None:
        try:
            length = arguments.output(c.channel_property, self._id, number, None, 0)
            buffer = ctypes.create_string_buffer(length)
            arguments.output(c.channel_property, self._id, number, buffer, length)
        except NotFoundError:
            return None
        return buffer.raw


def _option(level: int, name: int) -> tuple[int, int]:
    return arguments.integer(level, "level", ctypes.c_int32), arguments.integer(name, "name", ctypes.c_int32)


def handle_of(channel: Channel) -> int:
    if not isinstance(channel, Channel):
        raise TypeError(f"a Channel is required, not {type(channel).__name__!r}")
    return channel._id
