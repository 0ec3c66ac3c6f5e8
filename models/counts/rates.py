"""Catches a single row, column or cell that jumps or dies, which no cluster would notice."""

import math
from typing import Any, Literal, NamedTuple

import numpy as np

from ..arrays import Floats, Integers, Records
from ..changes.runs import SETTLED
from ..compiled import kernel
from ..stateful import Rows, Stateful
from .bar import CALM, WEEK, Tail, evidence_needed
from .cells import COLUMN_MASK, ROW_SHIFT, Cells, Window

Part = Literal["row", "column", "cell"]
PARTS: tuple[Part, ...] = ("row", "column", "cell")

MOST_WATCHED = 10_000  # of each part: the busiest
ADMISSION, FULL_ADMISSION = 4, 64  # slices between looks for new ones to watch, and when there is no room
STEADY = 20  # slices for which one must have been watched
READY = 2 * STEADY  # slices before any excursion is reported: the first show how bursty the stream is
RARE = 0.1  # events a slice, below which one is no longer watched
MEMORY, SHORT_MEMORY = 200, 10
ENOUGH_EVENTS = 150  # for a forecast: a busy member needs few slices for these, and so keeps up with its day
JUMP, DROP = 4.0, 0.1  # times the forecast
LEEWAY = 0.5  # standard deviations of one count, which are about two of the recent counts' mean
PROMPT = 5  # slices, within which a stop is to be named
REGULAR = 2.0  # the dispersion up to which the chance of such a stop is well enough known
# Of the slices for which it was watched: anything slower is drift, or a habit not yet seen.
LONGEST_RUN = 1 / 6
QUICK, SLOW_EVENTS = 8, 40  # a run of more slices than this is too small to matter without this many events
LEARNED_DEVIATIONS = 4.0  # a count teaches only this much of its distance from the forecast
# One wild count is far commoner than any forecast allows, and the more so the less has been seen of it.
BRIEF, BRIEF_DOUBT = 1.5, 100
WAKE = 60  # slices for which runs in a row or column that was reported are put down to it, and not to chance

