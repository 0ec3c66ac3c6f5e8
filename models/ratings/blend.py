"""How much each feature counts in a ranking.

The chance that an item is the next one liked is taken to be a softmax of a linear score. Each lesson is one
liked event, and one online Newton step on its log loss. There is a set of weights for the opening of a
session, when fashion counts most, and one for within it, when the last few items do.
"""

import numpy as np

from ..arrays import Floats, Integers, Records
from ..compiled import kernel
from ..vectors import RANK, add_to
from .arrays import Record, Singles
from .clock import MOMENTS
from .features import ALWAYS, APPEAL, APPROVED, DENSE, FIRST_POPULARITY, LATELY, USERS
from .leads import COMPANY, SPARSE

FEATURES = DENSE + SPARSE
FIRST_WEIGHTS = {LATELY: 2.0, ALWAYS: 1.0, APPROVED: 0.4, APPEAL: 1.0, USERS: -0.2, DENSE + COMPANY: 1.2}
FIRST_POPULARITY_WEIGHT = 0.25
FIRST_CURVATURE = 2.0
CURVATURE_MEMORY = 0.998
LONGEST_STEP = 0.5
# A few weights need few examples, so after n lessons the next comes (n/50)² likes later.
LESSON_PACE = 50
LONGEST_SPACING = 2000
SOONER = 30  # times, after a like that was too far down the ranking to be a lesson
MISS_PACE = 800  # but those too thin out, or a stream with no pattern would be nothing but attempts

BLEND = np.dtype(
    [
        ("weights", "f8", FEATURES),
        ("curvature", "f8", (FEATURES, FEATURES)),
        ("likes", "i8"),
        ("next_lesson", "i8"),  # in likes
        ("lessons", "i8"),
        ("misses", "i8"),
    ]
)


def new_blends() -> Records:
    """One for each moment of a session."""
    blends = np.zeros(MOMENTS, BLEND)
    blends["weights"][:, list(FIRST_WEIGHTS)] = list(FIRST_WEIGHTS.values())
    blends["weights"][:, FIRST_POPULARITY:DENSE] = FIRST_POPULARITY_WEIGHT
    blends["curvature"] = FIRST_CURVATURE * np.eye(FEATURES)
    return blends


def average(blends: Records, weights: Floats, lessons: Integers) -> None:
    """Move to the mean of these blends' weights and other shards', each counted by its lessons."""
    shares = lessons / np.maximum(lessons.sum(0) + blends["lessons"], 1)
    blends["weights"] += (shares[..., None] * (weights - blends["weights"])).sum(0)


@kernel
def schedule(blend: Record, taught: bool, shards: int) -> None:
    """An attempt counts once for each shard, so that together they make as many as one model would."""
    blend.lessons += shards * taught
    blend.misses += shards * (not taught)
    spacing = (blend.lessons // LESSON_PACE) ** 2
    if not taught:
        spacing = max(spacing // SOONER, (blend.misses // MISS_PACE) ** 2)
    blend.next_lesson = blend.likes + 1 + min(spacing, LONGEST_SPACING)


@kernel
def teach(blend: Record, features: Singles, chances: Floats, chosen: int) -> None:
    """Of items with these features, and these chances under the blend, this one was chosen."""
    expected, slope, curvature = np.zeros(FEATURES), np.empty(FEATURES), np.empty((FEATURES, FEATURES))
    for at, chance in enumerate(chances):
        for a in range(FEATURES if chance else 0):
            expected[a] += chance * features[at, a]
    spread, covariance = np.zeros(RANK, np.float32), np.zeros((FEATURES, RANK), np.float32)
    for at, chance in enumerate(chances):
        for a in range(FEATURES if chance else 0):
            spread[a] = features[at, a] - expected[a]
        for a in range(FEATURES if chance else 0):
            add_to(covariance[a], chance * spread[a], spread)
    for a in range(FEATURES):
        slope[a] = features[chosen, a] - expected[a]
        for b in range(FEATURES):
            curvature[a, b] = CURVATURE_MEMORY * blend.curvature[a, b] + covariance[a, b]
            curvature[a, b] += (a == b) * FIRST_CURVATURE * (1 - CURVATURE_MEMORY)
            blend.curvature[a, b] = curvature[a, b]
    _solve(curvature, slope)
    longest = LONGEST_STEP
    for step in slope:
        longest = max(longest, abs(step))
    for a in range(FEATURES):
        blend.weights[a] += slope[a] * LONGEST_STEP / longest


@kernel
def _solve(matrix: Floats, vector: Floats) -> None:
    """Turn the vector into matrix⁻¹·vector. The matrix is positive definite, and is used up."""
    for pivot in range(len(vector)):
        for row in range(len(vector)):
            if row != pivot:
                share = matrix[row, pivot] / matrix[pivot, pivot]
                vector[row] -= share * vector[pivot]
                for column in range(pivot, len(vector)):
                    matrix[row, column] -= share * matrix[pivot, column]
    for row in range(len(vector)):
        vector[row] /= matrix[row, row]
