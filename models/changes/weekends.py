"""When a movement may be a weekend's doing, in a series that has yet to show one."""

from .season import HOURS, WEEK

HOUR = 3600
# Hours from the epoch's Thursday, in UTC: Friday begins in Dhaka, and Monday in Honolulu.
FIRST_HOUR, LAST_HOUR = 18, 4 * HOURS + 10
ZONES = HOUR / 2  # local midnights are multiples of this
SLIP = 2  # points by which the start of a movement may be misplaced


def is_weekend(time: float, step: float) -> bool:
    """Whether that is so anywhere, at about this time. `step` is the seconds from point to point."""
    slip = SLIP * step / HOUR
    return (time / HOUR - FIRST_HOUR + slip) % (WEEK * HOURS) <= LAST_HOUR - FIRST_HOUR + 2 * slip


def is_midnight(time: float, step: float) -> bool:
    """Likewise."""
    return (time + SLIP * step) % ZONES <= 2 * SLIP * step
