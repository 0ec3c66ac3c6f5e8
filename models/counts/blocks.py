"""What both latent block models share: a fit, its bound, and the search for Q and L by ICL."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr, xlogy

from ..arrays import Floats, Integers
from ..compiled import kernel

Shape = tuple[int, int]  # Q and L
Wanted = tuple[int | None, int | None]  # None leaves the number to ICL

MOST_CLUSTERS = 24  # that ICL may choose on an axis
FIRST_GUESS = (4, 4)
SEARCH_ITERATIONS = 12
KEEPING = 0.5  # of its worth is enough for a cluster that is already there, so that it does not come and go
TRACE = 1e-9  # keeps an empty cluster's logarithms finite


@dataclass
class Fit:
    rows: Floats  # τ
    columns: Floats  # η
    events: Floats  # S, of each block
    exposure: Floats  # D: what S would be at an intensity of 1
    intensity: Floats
    likelihood: float  # the expected log-likelihood of the counts, given the labels
    pi: float = 0.0

    @property
    def shape(self) -> Shape:
        return self.rows.shape[1], self.columns.shape[1]

    @property
    def sides(self) -> tuple[Floats, Floats]:
        return self.rows, self.columns

    @cached_property
    def bound(self) -> float:
        """F, the variational lower bound, without the terms that no parameter touches."""
        labels = (
            entr(side).sum() - len(side) * entr(column_sums(side) / len(side)).sum() for side in self.sides
        )
        return self.likelihood + float(sum(labels))

    def reordered(self, rows: Integers, columns: Integers) -> "Fit":
        blocks = np.ix_(rows, columns)
        return replace(
            self,
            rows=self.rows.take(rows, axis=1),
            columns=self.columns.take(columns, axis=1),
            events=self.events[blocks],
            exposure=self.exposure[blocks],
            intensity=self.intensity[blocks],
        )


class BlockModel(ABC):
    """A way of explaining one matrix by blocks."""

    def __init__(self, counts: Any) -> None:
        self.counts = counts
        self.votes = [np.ones(size) for size in counts.shape]  # each member's say in the number of clusters

    @abstractmethod
    def start(self, shape: Shape, random: np.random.Generator) -> tuple[Floats, Floats]:
        """A first τ and η, from nothing."""

    @abstractmethod
    def fit(self, rows: Floats, columns: Floats, iterations: int = 20) -> Fit:
        """Variational EM from this τ and η."""

    @abstractmethod
    def parameters(self, shape: Shape) -> int:
        """How many are free, beside α and β."""

    def worth(self, fit: Fit) -> float:
        """The log-likelihood that a cluster must add, beyond ICL's penalty, to be of any use."""
        return 0.0

    def obeys(self, shape: Shape, wanted: Wanted) -> bool:
        """Whether there are as many clusters as wanted, or as there are members to fill them."""
        sides = zip(shape, wanted, self.counts.shape, strict=True)
        return all(not given or min(given, members) <= size <= given for size, given, members in sides)

    def advantage(self, fit: Fit, over: Fit) -> float:
        """How much better one fit is than another: by the bound if they are of a size, or else by ICL."""
        if fit.shape == over.shape:
            return fit.bound - over.bound
        worth = max(self.worth(fit), self.worth(over)) * (KEEPING if sum(fit.shape) < sum(over.shape) else 1)
        return (
            self._complete(fit)
            - self._complete(over)
            - self._penalty(fit.shape, worth)
            + self._penalty(over.shape, worth)
        )

    def search(self, around: Shape, wanted: Wanted, random: np.random.Generator) -> Fit:
        """Fit more clusters than are likely to be there, and merge the spare ones.

        This finds better optima than a start at the right size, and finds that size on the way.
        """
        rows, columns = (
            max(given or 1, min(size, _roomier(given) if given else min(_roomier(now), MOST_CLUSTERS)))
            for now, given, size in zip(around, wanted, self.counts.shape, strict=True)
        )
        return self.simplify(self.fit(*self.start((rows, columns), random), SEARCH_ITERATIONS), wanted)

    def discover(self, wanted: Wanted, random: np.random.Generator, rounds: int = 3) -> Fit:
        """The best of a few searches, each about the size that the best so far has."""
        best = self.search(FIRST_GUESS, wanted, random)
        for _ in range(rounds - 1):
            fit = self.search(best.shape, wanted, random)
            if self.advantage(fit, best) > 0:
                best = fit
        return best.reordered(*(np.argsort(-side.sum(axis=0)) for side in best.sides))

    def simplify(self, fit: Fit, wanted: Wanted) -> Fit:
        """Merge clusters down to the wanted number, or for as long as ICL rises."""
        while True:
            rows, columns = self._merges(fit, wanted)
            if (rows.shape[1], columns.shape[1]) == fit.shape:
                return fit
            fit = self.fit(fit.rows @ rows, fit.columns @ columns, SEARCH_ITERATIONS)

    def _complete(self, fit: Fit) -> float:
        """F without the labels' entropy, as ICL has it."""
        entropies = ((votes @ entr(side)).sum() for votes, side in zip(self.votes, fit.sides, strict=True))
        return fit.bound - float(sum(entropies))

    def _penalty(self, shape: Shape, worth: float) -> float:
        rows, columns = map(math.log, self.counts.shape)
        icl = (shape[0] - 1) * rows + (shape[1] - 1) * columns + self.parameters(shape) * (rows + columns)
        return icl / 2 + worth * sum(shape)

    def _merges(self, fit: Fit, wanted: Wanted) -> list[Floats]:
        """For each axis, the matrix that adds old clusters into new ones. Block sums alone decide it."""
        maps = [np.eye(size) for size in fit.shape]
        sizes = [votes @ side for votes, side in zip(self.votes, fit.sides, strict=True)]
        worth = self.worth(fit)
        while True:
            events, exposure = (maps[0].T @ sums @ maps[1] for sums in (fit.events, fit.exposure))
            shape = events.shape
            options = []
            for axis, given in enumerate(wanted):
                if shape[axis] > (given or 1):
                    sums = (events, exposure) if axis == 0 else (events.T, exposure.T)
                    gain, kept, gone = _best_merge(*sums, sizes[axis] @ maps[axis])
                    smaller = shape[0] - 1 + axis, shape[1] - axis
                    gain += self._penalty(shape, worth) - self._penalty(smaller, worth)
                    if given or gain > 0:
                        options.append((gain, axis, kept, gone))
            if not options:
                return maps
            _, axis, kept, gone = max(options)
            maps[axis][:, kept] += maps[axis][:, gone]
            maps[axis] = np.delete(maps[axis], gone, axis=1)


