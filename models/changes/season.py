"""A series' recent past, and the rhythm found in it."""

import numpy as np

from ...schemas.counts import LONGEST_SEASON, SHORTEST_SEASON
from ..arrays import Floats, Integers
from ..stateful import Rows, Shelf, Stateful

HOURS, WEEK = 24, 7
CYCLES = 7  # at most, in a profile
LONG_CYCLES = 4  # of the longest period are kept
LEAST_KEPT = 256
MOST_SLACK = 30
SEARCHED = 6144  # points kept, and searched for a period, when none is given
GAIN = 0.85  # a first season must cut the error to this share; a longer one need only beat the shorter
LEAST_CORRELATION = 0.5
NEARLY = 0.7  # a period that correlates this share as well as a multiple of it is the true one


def calendar_periods(step: float) -> tuple[int, ...]:
    """A day and a week, in steps of this many seconds, where those are whole numbers."""
    lengths = (days * HOURS * 3600 / step for days in (1, WEEK))
    return tuple(
        round(n) for n in lengths if abs(n - round(n)) < 1e-6 and SHORTEST_SEASON <= n <= LONGEST_SEASON
    )


class Season(Stateful):
    """Keeps a series, and picks the period, if any, whose earlier cycles best predict its latest.

    The profile is the median, at each phase, of the last few cycles without their level and trend.
    """

    def __init__(self, periods: tuple[int, ...] | None, insist: bool = False) -> None:
        """With `periods` of None, the candidates come from the series' autocorrelation."""
        self._periods = periods
        self._insist = insist
        self._kept = SEARCHED if periods is None else max(LEAST_KEPT, LONG_CYCLES * max(periods, default=0))
        self.profiles: Shelf[int, Floats] = Shelf()  # by period: only the one in use
        self.reset()

    def reset(self) -> None:
        self.candidates = sorted(self._periods or ())
        self.seen = 0
        self.reviewed = 0
        self.period = 0
        self.past = Rows("f8")  # a ring; NaN where a point was missing
        self.profiles.clear()

    @property
    def outdated(self) -> bool:
        """Whether this was stored with other periods than it is now to consider."""
        return self._periods is not None and self.candidates != sorted(self._periods)

    def record(self, point: Floats, times: int = 1) -> None:
        if not self.seen:
            self.past = Rows(("f8", (len(point),)), page=32)
        self.past.grow(min(self.seen + times, self._kept))
        end = self.seen + times
        at = (
            self.seen % self._kept
            if times == 1
            else np.arange(end - min(times, self._kept), end) % self._kept
        )
        self.past.data[at], self.past.touched[at] = point, True
        self.seen = end

    def rewind(self, count: int) -> None:
        """Take back the last points, of which there must be fewer than are kept."""
        at = np.arange(self.seen - count, self.seen) % len(self.past)
        self.past.data[at], self.past.touched[at] = np.nan, True
        self.seen -= count
        self.reviewed = min(self.reviewed, self.seen)

    def points(self, start: int, stop: int) -> Floats:
        """These points of the series, with NaN for any that is not kept."""
        indices = np.arange(start, stop)
        points: Floats = self.past.data[indices % len(self.past)]
        points[(indices < self.seen - len(self.past)) | (indices >= self.seen)] = np.nan
        return points

    def expected(self, indices: int | Integers) -> Floats | float:
        return self.profiles[self.period][indices % self.period] if self.period else 0.0

    @property
    def lags(self) -> list[int]:
        """How far back to look for a precedent."""
        longer = [period for period in self.candidates if period > self.period]
        return [self.period, 2 * self.period, *longer] if self.period else longer

    @property
    def slack(self) -> int:
        """By how many points a cycle's events may be early or late: a quarter of an hour in a day."""
        shortest = self.candidates[0] if self.candidates else 0
        return min(max(shortest // 96, shortest >= HOURS), MOST_SLACK)

    @property
    def still(self) -> bool:
        """Whether the last point is exactly the one before."""
        last, before = (self.past.data[(self.seen - back) % len(self.past)].tobytes() for back in (1, 2))
        return bool(last == before)

    @property
    def unexplored(self) -> float:
        """The swing of the season in use, for as long as a slower one might yet show itself."""
        if not self.period or self.period >= max(self.candidates, default=0):
            return 0.0
        if self.seen > self.candidates[-1] + self.period:
            return 0.0
        low, high = np.quantile(self.profiles[self.period], [0.02, 0.98], axis=0)
        return float(np.linalg.norm(high - low))

    def review(self) -> bool:
        """Renew the choice and the profile if that is due, and say whether the period changed."""
        if self._periods is None:
            due = self.reviewed + min(max(SHORTEST_SEASON, self.reviewed // 12), SEARCHED // 24)
        else:
            due = self.reviewed + self.candidates[0] if self.candidates else self.seen + 1
        if self.seen < due:
            return False
        self.reviewed = self.seen
        if self._periods is None:
            self.candidates = _likely_periods(self.points(self.seen - len(self.past), self.seen))
        before, self.period = self.period, self._choose(self.period)
        self.profiles.clear()
        if self.period:
            profile = np.nan_to_num(_median(self._cycles(self.period)))
            self.profiles[self.period] = np.roll(profile, self.seen, axis=0)
        return self.period != before

    def residuals(self, count: int) -> Floats:
        """The last points, each without the season that the other cycles give it."""
        points = self.points(self.seen - count, self.seen)
        if self.period:
            forecasts = _forecasts(self._cycles(self.period), count)[-count:]
            points = points[-len(forecasts) :] - forecasts
        return points

    def _choose(self, current: int) -> int:
        chosen = 0
        for period in self.candidates:
            if len(self.past) < 2 * period:
                break
            cycles = self._cycles(period)
            forecasts = _forecasts(cycles, LEAST_KEPT)
            shapes = cycles.reshape(-1, cycles.shape[2])[-len(forecasts) :]
            rival = np.resize(_median(self._cycles(chosen))[::-1], shapes.shape) if chosen else 0 * shapes
            errors = np.nansum(np.abs(shapes - forecasts)), np.nansum(np.abs(shapes - rival[::-1]))
            chance = 1 / np.sqrt(np.isfinite(shapes[:, 0]).sum() + 1)
            if (
                self._insist
                or errors[0] < (1 if period == current else (1 if chosen else GAIN) - chance) * errors[1]
            ):
                chosen = period
        return chosen

    def _cycles(self, period: int) -> Floats:
        """The latest whole cycles, as cycle × phase × axis, without level and trend."""
        count = min(len(self.past) // period, CYCLES)
        cycles = self.points(self.seen - count * period, self.seen).reshape(count, period, -1)
        levels = present_mean(cycles.swapaxes(0, 1))
        trend = np.nan_to_num(_median(np.diff(levels, axis=0)))
        shapes: Floats = cycles - levels[:, None] - np.outer((np.arange(period) + 0.5) / period - 0.5, trend)
        return shapes


def present_mean(points: Floats) -> Floats:
    """The mean along the first axis of what is not NaN, or NaN."""
    present = np.isfinite(points).sum(axis=0)
    mean: Floats = np.nansum(points, axis=0) / np.where(present, present, np.nan)
    return mean


def _median(points: Floats) -> Floats:
    """As `present_mean`. Unlike numpy's own, this is quick on a short axis and silent on an empty one."""
    ordered, present = np.sort(points, axis=0), np.isfinite(points).sum(axis=0, keepdims=True)
    low, high = (np.take_along_axis(ordered, at, axis=0)[0] for at in ((present - 1) // 2, present // 2))
    median: Floats = (low + high) / 2
    return median


def _forecasts(cycles: Floats, count: int) -> Floats:
    """For about the last `count` points, the profile of the cycles other than their own."""
    first = max(0, len(cycles) - -(-count // cycles.shape[1]))
    others = [_median(np.delete(cycles, own, axis=0)) for own in range(first, len(cycles))]
    return np.nan_to_num(np.concatenate(others))


def _likely_periods(points: Floats) -> list[int]:
    """The lags at which the series, without its trend, comes back to itself after having moved away."""
    count = len(points)
    if count < 4 * SHORTEST_SEASON:
        return []
    centred = np.nan_to_num(points - present_mean(points))
    ramp = np.arange(count) - (count - 1) / 2
    centred -= np.outer(ramp, ramp @ centred / (ramp @ ramp))
    centred /= centred.std(axis=0) + 1e-300
    lags = np.arange(1, 2 * count // 3)
    products = np.fft.irfft(np.square(np.abs(np.fft.rfft(centred, 2 * count, axis=0))).sum(axis=1))[lags]
    energy = np.cumsum(np.square(centred).sum(axis=1))
    apart = (energy[count - 1 - lags] + energy[-1] - energy[lags - 1] - 2 * products) / (count - lags)
    # The cumulative mean normalised difference of YIN (de Cheveigné and Kawahara, 2002), turned over.
    likeness = 1 - apart * lags / (np.cumsum(apart) + 1e-300)
    likeness[: SHORTEST_SEASON - 1] = 0
    best = int(np.argmax(likeness))
    if likeness[best] < LEAST_CORRELATION:
        return []
    first = int(np.argmax(likeness >= NEARLY * likeness[best]))
    period = int(lags[first + np.argmax(likeness[first : first + first // 3 + 1])])
    # A period that divides into hours is taken for a day, which a week may follow.
    return sorted({period, WEEK * period if period % HOURS == 0 else int(lags[best])})
