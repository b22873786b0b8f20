"""Exit and fork."""

import atexit
import contextlib
import ctypes
import os
import sys
import threading

from . import _link
from ._logging import stop_forwarding_logs
from ._tasks import TaskQueue
from ._turn import local
from .errors import Error
from .futures import Future
from .group import Group, forget_groups, running
from .loop import loops

EXIT_SECONDS = 1.0
"""How long channels that are still open get to drain when their interpreter or asyncio loop ends."""

_EVICTIONS = 20


_watchers: dict[int, threading.Thread] = {}
"""By process."""


def drain_at_end_of_child() -> None:
    """A child of `multiprocessing` leaves without `atexit`, but waits for its threads."""
    if (module := sys.modules.get("multiprocessing")) is None or module.parent_process() is None:
        return
    watcher = threading.Thread(target=_stop_after_other_threads, name="netreel-exit", daemon=False)
    if _watchers.setdefault(os.getpid(), watcher) is watcher:
        watcher.start()


def _stop_after_other_threads() -> None:
    me = threading.current_thread()
    while others := [
        each for each in threading.enumerate() if each is not me and not each.daemon and each.is_alive()
    ]:
        others[0].join()
    _stop([group for group in list(running) if not group._embedded])


def _at_exit() -> None:
    """No loop may call into an interpreter that is being torn down."""
    _stop(list(running))
    stop_forwarding_logs()


def shut_down_for_exit(group: Group) -> Future[None]:
    """A shutdown that has begun keeps its deadline."""
    return group.shutdown(None if group._deadline.is_set else EXIT_SECONDS)


def _stop(groups: list[Group]) -> None:
    for group in groups:
        shut_down_for_exit(group)
    for group in groups:
        with contextlib.suppress(Error):
            group.close()
    for group in groups:
        for thread in group._threads:
            _evict(thread)


def _evict(thread: threading.Thread) -> None:
    """Raise SystemExit in a stuck handler. Python would end its thread by unwinding through Rust."""
    for _ in range(_EVICTIONS):
        thread.join(EXIT_SECONDS / _EVICTIONS)
        if not thread.is_alive() or thread.ident is None:
            return
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident), ctypes.py_object(SystemExit))


def _after_fork() -> None:
    """Other threads are gone, and with them whatever would have released a lock or run a queue."""
    forget_groups()
    _link._creating = threading.RLock()
    for loop in list(loops.values()):
        loop._queue = TaskQueue(loop._id)
    local.turn.stop_gathering()
    local.turn.replies.clear()


atexit.register(_at_exit)
os.register_at_fork(after_in_child=_after_fork)
