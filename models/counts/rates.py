"""Catches a single row, column or cell that jumps or dies, which no cluster would notice."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ..arrays import Floats, Integers, Records
from ..changes.runs import SETTLED
from ..compiled import kernel
from ..stateful import Rows, Stateful
from .cells import COLUMN_MASK, ROW_SHIFT, Cells, Window

Part = Literal["row", "column", "cell"]
PARTS: tuple[Part, ...] = ("row", "column", "cell")

MOST_WATCHED = 10_000  # of each part: the busiest
ADMISSION, FULL_ADMISSION = 4, 64  # slices between looks for new ones to watch, and when there is no room
STEADY = 20  # slices for which one must have been watched
READY = 2 * STEADY  # slices before any excursion is reported: the first show how bursty the stream is
RARE = 0.1  # events a slice, below which one is no longer watched
MEMORY, SHORT_MEMORY = 200, 10
JUMP, DROP = 4.0, 0.1  # times the forecast
LONGEST_RUN = (
    1 / 6
)  # of the slices for which it was watched: anything slower is drift, or a habit not yet seen
QUICK, SLOW_EVENTS = 8, 40  # a run of more slices than this is too small to matter without this many events
LEARNED_DEVIATIONS = 4.0  # a count teaches only this much of its distance from the forecast
SLICES_IN_WEEK = 10_000  # or so, of a minute: with the number watched, this sets the evidence needed
# One wild count is far commoner than any forecast allows, and the more so the less has been seen of it.
BRIEF, BRIEF_DOUBT = 1.5, 100
FALSE_A_WEEK = 0.2
COMMON = 24  # the strongest runs of the last week, which show how heavy the tail of chance is
CALM = 0.5  # of the evidence needed: weaker runs say nothing of that tail
# Real outages look like that tail too, and a dozen of them must not deafen the watch for the next.
MOST_DOUBT = 4.0, math.inf  # times the evidence needed, for drops and for jumps

_MOMENTS = ("count", "total", "recent", "dispersion", "zeros", "chance_zeros")
_RUN = ("score", "observed", "expected")
WATCHED = np.dtype(
    [("key", "i8"), ("age", "i2"), ("run", "i2"), *((name, "f4") for name in (*_MOMENTS, *_RUN))], align=True
)
# A run's length is negative for a drop.
ENDED = np.dtype(
    [("key", "i8"), ("run", "i8"), ("lasting", "?"), *((name, "f8") for name in _RUN)], align=True
)


class Excursion(NamedTuple):
    part: Part
    row: int | None
    column: int | None
    lasting: bool
    length: int  # in slices, which end with this one if it is lasting, or else with the one before
    probability: float  # that chance alone would not give this, among all those watched
    expected: float  # in a slice
    observed: float


class Watch(Stateful):
    """The steady members of one part, each with its own negative binomial forecast."""

    def __init__(self) -> None:
        self.table = Rows(WATCHED, page=512)

    def learn(self, keys: Integers, counts: Floats, total: float, bars: Floats, peaks: Floats) -> Records:
        """Take one slice's counts, in the order of their keys, and return the runs that passed their bar.

        `bars` are for drops and for jumps. `peaks` are raised to the score of any such run that ends.
        """
        ended = np.empty(len(self.table), ENDED)
        self.table.touched[:] = True
        return ended[: _learn(self.table.data, keys, counts, total, bars, peaks, ended)]

    def admit(self, slices: list[tuple[Integers, Floats]]) -> None:
        """Watch what was in two of these slices, and stop watching what has faded."""
        data = self.table.data
        kept = data[(data["age"] < STEADY) | (data["count"] > RARE)]
        keys, counts = map(np.concatenate, zip(*slices, strict=True))
        keys, counts = Cells.summed(keys, counts / len(slices) + 1j)  # one sort sums both means and presences
        wanted = (counts.imag > 1) & ~np.isin(keys, kept["key"], assume_unique=True)
        new = np.zeros(wanted.sum(), WATCHED)
        new["key"], new["count"] = keys[wanted], counts.real[wanted]
        both = np.concatenate([kept, new])
        if len(both) > MOST_WATCHED:  # a few slices flatter a newcomer
            merit = both["count"] * np.where(np.arange(len(both)) < len(kept), JUMP, 1)
            both = both[np.argpartition(-merit, MOST_WATCHED)[:MOST_WATCHED]]
        self._keep(both[np.argsort(both["key"])])

    def drop(self, unwanted: Records) -> None:
        if unwanted.any():
            self._keep(self.table.data[~unwanted])

    def _keep(self, rows: Records) -> None:
        self.table.resize(0)
        self.table.append(rows)


class Rates(Stateful):
    """Forecasts each count as a share of its slice, and scores runs of slices far from the forecast.

    The evidence needed rises with the number watched. It rises again in a stream where bursts are common.
    """

    def __init__(self, sensitivity: float = 1.0) -> None:
        self._sensitivity = sensitivity
        self.rows, self.columns, self.cells = Watch(), Watch(), Watch()
        self.steps = 0
        self.strongest: list[list[tuple[float, int]]] = [[], []]  # scores and steps, of drops and of jumps

    def learn(self, cells: Cells, window: Window) -> list[Excursion]:
        """Take the slice that has just entered the window. The strongest excursions come first."""
        self.steps += 1
        watches = self.rows, self.columns, self.cells
        watched = sum(len(watch.table) for watch in watches)
        bars = np.array([self._bar(watched, *way) for way in zip(self.strongest, MOST_DOUBT, strict=True)])
        peaks = np.zeros(2)
        total = float(cells.counts.sum())
        ended = [
            watch.learn(*counts, total, bars, peaks)
            for watch, counts in zip(watches, _parts(cells), strict=True)
        ]
        for strongest, peak in zip(self.strongest, np.minimum(peaks, 2 * bars).tolist(), strict=True):
            recent = [entry for entry in strongest if entry[1] > self.steps - SLICES_IN_WEEK]
            strongest[:] = sorted([*recent, (peak, self.steps)])[-COMMON:] if peak else recent
        wait = FULL_ADMISSION if len(self.cells.table) > 0.9 * MOST_WATCHED else ADMISSION
        if self.steps % wait == 0:
            for watch, *slices in zip(watches, *map(_parts, window.latest(ADMISSION)), strict=True):
                watch.admit(slices)
        if self.steps < READY:
            return []
        found = [
            _excursion(part, watched, *run)
            for part, runs in zip(PARTS, ended, strict=True)
            for run in runs.tolist()
        ]
        # A cell that accounts for most of its row's excess is the better answer.
        return sorted(
            found, key=lambda one: -abs(one.observed - one.expected) * (1 + (one.part == "cell") / 2)
        )

    def forget(self, rows: Integers, columns: Integers) -> None:
        self.rows.drop(np.isin(self.rows.table.data["key"], rows))
        self.columns.drop(np.isin(self.columns.table.data["key"], columns))
        keys = self.cells.table.data["key"]
        self.cells.drop(np.isin(keys >> ROW_SHIFT, rows) | np.isin(keys & COLUMN_MASK, columns))

    def _bar(self, watched: int, strongest: list[tuple[float, int]], most_doubt: float) -> float:
        """The score that should turn up by chance well under once a week.

        It is the higher of what the forecasts say, and where the tail of the scores really seen is heading.
        """
        bar = math.log((watched + 1) * SLICES_IN_WEEK / FALSE_A_WEEK)
        scores = [max(score, CALM * bar) for score, _ in strongest]
        if len(scores) >= COMMON // 2:
            low, high = scores[0] if len(scores) == COMMON else CALM * bar, scores[-COMMON // 2]
            weeks = min(self.steps / SLICES_IN_WEEK, 1)
            heading = low + (high - low) * math.log2(COMMON / (FALSE_A_WEEK * weeks))
            bar = min(max(bar, heading), most_doubt * bar)
        return bar / math.sqrt(self._sensitivity)


def _excursion(
    part: Part,
    watched: int,
    key: int,
    run: int,
    lasting: bool,
    score: float,
    observed: float,
    expected: float,
) -> Excursion:
    row, column = {"row": (key, None), "column": (None, key), "cell": (key >> ROW_SHIFT, key & COLUMN_MASK)}[
        part
    ]
    probability = 1 / (1 + watched * math.exp(-score))
    return Excursion(
        part, row, column, lasting, abs(run), probability, expected / abs(run), observed / abs(run)
    )


def _parts(cells: Cells) -> list[tuple[Integers, Floats]]:
    parts: list[tuple[Integers, Floats]] = []
    for members in (cells.rows, cells.columns):
        sums: Floats = np.bincount(members, cells.counts)  # type: ignore[assignment]
        present = np.flatnonzero(sums)
        parts.append((present, sums[present]))
    return [*parts, cells]


@kernel
def _learn(
    table: Records, keys: Integers, counts: Floats, total: float, bars: Floats, peaks: Floats, ended: Records
) -> int:
    found = place = 0
    for one in table:
        while place < len(keys) and keys[place] < one.key:
            place += 1
        count = counts[place] if place < len(keys) and keys[place] == one.key else 0.0
        forecast = one.count / one.total * total if one.age else count
        dispersion = max(one.dispersion, 1.001)
        silence = math.log(dispersion) / (dispersion - 1)  # −ln P(0), for each event expected

        if one.age >= STEADY:
            # It must be far from its share of this slice and from its own recent counts: otherwise it
            # only moves with the whole stream, or stands still while the rest moves.
            high, low = max(forecast, one.recent), min(forecast, one.recent)
            way = 1 if count > JUMP * high and one.count > RARE else -1 if count < DROP * low else 0
            lapsed = one.run * way <= 0 or abs(one.run) >= LONGEST_RUN * one.age
            if lapsed and one.run:
                rising = int(one.run > 0)
                peaks[rising] = max(peaks[rising], one.score)
                if abs(one.run) < SETTLED and one.score > bars[rising] * (BRIEF + BRIEF_DOUBT / one.age):
                    found = _report(one, False, ended, found)
                one.run = 0
            if not one.run:
                one.score, one.observed, one.expected = 0.0, 0.0, 0.0
            if way:
                mean = high if way > 0 else low
                score = _deviance(count, mean, dispersion) if count else mean * silence
                if way < 0:  # some members miss slices more often than their variance suggests
                    excess = (one.zeros * one.age + 1) / (one.chance_zeros * one.age + 1)
                    usual = -math.log(one.zeros) if one.zeros * one.age > 2 else np.inf
                    score = min(max(score - math.log(max(excess, 1.0)), 0.0), usual if excess > 2 else np.inf)
                one.run += way
                one.score += score
                one.observed += count
                one.expected += forecast
            weighty = abs(one.run) <= QUICK or max(one.expected, one.observed) >= SLOW_EVENTS
            if abs(one.run) >= SETTLED and one.score > bars[int(way > 0)] and weighty:
                peaks[int(way > 0)] = max(peaks[int(way > 0)], one.score)
                found = _report(one, True, ended, found)
                one.age, one.run, forecast = 0, 0, count  # it starts again from its new level
            else:
                reach = LEARNED_DEVIATIONS * math.sqrt(dispersion * (forecast + 1)) + forecast / 2
                count = min(max(count, forecast - reach), forecast + reach)

        one.age = min(one.age + 1, MEMORY)
        rate = 1 / one.age
        one.count += rate * (count - one.count)
        one.total += rate * (total - one.total)
        one.dispersion += rate * ((count - forecast) ** 2 / max(forecast, one.count, 1e-9) - one.dispersion)
        one.zeros += rate * ((count == 0) - one.zeros)
        one.chance_zeros += rate * (math.exp(-forecast * silence) - one.chance_zeros)
        if not one.run:
            one.recent += max(rate, 1 / SHORT_MEMORY) * (count - one.recent)
    return found


@kernel
def _deviance(count: float, mean: float, dispersion: float) -> float:
    """Half the negative binomial deviance: the log-odds against the forecast, given this count."""
    mean = max(mean, RARE)
    size = mean / (dispersion - 1)
    return count * math.log(count / mean) - (count + size) * math.log1p((count - mean) / (mean + size))


@kernel
def _report(one: Records, lasting: bool, ended: Records, found: int) -> int:
    entry = ended[found]
    entry.key, entry.run, entry.lasting = one["key"], one["run"], lasting
    entry.score, entry.observed, entry.expected = one["score"], one["observed"], one["expected"]
    return found + 1
