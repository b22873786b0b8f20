"""Finds the waits that hold up the very handlers that they are waiting for."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable
from contextvars import ContextVar

from ._link import Link, links
from .futures import running_asyncio_loop

serving: ContextVar[tuple[Link, object] | None] = ContextVar("netreel.serving", default=None)
"""The channel whose deferred handlers run here, and in which thread or task. Others may inherit it."""


def holds_up(among: Callable[[Link], bool], blocking: bool) -> bool:
    """Whether the handlers of any such channel stand still while the caller blocks, or awaits."""
    host = running_asyncio_loop()
    if (served := serving.get()) is not None:
        link, owner = served
        if (owner == threading.get_ident() or (host and owner is asyncio.current_task())) and among(link):
            return True
    if not blocking or host is None:
        return False
    return any(link.runner and link.runner.runs_on(host) and among(link) for link in links.copy().values())
