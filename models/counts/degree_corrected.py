"""The degree-corrected Poisson block model, in which each row and column has its own volume.

For a matrix Y with margins r and c and total W, a block's lift g is its sum over what its margins predict:

    S = τ′Yη    D = (r′τ)′(c′η)/W    g = S/D
    τ_iq ∝ α_q exp Σ_l [(Yη)_il ln g_ql − rᵢ g_ql (c′η)_l/W],  and η likewise
"""

from typing import Any

import numpy as np

from ..arrays import Floats
from .blocks import BlockModel, Fit, Shape, column_sums, proportions, softmax
from .starts import k_means, singular_vectors

PRIOR = 0.1  # events in each block, and members in each cluster
# A member with far fewer events is unsure of any label, which is no reason to have fewer clusters.
VOTING_EVENTS = 8.0
TOLERANCE = 1e-4
# Real clusters are never quite uniform, so with enough events ICL would split them for ever.
WORTH = 0.007  # the share of the mutual information between the axes that each cluster must add


def exposure(events: Floats) -> Floats:
    """The block sums that the margins alone predict."""
    expected: Floats = np.outer(events.sum(axis=1), events.sum(axis=0)) / max(events.sum(), 1e-300)
    return expected


def lift(events: Floats) -> Floats:
    return (events + PRIOR) / (exposure(events) + PRIOR)


class DegreeCorrected(BlockModel):
    def __init__(self, counts: Any) -> None:
        super().__init__(counts)
        self.totals = counts.sum(axis=1), counts.sum(axis=0)
        self.votes = [-np.expm1(-totals / VOTING_EVENTS) for totals in self.totals]

    def parameters(self, shape: Shape) -> int:
        return (shape[0] - 1) * (shape[1] - 1)

    def worth(self, fit: Fit) -> float:
        return WORTH * max(fit.likelihood, 0)

    def start(self, shape: Shape, random: np.random.Generator) -> tuple[Floats, Floats]:
        """Regularised spectral clustering (Qin and Rohe, 2013)."""
        row_scale, column_scale = ((total + total.mean()) ** -0.5 for total in self.totals)
        scaled = self.counts.copy()
        scaled.data *= np.repeat(row_scale, np.diff(scaled.indptr)) * column_scale[scaled.indices]
        rows, columns = (
            k_means(points / (np.linalg.norm(points, axis=1)[:, None] + 1e-12), np.sqrt(total), size, random)
            for points, total, size in zip(
                singular_vectors(scaled, min(shape), random), self.totals, shape, strict=True
            )
        )
        return rows, columns

    def fit(self, rows: Floats, columns: Floats, iterations: int = 20) -> Fit:
        by_row = self.counts @ columns
        fit = _maximised(rows, columns, rows.T @ by_row)
        for iteration in range(iterations):
            if iteration:
                by_row = self.counts @ fit.columns
            rows = _expected(by_row, self.totals[0], fit.intensity.T, fit.rows)
            by_column = self.counts.T @ rows
            columns = _expected(by_column, self.totals[1], lift(rows.T @ by_row), fit.columns)
            last, fit = fit, _maximised(rows, columns, by_column.T @ columns)
            if abs(fit.likelihood - last.likelihood) < TOLERANCE * abs(fit.likelihood) + 1e-3:
                break
        return fit


def _expected(sums: Floats, totals: Floats, lifts: Floats, memberships: Floats) -> Floats:
    """The VE step for one axis, from each member's sums over the clusters of the other."""
    shares = column_sums(sums) / totals.sum()
    scores = sums @ (np.log(lifts) - shares @ lifts)
    scores += np.log(proportions(memberships, PRIOR))
    return softmax(scores)


def _maximised(rows: Floats, columns: Floats, events: Floats) -> Fit:
    lifts, expected = lift(events), exposure(events)
    likelihood = float((events * (np.log(lifts) + 1) - expected * lifts).sum())
    return Fit(rows, columns, events, expected, lifts, likelihood)
