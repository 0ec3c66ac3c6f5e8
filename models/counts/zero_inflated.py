"""The zero-inflated Poisson latent block model of one slice (Marchello et al., section 3).

With q(A | Z, W) exact, no step visits the zeros. For B = 1[X > 0], n = Σᵢτᵢ and m = Σⱼηⱼ:

    S = τ′Xη    P = τ′Bη    O = nm′ − P    z = ln(π + (1 − π)e^−Λ)
    VE:  τ_iq ∝ α_q exp Σ_l [(Xη)_il ln Λ_ql − (Bη)_il (Λ_ql + z_ql) + m_l z_ql],  and η likewise
    M:   δ = π/e^z    D = nm′ − O∘δ    Λ = (S_old + S)/(D_old + D)    π = Σ(O∘δ)/NM
"""

from typing import Any

import numpy as np

from ..arrays import Floats
from ..compiled import kernel
from .blocks import TRACE, BlockModel, Fit, Shape, column_sums, proportions, softmax
from .starts import k_means, singular_vectors

DENSE_FROM = 0.2  # the share of non-zero cells above which BLAS beats a sparse product
TOLERANCE = 1e-5
M_STEPS = 10
HELD_ITERATIONS = 2


class ZeroInflated(BlockModel):
    def __init__(self, counts: Any) -> None:
        present = counts.copy()
        present.data[:] = 1
        if counts.nnz > DENSE_FROM * counts.shape[0] * counts.shape[1]:
            counts, present = counts.toarray(), present.toarray()
        super().__init__(counts)
        self.present = present

    def parameters(self, shape: Shape) -> int:
        return shape[0] * shape[1] + 1

    def start(self, shape: Shape, random: np.random.Generator) -> tuple[Floats, Floats]:
        left, right = singular_vectors(self.counts, min(shape), random)
        columns = k_means(right, np.ones(len(right)), shape[1], random)
        if random.random() < 0.5:  # chance zeros blur the spectrum, but not the means of the non-zero counts
            left = np.sqrt((self.counts @ columns) / (self.present @ columns + TRACE))
        return k_means(left, np.ones(len(left)), shape[0], random), columns

    def fit(self, rows: Floats, columns: Floats, iterations: int = 20) -> Fit:
        fit = self.describe(rows, columns)
        nothing = np.zeros(fit.shape)
        return self._iterate(fit, (nothing, nothing), iterations)

    def describe(self, rows: Floats, columns: Floats) -> Fit:
        """The M step alone, for given labels. EM hardly moves π if counts are small, so moments start it."""
        events, filled = rows.T @ (self.counts @ columns), rows.T @ (self.present @ columns)
        cells = np.outer(column_sums(rows), column_sums(columns))
        mean = np.maximum((events + TRACE) / (filled + TRACE), 1)
        rates = mean - np.exp(1 - mean)  # nearly the Λ at which non-zero counts have this mean
        exposed = np.minimum(events.sum() ** 2 / ((events * rates).sum() + TRACE) / cells.sum(), 1)
        pi = float(np.clip(1 - exposed, TRACE, 1 - TRACE))
        nothing = np.zeros(events.shape)
        intensity = (events + TRACE) / ((1 - pi) * cells + TRACE)
        return _maximised(rows, columns, events, filled, intensity, pi, (nothing, nothing), 3 * M_STEPS)

    def follow(self, alpha: Floats, beta: Floats, pi: float, past: tuple[Floats, Floats]) -> Fit:
        """Fit from forecasts and from earlier slices' S and D alone, since any label may have changed.

        The forecast proportions are held at first: until labels take shape, they would run to one cluster.
        """
        intensity = (past[0] + TRACE) / (past[1] + TRACE)
        fit = Fit(alpha[None], np.tile(beta, (self.counts.shape[1], 1)), *past, intensity, 0.0, pi)
        for _ in range(HELD_ITERATIONS):
            fit = self._step(fit, alpha, beta, past)
        return self._iterate(fit, past, 8)

    def overdispersion(self, fit: Fit) -> float:
        """How many times more the cells, or the rows' or columns' totals, vary than their clusters allow."""
        mean = (1 - fit.pi) * fit.intensity
        variance = mean * (1 + fit.pi * fit.intensity)
        squares = (self.counts * self.counts).sum()
        ratios = [(squares - (fit.events * fit.intensity).sum()) / fit.events.sum()]
        for axis, own, other in ((1, fit.rows, fit.columns), (0, fit.columns, fit.rows)):
            expected, allowed = (own @ (blocks @ other.sum(axis=0)) for blocks in (mean, variance))
            ratios.append(np.mean(np.square(self.counts.sum(axis=axis) - expected) / (allowed + TRACE)))
            mean, variance = mean.T, variance.T
        return float(max(ratios))

    def _iterate(self, fit: Fit, past: tuple[Floats, Floats], iterations: int) -> Fit:
        for _ in range(iterations):
            last, fit = fit, self._step(fit, proportions(fit.rows), proportions(fit.columns), past)
            if abs(fit.likelihood - last.likelihood) < TOLERANCE * abs(fit.likelihood):
                break
        return fit

    def _step(self, fit: Fit, alpha: Floats, beta: Floats, past: tuple[Floats, Floats]) -> Fit:
        zero = np.log(fit.pi + (1 - fit.pi) * np.exp(-fit.intensity))
        per_event, per_cell = np.log(fit.intensity), -fit.intensity - zero
        events, filled = self.counts @ fit.columns, self.present @ fit.columns
        prior = zero @ fit.columns.sum(axis=0) + np.log(alpha)
        rows = softmax(events @ per_event.T + filled @ per_cell.T + prior)
        events, filled = self.counts.T @ rows, self.present.T @ rows
        columns = softmax(events @ per_event + filled @ per_cell + (rows.sum(axis=0) @ zero + np.log(beta)))
        sums = events.T @ columns, filled.T @ columns
        return _maximised(rows, columns, *sums, fit.intensity, fit.pi, past, M_STEPS)