def _roomier(clusters: int) -> int:
    return clusters + max(2, clusters // 2)


def _best_merge(events: Floats, exposure: Floats, sizes: Floats) -> tuple[float, int, int]:
    def score(events: Floats, exposure: Floats, sizes: Floats) -> Floats:
        intensity = (events + TRACE) / (exposure + TRACE)
        total: Floats = xlogy(events, intensity).sum(axis=-1) + xlogy(sizes, sizes)
        return total

    kept, gone = np.triu_indices(len(sizes), 1)
    apart = score(events, exposure, sizes)
    together = score(*(sums[kept] + sums[gone] for sums in (events, exposure, sizes)))
    gains = together - apart[kept] - apart[gone]
    best = np.argmax(gains)
    return float(gains[best]), int(kept[best]), int(gone[best])


def column_sums(tall: Floats) -> Floats:
    """Several times as fast as `sum(axis=0)`, when the columns are few."""
    sums: Floats = np.ones(len(tall)) @ tall
    return sums


def proportions(memberships: Floats, prior: float = TRACE) -> Floats:
    sizes: Floats = column_sums(memberships) + prior
    return sizes / float(sizes.sum())


def matched(likeness: Floats) -> Integers:
    """The order of new clusters (columns) that lets most keep the number of an old one (rows).

    Numbers have no holes: when a cluster has gone, the one with the highest number takes its place.
    """
    old, new = linear_sum_assignment(likeness, maximize=True)
    count = likeness.shape[1]
    order = np.full(count, -1)
    order[old[old < count]] = new[old < count]
    order[order < 0] = np.setdiff1d(np.arange(count), order)
    return order


@kernel
def softmax(scores: Floats) -> Floats:
    """Turn each row of log-probabilities into probabilities, in place."""
    for row in scores:
        top, total = row[0], 0.0
        for score in row:
            top = max(top, score)
        for k in range(len(row)):
            row[k] = np.exp(row[k] - top) if row[k] >= top - 40 else 0.0
            total += row[k]
        for k in range(len(row)):
            row[k] /= total
    return scores
