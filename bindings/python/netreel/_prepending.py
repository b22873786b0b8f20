"""Which writes may be gathered on a channel whose prependers add to each, and may refuse one."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

from .codecs import LengthPrepender, VarintPrepender

_DEFAULT_WIDTH = 4
_LONGEST_VARINT = 5
"""For a length that fits a run's room, which has 31 bits."""


class Prepending(NamedTuple):
    """It covers every prepender that the channel has had, since a removal may be queued, or fail."""

    shortest: int = 0
    longest: int = sys.maxsize
    """What every length field can hold. Those nearer the head count the others' headers too."""
    header_bytes: int = 0
    """The most that they add to a write that is small enough to gather."""


def with_prependers(known: Prepending | None, stages: Iterable[object]) -> Prepending | None:
    """Take in those among stages that the library has found valid."""
    for stage in stages:
        shortest, longest, header_bytes = known or Prepending()
        if isinstance(stage, LengthPrepender):
            width = stage.width or _DEFAULT_WIDTH
            shortest = max(shortest, -stage.adjustment)
            longest = min(longest, 256**width - 1 - stage.adjustment)
            known = Prepending(shortest, longest, header_bytes + width)
        elif isinstance(stage, VarintPrepender):
            known = Prepending(shortest, longest, header_bytes + _LONGEST_VARINT)
    return known
