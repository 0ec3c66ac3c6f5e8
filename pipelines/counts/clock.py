"""Decides, from event times, which slice each event belongs to and when a slice is complete.

Two times are kept. *Event time* says how far the stream has come, and no one event can move it far. *Waiting*
is measured in the messages' own timestamps and in idle ticks, so a backlog waits just as the live run did.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...models.arrays import Floats, Integers, Records
from ...models.compiled import kernel
from ...models.stateful import Stateful
from ...schemas.events import MAX_EVENTS_IN_MESSAGE

# Verdicts, in the place of a slice number.
TOO_LATE, FAR = -(2**62), -(2**62) + 1

WITNESSES = 5  # events in a row, from one partition, that it takes to move the clock to a later slice
FIRST_WITNESSES = 32  # and to start it
CROWD = 1000  # far events in a row that are believed with no wait
MOST_HELD = 2 * MAX_EVENTS_IN_MESSAGE  # and that are believed though they all have one timestamp
# Seconds of waiting.
GRACE = 2.0  # for stragglers, once the clock has left a slice
IDLE = 5.0  # for a partition that is behind and has stopped sending
PAUSE = 5.0  # of silence, before that starts to move the clock
PATIENCE, PATIENCE_SLICES = 60.0, 10  # for a partition that is behind and still sending: whichever is longer
RESET = 60.0  # a message timestamp this far back means that the last one was wild
MOST_OPEN = 256  # slices that hold events

STATE = np.dtype(
    [
        ("latest", "f8"),  # the event time reached, or NaN
        ("silence", "f8"),  # idle seconds since then
        ("open", "i8"),  # the first open slice
        ("sent", "f8"),  # the last message timestamp
        ("waited", "f8"),  # seconds of waiting so far, in which the next three are told
        ("due", "f8"),  # when there is next something to decide
        ("heard", "f8"),  # when the last event came
        ("far_since", "f8"),
        ("far_time", "f8"),  # the last far event's
        ("usual_leap", "f8"),  # the size of gap that this stream is known for
        ("far", "i8"),  # how many of the last events were far from the clock
    ],
    align=True,
)
LANE = np.dtype(
    [("furthest", "f8"), ("heard", "f8"), ("streak", "i8"), ("ahead", "f8", WITNESSES)], align=True
)


class Clock(Stateful):
    def __init__(self, seconds: float, window: int) -> None:
        self._seconds = seconds
        self._window = window
        self.states = np.zeros(1, STATE)
        self.states["latest"], self.states["sent"], self.states["due"] = np.nan, np.nan, np.inf
        self.partitions: list[str | int] = []
        self.lanes = np.zeros(0, LANE)
        self.arrivals: list[tuple[int, float]] = []  # each open slice that the clock has come to, and when

    @property
    def state(self) -> Any:
        return self.states[0]

    @property
    def started(self) -> bool:
        return not math.isnan(self.state["latest"])

    @property
    def open(self) -> int:
        return int(self.state["open"])

    @property
    def reached(self) -> int:
        return max(self.open, self.number(self.state["latest"]))

    @property
    def waited(self) -> float:
        return float(self.state["waited"])

    def number(self, time: float) -> int:
        return math.floor(time / self._seconds)

    def lanes_of(self, partitions: Sequence[str | int]) -> Integers:
        """A partition that is numbered here has no say until one of its events is placed."""
        distinct = dict.fromkeys(partitions)
        for partition in distinct:
            if partition not in self.partitions:
                self.partitions.append(partition)
                self.lanes = np.append(self.lanes, np.array([(-np.inf, -np.inf, 0, 0)], LANE))
        lanes = {partition: self.partitions.index(partition) for partition in distinct}
        if len(lanes) == 1:
            return np.full(len(partitions), lanes[partitions[0]])
        return np.fromiter(map(lanes.__getitem__, partitions), np.int64, len(partitions))

    def place(
        self, times: Floats, sent: Floats, lanes: Integers, dropped: int | None
    ) -> tuple[Integers, bool]:
        """Each event's slice or verdict, and whether these stop at one that leaves something to decide."""
        numbers = np.empty(len(times), np.int64)
        floor = TOO_LATE if dropped is None else dropped + 1
        count, notable = _place(
            self.states, self.lanes, times, sent, lanes, numbers, self._seconds, self._window, floor
        )
        return numbers[:count], notable

    def move(self, time: float, ago: float = 0.0) -> None:
        """Believe that the stream came to this time, `ago` seconds ago."""
        if not self.started:
            self.state["open"] = self.number(time)
        if not time <= self.state["latest"]:
            silence = np.fmax(self.state["latest"] + self.state["silence"] - time, ago)
            self.state["latest"], self.state["silence"] = time, silence

    def tick(self, idle: float) -> None:
        for name in ("waited", "sent", "silence"):
            self.state[name] += idle
        if self.started and self.waited - self.state["heard"] >= GRACE:
            self.believe_streaks()

    def believe_streaks(self) -> None:
        """No more witnesses are coming: two are enough, and one for the very next slice."""
        for lane in self.lanes:
            ahead = np.sort(lane["ahead"][: lane["streak"]]).tolist()
            if len(ahead) > 1:
                self.move(ahead[-2])
            if ahead and self.number(ahead[-1]) <= self.reached + 1:
                self.move(ahead[-1], self.waited - lane["heard"])

    def complete(self, crowded: bool) -> int:
        """The first slice that must stay open. If the open ones are `crowded`, none waits for stragglers."""
        now, reached = self.waited, self.reached
        if reached > (self.arrivals[-1][0] if self.arrivals else self.open):
            self.arrivals.append((reached, now))
        patience = max(PATIENCE, PATIENCE_SLICES * self._seconds)
        sending = self.lanes[(self.lanes["heard"] + IDLE > now) & (self.lanes["furthest"] > -np.inf)]
        slowest = self.number(sending["furthest"].min()) if len(sending) else reached
        stop, silence = self.open, self.state["silence"] - PAUSE
        if silence > 0:
            stop = max(stop, self.number(self.state["latest"] + silence))
        for count, (number, since) in enumerate(self.arrivals):
            if crowded or since + patience <= now or len(self.arrivals) - count > MOST_OPEN:
                stop = max(stop, number)
            elif since + GRACE <= now:
                stop = max(stop, min(number, slowest))
        self.arrivals = [arrival for arrival in self.arrivals if arrival[0] > stop]
        deadlines = [since + wait for _, since in self.arrivals for wait in (GRACE, patience)]
        if self.arrivals:
            deadlines += (sending["heard"] + IDLE).tolist()
        self.state["due"] = min((deadline for deadline in deadlines if deadline > now), default=np.inf)
        return stop


