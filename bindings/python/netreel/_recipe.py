"""What each new channel of a server, client or test starts with."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._callbacks import Holding, callback, release
from ._dispatch import on_batch
from ._link import Link, links
from ._prepending import Prepending, with_prependers
from ._records import close_cause
from ._runners import PoolRunner
from ._stages import BATCH_NAME, Stage, class_of, instantiate, native_pipeline, split
from ._stalls import holds_up
from ._task_runner import TaskRunner
from .channel import Channel
from .futures import Future, current_loop, running_asyncio_loop
from .handler import Context
from .loop import loop_for


class Recipe:
    """A pipeline's stages, and where its handlers run."""

    def __init__(self, stages: Iterable[Stage], executor: Executor | None = None) -> None:
        if executor is not None and (
            not isinstance(executor, Executor) or isinstance(executor, ProcessPoolExecutor)
        ):
            raise TypeError(f"executor must be an Executor of threads, not {type(executor).__name__!r}")
        self.native, self.factories = split(stages)
        self.prepending: Prepending | None = None
        self.executor = executor
        self.opening: Future[Channel] | None = None
        """For a recipe of one channel: its outcome."""
        self.asyncio_loop = running_asyncio_loop()
        self.asyncio_thread = threading.get_ident()
        for factory in self.factories:
            self.check_can_run(class_of(factory))

    def check_can_run(self, kind: type) -> None:
        if not getattr(kind, "_awaits", False):
            return
        if self.executor is not None:
            raise TypeError(f"{kind.__name__} has `async def` callbacks, which cannot run on an executor")
        if self.asyncio_loop is None:
            raise TypeError(f"{kind.__name__} has `async def` callbacks; use netreel.aio, in a coroutine")

    @contextlib.contextmanager
    def pipeline(self) -> Iterator[int]:
        """Lend the library's form of the recipe."""
        with native_pipeline(self.native) as pipeline:
            self.prepending = with_prependers(None, self.native)
            if self.executor is not None or self.asyncio_loop is not None:
                c.pipeline_add(pipeline, b"python-waiters", _WAITERS, None)
            with Holding(self) as token:
                c.pipeline_add_batch(pipeline, BATCH_NAME, on_batch, release, token)
            yield pipeline

    def start(self, key: int) -> Link:
        """Give a new channel its handlers."""
        link = links[key] = Link(key, self, loop_for(current_loop()))
        try:
            chain = []
            for factory in self.factories:
                chain.append(Context(link, instantiate(factory)))
            self.prepare_for(link, chain)
        except BaseException as error:
            link.fail(None, error)
        else:
            link.connect_chain(chain)
        return link

    def prepare_for(self, link: Link, contexts: list[Context]) -> None:
        """Give the channel a runner, if these handlers need one."""
        for context in contexts:
            if context.handler._awaits:
                self.check_can_run(type(context.handler))
                if link.runner is None and self.asyncio_loop is not None:
                    link.runner = TaskRunner(link, self.asyncio_loop, self.asyncio_thread)
        if link.runner is None and self.executor is not None:
            link.runner = PoolRunner(link, self.executor)

    def is_held_up(self, blocking: bool) -> bool:
        """Whether a wait by the caller would stall one of the recipe's channels."""
        return holds_up(lambda link: link.recipe is self, blocking)

    def unconsumed(self, message: object) -> None:
        """A message has passed the last handler."""

    def unhandled(self, error: BaseException) -> None:
        """An error has passed the last handler."""


# A deferred run may itself wait for room or for the close, and no batch comes while a run is out.
# So a handler in front of the batch handler tells the futures.


def _deferring_link(context: int) -> Link | None:
    link = links.get(arguments.output(c.channel_find, c.context_channel(context), BATCH_NAME))
    return link if link is not None and link.runner is not None else None


@callback(abi.HandlerOnWritabilityChanged)
def _on_writability_changed(context: int, writable: bool, _user: None) -> None:
    c.fire_writability_changed(context, writable)
    if writable and (link := _deferring_link(context)):
        link.wake()


@callback(abi.EventCallback)
def _on_unregistered(context: int, _user: None) -> None:
    """Unlike inactive, this comes after a failed TLS handshake or PROXY header too."""
    c.fire_unregistered(context)
    if link := _deferring_link(context):
        link.end(close_cause(link))


_WAITERS = arguments.options(
    abi.Handler, on_writability_changed=_on_writability_changed, on_unregistered=_on_unregistered
)
