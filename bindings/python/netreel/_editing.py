"""Changes to the pipeline of a live channel."""

from collections.abc import Sequence

from . import _abi as abi
from . import _arguments as arguments
from . import _functions as c
from ._link import DirectOutlet, Link
from ._prepending import with_prependers
from ._stages import BATCH_NAME, Stage, class_of, instantiate, native_pipeline, split
from ._turn import disturb, in_order
from .errors import ClosedError, NotFoundError
from .handler import Context, Handler


def edit(link: Link, place: int, target: object, stages: Sequence[Stage]) -> None:
    """Put `stages` at a `PLACE_*`. With none, `PLACE_INSTEAD_OF` removes the target."""
    native, factories = split(stages)
    with link.extras.lock:
        if link.outcome is not None:
            raise link.own(ClosedError("the channel has closed"))
        added = [Context(link, instantiate(each)) for each in factories]
        chain = list(link.contexts())
        index = _find(chain, target)
        if index is None and place not in (abi.PLACE_FIRST, abi.PLACE_LAST):
            # The target is the library's, and Python handlers can only follow it.
            native_place, name, start, end = place, _name_of(target), 0, 0
        else:
            native_place, name = (place if place == abi.PLACE_FIRST else abi.PLACE_BEFORE), BATCH_NAME
            start = len(chain) if place == abi.PLACE_LAST else (index or 0) + (place == abi.PLACE_AFTER)
            end = start + (place == abi.PLACE_INSTEAD_OF)
        link.recipe.prepare_for(link, added)
        if native:
            with native_pipeline(native) as pipeline:
                # First, so that no write is gathered unchecked once a new prepender is in place.
                link.prepending = with_prependers(link.prepending, native)
                link.connect_chain(chain)
                in_order(c.channel_insert, link.channel._id, native_place, name, pipeline)
        elif native_place == abi.PLACE_INSTEAD_OF:
            in_order(c.channel_remove, link.channel._id, name)
        elif name != BATCH_NAME:
            raise NotFoundError(f"the channel has no Handler called {name.decode()!r}")
        removed, chain[start:end] = chain[start:end], added
        link.connect_chain(chain)
        disturb()
    for context in added:
        link.call(context, context, context.handler.on_added, context)
    for context in removed:
        # What it still passes on goes to whatever took its place.
        context._next, context._removed = chain[start] if start < len(chain) else None, True
        # Later changes do not reach it, so it cannot tell which writes are safe to gather.
        context._outlet = DirectOutlet(link)
        link.call(context, context._next, context.handler.on_removed, context)


def _name_of(target: object) -> bytes:
    return arguments.text(target if isinstance(target, str) else class_of(target).__name__, "the name")


def _find(chain: list[Context], target: object) -> int | None:
    for index, context in enumerate(chain):
        if target in (context, context.name, type(context.handler)) or target is context.handler:
            return index
    if issubclass(class_of(target), Handler | Context):
        raise NotFoundError(f"the channel does not have the handler {target!r}")
    return None
