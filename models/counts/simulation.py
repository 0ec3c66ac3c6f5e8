"""Count streams whose clusters and change points are known."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.signal import lfilter
from scipy.special import expit, softmax

from ..arrays import Floats, Integers

PAPER_INTENSITY = np.array([[6.0, 4.0], [1.0, 2.0], [7.0, 3.0]])
PAPER_SHAPE = (350, 300)
PAPER_CHANGES = {"alpha": (22, 88, 138), "beta": (33, 83, 149), "pi": (22, 88, 138)}

Null = Literal["flat", "drift", "daily", "weekly", "outliers", "autocorrelated"]


@dataclass
class SimulatedSlice:
    """One slice's non-zero cells, and the true cluster of every row and column, by number."""

    rows: Integers
    columns: Integers
    counts: Integers
    row_clusters: Integers
    column_clusters: Integers


class Curves(NamedTuple):
    """The true α, β and π of each slice."""

    alpha: Floats
    beta: Floats
    pi: Floats


def paper_curves(seed: int = 0, slices: int = 200) -> Curves:
    """The steps of Marchello et al.'s figure 1, at `PAPER_CHANGES`."""

    def steps(signal: str, *levels: float) -> Floats:
        return np.array(levels)[np.searchsorted(PAPER_CHANGES[signal], np.arange(slices), side="right")]

    return _curves(
        np.random.default_rng([seed, 0]).normal(size=(4, slices)),
        steps("alpha", 0, 0, 0.3, 0.8),
        steps("alpha", 0.7, 0.2, 0.4, 0.6),
        steps("beta", 0.1, 0.7, 0.3, 0.6),
        steps("pi", 0.35, 0.7, 0.25, 0.6),
    )


def null_curves(kind: Null, seed: int = 0, slices: int = 2000) -> Curves:
    """Hourly curves with the paper's noise and no change point."""
    random = np.random.default_rng([seed, 0])
    hours = np.arange(slices)
    noise = random.normal(size=(4, slices))
    daily = 0.5 * np.sin(2 * np.pi * hours / 24) + 0.3 * ((hours % 24 >= 8) & (hours % 24 < 18))
    outliers = random.choice([-1, 1], slices) * random.uniform(0.5, 1.2, slices)
    shift = {
        "drift": 0.5 * np.sin(2 * np.pi * (hours / 500 + random.random())),
        "daily": daily,
        "weekly": daily - 0.5 * (hours % 168 >= 120),
        "outliers": outliers * (random.random(slices) < 0.01),
    }.get(kind, np.zeros(slices))
    if kind == "autocorrelated":
        noise = _autocorrelated(noise, 0.5)
    return _curves(noise, 0.3 + shift, np.full(slices, 0.4), 0.3 + shift, 0.5 + shift)


def zip_stream(
    curves: Curves, seed: int = 0, shape: tuple[int, int] = PAPER_SHAPE
) -> Iterator[SimulatedSlice]:
    """Zero-inflated Poisson slices, with every label drawn afresh in each."""
    random = np.random.default_rng([seed, 1])
    for alpha, beta, pi in zip(*curves, strict=True):
        row_clusters = random.choice(len(alpha), shape[0], p=alpha)
        column_clusters = random.choice(len(beta), shape[1], p=beta)
        rows, columns = np.nonzero(random.random(shape) >= pi)
        counts = random.poisson(PAPER_INTENSITY[row_clusters[rows], column_clusters[columns]])
        seen = counts > 0
        yield SimulatedSlice(rows[seen], columns[seen], counts[seen], row_clusters, column_clusters)


def paper_stream(
    seed: int = 0, slices: int = 200, shape: tuple[int, int] = PAPER_SHAPE
) -> Iterator[SimulatedSlice]:
    """The paper's experiment: 3 × 2 clusters, whose proportions and sparsity change at `PAPER_CHANGES`."""
    return zip_stream(paper_curves(seed, slices), seed, shape)


