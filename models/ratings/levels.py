"""Ordinal ratings: the value β of each level (Polezhaeva, eq. 5), and the probability of each.

    logit_m = offset_m − w₀·(β_m − score)²/2T + w₁·ln(given_m / expected_m) + w₂·near·[m was the last level]

The second term is the score's own opinion. The third is the user's habit, such as never giving half stars.
Offsets and weights learn by AdaGrad on the log loss.

The paper's β_m is the mean score of the ratings at level m. Left free, all β fall to one value, where
eq. 5 is zero and nothing is predicted. Here they keep the marks' own mean and variance, and their order.
"""

import numpy as np

from ..arrays import Floats, Records
from ..compiled import kernel
from .arrays import Record
from .learner import FIRST_MARK
from .profiles import MAX_LEVELS, TOP_MARK

CLOSENESS, HABIT, REPEAT, DISTANCE = range(CUES := 4)

FIRST_WEIGHTS = (1.0, 0.7, 0.0, 0.0)
RATE = 0.3
OFFSET_RATE = 0.3
SLOPE_RATE = 0.1
HABIT_DECAY = 0.975
HABIT_PRIOR_COUNT = 6.0
BETA_EVERY = 100  # ratings
BETA_FROM = 500
BETA_MEMORY = 5000  # ratings at a level
BETA_PRIOR_COUNT = 3000.0  # ratings' worth of belief that the levels are evenly spaced
LEAST_GAP = 0.1  # of a step

LEVELS = np.dtype(
    [
        ("size", "i8"),  # 0 for amounts
        ("marks", "f8", MAX_LEVELS),
        ("beta", "f8", MAX_LEVELS),
        ("counts", "f8", MAX_LEVELS),
        ("mean_scores", "f8", MAX_LEVELS),
        ("offsets", "f8", MAX_LEVELS),
        ("offset_squares", "f8", MAX_LEVELS),
        ("slopes", "f8", MAX_LEVELS),
        ("weights", "f8", CUES),
        ("weight_squares", "f8", CUES),
    ]
)


def new_levels(size: int) -> Records:
    levels = np.zeros(1, LEVELS)
    levels["size"], levels["weights"] = size, FIRST_WEIGHTS
    levels["marks"][0, :size] = levels["beta"][0, :size] = np.linspace(0, TOP_MARK, size)
    levels["offset_squares"] = levels["weight_squares"] = 1
    return levels


ODDS = np.dtype([("probabilities", "f4", MAX_LEVELS), ("cues", "f4", (CUES, MAX_LEVELS))])


@kernel
def weigh(odds: Record, levels: Record, guess: Record, user: Record) -> float:
    """Fill in the probability of each level, and return the expected mark."""
    cues, chances, highest = odds.cues, odds.probabilities, -np.inf
    for m in range(levels.size):
        cues[CLOSENESS, m] = -((levels.beta[m] - guess.score) ** 2) / (2 * guess.variance)
        habit = (user.levels_given[m] + HABIT_PRIOR_COUNT) / (user.levels_expected[m] + HABIT_PRIOR_COUNT)
        cues[HABIT, m] = np.log(np.float32(habit))
        cues[REPEAT, m] = guess.near if m == user.last_level else 0.0
        cues[DISTANCE, m] = -abs(levels.beta[m] - guess.score)
        logit = levels.offsets[m] + levels.slopes[m] * (guess.score - FIRST_MARK)
        for cue in range(CUES):
            logit += levels.weights[cue] * cues[cue, m]
        chances[m] = logit
        highest = max(highest, logit)
    total = expected = 0.0
    for m in range(levels.size):
        chances[m] = np.exp(np.float32(chances[m] - highest))
        total += chances[m]
    for m in range(levels.size):
        chances[m] /= total
        expected += chances[m] * levels.marks[m]
    return expected


@kernel
def learn_level(odds: Record, levels: Record, guess: Record, user: Record, level: int) -> None:
    for cue in range(CUES):
        slope = odds.cues[cue, level]
        for m in range(levels.size):
            slope -= odds.probabilities[m] * odds.cues[cue, m]
        levels.weight_squares[cue] += slope * slope
        levels.weights[cue] += RATE * slope / np.sqrt(levels.weight_squares[cue])
    count = 1.0
    for m in range(levels.size):
        surprise = (m == level) - odds.probabilities[m]
        levels.offset_squares[m] += surprise * surprise
        step = surprise / np.sqrt(levels.offset_squares[m])
        levels.offsets[m] += OFFSET_RATE * step
        levels.slopes[m] += SLOPE_RATE * step * (guess.score - FIRST_MARK)
        user.levels_given[m] = HABIT_DECAY * user.levels_given[m] + (m == level)
        user.levels_expected[m] = HABIT_DECAY * user.levels_expected[m] + odds.probabilities[m]
        count += levels.counts[m]
    user.last_level = level
    levels.counts[level] += 1
    levels.mean_scores[level] += (guess.score - levels.mean_scores[level]) / min(
        levels.counts[level], BETA_MEMORY
    )
    if count > BETA_FROM and count % BETA_EVERY == 0:
        _fit_beta(levels)


@kernel
def _fit_beta(levels: Record) -> None:
    beta = levels.beta
    for m in range(levels.size):
        beta[m] = levels.mean_scores[m]
    _standardise(levels)
    for m in range(levels.size):
        trust = levels.counts[m] / (levels.counts[m] + BETA_PRIOR_COUNT)
        beta[m] = trust * beta[m] + (1 - trust) * levels.marks[m]
        if m:
            beta[m] = max(beta[m], beta[m - 1] + LEAST_GAP * levels.marks[1])
    _standardise(levels)


@kernel
def _standardise(levels: Record) -> None:
    """Give β the mean and the variance that the marks have over all ratings."""
    mean, spread = _moments(levels, levels.beta)
    wanted_mean, wanted_spread = _moments(levels, levels.marks)
    for m in range(levels.size):
        levels.beta[m] = wanted_mean + (levels.beta[m] - mean) * wanted_spread / spread


@kernel
def _moments(levels: Record, values: Floats) -> tuple[float, float]:
    count = total = squares = 0.0
    for m in range(levels.size):
        count += levels.counts[m]
        total += levels.counts[m] * values[m]
        squares += levels.counts[m] * values[m] ** 2
    mean = total / count
    return mean, np.sqrt(max(squares / count - mean * mean, 1e-12))
