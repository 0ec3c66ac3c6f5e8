"""Top-N lists from a model, which this never changes.

A list is made in two stages. One matrix product scores a pool of the likeliest items on their dense
features, as they were a short while ago. The best of those, the user's leads and the latest items are then
scored afresh on every feature.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from ..arrays import Flags, Integers, Records
from .arrays import NONE, Numbers, Singles
from .block import RECALL
from .clock import MEMORY, OPENING, TREND, WITHIN
from .history import ENTRY
from .leads import COMPANY
from .lessons import LATEST, latest_items
from .lists import SEEKER, SPARE, best_of, final_lists, queries_of, shortlists
from .model import RatingModel

POOL = 16_384  # items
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

    def flags(self, items: int) -> Flags:
        """Whether each of a catalogue's items is allowed, or nothing if this is ANY."""
        if self is ANY:
            return np.zeros(0, bool)
        allowed = np.ones(items, bool) if self.within is None else self.within[:items].copy()
        allowed[self.without[(self.without >= 0) & (self.without < items)]] = False
        return allowed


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

    def top(
        self, seekers: Sequence[Seeker], n: int, only: Filter = ANY, pause: Callable[[], None] = lambda: None
    ) -> list[Ranked]:
        """A list for each seeker. One with no history gets what is trending.

        `pause` is called after each stage, and may ask for other lists.
        """
        self._draw_pool()
        tables, history, n = self._model.tables(), self._model.history.index, min(n, len(self._model.items))
        records, entries = _packed(seekers)
        queries = queries_of(tables, records, entries)
        rough, allowed = queries @ self._traits, only.flags(len(tables.items))
        if len(self._withdrawn):
            rough[:, self._withdrawn] = -np.inf
        if only is not ANY:
            rough[:, ~allowed[self._pool]] = -np.inf
        others = shortlists(rough, self._pool, self._places, records, entries, n + SPARE)
        pause()
        items, scores = final_lists(tables, history, records, entries, queries, others, allowed, n)
        pause()
        lists = []
        for row, seeker in enumerate(seekers):
            if not len(seeker.entries):
                lists.append(self.trending(n, only))
                continue
            if others[row, -1] == NONE:  # the pool has run out
                one, everything = slice(row, row + 1), self._visible(only)[None]
                items[one], scores[one] = final_lists(
                    tables, history, records[one], entries, queries[one], everything, allowed, n
                )
            lists.append(_trimmed(items[row], scores[row]))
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
        if not (scores > 1e-3).any():
            return None
        scores[~only.allows(items)] = -np.inf
        best = np.empty(n := min(n, len(items)), np.int32), np.empty(n, np.float32)
        best_of(items, scores, *best)
        return _trimmed(*best)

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


def _packed(seekers: Sequence[Seeker]) -> tuple[Records, Records]:
    """The seekers as records, and all their entries end to end."""
    stops = accumulate(len(seeker.entries) for seeker in seekers)
    records = [
        (s.user, s.moment, stop - len(s.entries), stop) for s, stop in zip(seekers, stops, strict=True)
    ]
    entries = bytearray().join(seeker.entries.tobytes() for seeker in seekers)
    return np.array(records, SEEKER), np.frombuffer(entries, ENTRY)


def _best(scores: Singles, n: int) -> Numbers:
    """The places of the n highest, in no order."""
    places = np.argpartition(scores, -n)[-n:] if n < len(scores) else np.arange(len(scores))
    return places.astype(np.int32)


def _trimmed(items: Numbers, scores: Singles) -> Ranked:
    length = len(items) if len(items) and items[-1] != NONE else np.count_nonzero(items != NONE)
    return Ranked(items[:length], scores[:length])