_MOMENTS = ("count", "total", "recent", "dispersion", "zeros", "chance_zeros")
_RUN = ("score", "observed", "expected")
WATCHED = np.dtype(
    [("key", "i8"), ("age", "i2"), ("run", "i2"), *((name, "f4") for name in (*_MOMENTS, *_RUN, "worth"))],
    align=True,
)
# A run's length is negative for a drop. Its strength is its score over the evidence that it needed.
ENDED = np.dtype(
    [
        ("key", "i8"),
        ("run", "i8"),
        ("lasting", "?"),
        ("passed", "?"),
        *((name, "f8") for name in ("strength", *_RUN)),
    ],
    align=True,
)
BARS = np.dtype([(name, "f8") for name in ("needed", "prompt", "drop_doubt", "jump_doubt", "chances")])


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

    def learn(self, keys: Integers, counts: Floats, total: float, bars: Records) -> Records:
        """Take one slice's counts, in the order of their keys, and return the runs of note that ended."""
        ended = np.empty(len(self.table), ENDED)
        self.table.touched[:] = True
        return ended[: _learn(self.table.data, keys, counts, total, bars, ended)]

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

    The evidence needed rises with the number watched, and again in a stream where bursts are common. A stop
    needs less in its `PROMPT`th slice, as few members could feign one of just that length: the rare cannot
    score enough, and the busy never pause. Those few are counted over a week, so that the same silence means
    as much at night as by day.
    """

    def __init__(self, sensitivity: float = 1.0) -> None:
        self._sensitivity = sensitivity
        self.rows, self.columns, self.cells = Watch(), Watch(), Watch()
        self.steps = 0
        self.drops, self.jumps = Tail(), Tail()
        self.chances = 0.0  # that a prompt stop has of passing by chance, as a number of members
        self.reported: list[tuple[int, int | None, int | None]] = []  # lately: the step, row and column

    def learn(self, cells: Cells, window: Window) -> list[Excursion]:
        """Take the slice that has just entered the window. The strongest excursions come first."""
        self.steps += 1
        watches = self.rows, self.columns, self.cells
        watched = sum(len(watch.table) for watch in watches)
        needed = evidence_needed(watched)
        doubts = (tail.doubt(needed) / math.sqrt(self._sensitivity) for tail in (self.drops, self.jumps))
        bars = np.array([(needed, evidence_needed(self.chances), *doubts, 0)], BARS)
        total = float(cells.counts.sum())
        ended = [
            watch.learn(*counts, total, bars) for watch, counts in zip(watches, _parts(cells), strict=True)
        ]
        self.chances += (float(bars["chances"][0]) - self.chances) / min(self.steps, WEEK)
        found = [
            _excursion(part, watched, run)
            for part, runs in zip(PARTS, ended, strict=True)
            for run in (runs[runs["passed"]] if len(runs) and self.steps >= READY else ())
        ]
        self._learn_chance(ended, found)
        wait = FULL_ADMISSION if len(self.cells.table) > 0.9 * MOST_WATCHED else ADMISSION
        if self.steps % wait == 0:
            for watch, *slices in zip(watches, *map(_parts, window.latest(ADMISSION)), strict=True):
                watch.admit(slices)
        # A cell that accounts for most of its row's excess is the better answer.
        return sorted(
            found, key=lambda one: -abs(one.observed - one.expected) * (1 + (one.part == "cell") / 2)
        )

    def forget(self, rows: Integers, columns: Integers) -> None:
        self.rows.drop(np.isin(self.rows.table.data["key"], rows))
        self.columns.drop(np.isin(self.columns.table.data["key"], columns))
        keys = self.cells.table.data["key"]
        self.cells.drop(np.isin(keys >> ROW_SHIFT, rows) | np.isin(keys & COLUMN_MASK, columns))

    def _learn_chance(self, ended: list[Records], found: list[Excursion]) -> None:
        self.reported = [entry for entry in self.reported if entry[0] > self.steps - WAKE]
        self.reported += [(self.steps, one.row, one.column) for one in found if one.part != "cell"]
        rows, columns, cells = ended
        if self.reported and len(cells):
            _, their_rows, their_columns = np.array(self.reported, float).T
            keys = cells["key"]
            cells = cells[
                ~np.isin(keys >> ROW_SHIFT, their_rows) & ~np.isin(keys & COLUMN_MASK, their_columns)
            ]
        drop = jump = 0.0
        for runs in filter(len, (rows, columns, cells)):
            # A drop is reported as it reaches the bar, so its strength says nothing of where it would end.
            drop = runs["strength"].max(where=(runs["run"] < 0) & ~runs["lasting"], initial=drop)
            jump = runs["strength"].max(where=runs["run"] > 0, initial=jump)
        self.drops.learn(drop)
        self.jumps.learn(jump)


def _excursion(part: Part, watched: int, run: Any) -> Excursion:
    key, length = int(run["key"]), abs(int(run["run"]))
    cell = key >> ROW_SHIFT, key & COLUMN_MASK
    row, column = {"row": (key, None), "column": (None, key), "cell": cell}[part]
    probability = 1 / (1 + watched * math.exp(-run["score"]))
    expected, observed = (float(run[name]) / length for name in ("expected", "observed"))
    return Excursion(part, row, column, bool(run["lasting"]), length, probability, expected, observed)


def _parts(cells: Cells) -> list[tuple[Integers, Floats]]:
    parts: list[tuple[Integers, Floats]] = []
    for members in (cells.rows, cells.columns):
        sums: Floats = np.bincount(members, cells.counts)  # type: ignore[assignment]
        present = np.flatnonzero(sums)
        parts.append((present, sums[present]))
    return [*parts, cells]


@kernel
def _learn(
    table: Records, keys: Integers, counts: Floats, total: float, bars: Records, ended: Records
) -> int:
    bar = bars[0]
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
            high, low = max(forecast, one.recent), min(forecast, one.recent + LEEWAY * math.sqrt(one.recent))
            way = 1 if count > JUMP * high and one.count > RARE else -1 if count < DROP * low else 0
            if one.run and (one.run * way <= 0 or abs(one.run) >= LONGEST_RUN * one.age):
                strength, doubt = _standing(one, bar)
                if strength >= CALM:
                    brief = abs(one.run) < SETTLED and strength > doubt * (BRIEF + BRIEF_DOUBT / one.age)
                    found = _report(one, False, brief, strength, ended, found)
                one.run = 0
            if not one.run:  # a drop is judged by the habits from before it, and not by its own zeros
                one.score, one.observed, one.expected = 0.0, 0.0, 0.0
                one.worth = _worth(one, low * silence) * silence if way < 0 else 0.0
            if way > 0:
                one.score += _deviance(count, high, dispersion)
            elif way and count:
                one.score += _deviance(count, low, dispersion) * min(one.worth / silence, 1.0)
            elif way:
                one.score += low * one.worth
            if way:
                one.run += way
                one.observed += count
                one.expected += forecast
            bar.chances += _chance(low * silence, bar.prompt)

            strength, doubt = _standing(one, bar)
            weighty = abs(one.run) <= QUICK or max(one.expected, one.observed) >= SLOW_EVENTS
            if abs(one.run) >= SETTLED and strength > doubt and weighty:
                found = _report(one, True, True, strength, ended, found)
                one.age, one.run, forecast = 0, 0, count  # it starts again from its new level
            else:
                reach = LEARNED_DEVIATIONS * math.sqrt(dispersion * (forecast + 1)) + forecast / 2
                count = min(max(count, forecast - reach), forecast + reach)

        one.age = min(one.age + 1, MEMORY)
        rate = 1 / one.age
        pace = rate if one.run > 0 else max(rate, min(one.count / (ENOUGH_EVENTS * dispersion), 1 / STEADY))
        one.count += pace * (count - one.count)
        one.total += pace * (total - one.total)
        one.dispersion += rate * ((count - forecast) ** 2 / max(forecast, one.count, 1e-9) - one.dispersion)
        one.zeros += rate * ((count == 0) - one.zeros)
        one.chance_zeros += rate * (math.exp(-forecast * silence) - one.chance_zeros)
        if not one.run:
            one.recent += max(rate, 1 / SHORT_MEMORY) * (count - one.recent)
    return found


@kernel
def _standing(one: Records, bar: Records) -> tuple[float, float]:
    """The strength of a member's run, and the strength that passes."""
    regular = one["age"] >= MEMORY / 2 and one["dispersion"] < REGULAR
    needed = bar["prompt"] if regular and one["run"] == -PROMPT else bar["needed"]
    return one["score"] / needed, bar["jump_doubt"] if one["run"] > 0 else bar["drop_doubt"]  # type: ignore[return-value]


