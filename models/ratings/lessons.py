"""The items against which a liked one is set, to teach the blend.

Scoring the whole catalogue for each lesson would cost too much. So the leads and the latest items are taken
for certain, and the rest are sampled, each standing for as many as its chance of being drawn implies.
"""

import numpy as np

from ..arrays import Flags, Floats, Records
from ..compiled import kernel
from .arrays import NONE, Numbers
from .history import Index

LATEST = 128  # pairs
DRAWS = 64  # in each of two ways: by pair, which favours popular items, and evenly
GOLDEN = 0.6180339887  # its multiples spread evenly from 0 to 1


@kernel
def latest_items(history: Index) -> Numbers:
    """Those of the newest pairs. They are always candidates, as they may have just caught on."""
    items, count = np.empty(LATEST, np.int32), 0
    for slot in range(max(0, history.slots[0].used - LATEST), history.slots[0].used):
        items[count] = history.pairs[slot].item
        count += history.pairs[slot].user != NONE
    return items[:count]


@kernel
def draw_rivals(history: Index, catalogue: int, event: int, chosen: int) -> tuple[Numbers, int]:
    """The latest items, the sample and the chosen item; and how many are the latest."""
    latest, pairs = latest_items(history), history.slots[0].used
    rivals, count = np.empty(LATEST + 2 * DRAWS + 1, np.int32), len(latest)
    for at in range(count):
        rivals[at] = latest[at]
    for draw in range(DRAWS if pairs else 0):
        share = (event * GOLDEN + draw / DRAWS) % 1
        pair = history.pairs[int(share * pairs)]
        rivals[count], rivals[count + 1] = int(share * catalogue), pair.item
        count += 1 + (pair.user != NONE)
    rivals[count] = chosen
    return rivals[: count + 1], len(latest)


@kernel
def stands_for(items: Records, numbers: Numbers, certain: Flags, pairs: int, catalogue: int) -> Floats:
    weights = np.ones(len(numbers))
    for at, number in enumerate(numbers):
        if not certain[at]:
            weights[at] = 1 / min(1.0, DRAWS * (items[number].count / max(pairs, 1) + 1 / max(catalogue, 1)))
    return weights
