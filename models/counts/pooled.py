"""The pooled form, for sparse slices whose rows and columns keep their clusters."""

import math
from itertools import pairwise

import numpy as np

from ..arrays import Floats, Integers
from ..stateful import Stateful
from .blocks import TRACE, Fit, Wanted, matched, proportions
from .cells import Cells, Matrix, Window, find
from .degree_corrected import PRIOR, DegreeCorrected, lift
from .estimate import Estimate, Memberships
from .evidence import FADING, Evidence
from .zero_inflated import ZeroInflated

SHORTEST_WAIT, LONGEST_WAIT = 4, 48  # slices between reviews: the wait doubles while the clusters hold
CELLS_A_SLICE = 250_000  # of the window that reviews may cost, on average
YOUTH = 8  # slices, each of which is reviewed
AMPLE = 20_000  # cells, with which the first reviews need only keep up with each doubling of the window
POWER_MEMORY, POWER_STEP = 5, 0.2  # reviews, and the least change of p: each change moves the lift
WARM_ITERATIONS = 3
MARGIN = 1e-3  # of the likelihood, by which a challenger must win
# Fresh cells are independent evidence, so log-odds of 8 overturn a label. Cells that repeat are mostly one
# long episode, such as a lunch hour, and it takes many more of them to be believed.
CERTAINTY, CAUTION = 8.0, 6.0
UPHEAVAL = 0.02  # the share of events whose clusters must change for a fit to count as another


