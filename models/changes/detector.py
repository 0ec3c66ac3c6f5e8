"""Finds changes and spikes in any series, one point at a time."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..arrays import Floats
from ..stateful import Stateful
from .noise import MEMORY, WARM_UP, Noise, squared_distance
from .precedent import CONTEXT, UNEXPLAINED, has_precedent, stayed_flat
from .runs import SETTLED, Runs
from .season import Season, present_mean
from .standing_out import stands_out, telling_points
from .timetable import is_on_the_hour, is_weekend, timing

HAZARD = 0.01
CERTAINTY = 0.8  # the posterior probability at which a change is raised
APART = SETTLED  # points between the starts of two changes, at least
HORIZON = 100  # a change that began longer ago than this is no news
SPIKE = 6.0  # standard deviations
LEAST_SHIFT = 1.5  # standard deviations of one point: a smaller change of level is drift
FIRST_WEEK = 0.75  # of the daily swing may be put down to a weekend, until one has been seen
LEAP = 8.0  # standard deviations
COMPARED = 1000  # earlier points that a movement must stand out from
SEARCHED = 4000  # and how far back to find them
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
        self,
        sensitivity: float = 1.0,
        periods: Iterable[int] | None = None,
        smallest: float = 0.0,
        insist: bool = False,
        routine: float = math.inf,
        unproven: int = 0,
    ) -> None:
        """
        Args:
            sensitivity: Above 1 raises more alarms and sooner; below 1, fewer.
            periods: The lengths of season to consider. By default they are looked for in the series.
            smallest: The least movement that matters, in the series' own units.
            insist: Use the longest of `periods` that has been seen twice, whether or not it helps.
            routine: The largest step on the hour that may be a habit not yet seen, in the series' own units.
            unproven: Before this many points, which is too few to show whether noise lingers, `smallest` is
                larger in proportion.
        """
        if not 0 < sensitivity < math.inf:
            raise ValueError(f"sensitivity must be above 0, unlike {sensitivity}")
        self._sensitivity = sensitivity
        self._hazard = min(HAZARD * sensitivity**3, 0.2)
        self._smallest = smallest / sensitivity
        self._routine = routine / sensitivity
        self._unproven = unproven
        self._span: tuple[float, float] | None = None
        self.season = Season(None if periods is None else tuple(periods), insist)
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

    def update(
        self, x: ArrayLike, variance: float = 0.0, span: tuple[float, float] | None = None
    ) -> Alarm | None:
        """Take the next number or vector. NaN is a missing point.

        `variance` is the least noise that this point is known to have, as a count from a small sample does.
        `span` is when it began and ended, in epoch seconds, to tell a first weekend from a change.
        """
        self._span = span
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
        level, variance = self.runs.forecast(self.seen)
        return level + self.season.expected(self.seen), np.sqrt(variance * self.noise.covariance.diagonal())

    def skip(self, count: int, x: ArrayLike) -> None:
        """Pass over `count` points that all equal `x`, at once and without judging them."""
        self.season.record(self._point(x), count)
        self.jumped = None

    def rewind(self, count: int) -> None:
        """Take back the last `count` points."""
        if count >= min(self.seen, len(self.season.past)):
            return self.forget()
        self.season.rewind(count)
        self.changed, self.shift = min(self.changed, self.seen), np.zeros(0)
        return self._warm_up()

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

    def came_back(self, start: int) -> bool:
        """Whether the latest point has undone most of the movement from `start` up to it."""
        away, now = self.movement(start, self.seen - 1), self.movement(start, self.seen)
        length = self.seen - start
        latest = (now.after - now.before) * length - (away.after - away.before) * (length - 1)
        shift = away.after - away.before
        return self._deviations(latest) < self._deviations(latest - shift)

    def matters(self, start: int, stop: int) -> bool:
        """Whether the movement over these points is large enough, and not the season's doing."""
        before, after, _ = self.movement(start, stop)
        smallest = self._smallest * max(1, self._unproven / self.seen)
        least = max(smallest, self._first_weekend(start, stop, after - before))
        large = self._deviations(after - before) > LEAST_SHIFT / self._sensitivity
        return bool(
            large
            and np.linalg.norm(after - before) > least
            and not self._seasonal(start, stop, after - before)
        )

    def may_be_routine(self, start: int, stop: int) -> bool:
        """Whether this is a modest step, on the hour, in a first day: it may come again every day."""
        first_day = self.season.candidates and start < self.season.candidates[0]
        if not (first_day and self._span and is_on_the_hour(*timing(self._span, self.seen - start))):
            return False
        before, after, _ = self.movement(start, stop)
        return bool(np.linalg.norm(after - before) < self._routine < math.inf)

    def _first_weekend(self, start: int, stop: int, shift: Floats) -> float:
        """How large a movement may be put down to a weekend, until one has been seen."""
        most = FIRST_WEEK * self.season.unexplored / self._sensitivity
        if not most or not self._span:
            return most
        began, step = timing(self._span, self.seen - start)
        if not is_weekend(began, step):
            return 0.0
        earlier, later = self.season.points(self._context(start), start), self.season.points(start, stop)
        if (present_mean(later) - present_mean(earlier)) @ shift < UNEXPLAINED * (shift @ shift):
            return most  # the series stayed where it was, and only its usual day failed to come
        return min(most, self._routine) if is_on_the_hour(began, step) else 0.0

    def _seasonal(self, start: int, stop: int, shift: Floats) -> bool:
        if has_precedent(self.season, start, stop, shift, self._deviations):
            return True
        # When the day that failed to come would have ended, a series that stays flat has not risen.
        same_day = self.period and start - self.changed < self.season.candidates[0]
        undoing = same_day and len(self.shift) and self.shift @ shift < 0
        return bool(undoing and stayed_flat(self.season, start, stop, shift, self._deviations))

    def _stands_out(self, start: int, stop: int) -> bool:
        if start < 2 * WARM_UP:  # too little is known to trust anything but a leap
            before, after, _ = self.movement(start, stop)
            return self._deviations(after - before) > LEAP / self._sensitivity
        first, context = max(0, start - SEARCHED), self._context(start)
        points = self.season.points(first, stop)
        telling = telling_points(points, context - first)
        earlier, later = (
            int(telling[a - first : b - first].sum()) for a, b in ((context, start), (start, stop))
        )
        points = (points - self.season.expected(np.arange(first, stop)))[telling][-COMPARED:]
        return stands_out(points @ self.noise.whitener().T, earlier, later, self.seen, self._sensitivity)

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
        self.noise.allow(variance)
        whitener = self.noise.whitener()
        inflation = max(1.0, variance * float(np.vdot(whitener, whitener)) / len(point)) if variance else 1.0
        distance = self.runs.learn(index, point, whitener, inflation, self._hazard, self.noise.tempering)
        if not (variance and self.season.still):  # an empty sample is no measure of a full one's noise
            self.noise.learn(point, whitener, inflation)
        return math.sqrt(max(distance - len(point) + 1, 0))

    def _judge(self, index: int, surprise: float) -> Alarm | None:
        stop = index + 1
        probability, start = self.runs.begun(
            max(self.changed + APART, index - HORIZON, WARM_UP), stop - SETTLED
        )
        brief = self.jumped is not None and index - self.jumped < SETTLED and self.came_back(self.jumped)
        if probability > CERTAINTY and not brief:
            alarm = self._alarm("change", start, stop, probability)
            # A movement that does not matter yet may be the start of one that does.
            if alarm or stop - start > CONTEXT + 2 * self.season.slack:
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
        if not self.came_back(start):
            return None
        self.jumped = None
        return self._alarm("spike", start, index, 1 - 1 / (1 + self.jump**2))  # Cantelli's bound

    def _alarm(self, kind: Literal["change", "spike"], start: int, stop: int, chance: float) -> Alarm | None:
        if not self.matters(start, stop) or not self._stands_out(start, stop):
            return None
        before, after, _ = self.movement(start, stop)
        return Alarm(kind, start, stop - start, min(chance, 1.0), before, after)
