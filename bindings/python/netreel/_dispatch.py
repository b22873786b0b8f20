"""The one callback through which every channel's events arrive, a turn's worth at a time.

Each frame and each ping-pong passes through `_on_batch`, so its common path makes no call that it
can do without.
"""

from collections.abc import Iterator
from marshal import dumps, loads
from operator import length_hint

from . import _abi as abi
from ._abi import RECORD_ADDED, REPLY_CAPACITY, REPLY_WRITE, REPLY_WRITE_LIST
from ._callbacks import held, logger
from ._link import Link, links
from ._records import NOTICES
from ._runners import Runner
from ._turn import Turn, apply_replies, gather_once_caught_up, is_interrupted, local, pack_reply

_MALFORMED = REPLY_CAPACITY + 1
"""A result that makes the library abort the batch's channels."""


def _on_batch(events: int, _length: int, reply_buffer: int) -> int:
    turn = local.turn
    try:
        if events != turn.events_address or reply_buffer != turn.replies_address:
            turn.map(events, reply_buffer)
        replies = turn.replies
        deferred: tuple[()] | list[Runner] = ()
        # The packed form says where it ends.
        for key, kind, value, payload in loads(turn.events):
            if kind or (context := (link := links[key]).reader) is None:
                link = (
                    held[int.from_bytes(payload, "little")].start(key) if kind == RECORD_ADDED else links[key]
                )
                if (runner := link.runner) is not None:
                    if not runner.records:
                        deferred = deferred or []
                        deferred.append(runner)
                    runner.records.append((kind, value, payload))
                elif kind:
                    NOTICES[kind](link, value, payload)
                else:
                    _finish_carefully(turn, link, iter(payload), len(payload))
                continue
            gathered: list[bytes] = []
            link.gathered = gathered
            turn.running = link
            frames = iter(payload)
            # One line, so that not even a tracer lets another thread in between.
            if not turn.disturbed: link.excess = -value  # noqa: E701  # fmt: skip
            elif not gather_once_caught_up(link, value) or link.reader is not context:
                _finish_carefully(turn, link, frames, len(payload))
                continue
            handler = context.handler
            try:
                for frame in frames:
                    if (result := handler.on_read(context, frame)) is not None:
                        link.await_later(context, result, context)
                    if link.excess > 0:
                        break
                else:
                    if not link.completes:
                        link.excess = 1
                        link.gathered = turn.running = None
                        if len(gathered) == 1:
                            (body,) = gathered
                            replies += pack_reply(key, REPLY_WRITE, len(body)), body
                        elif gathered:
                            body = dumps(gathered, 2)
                            replies += pack_reply(key, REPLY_WRITE_LIST, len(body)), body
                        continue
            except BaseException as error:
                link.fail(context, error)
            _finish_carefully(turn, link, frames, len(payload))
        if deferred:
            for runner in deferred:
                runner.start(turn)
        turn.disturbed = False
        packed = b"".join(replies)
        size = len(packed)
        # A loop that ran inside a handler has mapped buffers of its own.
        if size > REPLY_CAPACITY or reply_buffer != turn.replies_address:
            apply_replies(turn)
            return 0
        replies.clear()
        turn.reply_buffer[:size] = packed
        return size
    except BaseException as error:
        turn.interrupt = error
        turn.stop_gathering()
        turn.replies.clear()
        logger.exception("aborting the channels of a batch that could not be delivered")
        return _MALFORMED


def _finish_carefully(turn: Turn, link: Link, frames: Iterator[bytes], count: int) -> None:
    """Deliver the rest of a run with direct writes, asking the library before each frame."""
    taken = count - length_hint(frames)
    if taken < count:
        apply_replies(turn)
        for frame in frames:
            if link.runner is not None or is_interrupted(link.key):
                break
            taken += 1
            link.read(link.first, frame)
    if taken and link.completes:
        link.fire(link.first, "on_read_complete")
    turn.stop_gathering()
    if taken < count:
        turn.replies.append(pack_reply(link.key, abi.REPLY_TAKE, taken))


on_batch = abi.BatchCallback(_on_batch)
