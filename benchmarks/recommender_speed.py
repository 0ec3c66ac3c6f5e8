"""The recommender alone, with no broker, on one core. Times are CPU times."""

import argparse
import resource

import numpy as np
from figures import report, timed
from recommender_accuracy import river_model
from threadpoolctl import threadpool_limits

from gingham.models import Ranker, RatingModel
from gingham.models.ratings.simulation import simulate_ratings
from gingham.schemas.ratings_scale import Scale
from gingham.state.records import Recorder, snapshot

BATCH = 4000
RIVER_EVENTS = 300_000
LIVE_RATE = 2000  # events a second


def batches(stream):
    for start in range(0, len(stream.users), BATCH):
        yield [column[start : start + BATCH] for column in stream]


def learn(stream):
    model = RatingModel(Scale.parse("1:5:1"))
    for batch in batches(stream):
        model.learn(*batch)
    return model


def river_rate(stream):
    model = river_model()
    rows = list(zip(*(column[:RIVER_EVENTS].tolist() for column in stream[:3]), strict=True))
    return len(rows) / timed(lambda: [model.learn_one(*row) for row in rows])[0]


def peak_gigabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def large():
    stream = simulate_ratings(10_000_000, 1_000_000, 100_000, per_second=1000)
    seconds, model = timed(learn, stream)
    rate, peak = len(stream.users) / seconds, peak_gigabytes()
    print("1M users, 100k items, 10M ratings")
    report("  the process's peak memory, with the stream in it", f"{peak:.2f} GB", "≤ 2 GB", peak <= 2)
    ratio = rate / river_rate(stream)
    report(f"  {rate:,.0f} events/s predicted and learned, over River's", f"{ratio:.1f}×", "≥ 2×", ratio >= 2)
    ranker, users = Ranker(model), np.random.default_rng(0).choice(stream.users, (100, 32)).tolist()
    seconds, _ = timed(lambda: [ranker.top(list(map(ranker.user, some)), 10) for some in users])
    report(
        "  lists a second", f"{np.size(users) / seconds:,.0f}", "≥ 2,000", np.size(users) / seconds >= 2000
    )
    seconds, _ = timed(Recorder(RatingModel(model.scale)).load, snapshot(model))
    report("  loading from records", f"{seconds:.1f} s")


def catalogues():
    """Single lists, with 20 events learned between each and the next."""
    for items, limit in ((100_000, 10), (1_000_000, 25)):
        stream = simulate_ratings(5_040_000, 200_000, items, per_second=1000)
        model = learn(type(stream)(*(column[:4_000_000] for column in stream)))
        ranker, times, steps = Ranker(model), [], []
        for batch in batches(type(stream)(*(column[4_000_000:5_000_000] for column in stream))):
            steps.append(timed(model.learn, *batch)[0])
            steps.append(timed(ranker.trending, 10)[0])  # draws the pool, when that is due
        for start in range(5_000_000, len(stream.users), 20):
            model.learn(*(column[start : start + 20] for column in stream))
            times.append(timed(ranker.top, [ranker.user(int(stream.users[start]))], 10)[0] * 1000)
        seekers = [ranker.user(user) for user in stream.users[-300:].tolist()]
        exact = Ranker(model, pool_size=items)
        found = np.mean(
            [np.isin(exact.top([one], 10)[0].items, ranker.top([one], 10)[0].items) for one in seekers]
        )
        print(f"{items:,} items, of which {np.count_nonzero(model.items.data['count']):,} are rated")
        p99 = np.quantile(times, 0.99)
        report(
            f"  a list's p99 (the slowest took {max(times):.0f} ms)",
            f"{p99:.2f} ms",
            f"≤ {limit} ms",
            p99 <= limit,
        )
        report("  share of the list that scoring every item gives", f"{found:.3f}", "≥ 0.95", found >= 0.95)
        held_up = np.maximum(np.array(steps) - limit / 1000, 0).sum()
        share = held_up / (1_000_000 / LIVE_RATE)
        print(f"  time in which a query would wait over {limit} ms (the longest step: {max(steps):.2f} s)")
        report(f"    at {LIVE_RATE:,} events/s", f"{share:.2%}", "≤ 1%", share <= 0.01)
        report("    under a backlog, were there no other work", f"{held_up / sum(steps):.0%}")


PARTS = {"large": large, "catalogues": catalogues}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    options = parser.parse_args()
    with threadpool_limits(1):
        ranker = Ranker(learn(simulate_ratings(100_000)))
        ranker.top([ranker.user(0)], 10)  # loads the kernels
        PARTS[options.part]()
