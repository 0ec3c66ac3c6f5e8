"""Polezhaeva's experiment as written, on MovieLens 100K; and Brand's SVD through a million updates."""

import argparse
from pathlib import Path

import numba
import numpy as np
from figures import report
from rating_sets import read_rows
from threadpoolctl import threadpool_limits

from gingham.models import IncrementalSVD

RANK, ETA, LAMBDA, ITERATIONS = 15, 0.001, 0.025, 41
PRINTED_BETA = np.array([2.52, 3.03, 3.28, 3.63, 3.96])
LEVELS = np.arange(1.0, 6)
USERS, ITEMS = 943, 1682
BRAND_RANK = 14


@numba.njit
def iterate(users, items, targets, left, right):
    """Eq. 6 and 7, a cell at a time."""
    for user, item, target in zip(users, items, targets):  # noqa: B905
        error = target - (left[user] * right[item]).sum()
        for k in range(RANK):
            u, r = left[user, k], right[item, k]
            left[user, k] = (1 - ETA * LAMBDA) * u + ETA * r * error
            right[item, k] = (1 - ETA * LAMBDA) * r + ETA * u * error


class Gha:
    def __init__(self, train, free_beta):
        random = np.random.default_rng(0)
        self.train, self.free_beta, self.beta = train[random.permutation(len(train))], free_beta, LEVELS
        self.left, self.right = random.uniform(0, 0.1, (USERS, RANK)), random.uniform(0, 0.1, (ITEMS, RANK))

    def scores(self, cells):
        return np.einsum("ij,ij->i", self.left[cells[:, 0]], self.right[cells[:, 1]])

    def level_means(self):
        return np.bincount(self.train[:, 2], self.scores(self.train)) / np.bincount(self.train[:, 2])

    def run(self, iterations):
        for _ in range(iterations):
            users, items, levels = self.train.T.copy()
            iterate(users, items, self.beta[levels], self.left, self.right)
            if self.free_beta:
                self.beta = self.level_means()
        return self

    def rmse(self, cells, values=LEVELS):
        return np.sqrt(np.mean((values[cells[:, 2]] - self.scores(cells)) ** 2))


def brand_mae(train, test, centred):
    """Users arrive as columns. The cells that one lacks are imputed from the SVD so far, by least squares."""
    ratings, known = np.zeros((ITEMS, USERS)), np.zeros((ITEMS, USERS), bool)
    ratings[train[:, 1], train[:, 0]], known[train[:, 1], train[:, 0]] = train[:, 2] + 1, True
    base = np.full((ITEMS, USERS), ratings[known].mean())
    for axis in (1, 0) if centred else ():
        base += ((ratings - base) * known).sum(axis, keepdims=True) / (known.sum(axis, keepdims=True) + 5)
    svd = IncrementalSVD(np.zeros((ITEMS, 0)), max_rank=BRAND_RANK)
    for column, seen in zip((ratings - base).T, known.T, strict=True):
        basis = svd.left * svd.values
        ridge = (svd.shape[1] if centred else 1e-6) * np.eye(svd.rank)
        mixture = np.linalg.solve(basis[seen].T @ basis[seen] + ridge, basis[seen].T @ column[seen])
        svd.add_column(np.where(seen, column, (basis @ mixture).clip(-4, 4)))
    predicted = (svd.matrix() + base)[test[:, 1], test[:, 0]].clip(1, 5)
    return np.abs(predicted - test[:, 2] - 1).mean()


def paper(data):
    parts = [read_rows(data / f"ratings/ml-100k/u{n}.test")[:, :3].astype(int) - 1 for n in range(1, 6)]
    folds = [(np.vstack(parts[:n] + parts[n + 1 :]), parts[n]) for n in range(5)]
    train, test = folds[0]
    print(f"Fold u1, rank {RANK}, η {ETA}, λ {LAMBDA}, {ITERATIONS} iterations; the paper prints RMSE 0.923")
    for name, free in (("β free, as written", True), ("β held at 1 to 5", False)):
        model = Gha(train, free).run(ITERATIONS)
        report(f"  {name}: RMSE against β, on the training cells", f"{model.rmse(train, model.beta):.3f}")
        report("    RMSE against the held-out ratings", f"{model.rmse(test):.3f}")
        print(f"    mean score by level {model.level_means().round(2)}; the paper prints {PRINTED_BETA}")
    errors = [model.run(1).rmse(test) for _ in range(300)]
    report(
        f"  β held: best held-out RMSE, at iteration {ITERATIONS + 1 + np.argmin(errors)}",
        f"{min(errors):.3f}",
    )
    print("Iterations to a training RMSE of 0.923, β held; the paper prints 1,000 at 600 users and 40 at 940")
    for users in (200, 400, 600, 800, USERS):
        cells = np.vstack(parts)
        model = Gha(cells[cells[:, 0] < users], False)
        needed = next(n for n in range(1, 2000) if model.run(1).rmse(model.train) <= 0.923)
        report(f"  {users} users", str(needed))
    print(f"Brand's ISVD alone, rank {BRAND_RANK}, five folds; the paper quotes MAE 0.791")
    for name, centred in (("least-squares imputation", False), ("centred on biases, ridge imputation", True)):
        report(f"  {name}", f"{np.mean([brand_mae(*fold, centred) for fold in folds]):.3f}")


def orthogonality(data, updates=1_000_000):
    random = np.random.default_rng(0)
    svd, worst = IncrementalSVD(random.normal(size=(2000, 1000)), max_rank=10), 0.0
    for update in range(updates):
        svd.set_cell(random.integers(2000), random.integers(1000), 10 * random.normal())
        if update % 997 == 0:
            worst = max(
                worst, *(np.abs(side.T @ side - np.eye(svd.rank)).max() for side in (svd.left, svd.right))
            )
    report(
        f"Worst entry of UᵀU − I and VᵀV − I in {updates:,} updates", f"{worst:.1e}", "≤ 1e-9", worst <= 1e-9
    )


PARTS = {"paper": paper, "orthogonality": orthogonality}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--data", type=Path, default=Path("data"), help="a folder that holds ratings/ml-100k")
    options = parser.parse_args()
    with threadpool_limits(1):
        PARTS[options.part](options.data)
