"""A check of a movement against the series' own record, which assumes nothing of its noise."""

import numpy as np
from scipy.special import chdtri

from ..arrays import Flags, Floats

TYPICAL = 0.3  # the share of past movements that may be real changes without hiding the next one
NEARBY = 200  # movements, which count if they are wilder than the rest: nights are noisier than days
DOUBT = 5  # movements' worth of points that it takes to half believe their spread
# The chance that noise passes at one point falls as the series lengthens, so that the passes add up to few.
FIRST_CHANCE, EARLY, LEAST_CHANCE = 5e-4, 200, 1e-6
# Noise lingers if steps over LAG points have LINGERING times the variance of single ones.
LAG, LINGERING = 4, 1.25


def stands_out(points: Floats, earlier: int, later: int, seen: int, sensitivity: float) -> bool:
    """Whether the last `later` points differ from the `earlier` before them as few such spans ever did.

    Noise that lingers makes far larger movements than its size from one point to the next suggests.
    With little to go on, a series without such noise gets the benefit of the doubt, and one with it does not.

    Args:
        points: In standard deviations, on independent axes.
        seen: How long the whole series is.
    """
    count, size = points.shape
    if count < 2 * (earlier + later):
        return True
    sums = np.cumsum(points - points[-1], axis=0)
    left, middle, right = sums[: -earlier - later], sums[earlier:-later], sums[earlier + later :]
    shifts = np.square((right - middle) / later - (middle - left) / earlier).sum(axis=1)
    past = shifts[:-later]
    spread = max(np.quantile(some, 1 - TYPICAL) for some in (past, past[-NEARBY:])) / chdtri(size, TYPICAL)

    doubt = 1 + DOUBT * (earlier + later) / count
    if _lingers(points[:-later]):
        spread, chance = spread * doubt, LEAST_CHANCE
    else:
        spread, chance = spread / doubt, max(FIRST_CHANCE * EARLY / seen * min(EARLY / seen, 1), LEAST_CHANCE)
    return bool(shifts[-1] > spread * chdtri(size, min(chance * sensitivity**3, 1)) / sensitivity)


def telling_points(points: Floats, record: int) -> Flags:
    """Those that are present. Among the first `record`, a standstill, as at night, shows no noise."""
    telling: Flags = np.isfinite(points[:, 0])
    still = (points[1:] == points[:-1]).all(axis=1)
    telling[2:record] &= ~(still[1:] & still[:-1])[: max(record - 2, 0)]
    return telling


def _lingers(points: Floats) -> bool:
    near, far = (np.square(points[lag:] - points[:-lag]).sum(axis=1) for lag in (1, LAG))
    near, far = (np.minimum(steps, np.quantile(steps, 0.8)).mean() for steps in (near, far))
    return bool(far > near * (LINGERING + 4 / np.sqrt(len(points))))