@kernel
def _chance(score: float, needed: float) -> float:
    """That a member whose empty slices score this much passes promptly by chance, over e^−needed."""
    return math.exp(needed - score * PROMPT) if score * PROMPT > needed else 0.0


@kernel
def _worth(one: Records, score: float) -> float:
    """The share of an empty slice's score that stands: some miss more slices than their variance says."""
    zeros, chance = one["zeros"] * one["age"], one["chance_zeros"] * one["age"]
    excess = (zeros + 1) / (chance + math.sqrt(chance) + 1)
    left = score - math.log(max(excess, 1.0))
    if excess > 2 and zeros > 2:
        left = min(left, -math.log(one["zeros"]))
    return max(left, 0.0) / score


@kernel
def _deviance(count: float, mean: float, dispersion: float) -> float:
    """Half the negative binomial deviance: the log-odds against the forecast, given this count."""
    mean = max(mean, RARE)
    size = mean / (dispersion - 1)
    return count * math.log(count / mean) - (count + size) * math.log1p((count - mean) / (mean + size))


@kernel
def _report(one: Records, lasting: bool, passed: bool, strength: float, ended: Records, found: int) -> int:
    entry = ended[found]
    entry.key, entry.run, entry.lasting, entry.passed = one["key"], one["run"], lasting, passed
    entry.score, entry.observed, entry.expected = one["score"], one["observed"], one["expected"]
    entry.strength = strength
    return found + 1
