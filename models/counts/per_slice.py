"""Stream Zip-dLBM: the paper's form, for dense slices in each of which any label may change."""

import numpy as np
from scipy.special import kl_div

from ..arrays import Flags, Floats, Integers
from ..stateful import Shelf, Stateful
from .blocks import TRACE, Fit, Shape, Wanted, matched, proportions
from .cells import Cells, Matrix, find
from .estimate import Estimate, Memberships
from .zero_inflated import ZeroInflated

MEMORY = 0.9  # ρ, by which the sums behind Λ fade each slice. The paper's eq. 6 has 1.
FLATTENING = 0.1  # of the forecast proportions, so that a cluster that has been absent can come back
AMENDABLE = 30  # slices, after which late events would count for under 5%
EARLY, REVIEW, REST = 3, 20, 4  # slices: all challenged, between challenges, and after one that a misfit lost
MISFIT = 10.0  # the deviance of a block's own intensity from Λ, on average, that calls for a challenge
VOTES_TO_GROW, VOTES_TO_SHRINK = 2, 4


class PerSlice(Stateful):
    """Carries only Λ from slice to slice, as the sums S and D of eq. 6."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        # By slice number: the step, and the members and labels of each axis.
        self.labels: Shelf[int, tuple[int, list[tuple[Integers, Integers]]]] = Shelf()
        self.reset()

    def reset(self) -> None:
        self.events = np.zeros((0, 0))
        self.exposure = np.zeros((0, 0))
        self.pi = 0.5
        self.steps = 0
        self.challenged = 0
        self.proposal: tuple[Shape, int] | None = None  # another size, and how often in a row it has won
        self.labels.clear()

    def learn(
        self,
        number: int,
        matrix: Matrix,
        prior: tuple[Floats, Floats, float] | None,
        random: np.random.Generator,
    ) -> Estimate:
        """`prior` is the forecast of α, β and π."""
        model = ZeroInflated(matrix.values)
        self.steps += 1
        if prior is None or not self.events.size:
            fit, refitted = model.discover(self._wanted, random), True
        else:
            alpha, beta = ((1 - FLATTENING) * shares + FLATTENING / len(shares) for shares in prior[:2])
            followed = model.follow(alpha, beta, prior[2], (MEMORY * self.events, MEMORY * self.exposure))
            fit = self._challenge(model, followed, random)
            refitted = fit is not followed
        if refitted:
            self.events, self.exposure = np.zeros(fit.shape), np.zeros(fit.shape)
            self.labels.clear()
        self.events = MEMORY * self.events + fit.events
        self.exposure = MEMORY * self.exposure + fit.exposure
        self.pi = fit.pi
        sides = Memberships(matrix.rows, fit.rows), Memberships(matrix.columns, fit.columns)
        self.labels[number] = self.steps, [(members, chances.argmax(axis=1)) for members, chances in sides]
        if len(self.labels) > AMENDABLE:
            del self.labels[min(self.labels)]
        own = np.log((fit.events + fit.intensity) / (fit.exposure + 1)).ravel()  # Λ, if the block is empty
        evidence = {"intensity": (own, 1 / float(np.mean(fit.events + 1)))}
        shares = proportions(fit.rows), proportions(fit.columns)
        return Estimate(*shares, fit.pi, fit.intensity, matrix.values.shape, sides, evidence, refitted)

    def amend(self, number: int, late: Cells, fresh: Flags) -> None:
        """Add late events to the sums of their slice. `fresh` are those whose cells were zero until now."""
        if number not in self.labels:
            return
        step, ((rows, row_labels), (columns, column_labels)) = self.labels[number]
        (row, row_known), (column, column_known) = find(rows, late.rows), find(columns, late.columns)
        weight = MEMORY ** (self.steps - step) * (row_known & column_known)
        blocks = row_labels[row], column_labels[column]
        intensity = (self.events / (self.exposure + TRACE))[blocks]
        structural = self.pi / (self.pi + (1 - self.pi) * np.exp(-intensity))  # δ, which was not exposure
        np.add.at(self.events, blocks, weight * late.counts)
        np.add.at(self.exposure, blocks, weight * structural * fresh)

    def _challenge(self, model: ZeroInflated, fit: Fit, random: np.random.Generator) -> Fit:
        """Now and then, and when Λ stops fitting, see whether a fit from nothing does better."""
        if not model.obeys(fit.shape, self._wanted):
            return _renumbered(model.discover(self._wanted, random), fit)
        waited = self.steps - self.challenged
        misfit = 2 * kl_div(fit.events, fit.intensity * fit.exposure + TRACE).mean() > MISFIT
        growing = self.proposal is not None and sum(self.proposal[0]) > sum(fit.shape)
        if not (self.steps <= EARLY or waited >= REVIEW or growing or (misfit and waited >= REST)):
            return fit
        self.challenged = self.steps
        rival = model.search(fit.shape, self._wanted, random)
        margin = MISFIT * fit.events.size / 2 if rival.shape == fit.shape else 0
        last, self.proposal = self.proposal, None
        if model.advantage(rival, fit) <= margin:
            return fit
        if rival.shape != fit.shape and self.steps > EARLY:
            votes = 1 + (last[1] if last and last[0] == rival.shape else 0)
            if votes < (VOTES_TO_GROW if sum(rival.shape) > sum(fit.shape) else VOTES_TO_SHRINK):
                self.proposal = rival.shape, votes
                return fit
        return _renumbered(rival, fit)


def _renumbered(rival: Fit, fit: Fit) -> Fit:
    return rival.reordered(matched(fit.rows.T @ rival.rows), matched(fit.columns.T @ rival.columns))
