"""The co-clustering as a whole: the window, the choice of form, and the forecasts."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ...schemas.counts import Form
from ..arrays import Floats, Integers
from ..stateful import Stateful
from .blocks import Fit, Shape, Wanted, proportions
from .cells import Cells, Matrix, Window, find
from .dynamics import Forecaster, from_log_ratios, log_ratios
from .estimate import Estimate
from .per_slice import PerSlice
from .pooled import Pooled
from .zero_inflated import ZeroInflated

EARLY = 4  # slices, each of which decides the form
REVIEW = 64  # slices between later checks
VOTES = 3  # checks that must then agree: a lunch hour is no new stream
VOTING = 16  # slices between those
FEWEST_CELLS = 5  # in a typical row and column of a slice that is to be clustered on its own
FEWEST_MEMBERS = 8  # in a typical cluster
DENSE = INFLATED = 0.1  # shares of cells: non-zero, and zero other than by chance
SURE = 0.97  # the mean probability of a label at which pooling has nothing to add
OVERDISPERSED = 2.0
LASTING = 0.3  # agreement between two slices' labels, above chance
PI_LIMIT = 1e-4  # keeps its logit from swinging between values that all mean "none"


class Forecast(NamedTuple):
    alpha: Floats
    beta: Floats
    pi: float


class CoClusters(Stateful):
    """Learns slices of counts whose rows and columns are numbered from 0."""

    def __init__(
        self, clusters: Wanted = (None, None), form: Form | None = None, window: int = 100, seed: int = 0
    ) -> None:
        """What is None is chosen from the data."""
        self._form = form
        self._seed = seed
        self.form: Form = form or "pooled"
        self.window = Window(window)
        self.per_slice = PerSlice(clusters)
        self.pooled = Pooled(clusters)
        self.alpha, self.beta, self.pi = Forecaster(), Forecaster(), Forecaster()
        self.steps = 0
        self.votes = 0  # for the other form, in a row

    @property
    def shape(self) -> Shape:
        """Q and L, which are 0 before the first slice."""
        return (self.pooled if self.form == "pooled" else self.per_slice).events.shape

    @property
    def forecast(self) -> Forecast | None:
        """For the next slice that holds any event."""
        if not len(self.pi.forecast):
            return None
        shares = from_log_ratios(self.alpha.forecast), from_log_ratios(self.beta.forecast)
        return Forecast(*shares, float(expit(self.pi.forecast[0])))

    def learn(self, number: int, cells: Cells) -> Estimate:
        """Take the next slice that holds any event, with its cells summed."""
        self.steps += 1
        random = np.random.default_rng([self._seed, self.steps])
        matrix = cells.matrix()
        self._choose_form(matrix, random)
        self.window.add(number, cells)
        if self.form == "pooled":
            estimate = self.pooled.learn(matrix, self.window, random)
        else:
            estimate = self.per_slice.learn(number, matrix, self.forecast, random)
        for name, shares, members in (
            ("alpha", estimate.alpha, matrix.rows),
            ("beta", estimate.beta, matrix.columns),
        ):
            ratios = log_ratios(shares, len(members))
            getattr(self, name).learn(ratios, random)
            if len(ratios):
                estimate.evidence[name] = ratios, float(np.mean(1 / (shares * len(members) + 1)))
        sparsity = np.array([logit(min(max(estimate.pi, PI_LIMIT), 1 - PI_LIMIT))])
        self.pi.learn(sparsity, random)
        if self.form == "per-slice":
            zeros = estimate.pi * (1 - estimate.pi) * len(matrix.rows) * len(matrix.columns)
            estimate.evidence["pi"] = sparsity, 1 / (zeros + 1)
        return estimate

    def amend(self, number: int, late: Cells) -> None:
        """Add late events to a slice of the window. The pooled form takes them in at its next review."""
        if number in self.window.slices:
            self.per_slice.amend(number, late, ~find(self.window.slices[number][0], late.keys)[1])
        self.window.add(number, late)

    def rewind(self, first: int) -> None:
        """The slices from this one on will be learned again."""
        for shelf in (self.window.slices, self.per_slice.labels):
            for number in [number for number in shelf if number >= first]:
                del shelf[number]
        if self.window.dropped is not None:
            self.window.dropped = min(self.window.dropped, first - 1)

    def forget(self, rows: Integers, columns: Integers) -> None:
        """These numbers, which are nowhere in the window, will be given to other rows and columns."""
        self.pooled.forget(rows, columns)

    def _choose_form(self, matrix: Matrix, random: np.random.Generator) -> None:
        form = self._form
        if form is None:
            if self.steps > EARLY and self.steps % (VOTING if self.votes else REVIEW):
                return
            previous = [cells.matrix() for cells in self.window.latest(1)]
            form = "per-slice" if _stands_alone(matrix, previous, random) else "pooled"
            self.votes = 0 if form == self.form else self.votes + 1
            if self.steps > EARLY and self.votes < VOTES:
                return
        if form != self.form:
            self.form, self.votes = form, 0
            for part in (self.per_slice, self.pooled, self.alpha, self.beta, self.pi):
                part.reset()


def _stands_alone(matrix: Matrix, previous: list[Matrix], random: np.random.Generator) -> bool:
    """Whether the paper's model explains this slice, and pooling it with others would add nothing."""
    values = matrix.values
    if min(np.median(np.diff(values.indptr)), np.median(np.bincount(values.indices))) < FEWEST_CELLS:
        return False
    model = ZeroInflated(values)
    fit = model.discover((None, None), random, rounds=2)
    crowded = any(len(side) < FEWEST_MEMBERS * side.shape[1] for side in (fit.rows, fit.columns))
    if fit.shape == (1, 1) or crowded or model.overdispersion(fit) > OVERDISPERSED:
        return False
    dense: bool = values.nnz > DENSE * values.shape[0] * values.shape[1]
    if (
        dense
        and fit.pi > INFLATED
        and min(fit.rows.max(axis=1).mean(), fit.columns.max(axis=1).mean()) > SURE
    ):
        return True
    return not _lasting(fit, matrix, previous[0]) if previous else dense


def _lasting(fit: Fit, matrix: Matrix, previous: Matrix) -> bool:
    """Whether rows and columns had the same labels in the previous slice."""
    shares = proportions(fit.rows), proportions(fit.columns)
    earlier = ZeroInflated(previous.values).follow(*shares, fit.pi, (fit.events, fit.exposure))
    for members, now, members_then, then in (
        (matrix.rows, fit.rows, previous.rows, earlier.rows),
        (matrix.columns, fit.columns, previous.columns, earlier.columns),
    ):
        places, common = find(members_then, members)
        if not common.any():
            return False
        now, then = now[common], then[places[common]]
        chance = now.mean(axis=0) @ then.mean(axis=0)
        if now.shape[1] > 1 and np.vdot(now, then) / len(now) - chance < LASTING * (1 - chance):
            return False
    return True