def _maximised(
    rows: Floats,
    columns: Floats,
    events: Floats,
    filled: Floats,
    intensity: Floats,
    pi: float,
    past: tuple[Floats, Floats],
    steps: int,
) -> Fit:
    cells = np.outer(column_sums(rows), column_sums(columns))
    intensity, exposure = intensity.copy(), np.empty_like(cells)
    sums = cells, filled, events, *past, intensity, exposure
    pi, likelihood = _m_steps(*map(np.ravel, sums), pi, steps)  # type: ignore[call-arg, arg-type]
    return Fit(rows, columns, events, exposure, intensity, likelihood, pi)


@kernel
def _m_steps(
    cells: Floats,
    filled: Floats,
    events: Floats,
    past_events: Floats,
    past_exposure: Floats,
    intensity: Floats,
    exposure: Floats,
    pi: float,
    steps: int,
) -> tuple[float, float]:
    """Update Λ and D in place, and return π and the likelihood."""
    blocks = len(cells)
    for _ in range(steps):
        inflated = total = 0.0
        for block in range(blocks):
            zeros = max(cells[block] - filled[block], 0.0)
            structural = zeros * pi / (pi + (1 - pi) * np.exp(-intensity[block]))
            exposure[block] = cells[block] - structural
            seen = past_events[block] + events[block]
            intensity[block] = (seen + TRACE) / (past_exposure[block] + exposure[block] + TRACE)
            inflated += structural
            total += cells[block]
        pi = min(max(inflated / total, TRACE), 1 - TRACE)
    likelihood = 0.0
    for block in range(blocks):
        rate = intensity[block]
        likelihood += events[block] * np.log(rate) + filled[block] * (np.log1p(-pi) - rate)
        likelihood += (cells[block] - filled[block]) * np.log(pi + (1 - pi) * np.exp(-rate))
    return pi, likelihood
