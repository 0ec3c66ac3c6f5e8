"""Watches the recommender's own error, the mean rating and the volume for change points."""

import math

import numpy as np

from ...models.arrays import Floats, Integers
from ...models.changes.season import calendar_periods
from ...models.compiled import kernel
from ...models.ratings.clock import DAY, HOUR
from ...models.stateful import Rows, Stateful
from ...schemas.changes import ChangePoint
from ...schemas.ratings import ERROR, MEAN_RATING, VOLUME, RatingsSettings
from ...schemas.ratings_answers import Period
from ...schemas.ratings_scale import Scale
from ...schemas.times import format_time, parse_duration
from ..alarms import KEPT, Alarms, Signal

FEWEST, MOST = 250, 5000  # ratings in a period
PERIODS_KEPT = 500
SMALLEST_ERROR_CHANGE = 0.08  # in the logarithm
SMALLEST_RATING_CHANGE = 0.03  # of the scale's range
SMALLEST_VOLUME_CHANGE = 0.3  # in the logarithm
QUIET = 5.0  # ratings in a usual slice, under which volume says nothing
USUAL_OVER = 200  # slices
SILENCE_JUDGED = 8  # empty slices in a row, after which the rest of a gap is passed over

SUMS = ("squares", "errors", "ratings", "stood_for", "eased_errors", "eased_ratings")
PERIOD = np.dtype(
    [("start", "f8"), ("end", "f8"), ("count", "i8"), ("events", "i8"), *((s, "f8") for s in SUMS)]
)

Found = list[tuple[int, ChangePoint]]  # each with the position of the rating that showed it


class Quality(Stateful):
    """Error and mean rating, over periods of so many ratings that each is about as sure as the next."""

    def __init__(self, name: str, settings: RatingsSettings, scale: Scale) -> None:
        # Amounts are eased into logarithms, so that one large purchase is no change point.
        self._eased = not scale.step
        shown = np.sinh if self._eased else np.asarray
        smallest = 0.0 if self._eased else SMALLEST_RATING_CHANGE * (scale.high - scale.low)
        signals = [
            Signal(
                ERROR,
                "the mean relative error" if self._eased else "the mean error",
                np.exp,
                SMALLEST_ERROR_CHANGE,
            ),
            Signal(MEAN_RATING, "the typical amount" if self._eased else "the mean rating", shown, smallest),
        ]
        self.alarms = Alarms(name, signals, (), settings.sensitivity, settings.mute)
        self.periods = Rows(PERIOD, page=16)  # a ring
        self.closed = 0
        self.count = 0  # ratings, before the open period
        self.totals = np.zeros(len(SUMS))
        self.open_count = 0
        self.open_sums = np.zeros(len(SUMS))
        self.open_size = FEWEST
        self.open_start = math.nan

    def errors(self) -> tuple[float | None, float | None]:
        """The RMSE and the MAE of every prediction so far."""
        count, (squares, errors, *_) = self.count + self.open_count, (self.totals + self.open_sums).tolist()
        return (math.sqrt(squares / count), errors / count) if count else (None, None)

    def observe(self, predicted: Floats, ratings: Floats, now: Floats, stands_for: Integers) -> Found:
        predicted, ratings = np.ascontiguousarray(predicted), np.ascontiguousarray(ratings)
        found: Found = []
        start = 0
        while start < len(ratings):
            if not self.open_count and math.isnan(self.open_start):
                self.open_start = float(now[start])
            stop = min(start + self.open_size - self.open_count, len(ratings))
            part = slice(start, stop)
            _add_up(self.open_sums, self._eased, predicted[part], ratings[part], stands_for[part])
            self.open_count, start = self.open_count + stop - start, stop
            if self.open_count == self.open_size:
                found += [(start - 1, point) for point in self._close(float(now[start - 1]))]
        return found

    def include(self, other: "Quality") -> None:
        """Count another shard's errors in `errors`. Its ratings are stood for already."""
        self.count += other.count + other.open_count
        self.totals = self.totals + (other.totals + other.open_sums) * [name != "stood_for" for name in SUMS]

    def history(self) -> list[Period]:
        periods = np.roll(self.periods.data, -(self.closed % PERIODS_KEPT)).tolist()
        return [
            Period(
                time=None if math.isnan(end) else format_time(end),
                events=events,
                rmse=math.sqrt(squares / count),
                mae=errors / count,
                mean_rating=ratings / count,
                volume=stood_for * HOUR / (end - start) if end > start else None,
            )
            for start, end, count, events, squares, errors, ratings, stood_for, *_ in periods
        ]

    def _close(self, end: float) -> list[ChangePoint]:
        start, count, sums = self.open_start, self.open_count, self.open_sums
        self.count, self.totals = self.count + count, self.totals + sums
        self.periods.grow(min(self.closed + 1, PERIODS_KEPT))
        at = self.closed % PERIODS_KEPT
        events = self.totals[SUMS.index("stood_for")]
        self.periods.data[at], self.periods.touched[at] = (start, end, count, events, *sums), True
        self.closed += 1
        # Periods lengthen as the stream does, and last from a minute to an hour where the counts allow.
        size = self.count / 200
        if end > start:
            size = np.clip(size, 60 * count / (end - start), HOUR * count / (end - start))
        self.open_size = int(np.clip(size, FEWEST, MOST))
        self.open_count, self.open_sums, self.open_start = 0, np.zeros(len(SUMS)), end
        if math.isnan(start):
            start, end = self.count - count, self.count  # with no times, a rating counts as a second
        *_, error, rating = (sums / count).tolist()
        return self.alarms.observe(start, end, {ERROR: math.log(error + 1e-100), MEAN_RATING: rating})


