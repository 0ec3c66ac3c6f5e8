"""What a product may ask of the recommender. No question changes it."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

import numpy as np

from ...models.arrays import Floats, Integers
from ...models.ratings.arrays import NONE, Numbers
from ...models.ratings.model import RatingModel
from ...models.ratings.ranker import ANY, Filter, Ranked, Ranker, Seeker
from ...schemas.errors import GinghamError
from ...schemas.ratings import MAX_ITEMS_ASKED
from ...schemas.ratings_answers import (
    Estimate,
    Estimates,
    LatestRatings,
    Rated,
    Recommendations,
    Recommended,
    Similar,
)
from ...state.ids import Ids
from .catalogue import Catalogue
from .monitor import Monitor
from .predictions import rounded, rounded_probabilities

Id = str | int


class Queries:
    """The reading half of `RatingsPipeline`.

    Every list takes `n` and `offset` for paging, `categories` of which an item must have one, and items to
    `exclude`. No list holds a hidden or a deleted item.
    """

    model: RatingModel
    users: Ids
    items: Ids
    catalogue: Catalogue
    alarms: Monitor
    _ranker: Ranker

    def recommend(
        self,
        user: Id,
        n: int = 10,
        offset: int = 0,
        categories: Sequence[str] = (),
        exclude: Sequence[Id] = (),
        explain: bool = False,
    ) -> Recommendations:
        """A user's best items now. With `explain`, each names the liked item that leads most to it."""
        only, number = self._filter(n, offset, categories, exclude), self.users.find(user)
        if number == NONE or not len(self.model.history.of_user(number)):
            return Recommendations(str(user), self.trending(n, offset, categories, exclude).items, "trending")
        # The clock waits for a second user to confirm a time, so it may be behind this one's.
        seeker = self._ranker.user(number, max(self.alarms.volume.now, self.model.users.data["time"][number]))
        return Recommendations(str(user), self._personal(seeker, n, offset, only, explain), "personal")

    def for_session(
        self,
        items: Sequence[Id],
        n: int = 10,
        offset: int = 0,
        categories: Sequence[str] = (),
        exclude: Sequence[Id] = (),
        explain: bool = False,
    ) -> Recommendations:
        """The best items for an unknown visitor who has just seen these, oldest first."""
        only, seen = self._filter(n, offset, categories, exclude), self._find(items, "items")
        seen = seen[seen != NONE]
        if not self.model.items.data["count"][seen].any():
            return self._trending(n, offset, Filter(only.within, np.concatenate([only.without, seen])))
        seeker = self._ranker.visitor(seen)
        return Recommendations(None, self._personal(seeker, n, offset, only, explain), "personal")

    def trending(
        self, n: int = 10, offset: int = 0, categories: Sequence[str] = (), exclude: Sequence[Id] = ()
    ) -> Recommendations:
        """The items with the most users lately."""
        return self._trending(n, offset, self._filter(n, offset, categories, exclude))

    def similar(
        self,
        item: Id,
        n: int = 10,
        offset: int = 0,
        categories: Sequence[str] = (),
        exclude: Sequence[Id] = (),
    ) -> Similar:
        """The items that the same people take."""
        only, number = self._filter(n, offset, categories, exclude), self.items.find(item)
        if number != NONE and (ranked := self._ranker.similar(number, offset + n, only)):
            return Similar(str(item), self._dress([NONE], [_page(ranked, offset)])[0], "similar")
        others = Filter(only.within, np.append(only.without, np.int32(number)))
        return Similar(str(item), self._trending(n, offset, others).items, "trending")

    def predict(self, user: Id, items: Sequence[Id], time: float = np.nan) -> Estimates:
        """What a user would make of each item: in general or, given a time, in their mood at that time."""
        numbers = self._find(items, "items")
        users = np.full(len(numbers), self.users.find(user))
        predicted, probabilities, _ = self.model.predict(users, numbers, time)
        columns = zip(
            items,
            rounded(predicted, self.model.scale).tolist(),
            rounded_probabilities(probabilities, len(numbers)),
            self.model.knows(users, numbers).tolist(),
            strict=True,
        )
        estimates = [
            Estimate(str(user), str(item), value, odds, "personal" if known else "average")
            for item, value, odds, known in columns
        ]
        return Estimates(str(user), estimates)

    def latest_ratings(self, user: Id, n: int = 10) -> LatestRatings:
        _check_page(n, 0)
        if (number := self.users.find(user)) == NONE:
            return LatestRatings(str(user), [])
        items, ratings = self.model.latest_ratings(number, n)
        columns = (
            self.items.names(items),
            rounded(ratings, self.model.scale).tolist(),
            self.catalogue.titles(items),
        )
        return LatestRatings(str(user), list(map(Rated, *columns)))

    def factors(self) -> dict[str, dict[str, Any]]:
        """A table of `users` and one of `items`, as columns. A two-dimensional one has a vector to a row."""
        model = self.model
        users, items = self.users.numbers(), self.items.numbers()
        directions = np.zeros((self.items.size, model.space.directions.shape[1]), np.float32)
        directions[: len(model.space.directions)] = model.space.directions
        learned = [
            {"ratings": table["count"][rows], "bias": table["bias"][rows], "factors": table["factors"][rows]}
            for table, rows in ((model.users.data, users), (model.items.data, items))
        ]
        return {
            "users": {"user": self.users.names(users), **learned[0]},
            "items": {
                "item": self.items.names(items),
                "title": self.catalogue.titles(items),
                **learned[1],
                "embedding": directions[items],
            },
        }

    def _personal(
        self, seeker: Seeker, n: int, offset: int, only: Filter, explain: bool
    ) -> list[Recommended]:
        ranked = _page(self._ranker.top([seeker], offset + n, only)[0], offset)
        listed = self._dress([seeker.user], [ranked])[0]
        if explain:
            reasons = self._ranker.reasons(seeker, ranked.items).tolist()
            for entry, reason in zip(listed, reasons, strict=True):
                if reason != NONE:
                    (entry.because,) = self.items.names([reason])
                    (entry.because_title,) = self.catalogue.titles([reason])
        return listed

    def _trending(self, n: int, offset: int, only: Filter) -> Recommendations:
        ranked = _page(self._ranker.trending(offset + n, only), offset)
        return Recommendations(None, self._dress([NONE], [ranked])[0], "trending")

    def _dress(self, users: Sequence[int], lists: Sequence[Ranked]) -> list[list[Recommended]]:
        """Give each user's list its ids, titles and predicted ratings."""
        lengths = [len(ranked.items) for ranked in lists]
        items: Integers = np.concatenate([ranked.items for ranked in lists])
        scores: Floats = np.concatenate([ranked.scores for ranked in lists], dtype=float).round(4)
        predicted = rounded(self.model.predict(np.repeat(users, lengths), items).predicted, self.model.scale)
        numbers = items.tolist()
        columns = (
            self.items.names(numbers),
            scores.tolist(),
            predicted.tolist(),
            self.catalogue.titles(numbers),
        )
        entries = map(Recommended, *columns)
        return [list(islice(entries, length)) for length in lengths]

    def _filter(self, n: int, offset: int, categories: Sequence[str], exclude: Sequence[Id]) -> Filter:
        _check_page(n, offset)
        _check_list(categories, "categories")
        without = self._find(exclude, "exclude")
        if not len(categories) and not len(without):
            return ANY
        within = self.catalogue.within(categories, len(self.model.items)) if len(categories) else None
        return Filter(within, without)

    def _find(self, items: Sequence[Id], name: str) -> Numbers:
        _check_list(items, name)
        return self.items.find_all(items)


def _check_list(values: Sequence[Any], name: str) -> None:
    if isinstance(values, str | int):
        raise GinghamError(f"{name} must be a list, such as [{values!r:.60}].")
    if len(values) > MAX_ITEMS_ASKED:
        raise GinghamError(
            f"{name} has {len(values):,} entries, and the most is {MAX_ITEMS_ASKED:,}. Send fewer."
        )


def _check_page(n: int, offset: int) -> None:
    if n < 1 or offset < 0 or n + offset > MAX_ITEMS_ASKED:
        raise GinghamError(
            f"cannot list {n} items from offset {offset}. Ask for at least 1, from an offset of 0 or more, "
            f"within the first {MAX_ITEMS_ASKED:,}."
        )


def _page(ranked: Ranked, offset: int) -> Ranked:
    return Ranked(ranked.items[offset:], ranked.scores[offset:])
