"""How fast the past fades.

Each horizon counts its own age in half-lives, so that an event of age a weighs 2^(a − now). By default a
half-life is so many events or so much event time, whichever is longer: a busy stream then remembers for
hours and weeks, and a quiet one still has enough events to go by.
"""

import numpy as np

from ..arrays import Records
from ..compiled import kernel
from .arrays import NONE, Record

BUZZ, TREND, FASHION, MEMORY = range(HORIZONS := 4)
OPENING, WITHIN = range(MOMENTS := 2)  # of a session

HOUR, DAY = 3600.0, 86_400.0
SESSION_SECONDS = 1800.0
DEFAULT_EVENTS = (150, 1200, 6000, 25_000)
DEFAULT_SECONDS = (0.75 * HOUR, 6 * HOUR, 3 * DAY, 30 * DAY)
LONGEST_STEP = 8.0  # half-lives: no pause, and no wrong time, wipes the past out altogether
REWIND_AFTER = 100  # events in a row, each over a day behind the clock, show that the clock is wrong

CLOCK = np.dtype(
    [
        ("now", "f8"),
        ("last_time", "f8"),
        ("last_user", "i8"),
        ("behind", "i8"),
        ("events", "i8"),
        ("age", "f8", HORIZONS),
        ("owed", "f8", HORIZONS),  # half-lives of time that have passed and are not yet in `age`
    ]
)
HALF_LIVES = np.dtype([("events", "f8", HORIZONS), ("seconds", "f8", HORIZONS), ("timed", "u1", HORIZONS)])


def new_clock() -> Records:
    clock = np.zeros(1, CLOCK)
    clock["now"] = clock["last_time"] = np.nan
    clock["last_user"] = NONE
    return clock


def half_lives(trending: float | None, memory: float | None, shards: int) -> Records:
    """A half-life that is given, in seconds, goes by event time alone. A shard sees a share of the events."""
    given = (trending, trending, memory, memory)  # a shorter horizon keeps its ratio to the next
    anchors = (TREND, TREND, MEMORY, MEMORY)
    seconds = [
        default * wanted / DEFAULT_SECONDS[anchor] if wanted else default
        for default, wanted, anchor in zip(DEFAULT_SECONDS, given, anchors, strict=True)
    ]
    events = np.divide(DEFAULT_EVENTS, shards)
    return np.array([(events, seconds, [wanted is not None for wanted in given])], HALF_LIVES)


@kernel
def advance(clock: Record, lives: Record, user: int, time: float) -> None:
    """Count one event. Time moves only as far as two users in a row agree that it has."""
    clock.events += 1
    if np.isnan(time):
        for horizon in range(HORIZONS):
            clock.age[horizon] += 1 / lives.events[horizon]
        return
    passed = 0.0
    agreed = min(time, clock.last_time) if user != clock.last_user else clock.now
    clock.behind = clock.behind + 1 if time < clock.now - DAY else 0
    if np.isnan(clock.now) or clock.behind >= REWIND_AFTER:
        clock.now = time
    elif agreed > clock.now:
        passed, clock.now = agreed - clock.now, agreed
    clock.last_user, clock.last_time = user, time
    for horizon in range(HORIZONS):
        owed = min(clock.owed[horizon] + passed / lives.seconds[horizon], LONGEST_STEP)
        step = owed if lives.timed[horizon] else min(owed, 1 / lives.events[horizon])
        clock.age[horizon] += step
        clock.owed[horizon] = owed - step


@kernel
def fade(clock: Record, horizon: int, event: int) -> float:
    """About what is left of the event with this number, had events come at a steady rate."""
    return float(np.exp2(-clock.age[horizon] * (1 - event / clock.events)))
