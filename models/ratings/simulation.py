"""A stream of ratings with a known cause."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .arrays import Numbers

GENRES = 24
TASTES = 6  # dimensions
LOYALTY = 0.75  # the share of picks that come from a user's own two genres
START = 1_700_000_000.0


class Ratings(NamedTuple):
    users: Numbers
    items: Numbers
    ratings: Floats  # from 1 to 5
    times: Floats  # epoch seconds


def simulate_ratings(
    events: int, users: int = 1000, items: int = 500, seed: int = 0, per_second: float = 10.0
) -> Ratings:
    """Users come interleaved, some far more often than others, and popularity follows Zipf's law.

    Each item has a genre and each user two. Users mostly pick from their own genres, and rate an item by
    its quality, their own generosity, and how near it lies to their taste. A pair may come again.
    """
    random = np.random.default_rng(seed)
    genres = min(GENRES, max(1, items // 20))
    centres = random.normal(0, TASTES**-0.5, (genres, TASTES))
    favourites = random.integers(genres, size=(users, 2))
    tastes = centres[favourites].sum(1) + random.normal(0, 0.1, (users, TASTES))
    styles = centres[np.arange(items) % genres] + random.normal(0, 0.15, (items, TASTES))

    user = (users * random.random(events) ** 2).astype(np.int32)
    own = favourites[user, random.integers(2, size=events)]
    genre = np.where(random.random(events) < LOYALTY, own, random.integers(genres, size=events))
    in_genre = (items - genre + genres - 1) // genres
    rank = (3 * (1 + in_genre / 3) ** random.random(events) - 3).astype(int)
    item = (np.minimum(rank, in_genre - 1) * genres + genre).astype(np.int32)

    score = 3.1 + random.normal(0, 0.4, users)[user] + random.normal(0, 0.45, items)[item]
    for taste, style in zip(tastes.T, styles.T, strict=True):
        score += 0.6 * taste[user] * style[item]
    ratings = np.clip(np.rint(score + random.normal(0, 0.6, events)), 1, 5)
    times = np.round(START + np.cumsum(random.exponential(1 / per_second, events)), 3)
    return Ratings(user, item, ratings, times)
