"""Bayesian online change point detection (Adams and MacKay, 2007), over runs that may drift."""

import math

import numpy as np

from ..arrays import Floats, Records
from ..compiled import kernel
from ..stateful import Stateful
from .noise import MEMORY, squared_distance

KEPT = 32  # runs
SETTLED = 3  # points that a run needs before it counts as a change: fewer are a spike
# Variances, in units of the noise.
NEW_LEVEL, NEW_SLOPE = 36.0, 1e-3
LEVEL_DRIFT, SLOPE_DRIFT = 3e-3, 1e-5
SCALE_PRIOR = 3.0  # both parameters of the inverse gamma prior on a run's own noise scale s²
OUTLIERS = 0.01
NEGLIGIBLE = 1e-300

_FIELDS = ("weight", "level_variance", "covariance", "slope_variance", "shape", "scale")
RUN = np.dtype([("start", "i8"), *((name, "f8") for name in _FIELDS)], align=True)


class Runs(Stateful):
    """The posterior over when the current run began.

    Each run is a Kalman filter of a level and a slope, with noise s²C and s² ~ InvGamma. A point is
    Student-t about the run's forecast or, rarely, a Cauchy outlier that teaches the run nothing.
    """

    def __init__(self) -> None:
        self.runs = np.zeros(0, RUN)
        self.levels = np.zeros((0, 0))
        self.slopes = np.zeros((0, 0))

    def start(self, index: int, level: Floats) -> None:
        self.runs = np.zeros(KEPT, RUN)
        self.runs[:] = (index - SETTLED, 0, NEW_LEVEL, 0, NEW_SLOPE, SCALE_PRIOR, SCALE_PRIOR)
        self.runs["weight"][0] = 1
        self.levels = np.tile(level, (KEPT, 1))
        self.slopes = np.zeros_like(self.levels)

    def learn(
        self, index: int, point: Floats, whitener: Floats, inflation: float, hazard: float, tempering: float
    ) -> float:
        """Take the next point, and return its squared distance from the likeliest run's forecast."""
        likeliest = _branch(self.runs, self.levels, self.slopes, index, hazard)
        return _weigh(
            self.runs, self.levels, self.slopes, likeliest, index, point, whitener, inflation, tempering
        )

    def forecast(self, index: int) -> tuple[Floats, float]:
        """The likeliest settled run's next point, and its variance in units of the noise."""
        k = np.where(self.runs["start"] <= index - SETTLED, self.runs["weight"], -1).argmax()
        run = self.runs[k]
        return self.levels[k] + self.slopes[k], (run["level_variance"] + 1) * run["scale"] / run["shape"]

    def begun(self, earliest: int, latest: int) -> tuple[float, int]:
        """The probability that the current run began in this span, and its likeliest start there."""
        return _begun(self.runs, earliest, latest)

    def settle(self, start: int, latest: int) -> None:
        """Accept a change at `start`, so that rival accounts of it are not taken for further changes."""
        self.runs["weight"][(self.runs["start"] != start) & (self.runs["start"] <= latest)] = 0
        self.runs["weight"] /= self.runs["weight"].sum()


@kernel
def _branch(runs: Records, levels: Floats, slopes: Floats, index: int, hazard: float) -> int:
    """Move every run on by one point, and put a new one in the place of the weakest."""
    likeliest, weakest = 0, -1
    for k in range(len(runs)):
        run = runs[k]
        for a in range(levels.shape[1]):
            levels[k, a] += slopes[k, a]
        run.level_variance += 2 * run.covariance + run.slope_variance + LEVEL_DRIFT
        run.covariance += run.slope_variance
        run.slope_variance += SLOPE_DRIFT
        run.weight *= 1 - hazard
        if run.weight > runs[likeliest].weight:
            likeliest = k
        if index - run.start >= SETTLED and (weakest < 0 or run.weight < runs[weakest].weight):
            weakest = k
    new = runs[weakest]
    new.start, new.weight, new.shape, new.scale = index, hazard, SCALE_PRIOR, SCALE_PRIOR
    new.level_variance, new.covariance, new.slope_variance = NEW_LEVEL, 0.0, NEW_SLOPE
    for a in range(levels.shape[1]):
        levels[weakest, a], slopes[weakest, a] = levels[likeliest, a], 0.0
    return likeliest


@kernel
def _log_student(distance: float, variance: float, freedom: float, size: int) -> float:
    half = (freedom + size) / 2
    normaliser = math.lgamma(half) - math.lgamma(freedom / 2) - size / 2 * math.log(freedom * variance)
    return normaliser - half * math.log1p(distance / (freedom * variance))


@kernel
def _weigh(
    runs: Records,
    levels: Floats,
    slopes: Floats,
    likeliest: int,
    index: int,
    point: Floats,
    whitener: Floats,
    inflation: float,
    tempering: float,
) -> float:
    size = len(point)
    error, evidence = np.empty(size), np.empty(len(runs))
    surprise, best = 0.0, -np.inf
    for k in range(len(runs)):
        run = runs[k]
        for a in range(size):
            error[a] = point[a] - levels[k, a]
        distance = squared_distance(whitener, error)
        variance = (run.level_variance + inflation) * run.scale / run.shape
        if k == likeliest:
            surprise = distance / max(variance, inflation)
        usual = math.log1p(-OUTLIERS) + _log_student(distance, variance, 2 * run.shape, size)
        outlying = math.log(OUTLIERS) + _log_student(distance, NEW_LEVEL * inflation, 1.0, size)
        either = max(usual, outlying) + math.log1p(math.exp(-abs(usual - outlying)))
        evidence[k] = tempering * either + math.log(run.weight + NEGLIGIBLE)
        best = max(best, evidence[k])

        trust = 1.0 if run.start == index else max(math.exp(usual - either), NEGLIGIBLE)
        if run.start == index:  # a jump of any size is the new level, and says nothing of the new noise
            run.level_variance = max(run.level_variance, distance / size)
        total = run.level_variance + inflation / trust
        level_gain, slope_gain = run.level_variance / total, run.covariance / total
        for a in range(size):
            levels[k, a] += level_gain * error[a]
            slopes[k, a] += slope_gain * error[a]
        run.slope_variance -= slope_gain * run.covariance
        run.covariance *= inflation / trust / total
        run.level_variance *= inflation / trust / total
        run.shape += trust * size / 2
        run.scale += distance / total / 2
        fading = min(1.0, (SCALE_PRIOR + MEMORY * size / 2) / run.shape)
        run.shape *= fading
        run.scale *= fading
    mass = 0.0
    for k in range(len(runs)):
        runs[k].weight = math.exp(evidence[k] - best)
        mass += runs[k].weight
    for k in range(len(runs)):
        runs[k].weight /= mass
    return surprise


@kernel
def _begun(runs: Records, earliest: int, latest: int) -> tuple[float, int]:
    mass, heaviest, start = 0.0, 0.0, earliest
    for k in range(len(runs)):
        if earliest <= runs[k].start <= latest:
            mass += runs[k].weight
            if runs[k].weight > heaviest:
                heaviest, start = runs[k].weight, runs[k].start
    return mass, start
