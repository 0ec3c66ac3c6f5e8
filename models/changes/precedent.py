"""Whether a movement is only the doing of the series' season."""

import math
from collections.abc import Callable

import numpy as np

from ..arrays import Floats
from .runs import SETTLED
from .season import Season, present_mean

CONTEXT = 12  # points before a movement that give the level it left
UNEXPLAINED = 0.5  # a movement is no news if the same time of an earlier cycle leaves only this share of it
MATCH = 6.0  # squared standard errors, above the dimension, within which two movements are one
NEAR_MATCH = 0.8  # and the most that such a match may leave unexplained

Deviations = Callable[[Floats], float]  # a shift's size, in standard deviations of the series' noise


def has_precedent(season: Season, start: int, stop: int, shift: Floats, deviations: Deviations) -> bool:
    """Whether the series did much the same a cycle ago, or a little earlier or later than that."""
    slack, size = season.slack, deviations(shift)
    before, after = _lead_up(season, start), season.points(start, stop)
    # Where a season is known or likely, a precedent need only match as closely as noise lets it.
    noise = math.sqrt(2 * (1 / len(after) + 1 / CONTEXT) * (len(shift) + MATCH))
    punctual = max(UNEXPLAINED * size, min(noise, NEAR_MATCH * size) if season.period or slack > 1 else 0)
    for lag in (lag for lag in season.lags if stop - lag <= start):
        offset = np.nan_to_num(present_mean(before - _lead_up(season, start - lag)))
        for slip in range(-slack, slack + 1):
            gaps = after - season.points(start - lag + slip, stop - lag + slip) - offset
            allowed = punctual
            if abs(slip) > 1:  # slips are many, so they must match closely, and go on matching
                gaps, allowed = gaps[-SETTLED:], UNEXPLAINED * size / 2
            if deviations(present_mean(gaps)) < allowed:
                return True
    return False


def stayed_flat(season: Season, start: int, stop: int, shift: Floats, deviations: Deviations) -> bool:
    """Whether the series itself hardly moved, so that the shift is only against its season."""
    moved = present_mean(season.points(start, stop)) - present_mean(_lead_up(season, start))
    return deviations(moved) < UNEXPLAINED * deviations(shift)


def _lead_up(season: Season, start: int) -> Floats:
    return season.points(start - season.slack - CONTEXT, start - season.slack)
