"""Finds changes and spikes in any series, one point at a time."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import chdtri

from ..arrays import Floats
from ..stateful import Stateful
from .noise import MEMORY, WARM_UP, Noise, squared_distance
from .runs import SETTLED, Runs
from .season import Season, present_mean

HAZARD = 0.01
CERTAINTY = 0.8  # the posterior probability at which a change is raised
APART = 4  # points between the starts of two changes, at least
HORIZON = 100  # a change that began longer ago than this is no news
SPIKE = 6.0  # standard deviations
CONTEXT = 12  # points before a movement that give the level it left
LEAST_SHIFT = 1.5  # standard deviations of one point: a smaller change of level is drift
PRECEDENT = 0.5  # a movement is no news if the same time of an earlier cycle explains this share of it
FIRST_WEEK = 0.75  # of the daily swing may be put down to a weekend, until one has been seen
COMPARED = 1000  # earlier points whose movements a change must stand out from
TYPICAL = 0.3  # the share of them that may be real changes without hiding the next one
FALSE_CHANGES = 0.1  # that noise may be expected to pass, in all the points so far
LONG_RUN = 20_000  # points, after which that standard stops rising
DOUBT = 5  # movements' worth of points that it takes to half believe their spread
LARGEST = 1e100


class Movement(NamedTuple):
    """How a series stood before some point, brought forward by its season, and how it stood from then on."""

    before: Floats
    after: Floats
    deviations: float  # the difference, in standard errors


class Alarm(NamedTuple):
    kind: Literal["change", "spike"]
    index: int  # type: ignore[assignment]  # of the point at which it began, counting from 0
    length: int  # the points that it covers so far
    probability: float
    before: Floats
    after: Floats


class ChangeDetector(Stateful):
    """Raises a *change* when a series moves and stays, and a *spike* when it jumps and comes back.

    It needs no scale, and puts up with drift, outliers, autocorrelation, seasons and missing points.

    >>> detector = ChangeDetector()
    >>> series = np.random.default_rng(0).normal(size=100) + 8 * (np.arange(100) >= 60)
    >>> [(alarm.kind, alarm.index) for x in series if (alarm := detector.update(x))]
    [('change', 60)]
    """

    def __init__(
        self, sensitivity: float = 1.0, periods: Iterable[int] | None = None, smallest: float = 0.0
    ) -> None:
        """
        Args:
            sensitivity: Above 1 raises more alarms and sooner; below 1, fewer.
            periods: The lengths of season to consider. By default they are looked for in the series.
            smallest: The least movement that matters, in the series' own units.
        """
        if not 0 < sensitivity < math.inf:
            raise ValueError(f"sensitivity must be above 0, unlike {sensitivity}")
        self._sensitivity = sensitivity
        self._hazard = min(HAZARD * sensitivity**3, 0.2)
        self._smallest = smallest / sensitivity
        self.season = Season(None if periods is None else tuple(periods))
        self.forget()

    def restored(self) -> None:
        if self.season.outdated:
            self.forget()

    def forget(self) -> None:
        """Start again, as when the series has a new meaning or a new size."""
        self.season.reset()
        self.noise = Noise()
        self.runs = Runs()
        self.changed = 0  # where the current run began
        self.shift = np.zeros(0)  # and the movement that began it, if that was raised
        self.jumped: int | None = None  # where a jump began that may yet be a spike or a change
        self.jump = 0.0  # its size, in standard deviations

    @property
    def seen(self) -> int:
        return self.season.seen

    @property
    def period(self) -> int | None:
        """The length of the season in use."""
        return self.season.period or None

    @property
    def ready(self) -> bool:
        return bool(len(self.runs.runs))

    def update(self, x: ArrayLike, variance: float = 0.0) -> Alarm | None:
        """Take the next number or vector. NaN is a missing point.

        `variance` is the least noise that this point is known to have, as a count from a small sample does.
        """
        point = self._point(x)
        index = self.seen
        self.season.record(point)
        alarm = None
        if not math.isnan(point[0]):
            if self.ready:
                alarm = self._judge(index, self._learn(index, point - self.season.expected(index), variance))
            else:
                self._warm_up()
        if self.season.review():
            self._warm_up()
        return alarm

    def forecast(self) -> tuple[Floats, Floats]:
        """The next point, and its standard deviation. While warming up, the last point and no spread."""
        if not self.ready:
            last = (
                np.nan_to_num(self.season.points(self.seen - 1, self.seen)[0]) if self.seen else np.zeros(0)
            )
            return last, np.zeros_like(last)
        level, variance = self.runs.forecast()
        return level + self.season.expected(self.seen), np.sqrt(variance * self.noise.covariance.diagonal())

    def skip(self, count: int, x: ArrayLike) -> None:
        """Pass over `count` points that all equal `x`, at once and without judging them."""
        self.season.record(self._point(x), count)
        self.jumped = None

    def movement(self, start: int, stop: int) -> Movement:
        """Compare the points from `start` up to `stop` with those just before."""
        first = self._context(start)
        points = self.season.points(first, stop)
        adjusted = points - self.season.expected(np.arange(first, stop))
        earlier, later = adjusted[: start - first], adjusted[start - first :]
        shift = present_mean(later) - present_mean(earlier)
        after = present_mean(points[start - first :])
        if not self.ready or np.isnan(shift).any():
            return Movement(after, after, 0.0)
        variance = (1 / len(earlier) + 1 / len(later)) * self.noise.tally["inflation"][0]
        return Movement(after - shift, after, self._deviations(shift) / math.sqrt(variance))

    def matters(self, start: int, stop: int) -> bool:
        """Whether the movement over these points is large enough, and not the season's doing."""
        before, after, _ = self.movement(start, stop)
        size = self._deviations(after - before)
        least = max(self._smallest, FIRST_WEEK * self.season.unexplored / self._sensitivity)
        if not (size > LEAST_SHIFT / self._sensitivity and np.linalg.norm(after - before) > least):
            return False
        first = self._context(start)

        def shift(lag: int) -> Floats:
            points = self.season.points(first - lag, stop - lag)
            return present_mean(points[start - first :]) - present_mean(points[: start - first])

        # People and schedulers are not punctual, so the precedent may be a little early or late.
        lags = [lag + slip for lag in self.season.lags for slip in _slips(lag) if lag + slip >= stop - start]
        now, precedents = shift(0), [shift(lag) for lag in lags]
        # When the day that failed to come would have ended, a series that stays flat has not risen.
        lately = self.period and start - self.changed < self.season.candidates[0]
        if lately and len(self.shift) and self.shift @ (after - before) < 0:
            precedents.append(0 * now)
        return not any(self._deviations(now - earlier) < (1 - PRECEDENT) * size for earlier in precedents)

    def _stands_out(self, start: int, stop: int) -> bool:
        """Whether this movement is rare among those that the series has really made over as many points.

        Noise that lingers makes far larger movements than its size from one point to the next suggests.
        """
        if start < 2 * WARM_UP:  # too little is known to trust anything but a leap
            before, after, _ = self.movement(start, stop)
            return self._deviations(after - before) > SPIKE / self._sensitivity
        earlier, later = start - self._context(start), stop - start
        first = max(0, start - COMPARED)
        points = self.season.points(first, stop) - self.season.expected(np.arange(first, stop))
        points = points[np.isfinite(points[:, 0])]
        if len(points) < 3 * (earlier + later):
            return True
        sums = np.cumsum((points - points[-1]) @ self.noise.whitener().T, axis=0)
        left, middle, right = sums[: -earlier - later], sums[earlier:-later], sums[earlier + later :]
        shifts = np.square((right - middle) / later - (middle - left) / earlier).sum(axis=1)
        size = points.shape[1]
        spread = np.quantile(shifts[:-later], 1 - TYPICAL) / chdtri(size, TYPICAL)
        spread *= len(points) / (len(points) + DOUBT * (earlier + later))
        chance = min(FALSE_CHANGES * self._sensitivity**3 / min(self.seen, LONG_RUN), 1)
        return bool(shifts[-1] > spread * chdtri(size, chance))

    def _point(self, x: ArrayLike) -> Floats:
        point = np.array(x, float).ravel()
        size = self.season.past.data.shape[1] if self.seen else max(len(point), 1)
        if not np.abs(point).max(initial=0) < LARGEST:
            return np.full(size if self.seen else len(point), np.nan)
        if len(point) != size:
            raise ValueError(f"each point of this series has {size} numbers, and this one has {len(point)}")
        return point

    def _context(self, start: int) -> int:
        return max(start - CONTEXT, self.changed if self.changed < start else 0)

    def _deviations(self, shift: Floats) -> float:
        return math.sqrt(squared_distance(self.noise.whitener(), shift))

    def _warm_up(self) -> None:
        """Learn the noise and the level afresh from the recent past, if there is enough of it."""
        points = self.season.residuals(min(self.seen, int(MEMORY)))
        present = np.flatnonzero(np.isfinite(points[:, 0]))
        if len(present) < WARM_UP:
            self.runs = Runs()
            return
        indices, points = (present + self.seen - len(points)).tolist(), points[present]
        self.noise.start(points[:WARM_UP])
        self.runs.start(indices[0], np.median(points[:WARM_UP], axis=0))
        for index, point in zip(indices[:WARM_UP], points, strict=False):
            self.runs.learn(index, point, self.noise.whitener(), 1.0, self._hazard, 1.0)
        for index, point in zip(indices[WARM_UP:], points[WARM_UP:], strict=True):
            self._learn(index, point, 0.0)
        self.changed = max(self.changed, indices[0])
        self.jumped = None
        if len(present) > WARM_UP:  # whatever lies further back has been judged already
            self.changed = max(self.changed, self.runs.begun(0, self.seen - 2 * SETTLED)[1])

    def _learn(self, index: int, point: Floats, variance: float) -> float:
        whitener = self.noise.whitener()
        inflation = max(1.0, variance * float(np.vdot(whitener, whitener)) / len(point)) if variance else 1.0
        distance = self.runs.learn(index, point, whitener, inflation, self._hazard, self.noise.tempering)
        self.noise.learn(point, whitener, inflation)
        return math.sqrt(max(distance - len(point) + 1, 0))

    def _judge(self, index: int, surprise: float) -> Alarm | None:
        stop = index + 1
        probability, start = self.runs.begun(
            max(self.changed + APART, index - HORIZON, WARM_UP), stop - SETTLED
        )
        if probability > CERTAINTY:
            alarm = self._alarm("change", start, stop, probability)
            # A movement that does not matter yet may be the start of one that does.
            if alarm or stop - start > CONTEXT:
                self.runs.settle(start, stop - SETTLED)
                self.changed, self.jumped = start, None
                self.shift = alarm.after - alarm.before if alarm else np.zeros(0)
                return alarm
        if self.jumped is None:
            if surprise > SPIKE / math.sqrt(self._sensitivity) and index >= self.changed + APART:
                self.jumped, self.jump = index, surprise
            return None
        start = self.jumped
        if index - start > CONTEXT:
            self.jumped = None
            return None
        away, now = self.movement(start, index), self.movement(start, stop)
        # The mean over the jump gives way to the latest point by as much as that has come back.
        latest = (now.after - now.before) * (stop - start) - (away.after - away.before) * (index - start)
        if self._deviations(latest) > self._deviations(away.after - away.before) / 2:
            return None
        self.jumped = None
        return self._alarm("spike", start, index, 1 - 1 / (1 + self.jump**2))  # Cantelli's bound

    def _alarm(self, kind: Literal["change", "spike"], start: int, stop: int, chance: float) -> Alarm | None:
        if not self.matters(start, stop) or (kind == "change" and not self._stands_out(start, stop)):
            return None
        before, after, _ = self.movement(start, stop)
        return Alarm(kind, start, stop - start, min(chance, 1.0), before, after)


def _slips(lag: int) -> range:
    reach = min(lag // 24, 1) + min(lag // 288, 10)
    return range(-reach, reach + 1)
