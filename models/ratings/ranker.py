"""Top-N lists from a model, which this never changes.

A list is made in two stages. One matrix product scores a pool of the likeliest items on their dense
features, as they were a short while ago. The best of those, the user's leads and the latest items are then
scored afresh on every feature.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Integers, Records
from ..compiled import kernel
from .arrays import NONE, Numbers, Singles
from .block import RECALL
from .clock import MEMORY, OPENING, TREND, WITHIN
from .features import DENSE
from .history import ENTRY
from .leads import COMPANY
from .lessons import LATEST, latest_items
from .model import RatingModel

POOL = 16_384  # items
SPARE = 30  # items beyond those asked for that pass the first stage
HOTTEST = 1000  # items kept at hand for trending lists
COMPANY_IN_SIMILAR = 0.1  # its weight beside the cosine
SIMILAR_PRIOR = 3  # users' worth of doubt in an item's direction
NEAR = 0.3  # the least cosine that makes a reason
NEVER = (NONE, 0)
NO_ITEMS = np.zeros(0, np.int32)


class Ranked(NamedTuple):
    items: Numbers
    scores: Singles


@dataclass(frozen=True)
class Seeker:
    """Whom a list is for."""

    user: int
    entries: Records
    moment: int


@dataclass(frozen=True)
class Filter:
    """Which items a list may hold."""

    within: Flags | None = None  # by item
    without: Numbers = field(default_factory=lambda: NO_ITEMS)

    def allows(self, items: Numbers) -> Flags:
        allowed = ~np.isin(items, self.without) if len(self.without) else np.ones(len(items), bool)
        return allowed if self.within is None else allowed & self.within[items]


ANY = Filter()


class Ranker:
    def __init__(self, model: RatingModel, pool_size: int = POOL) -> None:
        self._model = model
        self._pool_size = pool_size
        self._drawn_at = NEVER  # the epoch, and the count of events
        self._withdrawn = NO_ITEMS  # places in the pool

    def notice(self, withdrawn: Integers, brought_back: bool) -> None:
        """The catalogue has changed. A large one's pool takes long to draw, so it is patched if it can be."""
        if brought_back or len(self._model.items) <= self._pool_size:
            self._drawn_at = NEVER
        elif self._drawn_at != NEVER:
            places = self._places[withdrawn[withdrawn < len(self._places)]]
            self._withdrawn = np.union1d(self._withdrawn, places[places != NONE])

    def user(self, user: int, time: float | None = None) -> Seeker:
        """A user at this time or, with None, at whichever moment of a session most events come."""
        if user == NONE:
            return Seeker(NONE, np.zeros(0, ENTRY), OPENING)
        moment = self._model.usual_moment if time is None else self._model.moment(user, time)
        return Seeker(user, self._model.history.of_user(user), moment)

    def visitor(self, items: Numbers) -> Seeker:
        """Somebody unknown who has just liked these items, in this order."""
        entries = np.zeros(len(items), ENTRY)
        entries["item"], entries["interest"], entries["excluded"] = items, 1, True
        return Seeker(NONE, entries, WITHIN)

    def top(self, seekers: Sequence[Seeker], n: int, only: Filter = ANY) -> list[Ranked]:
        """A list for each seeker. One with no history gets what is trending."""
        model = self._model
        self._draw_pool()
        weights = model.blends["weights"].astype(np.float32)
        queries = np.array([weights[s.moment, :DENSE] @ model.taste(s.user, s.entries) for s in seekers])
        rough = queries @ self._traits
        rough[:, self._withdrawn] = -np.inf
        if only is not ANY:
            rough[:, ~only.allows(self._pool)] = -np.inf
        lists, latest = [], latest_items(model.history.index)
        for seeker, query, scores in zip(seekers, queries, rough, strict=True):
            if not len(seeker.entries):
                lists.append(self.trending(n, only))
                continue
            others = _shortlist(scores, self._pool, self._places, seeker.entries, n + SPARE)
            if len(others) < n + SPARE:  # the pool has run out
                others = self._visible(only)
            items, sparse, _ = model.candidates(seeker.user, seeker.entries, np.concatenate([latest, others]))
            exact = model.traits(items) @ query + sparse @ weights[seeker.moment, DENSE:]
            lists.append(_ranked(items, exact, n, only))
        return lists

    def trending(self, n: int, only: Filter = ANY) -> Ranked:
        """Scores are popularity: users, faded over hours."""
        model = self._model
        self._draw_pool()
        items = np.union1d(latest_items(model.history.index), self._hottest)
        items = items[self._shown(items) & only.allows(items)]
        if len(items) < n + SPARE:
            items = self._visible(only)
        heat = model.items.data["heat"][items, TREND]
        best = np.lexsort((items, -heat))[:n]
        return Ranked(items[best], np.exp2(heat[best] - model.clock["age"][0, TREND]))

    def similar(self, item: int, n: int, only: Filter = ANY) -> Ranked | None:
        """By the cosine in the item space and the company that the item keeps. None if it has neither."""
        model, directions = self._model, self._model.space.directions
        entries = self.visitor(np.array([item], np.int32)).entries
        nearness = np.zeros(len(model.items), np.float32)
        if item < len(directions):
            users = model.items.data["count"][: len(directions)]
            nearness[: len(directions)] = (directions @ directions[item]) * (users / (users + SIMILAR_PRIOR))
        allowed = self._visible(only)
        items, sparse, _ = model.candidates(NONE, entries, allowed[_best(nearness[allowed], n + SPARE)])
        scores = nearness[items] + COMPANY_IN_SIMILAR * sparse[:, COMPANY]
        return _ranked(items, scores, n, only) if (scores > 1e-3).any() else None

    def reasons(self, seeker: Seeker, items: Numbers) -> Numbers:
        """For each item, the nearest one that the seeker liked, or NONE if none is near."""
        directions, entries = self._model.space.directions, seeker.entries[-RECALL:]
        liked = entries["item"][(entries["item"] < len(directions)) & (entries["interest"] > 0)]
        if seeker.user != NONE:
            liked = liked[self._model.likes(seeker.user, liked)]
        reasons = np.full(len(items), NONE, np.int32)
        placed = items < len(directions)
        if len(liked := liked[self._shown(liked)]):
            users = self._model.items.data["count"][liked]
            cosines = directions[items[placed]] @ directions[liked].T * (users / (users + SIMILAR_PRIOR))
            cosines[items[placed, None] == liked] = 0
            reasons[placed] = np.where(cosines.max(1) > NEAR, liked[cosines.argmax(1)], NONE)
        return reasons

    def _shown(self, items: Numbers | slice) -> Flags:
        table = self._model.items.data
        shown: Flags = table["known"][items] & ~table["hidden"][items]
        return shown

    def _visible(self, only: Filter) -> Numbers:
        items = np.flatnonzero(self._shown(slice(None))).astype(np.int32)
        return items[only.allows(items)]

    def _draw_pool(self) -> None:
        """Keep the items that have the largest share of the trend or of the memory."""
        model = self._model
        epoch, events = self._drawn_at
        if epoch == model.space.epoch and model.events - events < max(LATEST, len(model.items) // 8):
            return
        self._drawn_at = model.space.epoch, model.events
        pool = self._visible(ANY)
        heat = model.items.data["heat"]
        trend, memory = heat[pool, TREND], heat[pool, MEMORY]
        self._hottest = pool[_best(trend, HOTTEST)]
        if len(pool) > self._pool_size:
            share = np.fmax(trend - max(trend.max(), 0), memory - max(memory.max(), 0))
            pool = np.sort(pool[_best(share, self._pool_size)])
        self._pool, self._traits = pool, np.ascontiguousarray(model.traits(pool).T)
        self._places = np.full(len(model.items), NONE, np.int32)
        self._withdrawn = NO_ITEMS
        self._places[pool] = np.arange(len(pool))


@kernel
def _shortlist(scores: Singles, pool: Numbers, places: Numbers, entries: Records, n: int) -> Numbers:
    """The pool's n best that the user's entries allow, or none if it has fewer."""
    for entry in entries:
        if entry.excluded and entry.item < len(places) and places[entry.item] != NONE:
            scores[places[entry.item]] = -np.inf
    # The root of the heap is the worst of the best so far.
    heap, items = np.full(n, -np.inf, np.float32), np.full(n, NONE, np.int32)
    found, worst = 0, heap[0]
    for place in range(len(scores)):
        if scores[place] > worst:
            at, child = 0, 1
            while child < n:
                child += child + 1 < n and heap[child + 1] < heap[child]
                if heap[child] >= scores[place]:
                    break
                heap[at], items[at] = heap[child], items[child]
                at, child = child, 2 * child + 1
            heap[at], items[at] = scores[place], pool[place]
            found, worst = found + 1, heap[0]
    return items if found >= n else items[:0]


def _best(scores: Singles, n: int) -> Numbers:
    """The places of the n highest, in no order."""
    places = np.argpartition(scores, -n)[-n:] if n < len(scores) else np.arange(len(scores))
    return places.astype(np.int32)


def _ranked(items: Numbers, scores: Singles, n: int, only: Filter) -> Ranked:
    """The n best that are allowed. A tie goes to the earlier item."""
    if only is not ANY:
        allowed = only.allows(items)
        items, scores = items[allowed], scores[allowed]
    if len(items) > n:
        contenders = scores >= np.partition(scores, -n)[-n]
        items, scores = items[contenders], scores[contenders]
    order = np.lexsort((items, -scores))[:n]
    return Ranked(items[order], scores[order])
