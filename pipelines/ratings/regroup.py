"""Turns a recommender of some number of shards into one of another number."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ...models.ratings.arrays import NONE
from ...schemas.ratings import RatingsSettings
from ...schemas.shards import shards_of
from ..base import Pipeline
from .member import Member
from .pipeline import RatingsPipeline
from .router import Router


def regroup(
    front: Pipeline[Any], old_shards: Callable[[], Iterator[RatingsPipeline]], settings: RatingsSettings
) -> Iterator[tuple[int, Pipeline[Any]]]:
    """The new units by number, the front last. Only one old shard and one new one are held at a time.

    `front` is the old router, or else the only old shard. The old shards have learned all that was routed.
    """
    name, whole = front.name, settings.shards == 1
    events, rejected, ratings = 0, front.rejected if front.shards > 1 else 0, 0
    for number in range(1, settings.shards + 1):
        new = RatingsPipeline(name, settings) if whole else Member(name, settings, number)
        for index, old in enumerate(old_shards()):
            _adopt(new, old, number)
            if number == 1:  # it carries on the totals and the alarms
                events, rejected = events + old.events, rejected + old.rejected
                ratings += old.alarms.quality.count + old.alarms.quality.open_count
                if index:
                    new.alarms.quality.include(old.alarms.quality)
                else:
                    new.alarms = old.alarms
                new.events = events
        if isinstance(new, Member):
            new.ratings_so_far = ratings
            yield number, new
    new_front = new if whole else Router(name, settings)
    if isinstance(new_front, Router):
        new_front.ratings = new_front.round_began = ratings
    new_front.events, new_front.rejected, new_front.skipped = events, rejected, front.skipped
    new_front.frontier, new_front.event_ids = front.frontier, front.event_ids
    new_front.recent_rejections = front.recent_rejections
    yield 0, new_front


def _adopt(new: RatingsPipeline, old: RatingsPipeline, number: int) -> None:
    items, new_items = old.items.numbers(), np.full(old.items.size, NONE, np.int32)
    new_items[items] = new.number_items(old.items.names(items))
    users = np.array(old.users.numbers(), np.int32)
    users = users[shards_of(old.users.names(users.tolist()), new.shards) == number]
    new_users = new.users.number(old.users.names(users.tolist()))
    new.model.adopt(old.model, users, new_users, new_items)
    new.lists.adopt(old.lists, users, new_users, new_items)
    for item, (title, categories) in old.catalogue.descriptions().items():
        new.catalogue.describe(int(new_items[item]), title, categories)
