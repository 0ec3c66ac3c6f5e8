"""Reads a batch of events as columns, and turns away what the scale does not hold."""

from typing import Any, NamedTuple

import numpy as np

from ...models.arrays import Flags, Floats
from ...schemas.ratings import UNTYPED, Rating, RatingsSettings
from ...schemas.ratings_scale import Scale
from ...schemas.reading import Batch, as_floats


class Feedback(NamedTuple):
    users: list[Any]
    items: list[Any]
    ratings: Floats  # on the implicit scale, weights
    times: Floats
    excludes: Flags

    def part(self, start: int, stop: int) -> "Feedback":
        return Feedback(*(column[start:stop] for column in self))  # type: ignore[arg-type]


def read_feedback(
    batch: Batch[Rating], settings: RatingsSettings, scale: Scale
) -> tuple[Feedback, list[int]]:
    """The columns of the sound events, and the positions of the deletions among them."""
    users, items, operations = map(batch.column, ("user", "item", "op"))
    deletions = [at for at, op in enumerate(operations) if op == "delete"] if any(operations) else []
    if scale.implicit:
        ratings, excludes = _weights(batch, settings)
    else:
        ratings, excludes = as_floats(batch.column("rating")), np.ones(len(batch), bool)
    doubtful = ~scale.holds(ratings)
    if not (all(users) and all(items)):  # which the id 0 is not, either
        doubtful |= [user is None or item is None for user, item in zip(users, items, strict=True)]
    reasons = {
        at: reason
        for at in np.flatnonzero(doubtful).tolist()
        if (reason := _complaint(batch.events[at], settings, scale))
    }
    if reasons:
        batch.reject(reasons)
        return read_feedback(batch, settings, scale)
    return Feedback(users, items, ratings, batch.times, excludes), deletions


def _weights(batch: Batch[Rating], settings: RatingsSettings) -> tuple[Floats, Flags]:
    """Each event's weight, times its rating if it has one, and whether it keeps its item out of lists."""
    types = [UNTYPED if kind is None else str(kind) for kind in batch.column("type")]
    weights = np.array(list(map(settings.weights.get, types)), float)
    with np.errstate(over="ignore", invalid="ignore"):
        weights *= [1.0 if rating is None else rating for rating in batch.column("rating")]
    return weights, np.fromiter(map(settings.excluded.__contains__, types), bool, len(types))


def _complaint(event: Rating, settings: RatingsSettings, scale: Scale) -> str | None:
    if event.op == "delete":
        nothing = event.user is None and event.item is None
        return (
            "a deletion names no user and no item. Give either, or both for one rating." if nothing else None
        )
    for name in ("user", "item"):
        if getattr(event, name) is None:
            return (
                f"the event has no {settings.fields.get(name, name)}. If the producer's name for the {name} "
                f'differs, set fields = {{ {name} = "its name" }}.'
            )
    kind = UNTYPED if event.type is None else str(event.type)
    if scale.implicit and kind not in settings.weights:
        given = "the event has no type" if event.type is None else f"type {kind!r:.60} has no weight"
        return f"{given}. The types are {', '.join(settings.weights)}; add others to the `weights` setting."
    return scale.complaint(event.rating)
