"""Forecasts of α, β and π, one slice ahead (Marchello et al., section 3.3.2)."""

from functools import cache

import numpy as np
from scipy.linalg import helmert

from ..arrays import Floats
from ..stateful import Stateful
from .networks import adam, lstm_size, new_weights, perceptron, perceptron_size, rehearse

SEQUENCE = 16  # the paper's d: the perceptron forecasts until there are more points than this
REPLAYED = 256  # points from which training sequences are drawn
STEPS = 6  # of training, for each point
SCALE = 3.0  # typical steps of the series to one unit of the networks' input


@cache
def _contrasts(clusters: int) -> Floats:
    contrasts: Floats = helmert(clusters)
    return contrasts


def log_ratios(shares: Floats, members: int) -> Floats:
    """Proportions of some members as free coordinates: the paper's a(t), of which α(t) is the softmax."""
    ratios: Floats = _contrasts(len(shares)) @ np.log(shares * members + 0.5)
    return ratios


def from_log_ratios(ratios: Floats) -> Floats:
    logarithms = ratios @ _contrasts(len(ratios) + 1)
    shares = np.exp(logarithms - logarithms.max())
    return np.asarray(shares / shares.sum())


class Forecaster(Stateful):
    """A network that learns one series as it comes, from sequences replayed out of its recent past."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.series = np.zeros((0, 0))
        self.weights = np.zeros((3, 0))
        self.steps = 0
        self.forecast = np.zeros(0)

    def learn(self, point: Floats, random: np.random.Generator) -> None:
        """Take the next point, and forecast the one after. A point of another size starts a new series."""
        size = len(point)
        if size != self.series.shape[1]:
            self.series = np.zeros((0, size))
        self.series = np.concatenate([self.series[1 - REPLAYED :], point[None]])
        count = len(self.series)
        self.forecast = point
        if count in (1, SEQUENCE + 1):
            hidden = perceptron_size(size) if count == 1 else lstm_size(size)
            self.weights, self.steps = new_weights(hidden, size, random), 0
        if count == 1 or not size:
            return
        steps = (self.series[1:] - self.series[:-1]).ravel()
        scale = SCALE * np.sqrt(steps @ steps / len(steps)) + 1e-9
        if count <= SEQUENCE:
            self.forecast = self.series[0] + scale * self._start_up((self.series - self.series[0]) / scale)
        else:
            starts = (random.random(STEPS) * (count - SEQUENCE)).astype(np.int64)
            starts[0] = count - SEQUENCE - 1
            ahead = rehearse(self.weights, self.series / scale, starts, SEQUENCE, self.steps)
            self.forecast = self.series[-SEQUENCE] + scale * ahead
        self.steps += STEPS

    def _start_up(self, series: Floats) -> Floats:
        gradient = np.empty(self.weights.shape[1])
        for step in range(self.steps, self.steps + STEPS):
            perceptron(self.weights[0], series[:-1], series[1:], gradient)
            adam(self.weights, gradient, step + 1)
        forecast: Floats = perceptron(self.weights[0], series[-1:], series[-1:], gradient)[0]
        return forecast
