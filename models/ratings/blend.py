"""How much each feature counts in a ranking.

The chance that an item is the next one liked is taken to be a softmax of a linear score. Each lesson is one
liked event, and one online Newton step on its log loss. There is a set of weights for the opening of a
session, when fashion counts most, and one for within it, when the last few items do.
"""

import numpy as np

from ..arrays import Floats, Integers
from ..stateful import Stateful
from .arrays import Singles
from .features import ALWAYS, APPEAL, APPROVED, DENSE, FIRST_POPULARITY, LATELY, USERS
from .leads import COMPANY, SPARSE
from .steps import MOMENTS, SCHEDULE

FEATURES = DENSE + SPARSE
FIRST_WEIGHTS = {LATELY: 2.0, ALWAYS: 1.0, APPROVED: 0.4, APPEAL: 1.0, USERS: -0.2, DENSE + COMPANY: 1.2}
FIRST_POPULARITY_WEIGHT = 0.25
FIRST_CURVATURE = 2.0
CURVATURE_MEMORY = 0.998
HEAD = 200  # items. Only the order among the best matters, so a lesson is about those alone.
LONGEST_STEP = 0.5
# A few weights need few examples, so after n lessons the next comes (n/50)² likes later.
LESSON_PACE = 50
LONGEST_SPACING = 2000
SOONER = 30  # times, after a like that was too far down the ranking to be a lesson
MISS_PACE = 800  # but those too thin out, or a stream with no pattern would be nothing but attempts


class Blend(Stateful):
    def __init__(self) -> None:
        self.weights = np.zeros((MOMENTS, FEATURES))
        self.weights[:, list(FIRST_WEIGHTS)] = list(FIRST_WEIGHTS.values())
        self.weights[:, FIRST_POPULARITY:DENSE] = FIRST_POPULARITY_WEIGHT
        self.curvatures = np.stack([FIRST_CURVATURE * np.eye(FEATURES)] * MOMENTS)
        self.schedule = np.zeros(1, SCHEDULE)
        self.lessons = np.zeros(MOMENTS, np.int64)
        self.misses = np.zeros(MOMENTS, np.int64)

    @property
    def usual_moment(self) -> int:
        return int(self.schedule["likes"][0].argmax())

    def learn(self, moment: int, features: Singles, stands_for: Floats, chosen: int, shards: int) -> None:
        """One of these items was chosen. Each stands for some number of the catalogue's.

        A lesson counts once for each shard, so that together they take as many as one model would.
        """
        scores = features @ self.weights[moment]
        order = np.argsort(-scores)
        head = order[: 1 + np.searchsorted(stands_for[order].cumsum(), HEAD)]
        if scores[chosen] >= scores[head[-1]]:
            odds = stands_for[head] * np.exp(scores[head] - scores[head[0]])
            self._step(moment, features[head], odds, features[chosen])
            self.lessons[moment] += shards
            spacing = (self.lessons[moment] // LESSON_PACE) ** 2
        else:
            self.misses[moment] += shards
            spacing = max(
                (self.lessons[moment] // LESSON_PACE) ** 2 // SOONER, (self.misses[moment] // MISS_PACE) ** 2
            )
        schedule = self.schedule[0]
        schedule["next_lesson"][moment] = schedule["likes"][moment] + 1 + min(spacing, LONGEST_SPACING)

    def average(self, weights: Floats, lessons: Integers) -> None:
        """Move to the mean of these weights and other shards', each counted by its lessons."""
        shares = lessons / np.maximum(lessons.sum(0) + self.lessons, 1)
        self.weights += (shares[..., None] * (weights - self.weights)).sum(0)

    def _step(self, moment: int, features: Singles, odds: Floats, chosen: Singles) -> None:
        chances = odds / odds.sum()
        expected = chances @ features
        spread = features - expected
        curvature = self.curvatures[moment]
        curvature *= CURVATURE_MEMORY
        curvature += (spread.T * chances) @ spread
        curvature.flat[:: FEATURES + 1] += FIRST_CURVATURE * (1 - CURVATURE_MEMORY)
        step = np.linalg.solve(curvature, chosen - expected)
        self.weights[moment] += step / max(1, np.abs(step).max() / LONGEST_STEP)
