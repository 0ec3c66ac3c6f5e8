"""The two simple rivals that any recommender should beat."""

import numpy as np

from ..arrays import Floats, Records
from ..compiled import kernel
from .arrays import NONE, Numbers

DAMPING = 5.0  # ratings' worth of belief that a bias is zero
HALF_LIVES = (100, 300, 1000, 3000, 10_000, 100_000, np.inf)  # events
LARGEST_EXPONENT = 500.0
MEAN = np.dtype([("total", "f8"), ("count", "f8")])


class Biases:
    """The mean rating, plus the item's damped mean offset from that, plus the user's from both."""

    def __init__(self) -> None:
        self._overall = np.zeros(1, MEAN)
        self._users = self._items = np.zeros(0, MEAN)

    def predict(self, users: Numbers, items: Numbers, ratings: Floats, learn: bool) -> Floats:
        """Predict each rating and then, if asked, learn it."""
        self._users, self._items = _covering(self._users, users), _covering(self._items, items)
        return _predict(self._overall, self._users, self._items, users, items, np.array(ratings), learn)


class Popularity:
    """Each item's events, faded at each of several half-lives."""

    def __init__(self) -> None:
        self._counts = np.zeros((0, len(HALF_LIVES)))
        self._rates = 1 / np.array(HALF_LIVES)
        self._exponents = np.zeros(len(HALF_LIVES))  # the next event adds 2 to this power

    def learn(self, items: Numbers) -> None:
        self._counts = _covering(self._counts, items)
        _count(self._counts, self._rates, self._exponents, items)

    def top(self, n: int, without: Numbers) -> Numbers:
        """A row of the n most popular items for each half-life, padded with NONE. Ties go to the earlier."""
        barred = np.zeros(len(self._counts), bool)
        barred[without[without < len(barred)]] = True
        return _top(self._counts, barred, n)


def _covering(table: Records, numbers: Numbers) -> Records:
    """The table, with a row for each number and a blank last one, which NONE then reads."""
    size = int(numbers.max(initial=0)) + 2
    if size <= len(table):
        return table
    return np.concatenate([table, np.zeros((size, *table.shape[1:]), table.dtype)])


@kernel
def _predict(
    overall: Records,
    by_user: Records,
    by_item: Records,
    users: Numbers,
    items: Numbers,
    ratings: Floats,
    learn: bool,
) -> Floats:
    predicted = np.empty(len(ratings))
    for n, rating in enumerate(ratings):
        everyone, user, item = overall[0], by_user[users[n]], by_item[items[n]]
        mean = everyone.total / max(everyone.count, 1.0)
        user_bias, item_bias = user.total / (user.count + DAMPING), item.total / (item.count + DAMPING)
        predicted[n] = mean + user_bias + item_bias
        if learn:
            everyone.total += rating
            everyone.count += 1
            mean = everyone.total / everyone.count
            user.total += rating - mean - item_bias
            user.count += 1
            item.total += rating - mean - user_bias
            item.count += 1
    return predicted


@kernel
def _count(counts: Floats, rates: Floats, exponents: Floats, items: Numbers) -> None:
    for item in items:
        for life in range(len(rates)):
            exponents[life] += rates[life]
            counts[item, life] += 2 ** exponents[life]
            if exponents[life] > LARGEST_EXPONENT:
                for other in range(len(counts)):
                    counts[other, life] *= 2 ** -exponents[life]
                exponents[life] = 0


@kernel
def _top(counts: Floats, barred: Records, n: int) -> Numbers:
    best, scores = np.full((counts.shape[1], n), NONE, np.int32), np.zeros((counts.shape[1], n))
    for item in range(len(counts)):
        for life in range(counts.shape[1]):
            if counts[item, life] > scores[life, n - 1] and not barred[item]:
                place = n - 1
                while place and counts[item, life] > scores[life, place - 1]:
                    best[life, place], scores[life, place] = best[life, place - 1], scores[life, place - 1]
                    place -= 1
                best[life, place], scores[life, place] = item, counts[item, life]
    return best
