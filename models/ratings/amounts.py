"""Amounts of any size, as marks.

An amount's mark is its normal score: where it stands among recent amounts, read off a bell curve. That is
the amount itself if amounts are normal, and its logarithm if they are log-normal, and no outlier can be
further out than the rarest rank. A prediction is the mean amount over the learner's bell curve of marks.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from ..arrays import Floats
from ..stateful import Rows, Stateful
from .learner import FIRST_MARK

SAMPLE = 4096  # amounts
TRIMMED = 3  # at each end, so that a wild amount sways no prediction while the sample is small
KNOTS = np.linspace(-3, 3, 49)  # in standard deviations
NODES = np.linspace(-2.5, 2.5, 11)
NODE_WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()


class Amounts(Stateful):
    def __init__(self) -> None:
        self.recent = Rows(np.float64, page=64)
        self.count = 0
        self.knots = np.zeros(1)  # amounts, increasing
        self.marks = np.full(1, FIRST_MARK)  # the mark of each

    def marks_of(self, amounts: Floats) -> Floats:
        return np.asarray(np.interp(amounts, self.knots, self.marks))

    def expected(self, scores: Floats, variances: Floats) -> Floats:
        amounts = np.interp(scores + np.sqrt(variances) * NODES[:, None], self.marks, self.knots)
        expected = np.zeros(len(scores))
        for weight, row in zip(NODE_WEIGHTS, amounts, strict=True):  # a product would round by batch size
            expected += weight * row
        return expected

    def observe(self, amounts: Floats) -> None:
        places = np.arange(self.count, self.count + len(amounts))[-SAMPLE:] % SAMPLE
        self.count += len(amounts)
        self.recent.grow(min(self.count, SAMPLE))
        self.recent.data[places], self.recent.touched[places] = amounts[-SAMPLE:], True

    def copy_from(self, other: "Amounts") -> None:
        self.count, self.knots, self.marks = other.count, other.knots.copy(), other.marks.copy()
        self.recent.resize(0)
        self.recent.append(other.recent.data)

    def refit(self) -> None:
        if not len(sample := np.sort(self.recent.data)):
            return
        trimmed = min(TRIMMED, len(sample) // 5)
        places = (ndtr(KNOTS) * len(sample)).astype(int).clip(trimmed, len(sample) - 1 - trimmed)
        self.knots = np.unique(sample[places])
        ranks = np.searchsorted(sample, self.knots, "left") + np.searchsorted(sample, self.knots, "right")
        self.marks = FIRST_MARK + ndtri(ranks / (2 * len(sample)))
