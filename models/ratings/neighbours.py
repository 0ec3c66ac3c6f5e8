"""What a user made of the items that lie near a given one in the item space."""

import numpy as np

from ..arrays import Records
from ..compiled import kernel
from ..vectors import dot
from .arrays import Record, Singles
from .learner import FAMILIAR, NEIGHBOURS

NEIGHBOURHOOD = 256  # a user's latest items
NEIGHBOUR_RECENCY = 0.998  # what each counts for, to the next newer one
NEIGHBOUR_PRIOR = 3.0  # squared cosines' worth of belief that a user has no residual
FAMILIAR_PRIOR = 3.0  # items' worth of belief that none is near


@kernel
def consult(guess: Record, directions: Singles, entries: Records, run: Record, item: int) -> None:
    """Give a guess the user's mean residual on items near this one, and how near their items are."""
    total = weights = count = np.float32(0)
    if 0 <= item < len(directions):
        recency = np.float32(1)
        for at in range(run.start + run.length - 1, run.start + max(0, run.length - NEIGHBOURHOOD) - 1, -1):
            other = entries[at].item
            if other < len(directions) and other != item:
                cosine = max(dot(directions[item], directions[other]), np.float32(0))
                weight = recency * cosine * cosine
                total += weight * entries[at].residual
                weights += weight
                count += recency
            recency *= np.float32(NEIGHBOUR_RECENCY)
    guess.context[NEIGHBOURS] = total / (weights + NEIGHBOUR_PRIOR)
    guess.context[FAMILIAR] = weights / (count + FAMILIAR_PRIOR)
