"""Sets of channels that are written to together."""

import contextlib
import ctypes
from collections.abc import Iterator

from . import _arguments as arguments
from . import _functions as c
from ._callbacks import free_with
from ._link import channels
from ._turn import in_order
from .channel import Channel, handle_of
from .errors import ClosedError


class ChannelGroup:
    """Channels on any loops, which leave the set when they close. Any thread may use it."""

    def __init__(self) -> None:
        self._id = arguments.output(c.channel_group_new)
        free_with(self, c.channel_group_free, self._id)

    def __len__(self) -> int:
        return arguments.output(c.channel_group_members, self._id, None, 0)

    def __iter__(self) -> Iterator[Channel]:
        capacity, count = -1, len(self)
        while count > capacity:
            capacity = count
            members = (ctypes.c_uint64 * capacity)()
            count = arguments.output(c.channel_group_members, self._id, members, capacity)
        return filter(None, map(channels.get, members[:count]))

    def add(self, channel: Channel) -> None:
        """Add a channel, unless it is a member already or has closed."""
        with contextlib.suppress(ClosedError):
            c.channel_group_add(self._id, handle_of(channel))

    def discard(self, channel: Channel) -> None:
        """Remove a channel, if it is a member."""
        with contextlib.suppress(ClosedError):
            c.channel_group_remove(self._id, handle_of(channel))

    def write(self, data: arguments.Bytes, *, exclude: Channel | None = None) -> None:
        """Write to every member. One that does not read is aborted at its limits, and holds up no other.

        The bytes pass each member's built-in encoders and TLS, but no Python `on_write`.
        """
        data = arguments.as_bytes(data)
        in_order(
            c.channel_group_write, self._id, data, len(data), 0 if exclude is None else handle_of(exclude)
        )

    def close(self) -> None:
        """Close every member."""
        for channel in self:
            channel._link.extras.is_told_to_close = True
        in_order(c.channel_group_close, self._id)