@kernel
def _add_up(sums: Floats, eased: bool, predicted: Floats, ratings: Floats, stands_for: Integers) -> None:
    """Add each rating's term to each of SUMS."""
    for n in range(len(ratings)):
        guess, rating = predicted[n], ratings[n]
        error = abs(guess - rating)
        eased_guess, eased_rating = (math.asinh(guess), math.asinh(rating)) if eased else (guess, rating)
        terms = (
            error * error,
            error,
            rating,
            float(stands_for[n]),
            abs(eased_guess - eased_rating),
            eased_rating,
        )
        for k, term in enumerate(terms):
            sums[k] += term


class Volume(Stateful):
    """Ratings in each slice of event time, against the usual for that hour and day."""

    def __init__(self, name: str, settings: RatingsSettings) -> None:
        self._step = parse_duration(settings.slice)
        signal = Signal(VOLUME, f"ratings in {settings.slice}", np.expm1, SMALLEST_VOLUME_CHANGE)
        self.alarms = Alarms(
            name, [signal], calendar_periods(self._step), settings.sensitivity, settings.mute
        )
        self.start = math.nan  # of the open slice
        self.count = 0
        self.whole = False  # whether it has been counted from its start
        self.clock = math.nan  # the model's
        self.idle = 0.0  # seconds since that last moved
        self.slices = 0
        self.usual = 0.0

    @property
    def now(self) -> float:
        return self.clock + self.idle

    def observe(self, now: Floats, stands_for: Integers) -> Found:
        """`now` is the model's clock at each rating."""
        first = int(np.isnan(now).sum())  # once set, it stays a number
        if first == len(now):
            return []
        slices = np.floor(now[first:] / self._step)
        starts = [first, *(first + 1 + np.flatnonzero(np.diff(slices))).tolist()]
        found: Found = []
        for start, stop in zip(starts, [*starts[1:], len(now)], strict=True):
            if not start and slices[0] == np.floor(self.clock / self._step):
                self.count += int(stands_for[:stop].sum())
                continue
            if not now[start] > self.start - DAY:  # the first time, or the clock has been put back
                self.start, self.count, self.whole = float(now[start] // self._step * self._step), 0, False
            found += [(start, point) for point in self._advance(float(now[start]))]
            self.count += int(stands_for[start:stop].sum())
        if (now != self.clock).any():
            self.clock, self.idle = float(now[-1]), 0.0
        return found

    def tick(self, idle: float) -> list[ChangePoint]:
        if math.isnan(self.clock):
            return []
        self.idle += idle
        return self._advance(self.now)

    def _advance(self, now: float) -> list[ChangePoint]:
        found, judged = [], 0
        while (passed := int((now - self.start) // self._step)) > 0:
            wanted = (
                judged <= SILENCE_JUDGED
                and self.whole
                and max(self.usual, self.count * (not self.slices)) >= QUIET
            )
            steps = 1 if wanted or self.count else passed
            end, values = self.start + steps * self._step, {VOLUME: math.log1p(self.count)}
            if wanted:
                found += self.alarms.observe(self.start, end, values, {VOLUME: 1 / (1 + self.usual)})
            elif self.alarms.steps:
                self.alarms.skip(steps, end, self._step, {})
            if self.whole:
                self.slices += steps
                self.usual += (self.count - self.usual) * (
                    1 - (1 - 1 / min(self.slices, USUAL_OVER)) ** steps
                )
            self.start, self.count, self.whole, judged = end, 0, True, judged + 1
        return found


class Monitor(Stateful):
    def __init__(self, name: str, settings: RatingsSettings, scale: Scale) -> None:
        self.quality = Quality(name, settings, scale)
        self.volume = Volume(name, settings)

    def only_count(self) -> None:
        """Keep the errors, and look for no changes."""
        self.quality.alarms.stop_watching()
        self.volume.alarms.stop_watching()

    @property
    def raised(self) -> int:
        return self.quality.alarms.raised + self.volume.alarms.raised

    def observe(
        self, predicted: Floats, ratings: Floats, now: Floats, stands_for: Integers
    ) -> list[ChangePoint]:
        """A shard sees a sample of users, so each of its ratings `stands_for` several in the volume."""
        found = self.volume.observe(now, stands_for)
        found += self.quality.observe(predicted, ratings, now, stands_for)
        return [point for _, point in sorted(found, key=lambda pair: pair[0])]

    def recent(self, n: int = KEPT) -> list[ChangePoint]:
        """Newest first."""
        points = self.quality.alarms.recent(n) + self.volume.alarms.recent(n)
        return sorted(points, key=lambda point: point.detected_at, reverse=True)[:n]
