"""The second stage of a ranking, for several seekers in one call that does not hold the GIL."""

import numpy as np

from ..arrays import Flags, Records
from ..compiled import kernel
from ..vectors import RANK, dot
from .arrays import NONE, Numbers, Record, Singles
from .features import DENSE, TRAITS, describe, taste_of
from .history import Index
from .leads import SPARSE, gather
from .lessons import latest_items
from .tables import Tables

SPARE = 30  # items beyond those asked for that pass the first stage

SEEKER = np.dtype([("user", "i8"), ("moment", "i8"), ("start", "i8"), ("stop", "i8")])  # of their entries


@kernel
def queries_of(tables: Tables, seekers: Records, entries: Records) -> Singles:
    """For each seeker, the weight of each of an item's traits."""
    queries = np.zeros((len(seekers), TRAITS), np.float32)
    for row, seeker in enumerate(seekers):
        user = tables.new_user[0] if seeker.user == NONE else tables.users[seeker.user]
        taste = taste_of(user, entries[seeker.start : seeker.stop], tables.directions)
        for feature in range(DENSE):
            weight = np.float32(tables.blends[seeker.moment].weights[feature])
            for trait in range(TRAITS):
                queries[row, trait] += weight * taste[feature, trait]
    return queries


@kernel
def shortlists(
    rough: Singles, pool: Numbers, places: Numbers, seekers: Records, entries: Records, n: int
) -> Numbers:
    """For each seeker, the pool's n best that their entries allow. A row that is short ends in NONE."""
    lists, scores = np.empty((len(seekers), n), np.int32), np.empty(n, np.float32)
    for row, seeker in enumerate(seekers):
        for entry in entries[seeker.start : seeker.stop]:
            if entry.excluded and entry.item < len(places) and places[entry.item] != NONE:
                rough[row, places[entry.item]] = -np.inf
        best_of(pool, rough[row], lists[row], scores)
    return lists


@kernel
def final_lists(
    tables: Tables,
    history: Index,
    seekers: Records,
    entries: Records,
    queries: Singles,
    shortlisted: Numbers,
    allowed: Flags,
    n: int,
) -> tuple[Numbers, Singles]:
    """The n best on every feature, of a shortlist, the leads and the latest items. `allowed` may be empty."""
    lists, scores = np.empty((len(seekers), n), np.int32), np.empty((len(seekers), n), np.float32)
    latest, pairs = latest_items(history), history.slots[0].used + tables.tally[0].pairs_elsewhere
    others = np.empty(len(latest) + shortlisted.shape[1], np.int32)
    for at, item in enumerate(latest):
        others[at] = item
    for row, seeker in enumerate(seekers):
        count = len(latest)
        for item in shortlisted[row]:
            others[count] = item
            count += item != NONE
        own = entries[seeker.start : seeker.stop]
        items, sparse, _ = gather(
            history, tables.items, pairs, seeker.user, own, others[:count], 0, tables.rows
        )
        traits = describe(tables.items, tables.directions, tables.clock[0], items)
        exact = _scores(traits, queries[row], sparse, tables.blends[seeker.moment])
        for at in range(len(items) if len(allowed) else 0):
            if not allowed[items[at]]:
                exact[at] = -np.inf
        best_of(items, exact, lists[row], scores[row])
    return lists, scores


@kernel
def _scores(traits: Singles, query: Singles, sparse: Singles, blend: Record) -> Singles:
    scores = np.empty(len(traits), np.float32)
    for at in range(len(traits)):
        score = dot(traits[at], query)
        for trait in range(RANK, TRAITS):
            score += traits[at, trait] * query[trait]
        for feature in range(SPARSE):
            score += sparse[at, feature] * np.float32(blend.weights[DENSE + feature])
        scores[at] = score
    return scores


@kernel
def best_of(items: Numbers, scores: Singles, best: Numbers, best_scores: Singles) -> None:
    """Fill `best` from the top, and then with NONE. A tie goes to the earlier item, and −∞ is left out.

    Until the end it is a heap, whose root is the worst of the best so far.
    """
    size = len(best)
    if size == 0:
        return
    for at in range(size):
        best[at], best_scores[at] = NONE, -np.inf
    worst = best_scores[0]
    for at in range(len(scores)):
        if scores[at] >= worst and _beats(scores[at], items[at], worst, best[0]):
            _sink(best, best_scores, size, items[at], scores[at])
            worst = best_scores[0]
    for last in range(size - 1, 0, -1):
        item, score = best[last], best_scores[last]
        best[last], best_scores[last] = best[0], best_scores[0]
        _sink(best, best_scores, last, item, score)


@kernel
def _beats(score: float, item: int, other_score: float, other: int) -> bool:
    return score > other_score or (score == other_score and item < other)


@kernel
def _sink(items: Numbers, scores: Singles, size: int, item: int, score: float) -> None:
    """Put an item in the root's place, and let it down to where it belongs."""
    at, child = 0, 1
    while child < size:
        child += child + 1 < size and _beats(scores[child], items[child], scores[child + 1], items[child + 1])
        if not _beats(score, item, scores[child], items[child]):
            break
        scores[at], items[at] = scores[child], items[child]
        at, child = child, 2 * child + 1
    scores[at], items[at] = score, item
