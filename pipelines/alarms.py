"""Turns named signals over time into change points: merged, explained, muted and remembered."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import ArrayLike

from ..models.arrays import Floats
from ..models.changes.detector import HORIZON, ChangeDetector
from ..models.changes.precedent import CONTEXT
from ..models.stateful import Rows, Shelf, Stateful
from ..schemas.changes import ChangePoint, Direction, Driver, Kind, Level
from ..schemas.times import format_time

KEPT = 1000  # change points
TOGETHER = 3  # signals that begin to move within this many steps make one event
MOST_TOGETHER = 3  # events that may begin together: any more would be a flood
JOINING = 2.5  # standard errors by which a signal must have moved to be named in another's event
TIMES_KEPT = 2 * HORIZON


@dataclass(frozen=True)
class Signal:
    """A series to watch. Give it to the detector on a scale where its noise is even, such as a logarithm."""

    name: str
    label: str  # as the subject of a sentence; for a vector, with {} for the part that moved most
    shown: Callable[[Floats], ArrayLike] = np.asarray  # from the detector's scale back to people's
    smallest: float = 0.0  # the least movement that matters, on the detector's scale
    visible: float = 0.0  # and on people's, in the part that moved most
    routine: float = math.inf  # these two are as in `ChangeDetector`
    unproven: int = 0


@dataclass
class Finding:
    """What one signal did. Steps are counted back from the current one, which is 0."""

    signal: str
    kind: Kind
    ago: int
    length: int
    probability: float
    before: Level
    after: Level
    label: str
    drivers: list[Driver] = field(default_factory=list)

    @property
    def direction(self) -> Direction:
        if isinstance(self.before, list) or isinstance(self.after, list):
            return "shift"
        return "up" if self.after > self.before else "down"

    def __str__(self) -> str:
        label, before, after = self.label, np.ravel(self.before), np.ravel(self.after)
        part = np.abs(after - before).argmax()
        label = label.format(part) if len(before) > 1 else label
        verb = "rose" if after[part] > before[part] else "fell"
        return f"{label} {verb} from {in_words(before[part])} to {in_words(after[part])}"


class Explanation(NamedTuple):
    drivers: Sequence[Driver] = ()
    clause: str = ""  # ends the summary


Part = tuple[str | int | None, str | int | None]  # a row and a column, of which None is any


class Told(NamedTuple):
    step: int  # at which it began
    kind: Kind
    signals: list[str]
    parts: list[Part]


class Detectors(Stateful):
    """One attribute for each signal."""

    def __getitem__(self, name: str) -> ChangeDetector:
        detector: ChangeDetector = getattr(self, name)
        return detector


class Alarms(Stateful):
    """Watches some signals, which all take one step at a time."""

    def __init__(
        self,
        pipeline: str,
        signals: Sequence[Signal],
        periods: Sequence[int] | None = (),
        sensitivity: float = 1.0,
        mute: Sequence[str] = (),
        insist: bool = False,
    ) -> None:
        """`periods` are the seasons to consider, in steps: see `calendar_periods` and `ChangeDetector`."""
        self._pipeline = pipeline
        self._signals = {signal.name: signal for signal in signals}
        self._sensitivity = sensitivity
        self._mute = frozenset(mute)
        self.detectors = Detectors()
        for signal in signals:
            detector = ChangeDetector(
                sensitivity, periods, signal.smallest, insist, signal.routine, signal.unproven
            )
            setattr(self.detectors, signal.name, detector)
        self.steps = 0
        self.raised = 0
        self.times = Rows("f8", page=32)  # a ring: when each recent step began
        self.excused: list[tuple[int, list[str]]] = []
        self.history: Shelf[int, bytes] = Shelf()
        self.lately: list[tuple[Any, ...]] = []  # each a `Told`

    def observe(
        self,
        start: float,
        end: float,
        values: Mapping[str, ArrayLike],
        variances: Mapping[str, float] = {},
        findings: Sequence[Finding] = (),
        explain: Callable[[Finding], Explanation] = lambda finding: Explanation(),
        warming_up: bool = False,
    ) -> list[ChangePoint]:
        """Take one step, which covers the time from `start` to `end`, and return the events that it shows.

        Args:
            values: By signal. One that is left out is missing for this step.
            variances: The sampling variance of any value that comes from few events.
            findings: What detectors of the caller's own have found.
            explain: Says what lies behind an event, given its leading finding.
            warming_up: Marks the events as too early to alert anyone.
        """
        self._note_times(np.array([start]))
        found = []
        for name in self._signals:
            detector = self.detectors[name]
            if name not in values and not detector.seen:
                continue
            if alarm := detector.update(values.get(name, np.nan), variances.get(name, 0.0), (start, end)):
                kind, index, length, probability, before, after = alarm
                ago = detector.seen - 1 - index
                found.append(self._finding(name, kind, ago, length, probability, before, after))
        found = sorted((*found, *findings), key=lambda finding: (finding.kind, -finding.probability))
        found = [finding for finding in found if self._wanted(finding)]
        events = []
        while found := [finding for finding in found if not self._told(finding)]:
            lead = found[0]
            group = [one for one in found if one.kind == lead.kind and abs(one.ago - lead.ago) <= TOGETHER]
            early = warming_up or all(map(self._may_be_routine, group))
            events.append(self._raise(group + self._joining(group), end, explain(lead), early))
            found = [one for one in found if one not in group]
        return events

    def skip(self, count: int, end: float, step: float, values: Mapping[str, ArrayLike]) -> None:
        """Pass over `count` equal steps of `step` seconds that finish at `end`, without judging them."""
        noted = min(count, TIMES_KEPT)
        self.steps += count - noted
        self._note_times(end - step * np.arange(noted, 0, -1))
        for name in self._signals:
            if name in values or self.detectors[name].seen:
                self.detectors[name].skip(count, values.get(name, np.nan))

    def rewind(self, count: int) -> None:
        """Take back the last `count` steps, whose time has not passed after all. Their events stand."""
        for name in self._signals:
            self.detectors[name].rewind(count)
        self.steps = max(self.steps - count, 0)
        self.lately, self.excused = [], []

    def stop_watching(self) -> None:
        """From now on steps are only counted."""
        self._signals = {}

    def excuse(self, *signals: str) -> None:
        """The coming step will move these for a reason of the caller's own. Each is written as a mute is."""
        self.excused = [excuse for excuse in self.excused if excuse[0] > self.steps - TIMES_KEPT]
        self.excused.append((self.steps, list(signals)))

    def recent(self, n: int = KEPT) -> list[ChangePoint]:
        """The last `n` events, newest first."""
        numbers = range(self.raised - 1, self.raised - 1 - min(n, len(self.history)), -1)
        return [msgspec.json.decode(self.history[number], type=ChangePoint) for number in numbers]

    def _note_times(self, starts: Floats) -> None:
        self.times.grow(TIMES_KEPT)
        at = (self.steps + np.arange(len(starts))) % TIMES_KEPT
        self.times.data[at], self.times.touched[at] = starts, True
        self.steps += len(starts)

    def _finding(
        self, name: str, kind: Kind, ago: int, length: int, probability: float, before: Floats, after: Floats
    ) -> Finding:
        signal = self._signals[name]
        levels = [_level(signal.shown(level)) for level in (before, after)]
        return Finding(name, kind, ago, length, probability, levels[0], levels[1], signal.label)

    def _wanted(self, finding: Finding) -> bool:
        visible = self._signals[finding.signal].visible if finding.signal in self._signals else 0.0
        if np.abs(np.subtract(finding.after, finding.before)).max() * self._sensitivity < visible:
            return False
        step = self.steps - 1 - finding.ago
        excused = [signal for at, signals in self.excused if abs(step - at) <= TOGETHER for signal in signals]
        return {finding.signal, f"{finding.signal}:{finding.direction}"}.isdisjoint([*self._mute, *excused])

    def _may_be_routine(self, finding: Finding) -> bool:
        if finding.signal not in self._signals:
            return False
        detector = self.detectors[finding.signal]
        start = detector.seen - 1 - finding.ago
        return detector.may_be_routine(start, start + finding.length)

    def _lately(self, finding: Finding, behind: int = TOGETHER, ahead: int = TOGETHER) -> list[Told]:
        """The events that began from `behind` steps before this finding to `ahead` steps into it."""
        began = self.steps - 1 - finding.ago
        events = map(Told._make, self.lately)
        return [
            one
            for one in events
            if -behind <= one.step - began <= ahead and one.kind in ("change", finding.kind)
        ]

    def _told(self, finding: Finding) -> bool:
        """Whether an event has covered this already. A finding that names new drivers is news."""
        if not finding.drivers:  # a faint signal may place a change too early, and raise it late
            return any(_covers(event, finding) for event in self._lately(finding, ahead=CONTEXT))
        named = [part for event in self._lately(finding, behind=CONTEXT) for part in event.parts]
        return len(self._lately(finding)) >= MOST_TOGETHER or all(
            any(_overlap(part, (driver.row, driver.column)) for part in named) for driver in finding.drivers
        )

    def _joining(self, group: list[Finding]) -> list[Finding]:
        """The other signals that moved over the same steps, though not yet enough for an alarm."""
        lead, joining = group[0], []
        told = [finding.signal for finding in group]
        told += [signal for event in self._lately(lead) for signal in event.signals]
        for name in self._signals:
            detector = self.detectors[name]
            start = detector.seen - 1 - lead.ago
            if start <= 0 or name in told:
                continue
            if lead.kind == "spike" and not detector.came_back(start):
                continue
            before, after, deviations = detector.movement(start, start + lead.length)
            if deviations > JOINING and detector.matters(start, start + lead.length):
                joining.append(self._finding(name, lead.kind, lead.ago, lead.length, 0.0, before, after))
        return list(filter(self._wanted, joining))

    def _raise(self, group: list[Finding], now: float, explanation: Explanation, early: bool) -> ChangePoint:
        lead = group[0]
        step = self.steps - 1 - min(lead.ago, TIMES_KEPT - 1)
        began = format_time(self.times.data[step % TIMES_KEPT])
        named = {finding.signal: finding for finding in reversed(group)}
        signals = list(dict.fromkeys(finding.signal for finding in group))
        clauses = list(map(str, group))
        story = " and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
        opening = "From" if lead.kind == "change" else "Briefly, at"
        drivers = [driver for finding in group for driver in finding.drivers]
        parts = [(driver.row, driver.column) for driver in drivers]
        drivers += [one for one in explanation.drivers if (one.row, one.column) not in parts]
        name = f"{self._pipeline}-{began.replace('-', '').replace(':', '')}-{lead.signal}-{lead.kind}"
        twins = sum(
            one[:2] == (step, lead.kind) and one.signals[0] == lead.signal for one in self._lately(lead)
        )
        event = ChangePoint(
            id=f"{name}-{twins + 1}" if twins else name,
            pipeline=self._pipeline,
            kind=lead.kind,
            time=began,
            detected_at=format_time(now),
            signals=signals,
            probability=round(lead.probability, 4),
            directions={signal: named[signal].direction for signal in signals},
            before={signal: named[signal].before for signal in signals},
            after={signal: named[signal].after for signal in signals},
            drivers=drivers,
            summary=f"{opening} {began}, {story}{explanation.clause}.",
            warming_up=early,
        )
        self.lately = [told for told in self.lately if told[0] > self.steps - TIMES_KEPT]
        self.lately.append((self.steps - 1 - lead.ago, lead.kind, signals, parts))
        self.history[self.raised] = msgspec.json.encode(event)
        self.history.pop(self.raised - KEPT, None)
        self.raised += 1
        return event


def _covers(event: Told, finding: Finding) -> bool:
    """A signal's next change is news, however soon it follows its last. So is a fall to nothing."""
    if finding.kind == "change" and (event.signals[0] == finding.signal or finding.after == 0):
        return False
    return bool(finding.signal in event.signals or not event.parts or event.signals[1:])


def _overlap(one: Part, other: Part) -> bool:
    """Whether one is the other, or a cell of it."""
    shared = [mine == theirs for mine, theirs in zip(one, other, strict=True) if None not in (mine, theirs)]
    return bool(shared) and all(shared)


def _level(shown: ArrayLike) -> Level:
    numbers = [float(f"{number:.5g}") + 0.0 for number in np.ravel(shown)]
    return numbers[0] if len(numbers) == 1 else numbers


def in_words(level: float) -> str:
    return f"{level:,.0f}" if abs(level) >= 100 else f"{level:.3g}"
