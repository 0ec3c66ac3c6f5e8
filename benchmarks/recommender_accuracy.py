"""The recommender's accuracy with its defaults, beside River and implicit under the same protocol."""

import argparse
from itertools import pairwise
from pathlib import Path

import numpy as np
from figures import report
from rating_sets import SETS, Stream, evaluate, in_order, purchases, rating_set, read_rows
from scipy import sparse
from threadpoolctl import threadpool_limits

from gingham.models import Ranker, RatingModel
from gingham.models.ratings.baselines import Popularity
from gingham.models.ratings.clock import SESSION_SECONDS
from gingham.models.ratings.simulation import simulate_ratings
from gingham.pipelines import Recommender
from gingham.pipelines.ratings.evaluation import LENGTH, WARM_UP, HitTally
from gingham.schemas.ratings import WEIGHTS
from gingham.schemas.ratings_scale import Scale

TARGETS = {"ML-100K": (0.915, 0.120), "ml-latest-small": (0.830, 0.057), "MovieTweetings": (1.572, 0.170)}
ALS_REFITS = 40
SMALLEST_BLOCK = 500


def river_model():
    """BiasedMF with the settings of River's own recommender example."""
    from river import optim, reco

    return reco.BiasedMF(
        n_factors=10,
        bias_optimizer=optim.SGD(0.025),
        latent_optimizer=optim.SGD(0.05),
        latent_initializer=optim.initializers.Normal(mu=0.0, sigma=0.1, seed=73),
    )


def river_rmse(stream):
    model, scale, predicted = river_model(), Scale.parse(stream.scale), []
    for user, item, rating in zip(*(column.tolist() for column in stream[:3]), strict=True):
        predicted.append(model.predict_one(user, item))
        model.learn_one(user, item, rating)
    return np.sqrt(np.mean((np.clip(predicted, scale.low, scale.high) - stream.ratings) ** 2))


