"""When a movement may be the calendar's doing, in a series too young to have shown its habits."""

from .season import HOURS, WEEK

HOUR = 3600
# Hours from the epoch's Thursday, in UTC: Friday begins in Dhaka, and Monday in Honolulu.
FIRST_HOUR, LAST_HOUR = 18, 4 * HOURS + 10
ZONES = HOUR / 2  # local hours begin at multiples of this
SLIP = 2  # points by which the start of a movement may be misplaced


def timing(latest: tuple[float, float], count: int) -> tuple[float, float]:
    """When the last `count` points began, and the seconds in each, given the span of the latest."""
    start, end = latest
    return end - count * (end - start), end - start


def is_weekend(time: float, step: float) -> bool:
    """Whether it is the weekend anywhere, at about this time. `step` is the seconds from point to point."""
    slip = SLIP * step / HOUR
    return (time / HOUR - FIRST_HOUR + slip) % (WEEK * HOURS) <= LAST_HOUR - FIRST_HOUR + 2 * slip


def is_on_the_hour(time: float, step: float) -> bool:
    """Whether a local hour begins anywhere, at about this time."""
    return (time + SLIP * step) % ZONES <= 2 * SLIP * step
