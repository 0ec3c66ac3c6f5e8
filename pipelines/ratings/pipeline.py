"""Ratings in; predictions, lists and change points out."""

import zlib
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Flags, Floats, Integers
from ...models.ratings.arrays import NONE, Numbers
from ...models.ratings.model import Forecast, RatingModel
from ...models.ratings.ranker import Ranker
from ...schemas.changes import CHANGE_POINTS, ChangePoint
from ...schemas.events import as_text
from ...schemas.ratings import (
    ITEMS,
    PREDICTIONS,
    RECOMMENDATIONS,
    REQUESTS,
    Item,
    Rating,
    RatingsSettings,
    Request,
)
from ...schemas.ratings_answers import RatingsOverview, RatingsStatus, Recommendations
from ...schemas.ratings_scale import Scale
from ...schemas.reading import Batch
from ...schemas.times import parse_duration
from ...state.ids import Ids
from ...state.lookup import spell
from ..base import Pipeline, encode
from ..intake import past_id_limit
from .catalogue import Catalogue
from .feedback import Feedback, read_feedback
from .lists import Lists
from .monitor import Monitor
from .predictions import encode_predictions
from .queries import Queries

# Lists in a step. A query over HTTP waits for one stage of it, so steps are small. They grow once lists fall
# behind, since each costs the same in Python and in waits for the GIL, however many it makes.
FEWEST_LISTS, MORE_LISTS, MOST_LISTS = 8, 2, 64
SHOWN = 10  # users, items and change points in an overview

Learner = Callable[[Numbers, Numbers, Floats, Floats, Flags], Forecast]


