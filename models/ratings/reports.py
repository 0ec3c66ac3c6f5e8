"""What one shard tells the others about an item, and how that is added to theirs.

A round of ratings takes a term of an item from mean m and variance v to m′ and v′. That is what one
observation would have done that had

    precision = 1/v′ − 1/v        pull = precision·m + (m′ − m)/v′

and both add up over shards. A bias also drifts, so for it v includes the drift of the round's ratings.
Without that, every shard would move a popular item's bias the whole way, and their sum would overshoot.

Counts of users add too, and so does popularity once it is faded to the same moment.
"""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Records
from ..compiled import kernel
from ..vectors import RANK, prefetch
from .arrays import Numbers, Record, Singles
from .blend import FEATURES
from .clock import HORIZONS, MOMENTS
from .learner import ITEM_DRIFT
from .profiles import FACTORS, popularity
from .space import ANCHORS, LOSSES

BIAS, TERMS = FACTORS, FACTORS + 1  # an item's terms are its factors, and then its bias
LARGEST_TERM, LARGEST_USE = 32_767, 127  # what a row's largest number is scaled to
TINY = 1e-30  # in place of a unit of zero
AHEAD = 8  # rows

ROW = np.dtype(
    [
        ("users", "i4"),  # gained, less those deleted
        ("popularity", "f4", HORIZONS),  # gained, and faded to the end of the round
        ("term_unit", "f4"),
        ("use_unit", "f4"),
        ("precisions", "i2", TERMS),
        ("pulls", "i2", TERMS),
        ("use", "i1", RANK),  # its row of `space.Trace.uses`
        ("anchor", "i2"),  # its row of the bearings, or NONE
        ("loss", "f4", LOSSES),  # its row of `ItemSpace.losses`
    ]
)
COMMON = np.dtype(
    [
        ("now", "f8"),
        ("aged", "f8", HORIZONS),  # half-lives that the round lasted
        ("within", "f4", (RANK, RANK)),  # these two are `space.Trace`'s
        ("bearings", "f2", (ANCHORS, RANK)),
        ("weights", "f8", (MOMENTS, FEATURES)),  # the blend's
        ("lessons", "i8", MOMENTS),
    ]
)
TOTAL = np.dtype(
    [("users", "i4"), ("popularity", "f4", HORIZONS), ("precisions", "f4", TERMS), ("pulls", "f4", TERMS)]
)


class Report(NamedTuple):
    """What a shard's own users taught it in one round."""

    items: Numbers
    rows: Records  # a ROW for each
    common: Record  # one COMMON


@kernel
def write_changes(
    rows: Records, numbers: Numbers, items: Records, before: Records, places: Numbers, clock: Record
) -> None:
    """Fill in how each of these items differs from what it was, which is `before[places[number]]`."""
    precisions, pulls = np.empty(TERMS), np.empty(TERMS)
    for at, number in enumerate(numbers):
        prefetch(before, places[numbers[min(at + AHEAD, len(numbers) - 1)]])
        row, new, old = rows[at], items[number], before[places[number]]
        row.users = new.count - old.count
        for horizon in range(HORIZONS):
            row.popularity[horizon] = popularity(new, clock, horizon) - popularity(old, clock, horizon)
        for f in range(FACTORS):
            precisions[f], pulls[f] = _evidence(
                old.factors[f], np.float64(old.factor_variances[f]), new.factors[f], new.factor_variances[f]
            )
        drifted = old.bias_variance + ITEM_DRIFT * max(row.users, 0)
        precisions[BIAS], pulls[BIAS] = _evidence(old.bias, drifted, new.bias, new.bias_variance)
        largest = TINY
        for term in range(TERMS):
            largest = max(largest, precisions[term], abs(pulls[term]))
        row.term_unit = unit = largest / LARGEST_TERM
        for term in range(TERMS):
            row.precisions[term], row.pulls[term] = (
                np.rint(precisions[term] / unit),
                np.rint(pulls[term] / unit),
            )


@kernel
def _evidence(mean: float, variance: float, new_mean: float, new_variance: float) -> tuple[float, float]:
    precision = max(1 / new_variance - 1 / variance, 0.0)
    return precision, precision * mean + (new_mean - mean) / new_variance


@kernel
def write_uses(rows: Records, places: Numbers, uses: Singles) -> None:
    for at, place in enumerate(places):
        row, largest = rows[place], np.float32(TINY)
        for k in range(uses.shape[1]):
            largest = max(largest, abs(uses[at, k]))
        row.use_unit = largest / LARGEST_USE
        for k in range(uses.shape[1]):
            row.use[k] = np.rint(uses[at, k] / row.use_unit)


@kernel
def read_uses(rows: Records) -> Singles:
    uses = np.empty((len(rows), RANK), np.float32)
    for at, row in enumerate(rows):
        for k in range(uses.shape[1]):
            uses[at, k] = row.use_unit * np.float32(row.use[k])
    return uses


@kernel
def add_changes(totals: Records, places: Numbers, rows: Records) -> None:
    for at, row in enumerate(rows):
        total = totals[places[at]]
        total.users += row.users
        for horizon in range(HORIZONS):
            total.popularity[horizon] += row.popularity[horizon]
        for term in range(TERMS):
            total.precisions[term] += row.term_unit * np.float32(row.precisions[term])
            total.pulls[term] += row.term_unit * np.float32(row.pulls[term])


@kernel
def apply_changes(items: Records, numbers: Numbers, totals: Records, clock: Record, fading: Floats) -> None:
    for at, number in enumerate(numbers):
        prefetch(items, numbers[min(at + AHEAD, len(numbers) - 1)])
        item, total = items[number], totals[at]
        item.known = True
        item.count += total.users
        for horizon in range(HORIZONS):
            heat = popularity(item, clock, horizon) + fading[horizon] * total.popularity[horizon]
            item.heat[horizon] = clock.age[horizon] + np.log2(max(heat, 0.0))
        for f in range(FACTORS):
            item.factors[f], item.factor_variances[f] = _observed(
                item.factors[f], np.float64(item.factor_variances[f]), total.precisions[f], total.pulls[f]
            )
        drifted = item.bias_variance + ITEM_DRIFT * max(total.users, 0)
        item.bias, item.bias_variance = _observed(
            item.bias, drifted, total.precisions[BIAS], total.pulls[BIAS]
        )


@kernel
def _observed(mean: float, variance: float, precision: float, pull: float) -> tuple[float, float]:
    variance /= 1 + precision * variance
    return mean + variance * (pull - precision * mean), variance
