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
from .strays import ON_TIME, REMEMBERED, STRAYS, note_late, note_trailing

# Verdicts, in the place of a slice number.
TOO_LATE, FAR = -(2**62), -(2**62) + 1
NEVER = 2**62  # a slice that is never reached

WITNESSES = 5  # events in a row, from one partition, that it takes to move the clock to a later slice
FIRST_WITNESSES = 32  # and to start it
CROWD = 1000  # far events in a row that are believed with no wait
MOST_HELD = 2 * MAX_EVENTS_IN_MESSAGE  # and that are believed though they all have one timestamp
# Seconds of waiting.
GRACE = 2.0  # for stragglers, once the clock has left a slice
IDLE = 5.0  # for a partition that is behind and has stopped sending
PAUSE = 5.0  # of silence, before that starts to move the clock
PATIENCE, PATIENCE_SLICES = 60.0, 10  # for a partition that is behind and still sending: whichever is longer
SUSPICION = 86_400.0  # for a live stream to repeat a leap that was taken back
RESET = 60.0  # a message timestamp this far back means that the last one was wild
MOST_OPEN = 256  # slices that hold events

STATE = np.dtype(
    [
        ("latest", "f8"),  # the event time reached, or NaN
        ("silence", "f8"),  # idle seconds since then
        ("open", "i8"),  # the first open slice
        ("sent", "f8"),  # the last message timestamp
        ("fell", "f8"),  # by how much that last fell back: to rise as far again takes no time
        ("waited", "f8"),  # seconds of waiting so far, in which the next three are told
        ("due", "f8"),  # when there is next something to decide
        ("heard", "f8"),  # when the last event came
        ("far_since", "f8"),
        ("far_wait", "f8"),  # for how long far events must be alone to be believed
        ("far_crowd", "i8"),  # or how many there must be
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
        self._patience = max(PATIENCE, PATIENCE_SLICES * seconds)
        self.strays = np.zeros(1, STRAYS)
        self.strays["back_to"] = self.strays["refuted"] = np.nan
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
    def furthest(self) -> float:
        """The time from which events are far from the clock."""
        strays, end = self.strays[0], (self.reached + self._window + 1) * self._seconds
        here = max(self.state["latest"] + self.state["silence"], self.open * self._seconds, strays["front"])
        return float(min(end, here + self._patience) if strays["live"] else end)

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
        limits = self._seconds, self._window, self._patience, floor
        count, notable = _place(self.states, self.strays, self.lanes, times, sent, lanes, numbers, *limits)
        return numbers[:count], notable

    def move(self, time: float, ago: float = 0.0) -> None:
        """Believe that the stream came to this time, `ago` seconds ago."""
        if not self.started:
            self.state["open"] = self.number(time)
        if not time <= self.state["latest"]:
            silence = np.fmax(self.state["latest"] + self.state["silence"] - time, ago)
            self.state["latest"], self.state["silence"] = time, silence

    def leap(self, time: float, ago: float) -> None:
        """As `move`, but remember where the stream was, in case it goes on from there."""
        state, strays = self.state, self.strays[0]
        here = state["latest"] + state["silence"]
        if time - here > self._patience:
            strays["left"], strays["left_line"] = state["latest"], here - state["far_since"]
            strays["slack"] = min(self._window * self._seconds, (time - here) / 4) + ON_TIME
            strays["left_live"], strays["left_until"] = strays["live"], self.waited + REMEMBERED
            strays["returning"] = 0
        self.move(time, ago)

    def go_back(self) -> range:
        """Take back the last leap, if the stream has gone on without it. Returns the slices that reopen."""
        state, strays = self.state, self.strays[0]
        if math.isnan(time := float(strays["back_to"])):
            return range(0)
        reopened = range(max(self.number(time), self.number(strays["left"]) + 1), self.open)
        strays["refuted"], strays["live"] = state["latest"] - time, strays["left_live"]
        strays["back_to"], strays["left_until"], strays["trail_until"] = np.nan, 0, 0
        state["latest"], state["silence"], state["open"] = time, 0, min(reopened.start, self.open)
        state["usual_leap"], state["far"], strays["front"] = 0, 0, time
        self.lanes["furthest"], self.lanes["streak"], self.arrivals = -np.inf, 0, []
        return reopened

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
        patience, strays = self._patience, self.strays[0]
        sending = self.lanes[(self.lanes["heard"] + IDLE > now) & (self.lanes["furthest"] > -np.inf)]
        slowest = self.number(sending["furthest"].min()) if len(sending) else reached
        trailing = self.number(strays["trail"] + now - GRACE) if now < strays["trail_until"] else NEVER
        stop, silence = self.open, self.state["silence"] - PAUSE
        if silence > 0:
            stop = max(stop, min(self.number(self.state["latest"] + silence), trailing))
        for count, (number, since) in enumerate(self.arrivals):
            if crowded or since + patience <= now or len(self.arrivals) - count > MOST_OPEN:
                stop = max(stop, number)
            elif since + GRACE <= now:
                stop = max(stop, min(number, slowest, trailing))
        self.arrivals = [arrival for arrival in self.arrivals if arrival[0] > stop]
        deadlines = [since + wait for _, since in self.arrivals for wait in (GRACE, patience)]
        if self.arrivals:
            deadlines += [
                *(sending["heard"] + IDLE),
                (trailing + 1) * self._seconds + GRACE - strays["trail"],
            ]
        self.state["due"] = min((deadline for deadline in deadlines if deadline > now), default=np.inf)
        return stop


@kernel
def _place(
    states: Records,
    stray_states: Records,
    lanes: Records,
    times: Floats,
    sent: Floats,
    lane_of: Integers,
    numbers: Integers,
    seconds: float,
    window: int,
    patience: float,
    floor: int,
) -> tuple[int, bool]:
    state, strays = states[0], stray_states[0]
    for k in range(len(times)):
        if math.isnan(sent[k]):  # from a file, which is in order
            state.waited += GRACE
        elif not state.sent - RESET <= sent[k] <= state.sent:
            rise = sent[k] - state.sent
            if rise > max(state.fell - RESET, RESET):
                rise, state.fell = max(rise - state.fell, 0.0), 0.0
            if rise > 0:
                state.waited += rise
            elif rise < 0:
                state.fell = -rise
            state.sent = sent[k]
        notable = state.waited >= state.due
        started = not math.isnan(state.latest)
        newest = math.floor(state.latest / seconds) if started else 0
        reached = max(state.open, newest)
        time = times[k]
        number = reached if math.isnan(time) else math.floor(time / seconds)
        on_time = abs(time - sent[k]) <= ON_TIME
        lead = time - max(state.latest + state.silence, state.open * seconds)
        hasty = strays.live and lead > patience and time > strays.front + patience

        if not started or number > reached + window or hasty:
            numbers[k] = FAR
            if not state.far:
                again = abs(lead - strays.refuted) <= strays.slack
                wary = started and (strays.live or again)
                state.far_wait = SUSPICION if strays.live and again else PATIENCE if wary else GRACE
                state.far_since, state.far_crowd = state.waited, MOST_HELD if wary else CROWD
                state.due = min(state.due, state.waited + GRACE)
            state.far += 1
            state.heard = state.waited
            enough = state.far >= (WITNESSES if started else FIRST_WITNESSES)
            ripe = state.far >= state.far_crowd or (
                enough and state.waited >= state.far_since + state.far_wait
            )
            moving = time > state.far_time or time - state.latest <= state.usual_leap
            notable |= ripe and (moving or not started or state.far > MOST_HELD)
            state.far_time = time
        elif number < state.open and lead < -patience and note_late(strays, time, state.waited, on_time):
            return k, True  # it is placed once the clock is back
        elif number < max(min(state.open, newest + 1) - window, floor):
            numbers[k] = TOO_LATE
        else:
            numbers[k] = number
            lane = lanes[lane_of[k]]
            state.far = 0
            if number >= state.open:
                strays.live, strays.front = on_time, max(strays.front, time)
            if on_time and GRACE < state.latest - time <= patience:
                note_trailing(strays, time, state.waited, patience)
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