def heavy_stream(
    seed: int = 0,
    slices: int = 60,
    shape: tuple[int, int] = (3000, 600),
    events: float | Floats = 3000,
    change: int | None = None,
    birth: int | None = None,
    churn: float = 0.01,
) -> Iterator[SimulatedSlice]:
    """A stream like real ones: 6 × 5 lasting clusters, nearly empty slices and heavy tails.

    Args:
        events: The mean number in a slice, or in each slice.
        change: The slice from which row cluster 0 prefers other columns.
        birth: The slice before which row cluster 5 does not exist.
        churn: The share of ids that each slice replaces. A fifth as many rows draw a new label.
    """
    random = np.random.default_rng([seed, 2])
    affinity = 1 + 9 * np.eye(6, 5)
    affinity[5, [1, 3]] = 6
    replaced = [int(churn * size) for size in shape]
    totals = [size + slices * new for size, new in zip(shape, replaced, strict=True)]
    row_weights, column_weights = random.lognormal(0, 1.5, totals[0]), random.lognormal(0, 1.2, totals[1])
    row_clusters = random.integers(6 if birth is None else 5, size=totals[0])
    column_clusters = random.integers(5, size=totals[1])
    live_rows, live_columns = live = [np.arange(size) for size in shape]
    for index, mean in enumerate(np.broadcast_to(events, slices)):
        for ids, size, new in zip(live, shape, replaced, strict=True):
            ids[random.choice(size, new, replace=False)] = size + index * new + np.arange(new)
        row_clusters = row_clusters.copy()
        movers = live_rows[random.random(shape[0]) < churn / 5]
        row_clusters[movers] = random.integers(6 if index >= (birth or 0) else 5, size=len(movers))
        if index == birth:
            row_clusters[random.random(totals[0]) < 1 / 6] = 5
        if index == change:
            affinity[0] = [6, 1, 6, 1, 1]
        rows = _draw(random, live_rows, row_weights[live_rows], random.poisson(mean))
        columns = np.zeros_like(rows)
        for cluster, tastes in enumerate(affinity):
            own = row_clusters[rows] == cluster
            weights = tastes[column_clusters[live_columns]] * column_weights[live_columns]
            columns[own] = _draw(random, live_columns, weights, int(own.sum()))
        counts = np.minimum(random.zipf(2.2, len(rows)), 200)
        yield SimulatedSlice(rows, columns, counts, row_clusters, column_clusters)


def office_means(
    seed: int = 0, days: int = 28, shape: tuple[int, int] = (30, 20), events: float = 20_000
) -> Iterator[Floats]:
    """The mean count of each cell, minute by minute from a Monday on, with no change point.

    Each of three row clusters has its own daily wave. There are office hours and slow weekends, and the
    whole stream, each row and each column have noise that lingers.
    """
    random = np.random.default_rng([seed, 3])
    row_clusters, column_clusters = (random.integers(3, size=size) for size in shape)
    shares = np.outer(*(random.lognormal(0, 0.8, size) for size in shape))
    shares *= 1 + 4 * (row_clusters[:, None] == column_clusters)
    shares /= shares.sum()
    noises = [0.08 * _autocorrelated(random.normal(size=(size, days * 1440)), 0.7).T for size in (1, *shape)]
    for minute, (whole, rows, columns) in enumerate(zip(*noises, strict=True)):
        hour = minute / 60
        weekend = hour % 168 >= 120
        level = whole + (-0.5 if weekend else 0.3 * (8 <= hour % 24 < 18))
        waves = 0.6 * np.sin(2 * np.pi * (hour - 6 - 2 * row_clusters) / 24)
        yield events * shares * np.outer(np.exp(level + waves + rows), np.exp(columns))


def adjusted_rand_index(first: Integers, second: Integers) -> float:
    """1 if two labellings make the same groups, and about 0 if they are unrelated."""

    def pairs(labels: Integers) -> float:
        sizes = np.unique(labels, return_counts=True)[1]
        return float(sizes @ (sizes - 1.0) / 2)

    first, second = (np.unique(labels, return_inverse=True)[1] for labels in (first, second))
    one, other = pairs(first), pairs(second)
    chance = one * other / max(len(first) * (len(first) - 1) / 2, 1)
    best = (one + other) / 2
    return 1.0 if best == chance else (pairs(first * len(first) + second) - chance) / (best - chance)


def _curves(noise: Floats, first: Floats, second: Floats, columns: Floats, sparsity: Floats) -> Curves:
    first, second = first + 0.12 * noise[0], second + 0.12 * noise[1]
    columns, sparsity = columns + 0.1 * noise[2], sparsity + 0.1 * noise[3]
    return Curves(
        softmax(np.column_stack([first, second, 1 - first - second]), axis=1),
        softmax(np.column_stack([columns, 1 - columns]), axis=1),
        expit(2 * sparsity - 1),
    )


def _autocorrelated(noise: Floats, correlation: float) -> Floats:
    filtered: Floats = lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise)
    return filtered


def _draw(random: np.random.Generator, ids: Integers, weights: Floats, count: int) -> Integers:
    return random.choice(ids, count, p=weights / weights.sum())
