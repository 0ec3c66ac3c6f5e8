"""One recommender in several shards on several workers, beside one shard on one: accuracy and CPU."""

import argparse
import itertools
import json
import time
from collections import defaultdict

import numpy as np
import psutil
from cluster import eventually, load, ratings, rigs, warm_up, written

from gingham.agents.clients import new_producer

HELD_OUT = 100_000  # ratings after those that are learned
USERS_ASKED = 10_000
GAINS = 1 / np.log2(np.arange(2, 12))


def liked_later(pairs):
    liked = defaultdict(set)
    for user, value in pairs:
        if (event := json.loads(value))["rating"] >= 4:
            liked[user].add(event["item"])
    return dict(itertools.islice(liked.items(), USERS_ASKED))


def ndcg(workers, liked):
    scores = []
    for (user, items), worker in zip(liked.items(), itertools.cycle(workers)):
        listed = worker.get(f"/v1/ratings/users/{user}/recommendations")[1]["items"]
        scores.append(GAINS @ [entry["item"] in items for entry in listed] / GAINS[: len(items)].sum())
    return np.mean(scores)


def run(new, stream, liked, shards, workers):
    """The backlog waits in an open transaction until the workers have dealt the shards out."""
    with new(f"[pipelines.ratings]\nshards = {shards}") as rig:
        producer = new_producer(
            rig.settings.kafka, {"transactional.id": "load", "transaction.timeout.ms": 600_000}
        )
        producer.init_transactions()
        producer.begin_transaction()
        load(rig, "ratings", stream, producer=producer)
        running = [rig.start(f"disk{n}") for n in range(workers)]
        eventually(lambda: all(worker.ready() and ": active" in worker.log for worker in running))
        time.sleep(3)
        processes = [psutil.Process(worker.ready().process.pid) for worker in running]
        idle = [process.memory_info().rss for process in processes]
        cpu, started = -sum(sum(process.cpu_times()[:2]) for process in processes), time.monotonic()
        producer.commit_transaction()
        while written(rig, "ratings.predictions") < len(stream):
            time.sleep(0.05)
        seconds = time.monotonic() - started
        cpu += sum(sum(process.cpu_times()[:2]) for process in processes)
        memory = sum(process.memory_info().rss for process in processes) - sum(idle)
        status = rig.settle() if shards > 1 else rig.drain()
        assert status["events"] == len(stream)
        figures = np.array([1e6 * cpu / len(stream), status["rmse"], ndcg(running, liked)])
        print(
            f"{shards:2} shards on {workers} workers: {figures[0]:5.2f} µs of CPU an event, "
            f"RMSE {figures[1]:.4f}, nDCG@10 {figures[2]:.4f}, {len(stream) / seconds:,.0f} a second, "
            f"{memory / 1e6:,.0f} MB more than idle",
            flush=True,
        )
        return figures


def main(new, events=2_000_000, shards=(4,), workers=2, repeats=3):
    stream = list(ratings(events + HELD_OUT))
    stream, liked = stream[:events], liked_later(stream[events:])
    for count in (1, 2):
        warm_up(new, f"[pipelines.ratings]\nshards = {count}")
    crews = [(1, 1), *((count, workers) for count in shards)]
    turns = np.array([[run(new, stream, liked, *crew) for crew in crews] for _ in range(repeats)])
    ratios = np.median(turns[:, 1:] / turns[:, :1], axis=0)
    for count, (cpu, error, gain) in zip(shards, ratios, strict=True):
        print(
            f"Medians, {count} shards to one: CPU {cpu:.2f}×, RMSE {error - 1:+.2%}, nDCG@10 {gain - 1:+.1%}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=2_000_000)
    parser.add_argument("--shards", type=int, nargs="+", default=[4])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=3)
    with rigs() as new:
        main(new, **vars(parser.parse_args()))
