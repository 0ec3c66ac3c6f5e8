"""Several shards beside one, in one process with no broker: accuracy, CPU time and rows to store."""

import argparse
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
from figures import report, timed
from rating_sets import SETS, in_order, purchases, rating_set
from threadpoolctl import threadpool_limits

from gingham.models import Ranker, RatingModel
from gingham.models.ratings.exchange import round_size
from gingham.models.ratings.simulation import simulate_ratings
from gingham.pipelines.ratings.evaluation import LENGTH, HitTally
from gingham.schemas.ratings_scale import Scale

BATCH = 4000  # events in a call of `learn`
COMMIT = 50_000  # a shard's own events between commits, as under a backlog


class Shards:
    """Models that number items alike. User u is number u // count of shard u % count."""

    def __init__(self, stream, count, exchange=True):
        self.stream, self.count, self.predicted = stream, count, np.empty(len(stream.users))
        self.sharing = count > 1 and exchange
        self.models = [
            RatingModel(Scale.parse(stream.scale), shards=count if exchange else 1) for _ in range(count)
        ]
        self.costs, self.reports = Counter(), []

    def rounds(self):
        """The start and the stop of each, which are followed by an exchange."""
        start, size = 0, len(self.stream.users)
        while start < size:
            stop = start + round_size(start, self.count) if self.sharing else size
            yield start, min(stop, size)
            if (start := stop) <= size and self.sharing:
                self.exchange()

    def exchange(self):
        earlier, self.reports = self.reports, []
        for shard, model in enumerate(self.models):
            self.reports.append(made := self.timed("report", model.report))
            self.timed("merge", model.merge, earlier[:shard] + earlier[shard + 1 :])
            self.costs["bytes"] += made.rows.nbytes + made.common.nbytes

    def timed(self, name, work, *arguments):
        seconds, result = timed(work, *arguments)
        self.costs[name] += seconds
        return result

    def own(self, shard, start, stop):
        return start + np.flatnonzero(self.stream.users[start:stop] % self.count == shard)

    def learn(self, model, at):
        users, items, ratings, times, _ = self.stream
        forecast = self.timed(
            "learn", model.learn, users[at] // self.count, items[at], ratings[at], times[at]
        )
        self.predicted[at] = forecast.predicted


def accuracy(stream, count, exchange=True):
    """RMSE and nDCG@10, by the protocol of `gingham replay --evaluate`."""
    shards, tests = Shards(stream, count, exchange), stream.tests()
    rankers, tally = [Ranker(model) for model in shards.models], HitTally()
    for start, stop in shards.rounds():
        for shard, (model, ranker) in enumerate(zip(shards.models, rankers, strict=True)):
            own = shards.own(shard, start, stop)
            for first, last in pairwise([0, *np.flatnonzero(tests[own]), len(own)]):
                shards.learn(model, own[first:last])
                if last < len(own):
                    user, item = int(stream.users[own[last]]) // count, stream.items[own[last]]
                    model.reserve(user + 1, 0)
                    seeker = ranker.user(user, stream.times[own[last]])
                    if item not in seeker.entries["item"]:
                        tally.add(ranker.top([seeker], LENGTH)[0].items.tolist(), [item])
    return np.sqrt(np.mean(np.square(shards.predicted - stream.ratings))), tally.ndcg / tally.count


def costs(stream, count):
    """For each event: CPU time by step, rows of users and of items to store, and bytes of reports."""
    shards, committed = Shards(stream, count), [0] * count
    for start, stop in shards.rounds():
        for shard, model in enumerate(shards.models):
            own = shards.own(shard, start, stop)
            for first in range(0, len(own), BATCH):
                shards.learn(model, own[first : first + BATCH])
                if model.events >= committed[shard] + COMMIT:
                    committed[shard] = model.events
                    shards.costs["rows"] += take_rows(model)
    shards.costs["rows"] += sum(map(take_rows, shards.models))
    return Counter({name: cost / len(stream.users) for name, cost in shards.costs.items()})


def take_rows(model):
    tables = model.users, model.items, model.space.rows
    rows = sum(np.count_nonzero(table.touched) for table in tables)
    for table in tables:
        table.touched[:] = False
    return rows


def simulated(options):
    stream = simulate_ratings(options.events, options.users, options.items, per_second=100)
    return in_order(*stream, "1:5:1")


def compare(name, stream, counts):
    rmse, ndcg = accuracy(stream, 1)
    rated = stream.scale != "implicit"
    print(
        f"{name}, {len(stream.users):,} events. One shard: {f'RMSE {rmse:.4f}, ' * rated}nDCG@10 {ndcg:.4f}"
    )
    for count in counts:
        ours, alone = accuracy(stream, count), accuracy(stream, count, exchange=False)
        for what, place, one, limit in (("RMSE", 0, rmse, 0.01), ("nDCG@10", 1, ndcg, -0.05))[not rated :]:
            change = ours[place] / one - 1
            target = (f"within {abs(limit):.0%}", change / limit <= 1) if count == 4 else ()
            label = f"  {count} shards: {what} (with no exchange {alone[place] / one - 1:+.2%})"
            report(label, f"{ours[place]:.4f} {change:+.2%}", *target)


def simulation(options):
    stream = simulated(options)
    compare("Simulated", stream, options.shards)
    compare("With no times", stream._replace(times=np.full(options.events, np.nan)), options.shards[:1])


def real(options):
    compare("Complete Journey", purchases(), options.shards)
    for name in SETS:
        compare(name, rating_set(options.data, name), options.shards)


def cost(options):
    stream = simulated(options)
    costs(in_order(*simulate_ratings(20_000), "1:5:1"), 2)  # loads the kernels
    one = costs(stream, 1)
    print(f"One shard: {one['learn'] * 1e6:.2f} µs and {one['rows']:.2f} stored rows an event")
    for count in options.shards:
        ours = costs(stream, count)
        steps = [ours[step] / one["learn"] for step in ("learn", "report", "merge")]
        label = "  {} shards: CPU (learn {:.2f}, report {:.2f}, merge {:.2f})".format(count, *steps)
        report(label, f"{sum(steps):.2f}×")
        report("    stored rows / bytes of reports, an event", f"{ours['rows']:.2f} / {ours['bytes']:.0f}")


PARTS = {"simulation": simulation, "real": real, "cost": cost}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=PARTS)
    parser.add_argument("--shards", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--users", type=int, default=100_000)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--data", type=Path, default=Path("data"), help="as for recommender_accuracy.py")
    options = parser.parse_args()
    with threadpool_limits(1):
        PARTS[options.part](options)