class RatingsPipeline(Pipeline[RatingsSettings], Queries):
    def __init__(self, name: str, settings: RatingsSettings, shards: int = 1) -> None:
        super().__init__(name, settings, shards)
        scale = Scale.parse(settings.scale)
        trending, memory = (
            parse_duration(text) if text else None for text in (settings.trending, settings.memory)
        )
        self.users = Ids()
        self.items = Ids()
        self.model = RatingModel(scale, trending, memory, settings.largest_block, shards)
        self.catalogue = Catalogue()
        self.lists = Lists(settings.list_size)
        self.alarms = Monitor(name, settings, scale)
        self._ranker = Ranker(self.model)
        self._learner: Learner = self.model.learn
        self._behind = 0  # steps in a row that left lists waiting

    def learn_through(self, learner: Learner) -> None:
        """Have ratings pass through something on their way to `model.learn`, such as an evaluation."""
        self._learner = learner

    def before_lulls(self, action: Callable[[], None]) -> None:
        self.model.before_lulls(action)

    def refresh(self, pause: Callable[[], None] = lambda: None) -> bool:
        taken = self.lists.take(min(max(MORE_LISTS * self._behind, FEWEST_LISTS), MOST_LISTS))
        users = [user for user in taken if self.users.holds(user)]
        if users:
            seekers = [self._ranker.user(user) for user in users]
            lists = self._ranker.top(seekers, self.settings.list_size, pause=pause)
            self.lists.note(users, [ranked.items for ranked in lists])
            names = self.users.names(users)
            sources = ["personal" if len(seeker.entries) else "trending" for seeker in seekers]
            messages = map(Recommendations, names, self._dress(users, lists), sources)  # type: ignore[arg-type]
            self._publish(RECOMMENDATIONS, names, map(encode, messages))
        self._behind = self._behind + 1 if self.lists.due.data.any() else 0
        return self._behind > 0

    def tick(self, idle: float) -> None:
        self._announce(self.alarms.volume.tick(idle))

    def status(self) -> RatingsStatus:
        rmse, mae = self.alarms.quality.errors()
        return RatingsStatus(
            **msgspec.structs.asdict(super().status()),
            scale=str(self.model.scale),
            users=len(self.users),
            items=len(self.items),
            rmse=rmse,
            mae=mae,
            lists_due=self.lists.waiting,
            change_points=self.alarms.raised,
        )

    def change_points(self, n: int = 100) -> list[ChangePoint]:
        """Newest first."""
        return self.alarms.recent(n)

    def overview(self) -> RatingsOverview:
        scale, beta = self.model.scale, self.model.beta
        latest = self.model.history.pairs.data["user"][-5000:][::-1]
        active = list(dict.fromkeys(latest[latest != NONE].tolist()))[:SHOWN]
        return RatingsOverview(
            scale=str(scale),
            levels=np.linspace(scale.low, scale.high, len(beta)).round(10).tolist(),
            beta=beta.tolist(),
            history=self.alarms.quality.history(),
            active_users=self.users.names(active),
            trending=self.trending(SHOWN).items,
            change_points=self.change_points(SHOWN),
        )

    def number_items(self, ids: Sequence[str | int]) -> Numbers:
        """A new item's first factors come from its id, so that they are the same wherever it is met."""
        items = self.items.number(ids)
        self.model.reserve(0, self.items.size)
        new = items[~self.model.items.data["known"][items]]
        if len(new):
            self.model.seed(
                new, np.array([zlib.crc32(name.encode()) for name in self.items.names(new.tolist())])
            )
        return items

    def _learn(self, role: str, batch: Batch[Any]) -> None:
        if role == ITEMS:
            self._describe(batch)
        elif role == REQUESTS:
            self._answer(batch)
        else:
            self._rate_and_delete(batch)

    def _rate_and_delete(self, batch: Batch[Rating]) -> None:
        """A deletion frees numbers, so the ratings after it are numbered only once it is done."""
        feedback, deletions = read_feedback(batch, self.settings, self.model.scale)
        refused: dict[int, str] = {}
        withdrawn: list[int] = []
        start = 0
        for stop in [*deletions, len(batch)]:
            over = past_id_limit(
                self.settings.max_ids, batch.events[start:stop], user=self.users, item=self.items
            )
            refused |= {start + at: reason for at, reason in over.items()}
            for end in [*(start + at for at in over), stop]:
                if end > start:
                    self._rate(feedback.part(start, end), self._stands_for(np.arange(start, end)))
                start = end + 1
            if stop < len(batch):
                self._delete(batch.events[stop], withdrawn)
        if withdrawn:
            self._withdraw(withdrawn)
        batch.reject(refused)

    def _stands_for(self, positions: Integers) -> Integers:
        """How many ratings of the whole stream each of these in the batch stands for, in its volume."""
        return np.ones(len(positions), int)

    def _rate(self, feedback: Feedback, stands_for: Integers) -> None:
        names = as_text(feedback.users)
        spelled = spell(names), spell(as_text(feedback.items))  # now, while the ids are in the cache
        users, items = self.users.number(names), self.number_items(feedback.items)
        forecast = self._learner(users, items, feedback.ratings, feedback.times, feedback.excludes)
        if self.settings.topics.get(PREDICTIONS) is not False:
            self._publish(
                PREDICTIONS, names, encode_predictions(*spelled, forecast, feedback.ratings, self.model.scale)
            )
        self._announce(self.alarms.observe(forecast.predicted, feedback.ratings, forecast.now, stands_for))
        self._mark_due(users)

    def _delete(self, event: Rating, withdrawn: list[int]) -> None:
        user = NONE if event.user is None else self.users.find(event.user)
        item = NONE if event.item is None else self.items.find(event.item)
        if (user == NONE) != (event.user is None) or (item == NONE) != (event.item is None):
            return  # it is gone already
        self.model.forget(user, item)
        if item == NONE:
            self._publish(RECOMMENDATIONS, self.users.names([user]), [None])
            self.lists.drop(user)
            self.users.release(user)
        elif user == NONE:
            withdrawn.append(item)
            self.catalogue.remove(item)
            self.items.release(item)
        else:
            self._mark_due(np.array([user], np.int32))

    def _describe(self, batch: Batch[Item]) -> None:
        batch.reject(past_id_limit(self.settings.max_ids, batch.events, item=self.items))
        items, table = self.number_items(batch.column("item")), self.model.items
        was_hidden = table.data["hidden"][items]
        table.data["known"][items] = table.touched[items] = True
        for item, event in zip(items.tolist(), batch.events, strict=True):
            self.catalogue.describe(item, event.title, event.categories)
            if event.hidden is not None:
                table.data["hidden"][item] = event.hidden
        hidden = table.data["hidden"][items]
        self._withdraw(items[hidden & ~was_hidden].tolist(), brought_back=(was_hidden & ~hidden).any())

    def _answer(self, batch: Batch[Request]) -> None:
        for request, time in zip(batch.events, batch.times.tolist(), strict=True):
            estimates = self.predict(request.user, request.items, time).items
            for estimate in estimates:
                estimate.id = request.id
            self._publish(PREDICTIONS, [str(request.user)] * len(estimates), map(encode, estimates))

    def _withdraw(self, items: list[int], brought_back: bool = False) -> None:
        """The catalogue has changed, and these items may no longer be shown."""
        self._ranker.notice(np.array(items, np.int32), brought_back)
        if items:
            self.lists.mark_holders(np.array(items))

    def _mark_due(self, users: Numbers) -> None:
        if self.settings.topics.get(RECOMMENDATIONS) is not False:
            self.lists.mark(users)

    def _announce(self, points: list[ChangePoint]) -> None:
        self._publish(CHANGE_POINTS, [point.id for point in points], map(encode, points))
