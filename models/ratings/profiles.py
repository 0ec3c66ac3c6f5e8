"""What is kept about each user and each item.

Ratings of every scale are learned as marks, which run from 0 to 4, so one set of constants serves all.
"""

import numpy as np

from ..arrays import Floats, Integers
from ..compiled import kernel
from ..stateful import Rows
from .arrays import Record
from .clock import HORIZONS, fade

TOP_MARK = 4.0
FACTORS = 10
MAX_LEVELS = 11  # a finer scale is learned as amounts

# The variance of each term before any rating.
USER_BIAS_PRIOR = 0.07
GAIN_PRIOR = 0.08
CONFORMITY_PRIOR = 0.004
MOOD_PRIOR = 0.08
ITEM_BIAS_PRIOR = 0.2
USER_FACTOR_PRIOR = 0.11
ITEM_FACTOR_PRIOR = 0.16
FIRST_FACTOR_SPREAD = 0.035  # a product of two zeros would never start to learn

USER = np.dtype(
    [
        ("time", "f8"),  # of the latest event
        ("count", "i4"),
        ("last_level", "i4"),
        ("bias", "f4"),
        ("bias_variance", "f4"),
        ("gain", "f4"),  # how much more than others this user follows an item's bias
        ("gain_variance", "f4"),
        ("conformity", "f4"),  # and its popularity
        ("conformity_variance", "f4"),
        ("mood", "f4"),  # a bias that lasts for a session
        ("mood_variance", "f4"),
        ("bias_mood_covariance", "f4"),
        ("noise_sum", "f4"),
        ("noise_count", "f4"),
        ("factors", "f4", FACTORS),
        ("factor_variances", "f4", FACTORS),
        ("levels_given", "f4", MAX_LEVELS),
        ("levels_expected", "f4", MAX_LEVELS),
    ]
)
ITEM = np.dtype(
    [
        ("heat", "f8", HORIZONS),  # log₂ of its faded popularity, plus the horizon's age
        ("count", "i4"),
        ("bias", "f4"),
        ("bias_variance", "f4"),
        ("factors", "f4", FACTORS),
        ("factor_variances", "f4", FACTORS),
        ("known", "?"),  # it has been rated or described, and not deleted since
        ("hidden", "?"),
    ]
)


def user_table() -> Rows:
    return Rows(
        USER,
        time=np.nan,
        last_level=-1,
        bias_variance=USER_BIAS_PRIOR,
        gain_variance=GAIN_PRIOR,
        conformity_variance=CONFORMITY_PRIOR,
        mood_variance=MOOD_PRIOR,
        factor_variances=USER_FACTOR_PRIOR,
    )


def item_table(shards: int) -> Rows:
    """A shard's merge changes many items at once, so there they are stored a few to a record."""
    return Rows(
        ITEM,
        page=1 if shards == 1 else 4,
        heat=-np.inf,
        bias_variance=ITEM_BIAS_PRIOR,
        factor_variances=ITEM_FACTOR_PRIOR,
    )


def first_factors(seeds: Integers) -> Floats:
    """Small factors that depend on each item's seed alone, by the SplitMix64 generator."""
    state: Integers = (seeds[:, None].astype(np.int64) * FACTORS + np.arange(FACTORS) + 1).astype(np.uint64)
    state *= 0x9E3779B97F4A7C15
    for shift, multiplier in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ (state >> shift)) * multiplier
    factors: Floats = (state / 2.0**64 - 0.5) * np.sqrt(12) * FIRST_FACTOR_SPREAD
    return factors


@kernel
def popularity(item: Record, clock: Record, horizon: int) -> float:
    """The item's users, each counted by their interest and faded since their latest event."""
    return float(np.exp2(item.heat[horizon] - clock.age[horizon]))


@kernel
def renew(item: Record, clock: Record, interest: float, old_interest: float, old_event: int) -> None:
    """Put a user's interest now in the place of what they showed at an earlier event."""
    for horizon in range(HORIZONS):
        total = popularity(item, clock, horizon) + interest
        if old_interest:
            total -= old_interest * fade(clock, horizon, old_event)
        item.heat[horizon] = clock.age[horizon] + np.log2(max(total, 0.0))
