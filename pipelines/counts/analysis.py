"""All that happens when a slice closes: the fit, the alarms, and what is published and remembered."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

import msgspec
import numpy as np
from scipy.special import expit

from ...models.arrays import Floats, Integers
from ...models.changes.season import calendar_periods
from ...models.counts.cells import Cells, cell_keys
from ...models.counts.coclusters import CoClusters
from ...models.counts.dynamics import from_log_ratios
from ...models.counts.estimate import Estimate
from ...models.counts.rates import READY, Rates
from ...models.stateful import Shelf, Stateful
from ...schemas.changes import CHANGE_POINTS
from ...schemas.counts import (
    CLUSTERS,
    MEMBERSHIPS,
    SEASONS,
    Clusters,
    CountsSettings,
    Forecast,
    Season,
    SliceSummary,
)
from ...schemas.times import format_time
from ..alarms import Alarms, Finding, Signal
from ..base import encode
from .explaining import explain, rate_findings
from .members import Members

Publish = Callable[[str, Sequence[str | None], Iterable[bytes | None]], None]

SIGNALS = (
    Signal(
        "volume",
        "the volume",
        lambda level: np.maximum(np.expm1(level), 0),
        smallest=0.15,
        routine=0.6,
        unproven=120,
    ),
    Signal("alpha", "the share of row cluster {}", from_log_ratios, visible=0.06),
    Signal("beta", "the share of column cluster {}", from_log_ratios, visible=0.06),
    Signal("pi", "the sparsity", expit, smallest=0.1, visible=0.005),
    Signal("intensity", "the intensity of a block", np.exp, smallest=0.1),
    Signal("lift", "the lift of the clusters", np.exp, smallest=0.05),
)
HISTORY = 2000  # slices
JUDGED_EMPTY = 100  # slices of one gap that are published and judged: the rest pass at once
FORGETTING = 16  # slices between looks for idle rows and columns
DIGITS = 6
IN_TURN = 2048  # memberships encoded in one call, during which no other pipeline's thread can run


class Analysis(Stateful):
    def __init__(self, name: str, settings: CountsSettings, publish: Publish) -> None:
        self._seconds = settings.seconds
        self._forget_after = max(settings.forget_after, settings.window)
        self._publish = publish
        self.rows, self.columns = Members("row"), Members("column")
        form = None if settings.form == "auto" else settings.form
        self.model = CoClusters(settings.shape, form, settings.window, settings.seed)
        self.rates = Rates(settings.sensitivity)
        periods = calendar_periods(self._seconds)
        if settings.season != "auto":
            longest = SEASONS.get(settings.season, 0)
            periods = tuple(period for period in periods if round(period * self._seconds) <= longest)
        self.alarms = Alarms(
            name, SIGNALS, periods, settings.sensitivity, settings.mute, insist=settings.season != "auto"
        )
        self.latest = b""  # the last `Clusters`
        self.history: Shelf[int, bytes] = Shelf()  # a `SliceSummary` by slice number

    @property
    def season(self) -> Season:
        """That of the volume. Each signal has its own."""
        seconds = round((self.alarms.detectors["volume"].period or 0) * self._seconds)
        return next((season for season, length in SEASONS.items() if length == seconds), "none")

    def last(self) -> Clusters | None:
        return msgspec.json.decode(self.latest, type=Clusters) if self.latest else None

    def close(self, number: int, events: Cells) -> None:
        """Learn a slice that holds events."""
        cells = self._seated(events)
        before = self.model.form, self.model.shape
        estimate = self.model.learn(number, cells)
        self._publish_memberships(number, estimate)
        if estimate.refitted:
            self._start_afresh(before[0] != self.model.form, before[1])
        if estimate.reweighted:
            self.alarms.excuse("lift")
        findings = list(rate_findings(self.rates.learn(cells, self.model.window), self.rows, self.columns))
        volume = float(cells.counts.sum())
        self._judge(number, volume, estimate.evidence, findings)
        shares = _rounded(estimate.alpha), _rounded(estimate.beta)
        self._summarise(number, volume, *shares, estimate.pi, _rounded(estimate.intensity), estimate.size)

    def close_empty(self, numbers: range, believed: bool) -> None:
        judged = numbers[:JUDGED_EMPTY] if believed else numbers[:0]
        last = self.last()
        alpha, beta, intensity = (last.alpha, last.beta, last.intensity) if last else ([], [], [])
        for number in judged:
            self._judge(number, 0.0, {}, [])
            self._summarise(number, 0.0, alpha, beta, 1.0, intensity, (0, 0))
        if skipped := len(numbers) - len(judged):
            values = {"volume": 0.0} if believed else {}
            self.alarms.skip(skipped, numbers.stop * self._seconds, self._seconds, values)

    def amend(self, number: int, events: Cells) -> None:
        """Add late events to the window and the history. What was published stays as it was."""
        self.model.amend(number, self._seated(events))
        if number in self.history:
            summary = msgspec.json.decode(self.history[number], type=SliceSummary)
            summary.events = _plain(summary.events + float(events.counts.sum()))
            self.history[number] = encode(summary)

    def rewind(self, numbers: range) -> None:
        """These slices were closed by a wrong clock, and are still to come."""
        self.model.rewind(numbers.start)
        self.alarms.rewind(len(numbers))
        for number in filter(numbers.__contains__, self.history):
            del self.history[number]

    def forget_idle(self, waiting: Callable[[], Cells]) -> None:
        if self.model.steps % FORGETTING:
            return
        idle = [side.idle(self.model.steps - self._forget_after) for side in (self.rows, self.columns)]
        if any(map(len, idle)):
            self.model.forget(*idle)
            self.rates.forget(*idle)
            cells = waiting()
            for side, seats, numbers in (
                (self.rows, idle[0], cells.rows),
                (self.columns, idle[1], cells.columns),
            ):
                self._publish_tombstones(side, seats)
                side.forget(seats, numbers)

    def _seated(self, events: Cells) -> Cells:
        step = self.model.steps
        keys = cell_keys(self.rows.seat(events.rows, step), self.columns.seat(events.columns, step))
        return Cells.summed(keys, events.counts)

    def _publish_memberships(self, number: int, estimate: Estimate) -> None:
        start = number * self._seconds
        for side, memberships in zip((self.rows, self.columns), estimate.memberships, strict=True):
            for moved in _in_turns(side.assign(memberships, start)):
                messages = side.messages(moved, format_time(start))
                self._publish(MEMBERSHIPS, side.keys(moved), map(encode, messages))
            if estimate.refitted:
                self._publish_tombstones(side, side.unassign(memberships.probabilities.shape[1]))

    def _publish_tombstones(self, side: Members, seats: Integers) -> None:
        for gone in _in_turns(seats):
            self._publish(MEMBERSHIPS, side.keys(gone), [None] * len(gone))

    def _start_afresh(self, new_form: bool, old_shape: tuple[int, int]) -> None:
        """The clusters were replaced, so some signals now measure something else."""
        rows, columns = (new_form or old != new for old, new in zip(old_shape, self.model.shape, strict=True))
        renewed = {
            "alpha": rows,
            "beta": columns,
            "intensity": rows or columns,
            "pi": new_form,
            "lift": new_form,
        }
        for name in filter(renewed.get, renewed):
            self.alarms.detectors[name].forget()
        if self.model.form == "pooled":
            self.alarms.excuse("alpha", "beta", "lift:up")

    def _judge(
        self, number: int, volume: float, evidence: dict[str, tuple[Floats, float]], findings: list[Finding]
    ) -> None:
        usual = self._volume_forecast()[0]
        evidence = evidence | {"volume": (np.array([math.log1p(volume)]), 1 / (1 + max(volume, usual)))}
        events = self.alarms.observe(
            number * self._seconds,
            (number + 1) * self._seconds,
            {name: value for name, (value, _) in evidence.items()},
            {name: variance for name, (_, variance) in evidence.items()},
            findings,
            partial(explain, now=number, model=self.model, rows=self.rows, columns=self.columns),
            warming_up=self.model.steps < READY,
        )
        self._publish(CHANGE_POINTS, [event.id for event in events], map(encode, events))
        if any(event.kind == "change" and "lift" in event.signals for event in events):
            self.model.pooled.hasten()

    def _volume_forecast(self) -> list[float]:
        """The likeliest, and the ends of a band about it."""
        level, spread = self.alarms.detectors["volume"].forecast()
        levels = [level[0] + spread[0] * sds for sds in (0, -2, 2)] if len(level) else [0.0] * 3
        return [round(math.expm1(min(max(level, 0), 100)), 2) for level in levels]

    def _summarise(
        self,
        number: int,
        volume: float,
        alpha: list[float],
        beta: list[float],
        pi: float,
        intensity: list[list[float]],
        size: tuple[int, int],
    ) -> None:
        ahead, (events, low, high) = self.model.forecast, self._volume_forecast()
        summary = SliceSummary(
            time=format_time(number * self._seconds),
            events=_plain(volume),
            alpha=alpha,
            beta=beta,
            pi=round(pi, DIGITS),
            forecast=Forecast(
                events=events,
                events_low=low,
                events_high=high,
                alpha=_rounded(ahead.alpha) if ahead else [],
                beta=_rounded(ahead.beta) if ahead else [],
                pi=round(ahead.pi, DIGITS) if ahead else 1.0,
            ),
        )
        fields = msgspec.structs.asdict(summary)
        self.latest = encode(
            Clusters(**fields, intensity=intensity, form=self.model.form, rows=size[0], columns=size[1])
        )
        self._publish(CLUSTERS, [summary.time], [self.latest])
        self.history[number] = encode(summary)
        if len(self.history) > HISTORY:
            del self.history[min(self.history.contents)]


def _in_turns(seats: Integers) -> list[Integers]:
    return [seats[start : start + IN_TURN] for start in range(0, len(seats), IN_TURN)]


def _rounded(values: Floats) -> list:  # type: ignore[type-arg]
    return values.round(DIGITS).tolist()  # type: ignore[no-any-return]


def _plain(count: float) -> int | float:
    return int(count) if count.is_integer() and count < 2**53 else count
