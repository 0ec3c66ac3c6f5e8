"""First guesses at clusters, for variational EM to refine."""

from typing import Any

import numpy as np

from ..arrays import Floats

POWER_ITERATIONS = 4
SPARE_DIRECTIONS = 4
SAMPLE = 4000  # points that place the centres
LLOYD_ITERATIONS = 10
TRIALS = 4  # candidates for each next centre, of which the best is kept (greedy k-means++)
DOUBT = 0.02  # of each first label, so that no cluster starts empty


def singular_vectors(matrix: Any, rank: int, random: np.random.Generator) -> tuple[Floats, Floats]:
    """The leading left and right singular vectors, each times its value, by randomised subspace iteration."""
    right = random.normal(size=(matrix.shape[1], min(rank + SPARE_DIRECTIONS, *matrix.shape)))
    for _ in range(POWER_ITERATIONS):
        right = np.linalg.qr(matrix.T @ (matrix @ right))[0]
    left = matrix @ right
    squares, turn = np.linalg.eigh(left.T @ left)
    squares, turn = squares[::-1][:rank], turn[:, ::-1][:, :rank]
    return left @ turn, right @ turn * np.sqrt(np.maximum(squares, 0))


def k_means(points: Floats, weights: Floats, clusters: int, random: np.random.Generator) -> Floats:
    """Nearly certain memberships of the points, from weighted k-means."""
    chosen = random.choice(len(points), SAMPLE, replace=False) if len(points) > SAMPLE else slice(None)
    sample, weights = points[chosen], weights[chosen]
    lengths = np.square(sample).sum(axis=1, keepdims=True)
    centres = np.empty((clusters, points.shape[1]))
    nearest = np.full((len(sample), 1), 4 * lengths.max() + 1)
    for k in range(clusters):
        chances = np.cumsum(weights * nearest[:, 0])
        trials = sample[np.searchsorted(chances, random.random(TRIALS) * chances[-1])]
        distances = np.clip(lengths + _remoteness(sample, trials), 0, nearest)
        best = np.argmin(weights @ distances)
        centres[k], nearest = trials[best], distances[:, [best]]
    for _ in range(LLOYD_ITERATIONS):
        members = _nearest(sample, centres) * weights[:, None]
        sizes = members.sum(axis=0)[:, None]
        np.divide(members.T @ sample, sizes, out=centres, where=sizes > 0)
    return _nearest(points, centres) * (1 - DOUBT) + DOUBT / clusters


def _remoteness(points: Floats, centres: Floats) -> Floats:
    """Squared distances, less the points' own squared lengths."""
    remoteness: Floats = np.square(centres).sum(axis=1) - 2 * points @ centres.T
    return remoteness


def _nearest(points: Floats, centres: Floats) -> Floats:
    members: Floats = np.eye(len(centres))[_remoteness(points, centres).argmin(axis=1)]
    return members
