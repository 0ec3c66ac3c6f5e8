"""How much each feature counts in a ranking.

The chance that an item is the next one liked is taken to be a softmax of a linear score. Each lesson is one
liked event, and one online Newton step on its log loss. There is a set of weights for the opening of a
session, when fashion counts most, and one for within it, when the last few items do.
"""

import numpy as np

from ..arrays import Floats
from ..stateful import Stateful
from .arrays import Singles
from .features import ALWAYS, APPEAL, DENSE, FIRST_POPULARITY, LATELY
from .leads import COMPANY, SPARSE
from .steps import MOMENTS, SCHEDULE

FEATURES = DENSE + SPARSE
FIRST_WEIGHTS = {LATELY: 2.0, ALWAYS: 1.0, APPEAL: 1.0, DENSE + COMPANY: 0.5}
FIRST_POPULARITY_WEIGHT = 0.25
FIRST_CURVATURE = 10.0
CURVATURE_MEMORY = 0.999
LESSON_SPACING = 300  # of n likes so far, one in n/300 is a lesson: a few weights need few examples
LONGEST_SPACING = 2000
LONGEST_STEP = 0.5


class Blend(Stateful):
    def __init__(self) -> None:
        self.weights = np.zeros((MOMENTS, FEATURES))
        self.weights[:, list(FIRST_WEIGHTS)] = list(FIRST_WEIGHTS.values())
        self.weights[:, FIRST_POPULARITY:DENSE] = FIRST_POPULARITY_WEIGHT
        self.curvatures = np.stack([FIRST_CURVATURE * np.eye(FEATURES)] * MOMENTS)
        self.schedule = np.zeros(1, SCHEDULE)

    @property
    def usual_moment(self) -> int:
        return int(self.schedule["likes"][0].argmax())

    def learn(self, moment: int, features: Singles, stands_for: Floats, chosen: int) -> None:
        """One of these items was chosen. Each stands for some number of the catalogue's."""
        scores = features @ self.weights[moment]
        chances = stands_for * np.exp(scores - scores.max())
        chances /= chances.sum()
        spread = features - chances @ features
        curvature = self.curvatures[moment]
        curvature *= CURVATURE_MEMORY
        curvature += (spread.T * chances) @ spread
        curvature.flat[:: FEATURES + 1] += FIRST_CURVATURE * (1 - CURVATURE_MEMORY)
        step = np.linalg.solve(curvature, spread[chosen])
        self.weights[moment] += step / max(1, np.abs(step).max() / LONGEST_STEP)
        likes = int(self.schedule["likes"][0, moment])
        self.schedule["next_lesson"][0, moment] = likes + min(1 + likes // LESSON_SPACING, LONGEST_SPACING)
