"""Cuts a stream of count events into slices of event time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from ...models.arrays import Floats, Integers
from ...models.counts.cells import Cells, Window, cell_keys
from ...models.stateful import Stateful
from ...schemas.counts import LARGEST_COUNT, Count, CountsSettings
from ...schemas.events import DeadLetter
from ...schemas.pipeline import EVENTS
from ...schemas.reading import Batch, Rejection
from ...schemas.times import format_time
from ...state.ids import Ids
from ..intake import past_id_limit
from .clock import FAR, GRACE, TOO_LATE, WITNESSES, Clock
from .held import Held, HeldEvent
from .waiting import Waiting


class Closed(NamedTuple):
    """A slice's events, under their ids' numbers and not yet summed."""

    number: int
    cells: Cells
    late: bool  # the slice closed before, and these came after


class Empty(NamedTuple):
    """Slices that closed with no events."""

    numbers: range
    believed: bool = True  # false if only a stray timestamp says that this time passed at all


class Reopened(NamedTuple):
    """Slices that closed only because a producer's clock ran ahead."""

    numbers: range


Step = Closed | Empty | Reopened | DeadLetter


class Slicer(Stateful):
    """Its methods are generators: each step must be acted on before the next is asked for."""

    def __init__(self, settings: CountsSettings, rows: Ids, columns: Ids, window: Window) -> None:
        self._settings = settings
        self._seconds = settings.seconds
        self._rows, self._columns = rows, columns
        self._window = window
        self._several_topics = isinstance(settings.topics.get(EVENTS), list)
        self.clock = Clock(self._seconds, settings.window)
        self.held = Held(self._seconds, settings.window)
        self.waiting = Waiting()
        self.closed = 0
        self.late = 0

    def add(self, batch: Batch[Count]) -> Iterator[Step]:
        counts = np.array([event.count for event in batch.events], float)
        sound = (counts >= 0) & (counts <= LARGEST_COUNT)
        if not sound.all():
            reason = "count {} is not a number from 0 to " + f"{LARGEST_COUNT:.0e}"
            batch.reject({at: reason.format(counts[at]) for at in np.flatnonzero(~sound).tolist()})
            counts = counts[sound]
        if not batch:
            return
        sent, lanes = batch.sent, self._lanes(batch)
        reasons: dict[int, str] = {}
        start = 0
        while start < len(batch):
            numbers, notable = self.clock.place(
                batch.times[start:], sent[start:], lanes[start:], self._window.dropped
            )
            stop = start + len(numbers)
            placed = numbers > FAR
            if placed.all():
                refused = self._accept(batch.events[start:stop], numbers, counts[start:stop])
                reasons |= {start + at: reason for at, reason in refused.items()}
            else:
                places = start + np.flatnonzero(placed)
                refused = self._accept(
                    [batch.events[int(at)] for at in places], numbers[placed], counts[places]
                )
                reasons |= {int(places[at]): reason for at, reason in refused.items()}
                for at in (start + np.flatnonzero(numbers == TOO_LATE)).tolist():
                    reasons[at] = self._too_late(batch.times[at])
                self._hold(batch, (start + np.flatnonzero(numbers == FAR)).tolist())
            if notable:
                yield from self._advance()
            start = stop
        batch.reject(reasons)

    def tick(self, idle: float) -> Iterator[Step]:
        self.clock.tick(idle)
        return self._advance(quiet=self.clock.waited >= self.clock.state["heard"] + GRACE)

    def finish(self) -> Iterator[Step]:
        yield from self._release(quiet=True, final=True)
        if self.clock.started:
            self.clock.believe_streaks()
            self.waiting.sort()
            believed = self.clock.reached
            last = max(self.waiting.slices, default=self.clock.open - 1)
            yield from self._close(min(believed, last) + 1)
            yield from self._close(last + 1, believed=False)

    def _lanes(self, batch: Batch[Count]) -> Integers:
        sizes = np.bincount(batch.origins)
        messages = compress(batch.messages, sizes.tolist())
        if self._several_topics:
            partitions: list[Any] = [f"{message.topic()}/{message.partition()}" for message in messages]
        else:
            partitions = [message.partition() for message in messages]
        return np.repeat(self.clock.lanes_of(partitions), sizes[sizes > 0])

    def _accept(self, events: Sequence[Any], numbers: Integers, counts: Floats) -> dict[int, str]:
        """Put events in their slices. Returns the reason for each that cannot be."""
        refused = past_id_limit(self._settings.max_ids, events, row=self._rows, column=self._columns)
        wanted = counts > 0  # a zero moves the clock, and is otherwise what every other cell holds
        wanted[list(refused)] = False
        if not wanted.all():
            events = [events[at] for at in np.flatnonzero(wanted).tolist()]
            numbers, counts = numbers[wanted], counts[wanted]
        rows = self._rows.number([event.row for event in events])
        columns = self._columns.number([event.column for event in events])
        self.waiting.add(numbers, cell_keys(rows, columns), counts)
        if self.closed:
            self.late += int(np.count_nonzero(numbers < self.clock.open))
        return refused

    def _too_late(self, time: float) -> str:
        return (
            f"too late: its time, {format_time(time)}, is before the window of {self._settings.window} "
            "slices. Send events sooner or in order, or raise `window`."
        )

    def _hold(self, batch: Batch[Count], places: list[int]) -> None:
        rejections = [Rejection(int(batch.origins[at]), int(batch.places[at]), "") for at in places]
        for at, letter in zip(places, replace(batch, rejections=rejections).dead_letters(), strict=True):
            event = batch.events[at]
            self.held.add(
                HeldEvent(str(event.row), str(event.column), event.count, float(batch.times[at]), letter)
            )

    def _release(self, quiet: bool, final: bool = False) -> Iterator[DeadLetter]:
        events, letters = self.held.settle(self.clock, quiet, final)
        yield from letters
        timely, numbers = [], []
        for event in events:
            number = self.clock.reached if math.isnan(event.time) else self.clock.number(event.time)
            if number < self.clock.open - self._settings.window:
                event.letter.reason = self._too_late(event.time)
                yield event.letter
            else:
                timely.append(event)
                numbers.append(number)
        if timely:
            counts = np.array([event.count for event in timely], float)
            for at, reason in self._accept(timely, np.array(numbers), counts).items():
                timely[at].letter.reason = reason
                yield timely[at].letter

    def _advance(self, quiet: bool = False) -> Iterator[Step]:
        clock = self.clock
        if numbers := clock.go_back():
            self.closed = max(self.closed - len(numbers), 1)
            yield Reopened(numbers)
        yield from self._release(quiet)
        if clock.started and (stop := clock.complete(self.waiting.crowded)) > clock.open:
            yield from self._close(stop)
        if not clock.started:
            clock.state["due"] = np.inf
        elif self.held:
            clock.state["due"] = min(clock.state["due"], clock.waited + GRACE)

    def _close(self, stop: int, believed: bool = True) -> Iterator[Step]:
        """Close every slice before this one."""
        clock = self.clock
        self.waiting.sort()
        if not self.closed:  # the partition that was heard first need not have had the earliest events
            filled = [number for number, (keys, _) in self.waiting.slices.items() if len(keys) >= WITNESSES]
            clock.state["open"] = min([clock.open, *filled])
        for number in [number for number in self.waiting.slices if number < stop]:
            late = number < clock.open
            if not late:
                yield from self._pass(number, believed)
                clock.state["open"] += 1
                self.closed += 1
            yield Closed(number, self.waiting.take(number), late)
        yield from self._pass(stop, believed)

    def _pass(self, stop: int, believed: bool) -> Iterator[Empty]:
        if numbers := range(self.clock.open, stop):
            self.clock.state["open"] = stop
            self.closed += len(numbers)
            yield Empty(numbers, believed)
