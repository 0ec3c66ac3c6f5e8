"""What the recent past says about the cluster of each row, or of each column."""

import numpy as np

from ..arrays import Floats, Integers, Records
from ..compiled import kernel
from ..stateful import Rows, Stateful
from .blocks import softmax

FADING = 0.97  # of evidence, each slice


class Evidence(Stateful):
    """Each member's fading log-likelihood in each cluster. A slice costs only as much as its own cells."""

    def __init__(self) -> None:
        self.certainty = np.inf  # the most log-odds carried forward, so that a busy member can still move
        self.reset(1)

    def reset(self, clusters: int, size: int = 0) -> None:
        self.table = Rows(np.dtype([("step", "i4"), ("scores", "f4", (clusters,))]), page=128)
        self.table.grow(size)
        self.prior = np.full(clusters, 1 / clusters)

    def known(self, members: Integers) -> Records:
        known: Records = self.table.data["step"][members] > 0
        return known

    def posterior(self, members: Integers, step: int) -> Floats:
        data, faded = self.table.data, np.empty((len(members), len(self.prior)))
        _fade(data["step"], data["scores"], step, members, np.log(self.prior), faded)
        return softmax(faded)

    def absorb(
        self, step: int, members: Integers, others: Integers, weights: Floats, messages: Floats
    ) -> None:
        """For each cell, add its weight times `messages[other]` to its member's scores."""
        data = self.table.data
        scores, steps = data["scores"], data["step"]
        _absorb(steps, scores, self.table.touched, step, members, others, weights, messages, self.certainty)

    def renumber(self, likeness: Floats) -> None:
        """Give each new cluster (a column of `likeness`) the scores of the old ones that it came from."""
        old = self.table.data
        self.reset(likeness.shape[1], len(old))
        self.table.data["step"] = old["step"]
        self.table.data["scores"] = old["scores"] @ (likeness / likeness.sum(axis=0))


@kernel
def _fade(
    steps: Records, scores: Records, step: int, members: Integers, prior: Floats, faded: Floats
) -> None:
    for place, member in enumerate(members):
        fading = FADING ** (step - steps[member])
        for k in range(len(prior)):
            faded[place, k] = scores[member, k] * fading + prior[k]


@kernel
def _absorb(
    steps: Records,
    scores: Records,
    touched: Records,
    step: int,
    members: Integers,
    others: Integers,
    weights: Floats,
    messages: Floats,
    certainty: float,
) -> None:
    clusters = messages.shape[1]
    for cell in range(len(members)):
        member, other = members[cell], others[cell]
        if steps[member] != step:
            fading = FADING ** (step - steps[member])
            top = scores[member, 0]
            for k in range(clusters):
                top = max(top, scores[member, k])
            for k in range(clusters):
                scores[member, k] = max((scores[member, k] - top) * fading, -certainty)
            steps[member], touched[member] = step, True
        for k in range(clusters):
            scores[member, k] += weights[cell] * messages[other, k]
