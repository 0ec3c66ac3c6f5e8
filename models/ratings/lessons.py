"""The items against which a liked one is set, to teach the blend.

Scoring the whole catalogue for each lesson would cost too much. So the leads and the latest items are taken
for certain, and the rest are sampled, each standing for as many as its chance of being drawn implies.
"""

import numpy as np

from ..arrays import Floats
from ..compiled import kernel
from .arrays import NONE, Numbers, Record
from .blend import FEATURES, schedule, teach
from .features import combine, describe, taste_of
from .history import Index
from .leads import gather
from .tables import Tables

LATEST = 128  # pairs
DRAWS = 64  # in each of two ways: by pair, which favours popular items, and evenly
HEAD = 200  # items. Only the order among the best matters, so a lesson is about those alone.
HALVINGS = 24  # of the range of scores, in search of the last in the head
PARTS = 1024  # of an item. Counted in whole parts, items can be summed in any order, and so quickly.
GOLDEN = 0.6180339887  # its multiples spread evenly from 0 to 1


@kernel
def latest_items(history: Index) -> Numbers:
    """Those of the newest pairs. They are always candidates, as they may have just caught on."""
    items, count = np.empty(LATEST, np.int32), 0
    for slot in range(max(0, history.slots[0].used - LATEST), history.slots[0].used):
        items[count] = history.pairs[slot].item
        count += history.pairs[slot].user != NONE
    return items[:count]


@kernel
def _draw_rivals(history: Index, catalogue: int, event: int, chosen: int) -> tuple[Numbers, int]:
    """The latest items, the sample and the chosen item; and how many are the latest."""
    latest, pairs = latest_items(history), history.slots[0].used
    rivals, count = np.empty(LATEST + 2 * DRAWS + 1, np.int32), len(latest)
    for at in range(count):
        rivals[at] = latest[at]
    for draw in range(DRAWS if pairs else 0):
        share = (event * GOLDEN + draw / DRAWS) % 1
        pair = history.pairs[int(share * pairs)]
        rivals[count], rivals[count + 1] = int(share * catalogue), pair.item
        count += 1 + (pair.user != NONE)
    rivals[count] = chosen
    return rivals[: count + 1], len(latest)


@kernel
def take_lesson(tables: Tables, history: Index, blend: Record, event: Record) -> None:
    """Teach the blend that the event's item was chosen, against the candidates and a sample of all others."""
    run, clock, tally = history.runs[event.user], tables.clock[0], tables.tally[0]
    entries = history.entries[run.start : run.start + run.length]
    user: int = np.int64(event.user)  # type: ignore[assignment]
    pairs = history.slots[0].used + tally.pairs_elsewhere
    rivals, sure = _draw_rivals(history, tally.items_seen, clock.events, event.item)
    items, sparse, certain = gather(history, tables.items, pairs, user, entries, rivals, sure, tables.rows)
    taste = taste_of(tables.users[event.user], entries, tables.directions)
    features = combine(describe(tables.items, tables.directions, clock, items), taste, sparse)

    scores, stands_for, chosen = np.zeros(len(items)), np.ones(len(items)), 0
    for at, item in enumerate(items):
        for feature in range(FEATURES):
            scores[at] += blend.weights[feature] * features[at, feature]
        if not certain[at]:
            share = tables.items[item].count / max(pairs, 1) + 1 / max(tally.items_seen, 1)
            stands_for[at] = 1 / min(1.0, DRAWS * share)
        if item == event.item:
            chosen = at
    taught = _ahead_of(scores[chosen], scores, stands_for) < HEAD
    if taught:
        teach(blend, features, _chances_in_head(scores, stands_for), chosen)
    schedule(blend, taught, tables.shards)


@kernel
def _ahead_of(score: float, scores: Floats, stands_for: Floats) -> float:
    """How many of the catalogue's items score higher."""
    ahead = 0
    for at in range(len(scores)):
        ahead += int(stands_for[at] * PARTS) * (scores[at] > score)
    return ahead / PARTS


@kernel
def _chances_in_head(scores: Floats, stands_for: Floats) -> Floats:
    """A softmax over the best HEAD of the catalogue, with nothing for the rest."""
    low = best = scores[0]
    for score in scores:
        low, best = min(low, score), max(best, score)
    low, high = low - 1, best
    for _ in range(HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if _ahead_of(middle, scores, stands_for) < HEAD else (middle, high)
    chances, total = np.zeros(len(scores)), 0.0
    for at, score in enumerate(scores):
        if score > low:
            chances[at] = stands_for[at] * np.exp(score - best)
            total += chances[at]
    for at in range(len(chances)):
        chances[at] /= total
    return chances