def als_hits(stream, refits=ALS_REFITS):
    """implicit's ALS, refitted on all earlier events now and then, with each user folded in at each test.

    A new user gets the most popular items.
    """
    from implicit.cpu.als import AlternatingLeastSquares

    size, tests, tally = len(stream.users), stream.tests(), HitTally()
    histories, first = [set() for _ in range(stream.users.max() + 1)], size // WARM_UP
    for number, (user, item) in enumerate(zip(stream.users.tolist(), stream.items.tolist(), strict=True)):
        if number >= first and (number - first) % ((size - first) // refits + 1) == 0:
            seen = sparse.csr_matrix(
                (np.ones(number, np.float32), (stream.users[:number], stream.items[:number]))
            )
            model = AlternatingLeastSquares(
                32, regularization=10, alpha=2, iterations=8, num_threads=1, random_state=0
            )
            model.fit(seen.sign(), show_progress=False)
            factors = model.item_factors
            gram = factors.T @ factors + model.regularization * np.eye(model.factors, dtype=np.float32)
        if tests[number] and item not in histories[user]:
            own = np.fromiter(histories[user], int)
            theirs = factors[own := own[own < len(factors)]]
            scores = factors @ np.linalg.solve(gram + (model.alpha - 1) * theirs.T @ theirs, theirs.sum(0))
            scores = scores if len(own) else np.bincount(seen.indices).astype(float)
            scores[own] = -np.inf
            best = np.argpartition(scores, -LENGTH)[-LENGTH:]
            tally.add(best[np.argsort(-scores[best])].tolist(), [item])
        histories[user].add(item)
    return tally.result(stream.items.max() + 1)


def show_hits(name, hits):
    figures = f"{hits.recall_at_10:.4f} / {hits.ndcg_at_10:.4f}"
    report(f"  {name}: recall@10 / nDCG@10 (coverage {hits.coverage:.3f})", figures)


def show_lists(scores, als):
    popularity = scores.baselines.popularity
    for name, hits in (("gingham", scores), ("decayed popularity", popularity), ("implicit ALS", als)):
        show_hits(name, hits)
    ours, theirs = scores.session_start_recall_at_10, popularity.session_start_recall_at_10
    report("  recall@10 at a session's start", f"{ours:.4f}", f"≥ {theirs:.4f}", ours >= theirs)


def ratings(data):
    for name, (rmse, ndcg) in TARGETS.items():
        scores = evaluate(stream := rating_set(data, name))
        print(name)
        report("  RMSE", f"{scores.rmse:.4f}", f"≤ {rmse}", scores.rmse <= rmse)
        report(
            "  RMSE of River's BiasedMF / of biases",
            f"{river_rmse(stream):.4f} / {scores.baselines.bias.rmse:.4f}",
        )
        report("  MAE / log loss", f"{scores.mae:.4f} / {scores.log_loss:.4f}")
        report("  nDCG@10", f"{scores.ndcg_at_10:.4f}", f"≥ {ndcg}", scores.ndcg_at_10 >= ndcg)
        show_lists(scores, als_hits(stream))


def folds(data):
    """One pass over four fifths of ML-100K, and then the last fifth with the model frozen."""
    parts, errors = [read_rows(data / f"ratings/ml-100k/u{n}.test") for n in range(1, 6)], []
    for held, test in enumerate(parts):
        train = np.vstack(parts[:held] + parts[held + 1 :])
        model = Recommender().learn(Stream(*train.T, "1:5:1").table())
        errors.append(model.predict(Stream(*test.T, "1:5:1").table()) - test[:, 2])
    report(
        "ML-100K, five folds: RMSE / MAE",
        f"{np.sqrt(np.mean(np.square(errors))):.4f} / {np.abs(errors).mean():.4f}",
    )


def shopping(data):
    scores, als = evaluate(stream := purchases()), als_hits(stream, ALS_REFITS // 4)
    print(f"Complete Journey: {len(stream.users):,} purchases, {scores.lists_scored:,} tests of new items")
    show_lists(scores, als)
    ratio = scores.ndcg_at_10 / max(als.ndcg_at_10, scores.baselines.popularity.ndcg_at_10)
    report("  nDCG@10 over the better peer's", f"{ratio:.2f}", "≥ 1.2", ratio >= 1.2)


def openings(data):
    """`purchases` tests few sessions' first items, so its figure for them is rough. This tests them all."""
    stream, model, popularity = purchases(), RatingModel(Scale.parse("implicit")), Popularity()
    users, items, _, times, _ = stream
    order = np.argsort(users, kind="stable")
    opening, new = np.ones((2, len(users)), bool)
    opening[order[1:]] = (np.diff(users[order]) > 0) | (np.diff(times[order]) > SESSION_SECONDS)
    new[:], new[np.unique(users.astype(int) << 32 | items, return_index=True)[1]] = False, True
    tests = np.flatnonzero(opening & new & (np.arange(len(users)) >= len(users) // WARM_UP))
    model.reserve(users.max() + 1, 0)
    ranker, ours, theirs = Ranker(model), 0, 0
    for start, stop in pairwise([0, *tests]):
        part = slice(start, stop)
        model.learn(users[part], items[part], np.full(stop - start, WEIGHTS["purchase"]), times[part])
        popularity.learn(items[part])
        seeker = ranker.user(int(users[stop]), times[stop])
        ours += items[stop] in ranker.top([seeker], LENGTH)[0].items
        theirs += (popularity.top(LENGTH, seeker.entries["item"]) == items[stop]).any(axis=1)
    ours, theirs = ours / len(tests), theirs.max() / len(tests)
    report(
        f"Purchases: recall@10 at {len(tests):,} sessions' starts",
        f"{ours:.4f}",
        f"≥ {theirs:.4f}",
        ours >= theirs,
    )


def blocks(data):
    simulated = in_order(*simulate_ratings(1_000_000, 100_000, 20_000, per_second=100), "1:5:1")
    for name, stream in (("simulated", simulated), ("purchases", purchases())):
        usual, small = evaluate(stream), evaluate(stream, largest_block=SMALLEST_BLOCK)
        print(f"{name}: the default blocks / blocks of {SMALLEST_BLOCK}")
        if stream.scale != "implicit":
            report(
                "  RMSE",
                f"{usual.rmse:.4f} / {small.rmse:.4f}",
                "within 0.5%",
                usual.rmse <= 1.005 * small.rmse,
            )
        figures = f"{usual.ndcg_at_10:.4f} / {small.ndcg_at_10:.4f}"
        report("  nDCG@10", figures, "within 2%", usual.ndcg_at_10 >= 0.98 * small.ndcg_at_10)


PARTS = {"ratings": ratings, "folds": folds, "purchases": shopping, "openings": openings, "blocks": blocks}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    folders = ", ".join(f"ratings/{path}" for path, *_ in SETS.values())
    parser.add_argument("--data", type=Path, default=Path("data"), help=f"a folder that holds {folders}")
    options = parser.parse_args()
    with threadpool_limits(1):
        PARTS[options.part](options.data)