@kernel
def _place(
    states: Records,
    lanes: Records,
    times: Floats,
    sent: Floats,
    lane_of: Integers,
    numbers: Integers,
    seconds: float,
    window: int,
    floor: int,
) -> tuple[int, bool]:
    state = states[0]
    for k in range(len(times)):
        if math.isnan(sent[k]):  # from a file, which is in order
            state.waited += GRACE
        elif not state.sent - RESET <= sent[k] <= state.sent:
            state.waited += sent[k] - state.sent if sent[k] > state.sent else 0.0
            state.sent = sent[k]
        notable = state.waited >= state.due
        started = not math.isnan(state.latest)
        newest = math.floor(state.latest / seconds) if started else 0
        reached = max(state.open, newest)
        time = times[k]
        number = reached if math.isnan(time) else math.floor(time / seconds)

        if not started or number > reached + window:
            numbers[k] = FAR
            if not state.far:
                state.far_since = state.waited
                state.due = min(state.due, state.waited + GRACE)
            state.far += 1
            state.heard = state.waited
            enough = state.far >= (WITNESSES if started else FIRST_WITNESSES)
            ripe = state.far >= CROWD or (enough and state.waited >= state.far_since + GRACE)
            moving = time > state.far_time or time - state.latest <= state.usual_leap
            notable |= ripe and (moving or not started or state.far > MOST_HELD)
            state.far_time = time
        elif number < max(min(state.open, newest + 1) - window, floor):
            numbers[k] = TOO_LATE
        else:
            numbers[k] = number
            lane = lanes[lane_of[k]]
            state.far = 0
            state.heard = lane.heard = state.waited
            if time > lane.furthest:
                notable |= lane.furthest < number * seconds  # it may have been holding a slice open
                lane.furthest = time
            if number > reached:
                lane.ahead[lane.streak % WITNESSES] = time
                lane.streak += 1
                for witness in lane.ahead:
                    time = min(time, witness)
                if lane.streak < WITNESSES:
                    time = np.nan
                notable |= time >= (reached + 1) * seconds
            else:
                lane.streak = 0
            if time >= state.latest:
                state.latest, state.silence = time, 0.0
        if notable:
            return k + 1, True
    return len(times), False
