"""A user's top ten over HTTP, from a worker that is publishing lists, idle, and learning."""

import argparse
import itertools
import json
import multiprocessing
import time
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
from cluster import eventually, load, ratings, rigs

from gingham.agents.clients import new_producer

USERS = 100_000
HISTORY = 500_000  # ratings learned before any query
LIVE_RATE = 2000  # ratings a second
PAUSE = 0.005  # seconds between queries, on average
TARGETS_MS = {100_000: 10, 1_000_000: 25}  # the 99th percentile while learning, by number of items


def feed(kafka, topic, pairs):
    producer, started = new_producer(kafka, {"linger.ms": 5}), time.monotonic()
    for sent, (key, value) in enumerate(pairs):
        producer.produce(topic, value, key)
        if sent % 10 == 0:
            producer.poll(0)
            time.sleep(max(started + sent / LIVE_RATE - time.monotonic(), 0))
    producer.flush()


def latencies(worker, users, seconds):
    """Milliseconds for each query. Random pauses make them fall anywhere in a learning step."""
    random, taken, end = np.random.default_rng(0), [], time.monotonic() + seconds
    with closing(HTTPConnection(worker.url.removeprefix("http://"))) as connection:
        while time.monotonic() < end:
            time.sleep(random.exponential(PAUSE))
            path, started = f"/v1/ratings/users/{users[len(taken)]}/recommendations", time.perf_counter()
            connection.request("GET", path)
            answer = json.load(connection.getresponse())
            taken.append(1000 * (time.perf_counter() - started))
            assert (answer["source"], len(answer["items"])) == ("personal", 10)
    return np.array(taken)


def show(label, taken, target=None):
    median, high = np.percentile(taken, [50, 99])
    beside = f" (target {target} ms)" if target else ""
    print(f"{label:<28} median {median:.1f} ms, p99 {high:.1f} ms{beside}, of {len(taken):,} queries")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--seconds", type=int, default=15)
    chosen = parser.parse_args()
    stream = ratings(HISTORY + LIVE_RATE * (chosen.seconds + 4), USERS, chosen.items)
    history, live = list(itertools.islice(stream, HISTORY)), list(stream)
    users = [user for user, _ in history]
    # A skewed stream misses the rarest items, so each is first rated once.
    first = {"rating": 4, "time": json.loads(history[0][1])["time"]}
    raters = zip(range(chosen.items), itertools.cycle(users))
    everything = [(user, json.dumps({"user": user, "item": f"i{n}"} | first)) for n, user in raters]
    with rigs() as new, new('[pipelines.ratings]\nkind = "ratings"') as rig:
        topic = load(rig, "ratings", everything + history, per_message=1000)
        worker = rig.start().ready()
        print(f"{rig.drain()['items']:,} items")
        latencies(worker, users, 1)
        show("publishing a backlog's lists", latencies(worker, users, chosen.seconds / 3))
        eventually(lambda: not rig.drain()["lists_due"], 900)
        show("idle", latencies(worker, users, chosen.seconds / 3))
        feeder = multiprocessing.get_context("spawn").Process(
            target=feed, args=(rig.settings.kafka, topic, live)
        )
        feeder.start()
        eventually(
            lambda: worker.get("/v1/ratings/status")[1]["events"] > len(everything) + HISTORY + LIVE_RATE
        )
        taken = latencies(worker, users, chosen.seconds)
        show(f"learning {LIVE_RATE:,} a second", taken, TARGETS_MS.get(chosen.items))
        print(f"lag at the end: {worker.get('/v1/ratings/progress')[1]['lag']:,} messages")
        feeder.join()


if __name__ == "__main__":
    main()
