from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csr_array
from scipy.special import softmax
from scipy.stats import poisson

from gingham.models.counts.blocks import matched
from gingham.models.counts.degree_corrected import DegreeCorrected
from gingham.models.counts.simulation import PAPER_INTENSITY
from gingham.models.counts.simulation import adjusted_rand_index as ari
from gingham.models.counts.zero_inflated import ZeroInflated

SEEDS = st.integers(0, 2**32)


def planted(random, intensity=PAPER_INTENSITY, pi=0.4, shape=(60, 200)):
    rows, columns = (random.integers(k, size=n) for k, n in zip(intensity.shape, shape, strict=True))
    counts = random.poisson(intensity[rows][:, columns]) * (random.random(shape) > pi)
    return counts.astype(float), rows, columns


def vague(random, counts, shape=(3, 2)):
    return [random.dirichlet(np.ones(k), n) for k, n in zip(shape, counts.shape, strict=True)]


def cell_likelihoods(counts, fit):
    """ln p(X_ij | q, l) for every cell and block, with A summed out."""
    cells = counts[:, :, None, None]
    return np.log(fit.pi * (cells == 0) + (1 - fit.pi) * poisson.pmf(cells, fit.intensity))


def mean_field(counts, rows, columns, intensity, pi):
    """The paper's dense updates, with δ = q(A) a matrix of its own."""
    for _ in range(100):
        kept = 1 - (counts == 0) * pi / (pi + (1 - pi) * np.exp(-rows @ intensity @ columns.T))
        logs = np.log(intensity)
        rows = softmax(
            counts @ columns @ logs.T - kept @ columns @ intensity.T + np.log(rows.mean(0)), axis=1
        )
        columns = softmax(
            counts.T @ rows @ logs - kept.T @ rows @ intensity + np.log(columns.mean(0)), axis=1
        )
        intensity, pi = (rows.T @ counts @ columns) / (rows.T @ kept @ columns), 1 - kept.mean()
    return rows, columns, intensity, pi


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([0.2, 0.9]))  # one is multiplied as a dense matrix, and one as a sparse one
def test_the_sparse_steps_are_those_that_visit_every_cell(seed, pi):
    random = np.random.default_rng(seed)
    counts, *_ = planted(random, pi=pi, shape=(15, 12))
    model, start = ZeroInflated(csr_array(counts)), vague(random, counts)
    before, after = model.fit(*start, iterations=0), model.fit(*start, iterations=1)
    logs = cell_likelihoods(counts, before)
    rows = softmax(np.einsum("ijql,jl->iq", logs, before.columns) + np.log(before.rows.mean(0)), axis=1)
    columns = softmax(np.einsum("ijql,iq->jl", logs, rows) + np.log(before.columns.mean(0)), axis=1)
    assert after.rows == pytest.approx(rows, abs=1e-7)
    assert after.columns == pytest.approx(columns, abs=1e-7)
    factorials = poisson.logpmf(counts, 1).sum() + counts.size
    expected = np.einsum("ijql,iq,jl", cell_likelihoods(counts, after), rows, columns)
    assert after.likelihood + factorials == pytest.approx(expected)


def test_the_sparse_fit_ends_where_the_papers_dense_one_does():
    counts, rows, columns = planted(np.random.default_rng(0), shape=(100, 600))
    start = np.eye(3)[rows] * 0.7 + 0.1, np.eye(2)[columns] * 0.8 + 0.1
    fit = ZeroInflated(csr_array(counts)).fit(*start, iterations=100)
    dense = mean_field(counts, *start, PAPER_INTENSITY * 1.2, 0.5)
    for ours, theirs in zip((fit.rows, fit.columns, fit.intensity, fit.pi), dense, strict=True):
        assert ours == pytest.approx(theirs, abs=0.02)
    assert fit.pi == pytest.approx(0.4, abs=0.01)


@settings(max_examples=10)
@given(SEEDS, st.sampled_from([ZeroInflated, DegreeCorrected]))
def test_the_bound_never_falls(seed, kind):
    random = np.random.default_rng(seed)
    counts, *_ = planted(random, shape=(30, 25))
    model, start = kind(csr_array(counts)), vague(random, counts, (4, 3))
    bounds = [model.fit(*start, iterations).bound for iterations in range(10)]
    slack = 1e-8 if kind is ZeroInflated else 0.05  # the other's priors are outside its bound
    assert all(later >= earlier - slack for earlier, later in pairwise(bounds))
    assert bounds[-1] > bounds[0]


@pytest.mark.parametrize("kind", [ZeroInflated, DegreeCorrected])
@pytest.mark.parametrize("shape", [(1, 1), (2, 2), (4, 3), (9, 9)])
def test_a_planted_checkerboard_is_found_with_its_size(kind, shape):
    random = np.random.default_rng(0)
    counts, rows, columns = planted(random, 1 + 4 * np.eye(*shape), 0.3 * (kind is ZeroInflated), (200, 200))
    fit = kind(csr_array(counts)).discover((None, None), random)
    assert fit.shape == shape
    assert min(ari(fit.rows.argmax(axis=1), rows), ari(fit.columns.argmax(axis=1), columns)) > 0.98


@pytest.mark.parametrize(
    ("came_from", "old", "order"),
    [([2, 0, 1], 3, [1, 2, 0]), ([1, 1, 0], 2, [2, 0, 1]), ([3, 0, 2], 4, [1, 0, 2])],
)
def test_clusters_keep_their_numbers(came_from, old, order):
    likeness = np.eye(old)[:, came_from] * [3, 2, 1]
    assert matched(likeness).tolist() == order