class Pooled(Stateful):
    """Fits the degree-corrected model to the whole window now and then, and filters each slice in between.

    A cell counts as x^p. If events come one by one, p is 1. If they come in bursts, it is near 0 while cells
    are rare and being there at all is the evidence, and rises to ½ as the same cells fill every slice.
    """

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = self.wanted = wanted
        self.rows, self.columns = Evidence(), Evidence()
        self.reset()

    def restored(self) -> None:
        if self.wanted != self._wanted:
            self.wanted, self.due = self._wanted, 0

    def reset(self) -> None:
        self.rows.reset(1)
        self.columns.reset(1)
        self.events = np.zeros((0, 0))  # S
        self.power = 0.0  # p
        self.suited = 0.0  # the p that recent slices call for
        self.steps = 0
        self.wait = 1
        self.due = 0  # the step of the next review

    def learn(self, matrix: Matrix, window: Window, random: np.random.Generator) -> Estimate:
        """Take the slice that has just entered the window."""
        self.steps = max(self.steps + 1, len(window))
        self.rows.table.grow(matrix.rows[-1] + 1)
        self.columns.table.grow(matrix.columns[-1] + 1)
        evidence = self._filter(matrix) if self.events.size else {}
        members, refitted = (matrix.rows, matrix.columns), False
        power = self.power
        if self.steps >= self.due:
            refitted = self._review(window, random)
            members = tuple(np.flatnonzero(side.table.data["step"]) for side in (self.rows, self.columns))  # type: ignore[assignment]
        rows, columns = self._posteriors(matrix)
        fit = ZeroInflated(matrix.values).describe(rows, columns)
        if len(members[0]) > len(rows) or len(members[1]) > len(columns):
            rows, columns = (
                self.rows.posterior(members[0], self.steps),
                self.columns.posterior(members[1], self.steps),
            )
        sides = Memberships(members[0], rows), Memberships(members[1], columns)
        shares = proportions(fit.rows), proportions(fit.columns)
        intensity = fit.events / (fit.exposure + TRACE)
        return Estimate(
            *shares, fit.pi, intensity, matrix.values.shape, sides, evidence, refitted, power != self.power
        )

    def hasten(self) -> None:
        """Something has changed: review soon, and often."""
        self.wait = 1
        self.due = min(self.due, self.steps + SHORTEST_WAIT)

    def forget(self, rows: Integers, columns: Integers) -> None:
        for side, members in ((self.rows, rows), (self.columns, columns)):
            side.table.reset(members[members < len(side.table)])

    def _posteriors(self, matrix: Matrix) -> tuple[Floats, Floats]:
        rows = self.rows.posterior(matrix.rows, self.steps)
        return rows, self.columns.posterior(matrix.columns, self.steps)

    def _filter(self, matrix: Matrix) -> dict[str, tuple[Floats, float]]:
        """Update the slice's members from each other, and score how well the clusters foresaw its cells."""
        weights = matrix.values.copy()
        weights.data **= self.power
        rows, columns = self._posteriors(matrix)
        lifts = lift(self.events)
        known_rows, known_columns = self.rows.known(matrix.rows), self.columns.known(matrix.columns)
        foreseen = (rows * known_rows[:, None]).T @ (weights @ (columns * known_columns[:, None]))

        row_of = np.repeat(np.arange(len(rows)), np.diff(weights.indptr))
        column_of = weights.indices.astype(np.int64)
        self.rows.absorb(self.steps, matrix.rows[row_of], column_of, weights.data, np.log(columns @ lifts.T))
        self.columns.absorb(self.steps, matrix.columns[column_of], row_of, weights.data, np.log(rows @ lifts))
        rows, columns = self._posteriors(matrix)
        self.events = FADING * self.events + rows.T @ (weights @ columns)

        # At first, lift only shows the model learning.
        if self.steps <= YOUTH or (total := foreseen.sum()) < 1:
            return {}
        mean = (foreseen * np.log(lifts)).sum() / total
        spread = (self.events * np.square(np.log(lifts) - mean)).sum() / self.events.sum()
        return {"lift": (np.array([mean]), float(spread / min(total, weights.nnz)))}

    def _review(self, window: Window, random: np.random.Generator) -> bool:
        """Refit to the window, against a challenger from nothing. Say whether the clusters changed."""
        young = self.steps < YOUTH
        repetition, dispersion = _habits(window.latest(YOUTH))
        suited = max(repetition / 2, 1 / max(dispersion, 1))
        self.suited += (suited - self.suited) / (1 if young else POWER_MEMORY)
        if young or abs(self.suited - self.power) > POWER_STEP:
            self.power = self.suited
        self.rows.certainty = self.columns.certainty = CERTAINTY * math.exp(CAUTION * repetition)
        slices = [Cells(keys, counts**self.power) for keys, counts in window]
        ages = range(len(slices) - 1, -1, -1)
        pool = Cells.merged(
            Cells(keys, weights * FADING**age) for (keys, weights), age in zip(slices, ages, strict=True)
        ).matrix()
        model = DegreeCorrected(pool.values)
        self.rows.table.grow(pool.rows[-1] + 1)
        self.columns.table.grow(pool.columns[-1] + 1)
        before = self._posteriors(pool)
        if self.events.size:
            fit = self._contest(model, model.fit(*before, WARM_ITERATIONS), random)
        else:
            fit = model.discover(self._wanted, random)
        likeness = [
            (old.T * np.sqrt(totals)) @ new + TRACE
            for old, new, totals in zip(before, (fit.rows, fit.columns), model.totals, strict=True)
        ]
        orders = [matched(overlap) for overlap in likeness]
        fit = fit.reordered(*orders)
        refitted = fit.shape != self.events.shape or any(
            totals @ (old.argmax(axis=1) != new.argmax(axis=1)) > UPHEAVAL * totals.sum()
            for old, new, totals in zip(before, (fit.rows, fit.columns), model.totals, strict=True)
        )
        if refitted:
            self.rows.renumber(likeness[0][:, orders[0]])
            self.columns.renumber(likeness[1][:, orders[1]])
        self._replay(slices, pool, fit)

        if young:
            self.wait = min(1 + pool.values.nnz // AMPLE, self.steps)
        else:
            self.wait = SHORTEST_WAIT if refitted else min(2 * self.wait, LONGEST_WAIT)
        self.due = self.steps + max(self.wait, pool.values.nnz // CELLS_A_SLICE)
        return refitted

    def _contest(self, model: DegreeCorrected, holder: Fit, random: np.random.Generator) -> Fit:
        best = holder
        for rival in (model.simplify(holder, self._wanted), model.search(holder.shape, self._wanted, random)):
            margin = MARGIN if rival.shape == best.shape else 2 * MARGIN
            wins = model.advantage(rival, best) > margin * abs(best.likelihood) + 1
            if wins or not model.obeys(best.shape, self._wanted):
                best = rival
        return best

    def _replay(self, slices: list[Cells], pool: Matrix, fit: Fit) -> None:
        """Filter the window again under the new fit, which also takes in any late events."""
        self.events = fit.events
        messages = []
        for side, members, memberships, lifts in (
            (self.rows, pool.rows, fit.rows, fit.intensity),
            (self.columns, pool.columns, fit.columns, fit.intensity.T),
        ):
            side.table.reset(members)
            side.prior = proportions(memberships, PRIOR)
            messages.append(np.zeros((len(side.table), lifts.shape[1])))
            messages[-1][members] = np.log(memberships @ lifts)
        for step, cells in enumerate(slices, self.steps - len(slices) + 1):
            rows, columns = cells.rows, cells.columns
            self.rows.absorb(step, rows, columns, cells.counts, messages[1])
            self.columns.absorb(step, columns, rows, cells.counts, messages[0])


def _habits(slices: list[Cells]) -> tuple[float, float]:
    """The share of cells that the slice before had too, and the variance over the mean of their counts."""
    repeated = cells = squares = events = 0.0
    for last, (keys, counts) in pairwise(slices):
        places, common = find(last.keys, keys)
        now, then = counts[common], last.counts[places[common]]
        repeated, cells = repeated + len(now), cells + len(keys)
        squares, events = squares + np.square(now - then).sum(), events + (now + then - 2).clip(0).sum()
    return (repeated / cells, squares / events) if events else (repeated / max(cells, 1), math.inf)
