"""How much a series moves when nothing is happening."""

import math

import numpy as np

from ..arrays import Floats, Records
from ..compiled import kernel
from ..stateful import Stateful

WARM_UP = 10  # points from which the first estimate is made
MEMORY = 100.0
RANGE_MEMORY = 1000.0
RANGE_SHARE = 0.3  # of a series' long-run spread counts as noise, so that a smooth curve is not all changes
RANGE_CLIP = 25.0  # in variances: an outage must not blunt the detector for long after it
CLIP = 8.0  # a step's squared distance counts up to this far above the dimension, so changes are not noise
MOST_CORRELATION = 0.5
MOST_INFLATION = 1000.0
RESOLUTION = 1e-6  # of the series' size: a constant series still has a scale
TINY = 1e-60

AXIS = np.dtype([(name, "f8") for name in ("mean", "variance", "last", "earlier")], align=True)
TALLY = np.dtype([(name, "f8") for name in ("seen", "one_step", "two_steps", "inflation")], align=True)


class Noise(Stateful):
    """The covariance C of a series' noise: a running mean of ΔxΔx′/2, which a change of level hardly moves.

    Steps over two points exceed steps over one by the autocorrelation φ. Correlated points
    hold less evidence, so their likelihood is tempered by (1 − φ)/(1 + φ).
    """

    def __init__(self) -> None:
        self.covariance = np.zeros((0, 0))
        self.axes = np.zeros(0, AXIS)
        self.tally = np.zeros(1, TALLY)

    def start(self, points: Floats) -> None:
        steps = np.diff(points, axis=0)
        limit = 4 * np.quantile(np.abs(steps), 0.75, axis=0)  # a stream often starts with a part of a slice
        steps = np.clip(steps, -limit, limit)
        self.covariance = steps.T @ steps / (2 * len(steps))
        self.axes = np.zeros(points.shape[1], AXIS)
        self.axes["mean"] = middle = np.median(points, axis=0)
        self.axes["variance"] = np.square(np.clip(points - middle, -2 * limit, 2 * limit)).mean(axis=0)
        self.axes["last"], self.axes["earlier"] = points[-1], points[-2]
        self.tally = np.array([(len(points), 0, 0, 1)], TALLY)

    def allow(self, variance: float) -> None:
        """Some point is known to have this variance, so the usual one cannot be vanishingly small."""
        if variance > MOST_INFLATION * self.covariance[0, 0]:
            np.fill_diagonal(
                self.covariance, np.maximum(self.covariance.diagonal(), variance / MOST_INFLATION)
            )

    def whitener(self) -> Floats:
        """The matrix that turns a difference into independent standard deviations."""
        whitener = np.zeros_like(self.covariance)
        _whitener(self.covariance, self.axes, self.tally, whitener)
        return whitener

    def learn(self, point: Floats, whitener: Floats, inflation: float) -> None:
        """`inflation` says how many times the usual variance this point is known to have."""
        _learn(self.covariance, self.axes, self.tally, point, whitener, inflation)

    @property
    def tempering(self) -> float:
        seen, one_step, two_steps, _ = self.tally.item()
        excess = two_steps / (one_step + TINY) - 1 - min(seen, MEMORY) ** -0.5
        correlation: float = min(max(excess, 0.0), MOST_CORRELATION)
        return (1 - correlation) / (1 + correlation)


@kernel
def squared_distance(whitener: Floats, difference: Floats) -> float:
    total = 0.0
    for a in range(len(difference)):
        deviations = 0.0
        for b in range(a + 1):
            deviations += whitener[a, b] * difference[b]
        total += deviations * deviations
    return total


@kernel
def _variance(covariance: Floats, axes: Records, a: int) -> float:
    floor = RANGE_SHARE**2 * axes[a].variance + (RESOLUTION * axes[a].mean) ** 2 + TINY
    return covariance[a, a] + floor  # type: ignore[no-any-return]


@kernel
def _whitener(covariance: Floats, axes: Records, tally: Records, inverse: Floats) -> None:
    """The inverse of the Cholesky factor of C, with C's correlations shrunk while few points back them."""
    size = len(axes)
    trust = 1 - size / (size + min(tally[0].seen, MEMORY))
    factor = np.zeros((size, size))
    for a in range(size):
        for b in range(a + 1):
            rest = _variance(covariance, axes, a) if a == b else trust * covariance[a, b]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            factor[a, b] = math.sqrt(rest) if a == b else rest / factor[b, b]
        for b in range(a + 1):
            rest = 1.0 if a == b else 0.0
            for c in range(b, a):
                rest -= factor[a, c] * inverse[c, b]
            inverse[a, b] = rest / factor[a, a]


@kernel
def _learn(
    covariance: Floats, axes: Records, tallies: Records, point: Floats, whitener: Floats, inflation: float
) -> None:
    size, tally = len(point), tallies[0]
    step, stride = np.empty(size), np.empty(size)
    for a in range(size):
        step[a], stride[a] = point[a] - axes[a].last, point[a] - axes[a].earlier
    spread = inflation + tally.inflation
    distance = squared_distance(whitener, step) / spread
    rate = 1 / min(tally.seen, MEMORY)
    weight = min(1.0, (size + CLIP) / (distance + TINY)) / spread
    tally.one_step += rate * (min(distance, size + CLIP) - tally.one_step)
    tally.two_steps += rate * (
        min(squared_distance(whitener, stride) / spread, size + CLIP) - tally.two_steps
    )
    tally.seen += 1
    tally.inflation = inflation
    slow_rate = 1 / min(tally.seen, RANGE_MEMORY)
    for a in range(size):
        axis = axes[a]
        offset = point[a] - axis.mean
        squared = min(offset * offset / inflation, RANGE_CLIP * _variance(covariance, axes, a))
        axis.mean += slow_rate * offset
        axis.variance += slow_rate * (squared - axis.variance)
        axis.earlier, axis.last = axis.last, point[a]
        for b in range(size):
            covariance[a, b] += rate * (weight * step[a] * step[b] - covariance[a, b])
