"""When a drain ends. The library keeps the real deadline, and this follows it by the same rule."""

import threading
import time

_DEFAULT_SECONDS = 15.0
_GRACE_SECONDS = 1.0
"""How long past its deadline a drain may take to abort what is left."""


class Deadline:
    """A group's or a server's."""

    __slots__ = ("_end",)

    def __init__(self) -> None:
        self._end: float | None = None

    @property
    def is_set(self) -> bool:
        return self._end is not None

    def propose(self, timeout: float | None) -> None:
        """The first call sets it. After that only a timeout moves it, and only forward."""
        seconds = _DEFAULT_SECONDS if timeout is None else min(timeout, threading.TIMEOUT_MAX / 2)
        end = time.monotonic() + seconds
        if self._end is None or (timeout is not None and end < self._end):
            self._end = end

    def seconds_left(self) -> float:
        return 0 if self._end is None else max(self._end - time.monotonic(), 0)

    def patience(self) -> float:
        """Return how many seconds it is worth waiting for the drain."""
        return self.seconds_left() + _GRACE_SECONDS
