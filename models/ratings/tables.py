"""What kernels are given of a model."""

from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Records
from .arrays import Numbers, Singles

TALLY = np.dtype(
    [
        ("items_seen", "i8"),  # one more than the highest number in any event or report so far
        ("pairs_elsewhere", "i8"),  # that other shards hold
    ]
)


class Tables(NamedTuple):
    users: Records
    users_touched: Flags
    items: Records
    items_touched: Flags
    directions: Singles
    shared: Records
    levels: Records
    clock: Records
    half_lives: Records
    blends: Records
    tally: Records
    implicit: bool
    shards: int
    new_user: Records  # these two stand in for NONE
    new_item: Records
    guess: Records  # and these three are scratch space
    odds: Records
    rows: Numbers
