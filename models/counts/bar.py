"""How much evidence a run of unlikely counts needs, so that chance passes well under once a week."""

import math

import numpy as np

from ..stateful import Stateful

WEEK = 10_000  # slices or so, of a minute
FALSE_A_WEEK = 0.2
CALM = 0.5  # of the evidence needed: weaker runs say nothing of the tail of chance
# SURPLUS times the runs that the forecasts allow near the bar, and SPARE more, are still chance.
SURPLUS, SPARE = 3.0, 1.0
COMMON = 24  # the strongest runs, which show where the tail is heading
FADED = 0.5  # of a run: less than this bridges no gap
GAP = 2.0  # a run this many times as strong as any weaker one is no part of their tail
STRENGTHS = CALM * 2 ** (np.arange(128) / 8)  # the least in each bin
MIDDLE = 2 ** (1 / 16)  # of a bin, over its least
# The edges of two bands: just under the bar, and just over.
NEAR = np.searchsorted(STRENGTHS, [0.75, 0.99, 1.99])


def evidence_needed(chances: float) -> float:
    """In nats, if a run has this many chances to begin in each slice."""
    return math.log((chances + 1) * WEEK / FALSE_A_WEEK)


class Tail(Stateful):
    """The strengths of about a week's runs in one direction, as multiples of the evidence that they needed.

    Forecasts that are too sure show in a crowd of runs near the bar, with a tail that goes on unbroken past
    it. Real incidents stand apart from that tail, so no number of them raises the bar.
    """

    def __init__(self) -> None:
        self.runs = np.zeros(len(STRENGTHS))
        self.weeks = 0.0

    def learn(self, strength: float) -> None:
        """Take the strongest run that ended in one slice."""
        self.runs *= 1 - 1 / WEEK
        self.weeks += (1 - self.weeks) / WEEK
        if strength >= CALM:
            self.runs[np.searchsorted(STRENGTHS, strength, side="right") - 1] += 1

    def doubt(self, needed: float) -> float:
        """How many times the evidence `needed` it really takes to stand out from chance."""
        foreseen = FALSE_A_WEEK * self.weeks * np.exp((1 - STRENGTHS[NEAR[:-1]]) * needed)
        if (np.add.reduceat(self.runs, NEAR)[:-1] <= SURPLUS * foreseen + SPARE).all():
            return 1.0
        filled = np.flatnonzero(self.runs >= min(FADED, self.runs.max()))
        gaps = np.maximum(STRENGTHS[filled[:-1]], 1) * GAP < STRENGTHS[filled[1:]]
        end = filled[:-1][gaps][0] if gaps.any() else filled[-1]
        stronger = np.minimum(np.cumsum(self.runs[end::-1]), COMMON)
        strengths, count = STRENGTHS[end::-1], stronger[-1]
        least = strengths[np.argmax(stronger == COMMON)] if count == COMMON else CALM
        excess = np.diff(stronger, prepend=0) @ (strengths * MIDDLE - least) / count
        return max(1.0, float(least + excess * math.log(count / (FALSE_A_WEEK * self.weeks))))
