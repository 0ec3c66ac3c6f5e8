"""Events whose time is far from the clock. Later events either bear them out or condemn them."""

import math
from itertools import takewhile
from statistics import median_low

import msgspec
import numpy as np

from ...models.stateful import Shelf, Stateful
from ...schemas.events import DeadLetter
from ...schemas.times import format_time
from .clock import FIRST_WITNESSES, GRACE, MOST_HELD, WITNESSES, Clock

ALONE = 30.0  # seconds that a stream's only event waits, if it is not from the future, before it is believed
CLOCK_ERROR = 86_400.0  # by which a believable event may be ahead of its message's timestamp
LONGEST_USUAL = 30 * 86_400.0  # no gap longer than this is ever routine
SPACING = 10  # times the usual gap between events, within which they bear each other out


class HeldEvent(msgspec.Struct, array_like=True):
    row: str
    column: str
    count: float
    time: float
    letter: DeadLetter  # in case it comes to that


class Held(Stateful):
    def __init__(self, seconds: float, window: int) -> None:
        self._reach = seconds * window
        self.events: Shelf[int, tuple[float, bytes]] = Shelf()  # by arrival: its time, and a `HeldEvent`
        self.count = 0  # of all that were ever held
        self.doubted = (0, 0.0)  # those before this one were here at this moment of waiting

    def __len__(self) -> int:
        return len(self.events)

    def add(self, event: HeldEvent) -> None:
        self.events[self.count] = event.time, msgspec.msgpack.encode(event)
        self.count += 1

    def settle(self, clock: Clock, quiet: bool, final: bool) -> tuple[list[HeldEvent], list[DeadLetter]]:
        """Move the clock if the latest events agree that it should. Return those to learn and to reject.

        Args:
            quiet: Nothing has come for a while, so few witnesses must do.
            final: Nothing ever will.
        """
        if not self.events:
            return [], []
        state = clock.state
        streak = [n for n in self.events if n >= self.count - state["far"]]
        enough = len(streak) >= (WITNESSES if clock.started else FIRST_WITNESSES)
        alone = clock.waited >= state["far_since"] + state["far_wait"]
        if final or state["far"] >= state["far_crowd"] or (alone and (enough or quiet)):
            times = [time for n in streak if not math.isnan(time := self.events[n][0])]
            furthest = math.inf if clock.started or quiet else self._reach  # a leap needs a grace of its own
            if not clock.started:
                self._start(clock, times, final)
            if clock.started:
                self._leap(clock, times, 2 if quiet else WITNESSES, furthest, final)
        if not clock.started:
            return [], []

        limit = clock.furthest
        near = [n for n, (time, _) in self.events.items() if not time >= limit]
        taken = [self._take(n) for n in near]
        if near:  # those that came before an event that was believed are no longer the latest word
            state["far_since"] = clock.waited
            state["far"] = min(state["far"], self.count - 1 - near[-1])
        expired = [self._take(n) for n in self._expired(clock, final)]
        # One that is only just too far is no different from those that were believed.
        taken += [event for event in expired if event.time < limit + GRACE]
        return taken, [self._condemn(event, clock) for event in expired if event.time >= limit + GRACE]

    def _start(self, clock: Clock, arrived: list[float], final: bool) -> None:
        """Start at the earliest time that has a fair share of the others close behind it.

        Two or more earlier times that also came first are a slow beginning, and no mistake.
        """
        state, times = clock.state, sorted(arrived)
        gaps = np.diff(times).tolist()
        reach = max(self._reach, SPACING * len(times) * median_low(gaps) if len(gaps) > 1 else 0)
        company = np.searchsorted(times, np.add(times, reach), side="right") - np.arange(len(times))
        sound = np.flatnonzero(company >= max(2, len(times) // 4))
        if not times:
            clock.move(0.0)
        elif len(sound) or final or len(times) >= FIRST_WITNESSES:
            start = times[sound[0]] if len(sound) else median_low(times)
            early = set(takewhile(lambda time: time < start, arrived))
            clock.move(min(early) if len(early) > 1 else start)
        elif clock.waited >= state["heard"] + ALONE and not times[-1] > state["sent"] + CLOCK_ERROR:
            clock.move(times[-1])

    def _leap(self, clock: Clock, times: list[float], witnesses: int, furthest: float, final: bool) -> None:
        """Move to each time that enough events, up to the last, have reached.

        One timestamp is one witness to a gap of a new size, however many events bear it.
        """
        state = clock.state
        for place, time in enumerate(np.minimum.accumulate(times[::-1])[::-1].tolist()):
            leap, left = time - float(state["latest"]), len(times) - place
            usual = leap <= max(state["usual_leap"], self._reach)
            borne_out = left >= witnesses and (usual or final or times[-1] > time or left > MOST_HELD)
            on_time = leap <= min(clock.waited - state["far_since"], self._reach)
            if leap > furthest or not (borne_out or on_time or (final and usual)):
                break
            if leap > self._reach:
                state["usual_leap"] = min(SPACING * leap, LONGEST_USUAL)
            clock.leap(time, clock.waited - state["heard"] if on_time else 0.0)

    def _expired(self, clock: Clock, final: bool) -> list[int]:
        """Those that the stream went on without, once they have had their grace."""
        before, since = self.doubted
        if not final and clock.waited < since + GRACE:
            return []
        contradicted = self.count - int(clock.state["far"])
        self.doubted = contradicted, clock.waited
        return [n for n in self.events if final or n < before]

    def _take(self, number: int) -> HeldEvent:
        return msgspec.msgpack.decode(self.events.pop(number)[1], type=HeldEvent)

    def _condemn(self, event: HeldEvent, clock: Clock) -> DeadLetter:
        event.letter.reason = (
            f"its time, {format_time(event.time)}, is far in the future: the stream is at "
            f"{format_time(clock.state['latest'])} and did not follow it. Check the producer's clock."
        )
        return event.letter
