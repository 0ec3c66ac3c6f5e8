"""Scores the recommender on a user's own data, beside two simple rivals."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict
from scipy.special import softmax

from ...models.arrays import Flags, Floats
from ...models.ratings.arrays import NONE, Numbers, Singles
from ...models.ratings.baselines import HALF_LIVES, Biases, Popularity
from ...models.ratings.clock import OPENING
from ...models.ratings.model import Forecast
from ...models.ratings.ranker import Ranker
from ...schemas.errors import GinghamError
from ...schemas.ratings_answers import Baselines, Errors, Hits, Scores
from ...schemas.ratings_scale import Scale
from ...schemas.reading import Reader
from ..tables.frames import to_messages
from .feedback import read_feedback
from .pipeline import RatingsPipeline

LENGTH = 10
DISCOUNTS = 1 / np.log2(np.arange(LENGTH) + 2)
WARM_UP = 5  # the first one part in this many of the events is no test of lists
LEAST_STRIDE = 3
MOST_LISTS = 50_000
LIKED_FROM = 0.7  # of the scale
BIAS_RIVAL = "The bias baseline adds a damped mean offset of the user and of the item to the mean rating."


def list_tests(ratings: Floats, scale: Scale, start: int, events: int) -> Flags:
    """Which of these test a list, if the first is number `start` of so many events."""
    numbers = start + np.arange(len(ratings))
    tests: Flags = (numbers >= events // WARM_UP) & (numbers % _stride(events) == 0) & _liked(ratings, scale)
    return tests


def _stride(events: int) -> int:
    return max(LEAST_STRIDE, events // MOST_LISTS)


def _liked(ratings: Floats, scale: Scale) -> Flags:
    if scale.step:
        return ratings >= scale.low + (LIKED_FROM - 1e-9) * (scale.high - scale.low)
    return (ratings > 0) | (not scale.implicit)


class ErrorTally:
    def __init__(self, scale: Scale) -> None:
        self._scale = scale
        self.count = 0
        self._squares = self._errors = 0.0
        self._surprise: float | None = None

    def add(self, ratings: Floats, predicted: Floats, probabilities: Floats | Singles | None) -> None:
        self.count += len(ratings)
        self._squares += float(np.square(predicted - ratings).sum())
        self._errors += float(np.abs(predicted - ratings).sum())
        if probabilities is not None:
            levels = np.rint((ratings - self._scale.low) / self._scale.step).astype(int)
            chances = probabilities[np.arange(len(levels)), levels].astype(float)
            self._surprise = (self._surprise or 0.0) - float(np.log(chances + 1e-12).sum())

    def result(self) -> Errors:
        if not self.count:
            return Errors(rmse=None, mae=None, log_loss=None)
        log_loss = self._surprise and self._surprise / self.count
        return Errors(
            rmse=math.sqrt(self._squares / self.count), mae=self._errors / self.count, log_loss=log_loss
        )


class HitTally:
    def __init__(self) -> None:
        self.count = self._openings = 0
        self._recall = self.ndcg = self._opening_recall = 0.0
        self._listed: set[int] = set()

    def add(self, listed: Sequence[int], liked: Sequence[int], opening: bool = False) -> None:
        """A liked item that is NONE was unknown, and counts as missed."""
        self.count += 1
        self._openings += opening
        self._listed.update(listed)
        if places := [place for place, item in enumerate(listed) if item != NONE and item in liked]:
            self._recall += len(places) / len(liked)
            self._opening_recall += opening * len(places) / len(liked)
            self.ndcg += float(DISCOUNTS[places].sum() / DISCOUNTS[: len(liked)].sum())

    def result(self, items: int) -> Hits:
        if not self.count:
            return Hits(recall_at_10=None, ndcg_at_10=None, coverage=None)
        return Hits(
            recall_at_10=self._recall / self.count,
            ndcg_at_10=self.ndcg / self.count,
            coverage=len(self._listed - {NONE}) / max(items, 1),
            session_start_recall_at_10=self._opening_recall / self._openings if self._openings else None,
        )


class Tallies:
    """The model's scores and its rivals', under one protocol."""

    def __init__(self, scale: Scale) -> None:
        self.errors, self.bias_errors = ErrorTally(scale), ErrorTally(scale)
        self.hits, self.popular_hits = HitTally(), [HitTally() for _ in HALF_LIVES]

    def result(self, protocol: str, items: int) -> Scores:
        life, best = max(zip(HALF_LIVES, self.popular_hits, strict=True), key=lambda pair: pair[1].ndcg)
        fading = "no fading" if math.isinf(life) else f"a half-life of {life:,} events"
        rival = f" The popularity baseline has {fading}, the best of {len(HALF_LIVES)} in hindsight."
        return Scores(
            protocol=f"{protocol} {BIAS_RIVAL}{rival if best.count else ''}",
            ratings_scored=self.errors.count,
            lists_scored=self.hits.count,
            **asdict(self.errors.result()),
            **asdict(self.hits.result(items)),
            baselines=Baselines(self.bias_errors.result(), best.result(items)),
        )


class Evaluation:
    """Follows a pipeline as it learns, and changes nothing in it. Make one before the first event."""

    def __init__(self, pipeline: RatingsPipeline, events: int, lists: bool = True) -> None:
        """`events` is how many are to come. With `lists` off, `prequential` scores predictions alone."""
        self._pipeline, self._model, self._scale = pipeline, pipeline.model, pipeline.model.scale
        self._ranker = Ranker(self._model)
        self._events, self._lists = events, lists
        self._biases, self._popularity = Biases(), Popularity()
        self._tallies = Tallies(self._scale)
        pipeline.learn_through(self._learn)

    def prequential(self) -> Scores:
        """The scores of the events learned so far, each taken before it was learned."""
        protocol = "Events are taken in time order, and each rating is predicted before it is learned."
        if self._tallies.hits.count:
            protocol += (
                f" After the first fifth, one event in {_stride(self._events)} is a test of lists if "
                f"{self._liking()} and its item is not kept out of its user's lists. Before it is learned, "
                "the user gets a list of ten from all the items seen so far. An unseen item is a miss, and "
                "new users count."
            )
        return self._tallies.result(protocol, len(self._pipeline.items))

    def held_out(self, events: Any) -> Scores:
        """The scores of the model as it stands on an event table, none of which it learns."""
        pipeline, tallies = self._pipeline, Tallies(self._scale)
        batch = Reader(pipeline.settings).read(list(to_messages(events)))
        feedback, deletions = read_feedback(batch, pipeline.settings, self._scale)
        if letters := batch.dead_letters():
            raise GinghamError(f"the held-out ratings, line {letters[0].offset}: {letters[0].reason}")
        if deletions:
            raise GinghamError("the held-out ratings hold a deletion, which cannot be scored. Take it out.")
        users, items = pipeline.users.find_all(feedback.users), pipeline.items.find_all(feedback.items)
        self._score_ratings(
            tallies, users, items, feedback.ratings, self._model.predict(users, items), learn=False
        )
        liked: dict[str, dict[str, int]] = {}
        for at in np.flatnonzero(_liked(feedback.ratings, self._scale)).tolist():
            liked.setdefault(str(feedback.users[at]), {})[str(feedback.items[at])] = int(items[at])
        for name in list(liked)[:: 1 + len(liked) // MOST_LISTS]:
            self._score_list(tallies, pipeline.users.find(name), list(liked[name].values()), None)
        protocol = (
            "The model is frozen, and predicts each held-out rating with no session. Each user gets one list "
            f"of ten, which is scored against their held-out items. An item counts if {self._liking()}."
        )
        return tallies.result(protocol, len(pipeline.items))

    def _learn(
        self, users: Numbers, items: Numbers, ratings: Floats, times: Floats, excludes: Flags
    ) -> Forecast:
        tests = list_tests(ratings, self._scale, self._tallies.errors.count, self._events) & self._lists
        parts, start = [], 0
        for stop in [*np.flatnonzero(tests).tolist(), len(users)]:
            part = slice(start, stop)
            parts.append(
                self._model.learn(users[part], items[part], ratings[part], times[part], excludes[part])
            )
            self._popularity.learn(items[part][(ratings[part] > 0) | (not self._scale.implicit)])
            if (start := stop) < len(users):
                user = int(users[stop]) if users[stop] < len(self._model.users) else NONE
                self._score_list(self._tallies, user, [int(items[stop])], float(times[stop]))
        forecast = Forecast(*(None if c[0] is None else np.concatenate(c) for c in zip(*parts, strict=True)))  # type: ignore[arg-type]
        self._score_ratings(self._tallies, users, items, ratings, forecast, learn=True)
        return forecast

    def _score_ratings(
        self,
        tallies: Tallies,
        users: Numbers,
        items: Numbers,
        ratings: Floats,
        forecast: Forecast,
        learn: bool,
    ) -> None:
        scale, probabilities = self._scale, None
        predicted = np.clip(self._biases.predict(users, items, ratings, learn), scale.low, scale.high)
        if forecast.probabilities is not None:
            # The rival's probabilities are a bell curve around its prediction, as wide as its errors so far.
            earlier = self._tallies.bias_errors
            squares, count = (
                earlier.count * (earlier.result().rmse or 0) ** 2 + scale.step**2,
                earlier.count + 1,
            )
            errors = np.square(predicted - ratings) * learn
            variances = (squares + errors.cumsum() - errors) / (count + np.arange(len(errors)) * learn)
            distances = np.linspace(scale.low, scale.high, scale.levels) - predicted[:, None]
            probabilities = softmax(-(distances**2) / (2 * variances[:, None]), axis=1)
        tallies.errors.add(ratings, forecast.predicted, forecast.probabilities)
        tallies.bias_errors.add(ratings, predicted, probabilities)

    def _score_list(self, tallies: Tallies, user: int, liked: list[int], time: float | None) -> None:
        seeker = self._ranker.user(user, time)
        own = seeker.entries["item"][seeker.entries["excluded"]]
        if not (liked := [item for item in liked if item not in own]):
            return
        ranked = self._ranker.top([seeker], LENGTH)[0]
        opening = time is not None and not math.isnan(time) and seeker.moment == OPENING
        tallies.hits.add(ranked.items.tolist(), liked, opening)
        for tally, listed in zip(
            tallies.popular_hits, self._popularity.top(LENGTH, own).tolist(), strict=True
        ):
            tally.add(listed, liked, opening)

    def _liking(self) -> str:
        if self._scale.step:
            return "its rating is in the top 30% of the scale"
        return "its weight is above zero" if self._scale.implicit else "it has any amount"
