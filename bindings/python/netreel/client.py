"""Connecting, and UDP."""

import contextlib
import socket
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, TypedDict, Unpack

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._callbacks import Holding, callback, held, optional_error
from ._recipe import Recipe
from ._stages import Stage
from ._turn import in_order
from .channel import Channel
from .errors import ClosedError
from .futures import Future
from .group import Group, default_group
from .loop import Loop
from .options import ChannelOptions, native_options
from .tls import TlsClient, TlsServer


class _Placement(TypedDict, total=False):
    loop: Loop | Group | None
    """The channel's loop, or a group to choose it. Default: the current loop, else `default_group()`."""
    executor: Executor | None
    """Runs the Python handlers, which may then block."""
    options: ChannelOptions | None


class ConnectOptions(_Placement, total=False):
    """The keyword arguments of `connect`."""

    timeout: float | None
    """Seconds for resolving and connecting together. Default 30."""


class UdpOptions(_Placement, total=False):
    """The keyword arguments of `open_udp`."""

    remote_address: arguments.Address | None
    """Connects the socket: plain writes go there, and only its datagrams come in."""
    reuse_port: bool
    broadcast: bool
    ipv6_only: bool


def connect(
    address: arguments.Address | socket.socket, *stages: Stage, **options: Unpack[ConnectOptions]
) -> Future[Channel]:
    """Start connecting. The future has the channel once it is active, after any TLS handshake.

    A name is resolved off the loop. A socket that is already connected is taken over.
    Cancelling the future cancels the attempt.
    """

    def start(pipeline: int, opening: Future[Channel], **fields: Any) -> int:
        with Holding(opening) as token:
            timeout = arguments.duration(options.get("timeout"), "timeout")
            native = arguments.options(
                abi.ConnectOptions, timeout_ns=timeout, on_connect=_on_connect, user=token, **fields
            )
            return arguments.open_endpoint(address, c.connect, c.connect_descriptor, pipeline, native)

    return _open(start, stages, options, ConnectOptions)


def open_udp(
    address: arguments.Address | None, *stages: Stage, **options: Unpack[UdpOptions]
) -> Future[Channel]:
    """Open a UDP channel bound to `address`, which may be None if there is a `remote_address`.

    Each datagram is one read and each write is one datagram. A write from `on_read` answers the sender.
    """
    if any(isinstance(stage, TlsServer | TlsClient) for stage in stages):
        raise ValueError("TLS needs a stream, so it cannot be a stage of a UDP channel")

    def start(pipeline: int, _opening: Future[Channel], **fields: Any) -> int:
        remote = options.get("remote_address")
        native = arguments.options(
            abi.UdpOptions,
            remote_address=None if remote is None else arguments.address(remote),
            reuse_port=options.get("reuse_port"),
            broadcast=options.get("broadcast"),
            ipv6_only=options.get("ipv6_only"),
            **fields,
        )
        return arguments.output(
            c.udp_open, None if address is None else arguments.address(address), pipeline, native
        )

    return _open(start, stages, options, UdpOptions)


def _open(
    start: Callable[..., int], stages: tuple[Stage, ...], options: _Placement, keywords: type
) -> Future[Channel]:
    arguments.check_keywords(options, keywords)
    place = options.get("loop") or Loop.current() or default_group()
    if not isinstance(place, Loop | Group):
        raise TypeError(f"loop must be a Loop or a Group, not {type(place).__name__!r}")
    loop = place.next() if isinstance(place, Group) else place
    recipe = Recipe(stages, options.get("executor"))
    opening: Future[Channel] = Future((loop._id,), recipe.is_held_up)
    recipe.opening = opening
    with recipe.pipeline() as pipeline:
        handle = start(pipeline, opening, event_loop=loop._id, channel=native_options(options.get("options")))

    def abort_if_unclaimed(_: object) -> None:
        # No error closes a UDP channel, and after a failure the caller has no way to.
        if opening.cancelled() or (keywords is UdpOptions and opening.exception() is not None):
            with contextlib.suppress(ClosedError):
                in_order(c.channel_abort, handle)

    opening.add_done_callback(abort_if_unclaimed)
    return opening


@callback(abi.ConnectOptionsOnConnect)
def _on_connect(_channel: int, error: Any, token: int) -> None:
    opening = held.pop(token)
    if error:
        opening._settle(optional_error(error))
