"""The recommender, on numbered users and items."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...schemas.ratings_scale import Scale
from ..arrays import Flags, Floats, Integers, Records
from ..stateful import Stateful
from .adoption import adopt
from .amounts import Amounts
from .arrays import NONE, Numbers, Singles
from .blend import new_blends
from .clock import MEMORY, fade, half_lives, new_clock
from .events import EVENT, OUTCOME, check_events
from .exchange import Exchange
from .features import describe
from .history import History
from .leads import gather
from .learner import GUESS, new_shared
from .levels import ODDS, new_levels
from .profiles import MAX_LEVELS, TOP_MARK, first_factors, item_table, user_table
from .reports import Report
from .space import ItemSpace, Trace
from .steps import HIGH_MARK, forget_pairs, learn_events, moment_of, predict_events
from .tables import TALLY, Tables

SMALL_BLOCK = 500  # events. Blocks double up to this, and then grow with the stream.
BLOCKS_BEHIND = 16  # the item space lacks at most one part in this many of all events
LARGE_BLOCK = 32_768


class Forecast(NamedTuple):
    predicted: Floats
    probabilities: Singles | None  # a row for each prediction, and a column for each level
    now: Floats  # the model's clock, once each event was learned


class RatingModel(Stateful):
    """Predicts each rating, and then learns it. `Ranker` makes lists from it.

    >>> model = RatingModel(Scale.parse("1:5:1"))
    >>> _ = model.learn(users=np.array([0, 1, 1]), items=np.array([0, 0, 1]), ratings=np.array([5, 5, 1]))
    >>> good, bad = model.predict(users=np.array([2, 2]), items=np.array([0, 1])).predicted
    >>> bool(good > bad)
    True

    The result depends on the order of events alone, however they are split into calls.
    """

    def __init__(
        self,
        scale: Scale,
        trending: float | None = None,
        memory: float | None = None,
        largest_block: int | None = None,
        shards: int = 1,
    ) -> None:
        """`trending` and `memory` are half-lives in seconds.

        As one of several `shards`, it needs `report` and `merge` after each round, which is its block.
        """
        self._shards = shards
        self._scale = scale
        self._size = scale.levels if scale.levels <= MAX_LEVELS else 0
        self._half_lives = half_lives(trending, memory, shards)
        self._largest_block = largest_block
        self._scratch = np.zeros(1, GUESS), np.zeros(1, ODDS)
        self._rows = np.zeros(0, np.int32)
        self._before_lull: Callable[[], None] = lambda: None
        self.users = user_table()
        self.items = item_table(shards)
        self.history = History()
        self.space = ItemSpace()
        self.blends = new_blends()
        self.amounts = Amounts()
        self.exchange = Exchange()
        self.shared = new_shared()
        self.levels = new_levels(self._size)
        self.clock = new_clock()
        self.tally = np.zeros(1, TALLY)
        self.block_size = 1
        self.revised_at = 0.0  # the age of the memory at the last revision

    def restored(self) -> None:
        self.reserve(len(self.users), len(self.items))

    @property
    def scale(self) -> Scale:
        return self._scale

    @property
    def events(self) -> int:
        return int(self.clock["events"][0])

    @property
    def items_seen(self) -> int:
        return int(self.tally["items_seen"][0])

    @property
    def usual_moment(self) -> int:
        """The moment of a session at which most liked events come."""
        return int(self.blends["likes"].argmax())

    @property
    def beta(self) -> Floats:
        """The learned value of each level, in the scale's units."""
        return self._ratings(self.levels["beta"][0, : self._size])

    def before_lulls(self, action: Callable[[], None]) -> None:
        """Call this just before each long run of the kernel, which leaves the GIL to other threads."""
        self._before_lull = action

    def reserve(self, users: int, items: int) -> None:
        """Have rows for this many users and items. An item's factors start from its number."""
        old = len(self.items)
        self.users.grow(users)
        self.items.grow(items)
        if items > old:
            self.seed(np.arange(old, items), np.arange(old, items))
        if items > len(self._rows):
            self._rows = np.zeros(2 * items, np.int32)
        self.history.reserve(users, items, 0)

    def seed(self, items: Integers, seeds: Integers) -> None:
        """Start the factors of items that have no ratings from these seeds instead."""
        self.items.data["factors"][items] = first_factors(seeds)
        self.items.touched[items] = True

    def learn(
        self,
        users: Integers,
        items: Integers,
        ratings: Floats,
        times: Floats | float = np.nan,
        excludes: Flags | bool = True,
    ) -> Forecast:
        """Ratings must be on the scale. On the implicit scale they are the events' weights.

        `excludes` says whether each event keeps its item out of its user's lists.
        """
        events, user_count, item_count = check_events(self.scale, users, items, ratings, times, excludes)
        outcomes, predicted = np.empty(len(events), OUTCOME), np.empty(len(events))
        self.reserve(user_count, item_count)
        self.history.reserve(0, 0, len(events))
        self._note(events["item"])
        start = 0
        while start < len(events):
            room = self.block_size - len(self.space.block) if self._shards == 1 else len(events)
            part = slice(start, start := start + room)
            if not self._size:
                events["mark"][part] = self.amounts.marks_of(ratings[part])
                self.amounts.observe(ratings[part])
            self._learn_within_block(events[part], outcomes[part])
            predicted[part] = self._predicted(outcomes[part])
            if self._shards == 1 and len(self.space.block) == self.block_size:
                self._close_block()
        self.history.settle()
        return self._forecast(predicted, outcomes)

    def predict(self, users: Integers, items: Integers, times: Floats | float = np.nan) -> Forecast:
        """A number that is NONE, or past its table, is a newcomer. With no time there is no session."""
        users = np.where((users >= 0) & (users < len(self.users)), users, NONE)
        items = np.where((items >= 0) & (items < len(self.items)), items, NONE)
        events, outcomes = np.zeros(len(users), EVENT), np.zeros(len(users), OUTCOME)
        events["user"], events["item"], events["time"] = users, items, times
        predict_events(self.tables(), self.history.index, events, outcomes)
        return self._forecast(self._predicted(outcomes), outcomes)

    def forget(self, user: int = NONE, item: int = NONE) -> None:
        """Erase a user, an item, or with both their one rating. An erased number may then be used again."""
        if not (NONE <= user < len(self.users) and NONE <= item < len(self.items)) or user == item == NONE:
            raise ValueError("name a user or an item that the model has a row for, or both")
        slots = self.history.slots_of(user, item)
        entries, fading = self.history.index.entries[:0], 0.0
        if user != NONE and len(slots):
            entries = self.history.of_user(user)
            fading = fade(self.clock[0], MEMORY, self.history.pairs.data["event"][slots[0]])
        self.space.forget(user, item, entries, fading)
        if user != NONE:
            self._note(self.history.pairs.data["item"][slots])
        forget_pairs(self.tables(), self.history.index, slots)
        if item == NONE:
            self.users.reset(user)
        elif user == NONE:
            self.tally["pairs_elsewhere"] -= self.items.data["count"][item]
            self.exchange.drop(item)
            self.items.reset(item)
            self.seed(np.array([item]), np.array([item]))

    def report(self) -> Report:
        """End a round, and say what this shard's own users taught it about items in it."""
        losses = self.space.losses(changed := self.exchange.items)
        trace = self._close_block()()
        self._note(np.append(trace.items, trace.anchors))  # adopted cells have not been noted
        report = self.exchange.report(self.items.data, self.clock, trace, self.blends)
        report.rows["loss"][np.searchsorted(report.items, changed)] = losses
        return report

    def merge(self, reports: Sequence[Report]) -> None:
        """Straight after `report`, take in the others' reports of the round before, renumbered for here."""
        if reports:
            self.tally["items_seen"] = max(self.items_seen, *(r.items.max(initial=NONE) + 1 for r in reports))
            self.tally["pairs_elsewhere"] += sum(report.rows["users"].sum() for report in reports)
            self.reserve(0, self.items_seen)
            self.exchange.merge(reports, self.items, self.clock, self.space, self.blends)

    def adopt(self, old: "RatingModel", users: Integers, new_users: Integers, new_items: Integers) -> None:
        """Take over some users of an old shard. Call it on a fresh model, once for every old shard.

        `new_users` are their numbers here, and `new_items` has the number here of each old item, or NONE.
        """
        adopt(self, old, users, new_users, new_items)

    def moment(self, user: int, time: float) -> int:
        """Whether an event at this time would open a session, or fall within one."""
        return moment_of(self.users.data[user], time)

    def knows(self, users: Integers, items: Integers) -> Flags:
        """Whether both the user and the item have ratings."""
        known: Flags = (users != NONE) & (items != NONE)
        for table, numbers in ((self.users, users), (self.items, items)):
            known[known] = table.data["count"][numbers[known]] > 0
        return known

    def likes(self, user: int, items: Numbers) -> Flags:
        """Whether the user thought well of each of these items of theirs."""
        pairs = self.history.index.pairs[self.history.slots_of_pairs(user, items)]
        bar = min(HIGH_MARK, self.shared["mean_mark"][0])
        liked: Flags = pairs["weight"] > 0 if self.scale.implicit else pairs["mark"] >= np.float32(bar)
        return liked

    def latest_ratings(self, user: int, n: int) -> tuple[Numbers, Floats]:
        """Newest first. An amount is read back from its mark, so it is only about what was given."""
        items = self.history.of_user(user)["item"][::-1][:n]
        pairs = self.history.index.pairs[self.history.slots_of_pairs(user, items)]
        if self.scale.implicit:
            return items, pairs["weight"].astype(float)
        if not self._size:
            return items, np.interp(pairs["mark"], self.amounts.marks, self.amounts.knots)
        return items, self.scale.low + self.scale.step * np.rint(pairs["mark"] * (self._size - 1) / TOP_MARK)

    def traits(self, items: Numbers) -> Singles:
        return describe(self.items.data, self.space.directions, self.clock[0], items)

    def candidates(self, user: int, entries: Records, others: Numbers) -> tuple[Numbers, Singles, Flags]:
        """See `leads.gather`."""
        pairs = int(self.history.slots["used"][0] + self.tally["pairs_elsewhere"][0])
        return gather(self.history.index, self.items.data, pairs, user, entries, others, 0, self._rows)

    def _note(self, items: Numbers) -> None:
        if self._shards > 1:
            self.exchange.note(self.items.data, items)

    def tables(self) -> Tables:
        return Tables(
            self.users.data,
            self.users.touched,
            self.items.data,
            self.items.touched,
            self.space.directions,
            self.shared,
            self.levels,
            self.clock,
            self._half_lives,
            self.blends,
            self.tally,
            self.scale.implicit,
            self._shards,
            self.users.blank,
            self.items.blank,
            *self._scratch,
            self._rows,
        )

    def _learn_within_block(self, events: Records, outcomes: Records) -> None:
        block, done = self.space.block, 0
        block.resize((start := len(block)) + len(events))
        if len(events) >= SMALL_BLOCK:
            self._before_lull()
        while True:
            rest = events[done:], outcomes[done:], block.data[start + done :]
            done += learn_events(self.tables(), self.history.index, *rest)
            if done == len(events):
                return
            self.history.repack()

    def _close_block(self) -> Callable[[], Trace]:
        age = float(self.clock["age"][0, MEMORY])
        trace = self.space.revise(self.history.index, self.items_seen, 2 ** max(self.revised_at - age, -20))
        self.revised_at = age
        if not self._size:
            self.amounts.refit()
        # A revision passes over every item, so a large catalogue takes larger blocks.
        largest = self._largest_block or max(LARGE_BLOCK, self.items_seen // 4)
        self.block_size = min(max(min(self.events, SMALL_BLOCK), self.events // BLOCKS_BEHIND), largest)
        return trace

    def _ratings(self, marks: Floats) -> Floats:
        return self.scale.low + marks * ((self.scale.high - self.scale.low) / TOP_MARK)

    def _predicted(self, outcomes: Records) -> Floats:
        if self._size:
            return self._ratings(outcomes["mark"])
        return self.amounts.expected(outcomes["mark"], outcomes["variance"])

    def _forecast(self, predicted: Floats, outcomes: Records) -> Forecast:
        probabilities = outcomes["probabilities"][:, : self._size] if self._size else None
        return Forecast(np.clip(predicted, self.scale.low, self.scale.high), probabilities, outcomes["now"])
