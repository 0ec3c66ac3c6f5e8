"""Columns of ratings, as the records that kernels read and write.

numpy gives up the GIL in each operation, and may then wait long to have it back, so this is one kernel.
"""

from typing import NamedTuple

import numpy as np

from ...schemas.ratings_scale import Scale
from ..arrays import Flags, Floats, Integers, Records
from ..compiled import kernel
from .arrays import NONE, Numbers
from .profiles import MAX_LEVELS, TOP_MARK

HEAVIEST = 1e9  # weight of one event, so that sums fit in 32 bits

EVENT = np.dtype(
    [("user", "i4"), ("item", "i4"), ("time", "f8"), ("mark", "f8"), ("weight", "f4"), ("excludes", "?")]
)
OUTCOME = np.dtype(
    [
        ("mark", "f8"),  # expected
        ("variance", "f8"),
        ("now", "f8"),  # the clock after the event
        ("probabilities", "f4", MAX_LEVELS),
    ]
)


class Checked(NamedTuple):
    events: Records  # amounts have no marks yet
    users: int  # one more than the highest number
    items: int


def check_events(
    scale: Scale,
    users: Integers,
    items: Integers,
    ratings: Floats,
    times: Floats | float,
    excludes: Flags | bool,
) -> Checked:
    events = np.empty(size := len(users), EVENT)
    least, last_user, last_item, exact = _fill(
        events,
        _column(users, np.int32, size),
        _column(items, np.int32, size),
        _column(ratings, float, size),
        _column(times, float, size),
        _column(excludes, bool, size),
        float(scale.low),
        float(scale.step),
        scale.levels,
        scale.implicit,
    )
    if not exact and not (held := scale.holds(ratings)).all():
        raise ValueError(scale.complaint(ratings[held.argmin()]))
    if least < 0:
        raise ValueError("users and items are numbered from 0")
    return Checked(events, last_user + 1, last_item + 1)


def _column(values: Records | float, kind: type, size: int) -> Records:
    if np.shape(values) != (size,):
        return np.full(size, values, kind)
    return np.require(values, kind, ("C", "W"))


@kernel
def _fill(
    events: Records,
    users: Numbers,
    items: Numbers,
    ratings: Floats,
    times: Floats,
    excludes: Flags,
    low: float,
    step: float,
    levels: int,
    implicit: bool,
) -> tuple[int, int, int, bool]:
    """The lowest number, the highest user and item, and whether every rating is exactly one of the levels."""
    least, last_user, last_item, exact = 0, NONE, NONE, levels > 0
    for n, event in enumerate(events):
        event.user, event.item, event.time, event.excludes = users[n], items[n], times[n], excludes[n]
        event.weight = min(max(ratings[n], -HEAVIEST), HEAVIEST) if implicit else 1.0
        least = min(least, users[n], items[n])
        last_user, last_item = max(last_user, users[n]), max(last_item, items[n])
        if levels:
            level = np.rint((ratings[n] - low) / step)
            event.mark = level * (TOP_MARK / (levels - 1))
            exact &= 0 <= level < levels and ratings[n] == low + level * step
    return least, last_user, last_item, exact
