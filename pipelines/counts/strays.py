"""What the clock remembers of producers whose own clocks disagree.

An event is *on time* if its message was stamped at about its own time, so that some producer's clock vouches
for it. Each producer's clock runs along a *line*: event time less the seconds waited, which stays constant.
"""

import numpy as np

from ...models.compiled import inlined

ON_TIME = 60.0  # seconds
RETURNING = 5  # events that it takes to bring the clock back
REMEMBERED = 3 * 86_400.0  # seconds for which it can be: a wrong clock may have a weekend to itself

STRAYS = np.dtype(
    [
        ("live", "?"),  # whether the last event for an open slice was on time
        ("front", "f8"),  # the latest time of any such event
        ("trail", "f8"),  # the line of the slowest producer that is on time and within patience
        ("trail_until", "f8"),  # when that lapses
        # The last leap: where and on what line the stream was, how near counts as there, and until when.
        ("left", "f8"),
        ("left_line", "f8"),
        ("left_live", "?"),
        ("slack", "f8"),
        ("left_until", "f8"),
        ("returning", "i8"),  # events since then that went on from there
        ("first_back", "f8"),
        ("back_to", "f8"),  # where those have brought the clock, until that is acted on; or NaN
        ("refuted", "f8"),  # the size of the last leap that was taken back, or NaN
    ],
    align=True,
)


@inlined
def note_trailing(strays: np.void, time: float, waited: float, patience: float) -> None:
    """An event that is on time is behind the clock, so its producer's next ones will be too."""
    if time - waited <= strays["trail"] or waited + patience / 2 > strays["trail_until"]:
        strays["trail"], strays["trail_until"] = time - waited, waited + patience


@inlined
def note_late(strays: np.void, time: float, waited: float, on_time: bool) -> bool:
    """Whether this event, with those before it, shows that the stream never made its last leap."""
    if strays["left_live"]:
        continues = on_time and abs(time - waited - strays["left_line"]) <= strays["slack"]
    else:
        continues = time <= strays["left"] + strays["slack"]
    if not (continues and time > strays["left"] and waited < strays["left_until"]):
        return False
    if not strays["returning"]:
        strays["first_back"] = time
    strays["returning"] += 1
    if strays["returning"] < RETURNING or time <= strays["first_back"]:
        return False
    strays["back_to"] = time
    return True
