"""Change points, and the settings that say which are wanted."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

CHANGE_POINTS = "change-points"

Kind = Literal["change", "spike"]
Direction = Literal["up", "down", "shift"]  # proportions, and other vectors, shift
Level = float | list[float]

Sensitivity = Annotated[
    float, Meta(ge=0.1, le=10, description="Above 1 raises more alarms and sooner; below 1, fewer.")
]


def check_mutes(mutes: tuple[str, ...], signals: tuple[str, ...]) -> None:
    """Each is a signal, such as `volume`, or a signal and a direction, such as `volume:up`."""
    for mute in mutes:
        signal, colon, direction = mute.partition(":")
        if signal not in signals or (colon and direction not in ("up", "down")):
            raise ValueError(
                f"cannot mute {mute!r}. Name one of {', '.join(signals)}, with :up or :down for one direction"
            )


class Driver(Struct, kw_only=True, omit_defaults=True):
    """A part of the stream that moved, with its count in one slice."""

    part: Literal["block", "row", "column", "cell"]
    row: Annotated[str | int | None, Meta(description="An id or, for a block, a row cluster.")] = None
    column: str | int | None = None
    expected: float
    observed: float


class ChangePoint(Struct, kw_only=True):
    """One event, made of all the signals that moved together."""

    id: Annotated[str, Meta(description="The same in every run over the same events.")]
    pipeline: str
    kind: Annotated[Kind, Meta(description="A change stayed, and a spike came back.")]
    time: Annotated[str, Meta(description="When it began.")]
    detected_at: Annotated[str, Meta(description="The event time at which it was raised.")]
    signals: list[str]
    probability: float
    directions: dict[str, Direction]
    before: Annotated[dict[str, Level], Meta(description="What each signal was expected to be.")]
    after: dict[str, Level]
    drivers: list[Driver]
    summary: str
    warming_up: Annotated[bool, Meta(description="It was found during warm-up, and alerts nobody.")] = False
