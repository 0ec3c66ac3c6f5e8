"""A warm worker on a live stream: delays to predictions, lists and HTTP answers, start-up and idling."""

import argparse
import http.client
import json
import time
from bisect import bisect_left
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
from cluster import counts, eventually, load, ratings, rigs, warm_up
from confluent_kafka import OFFSET_END, TopicPartition

from gingham.agents.clients import new_consumer, new_producer

HISTORY = 1_000_000  # events learned before anything is timed


def stream(rig, events, rate):
    """Seconds from each send until a `read_committed` consumer has its prediction, and its user's list."""
    producer = new_producer(rig.settings.kafka, {"linger.ms": 2})
    predictions, lists = rig.topic("ratings.predictions"), rig.topic("ratings.recommendations")
    sent, predicted, published, listed = [], [], [], defaultdict(list)
    with closing(new_consumer(rig.settings.kafka, {"enable.partition.eof": False})) as consumer:
        consumer.assign([TopicPartition(topic, 0, OFFSET_END) for topic in (predictions, lists)])
        consumer.poll(1)
        started = time.monotonic()
        while (elapsed := time.monotonic() - started) < len(events) / rate + 5:
            for key, value in events[len(sent) : int(elapsed * rate)]:
                producer.produce(rig.topic("ratings"), value, key, partition=0)
                sent.append(time.monotonic())
            producer.poll(0)
            for message in consumer.consume(5000, 0.003):
                if message.topic() == predictions:
                    predicted.append(time.monotonic())
                    published.append(message.timestamp()[1])
                else:
                    listed[message.key().decode()].append((message.timestamp()[1], time.monotonic()))
    # A list reflects an event if it was published no earlier than that event's prediction.
    arrivals = [
        listed[user][bisect_left(listed[user], (stamp,))][1]
        for (user, _), stamp in zip(events, published, strict=True)
    ]
    return np.subtract(predicted, sent), np.subtract(arrivals, sent)


def query(worker, users, seconds):
    """Seconds for each top-10 over HTTP, asked one at a time."""
    times, deadline = [], time.monotonic() + seconds
    with closing(http.client.HTTPConnection(worker.url.removeprefix("http://"))) as connection:
        while time.monotonic() < deadline:
            started = time.perf_counter()
            connection.request("GET", f"/v1/ratings/users/{users[len(times)]}/recommendations")
            answer = connection.getresponse().read()
            times.append(time.perf_counter() - started)
            assert len(json.loads(answer)["items"]) == 10
            time.sleep(0.02)
    return times


def show(label, seconds):
    median, tail = 1000 * np.quantile(seconds, [0.5, 0.99])
    print(f"{label:44} p50 {median:7.1f} ms   p99 {tail:7.1f} ms")


def main(options):
    live = options.rate * options.seconds
    events = list(ratings(HISTORY + 3 * live, items=options.items))
    parts = [events[HISTORY + n * live :][:live] for n in range(3)]
    with rigs() as new, ThreadPoolExecutor() as background:
        warm_up(new)
        with new("") as rig:
            started = time.monotonic()
            worker = rig.start().ready()
            print(f"ready, with empty models, after {time.monotonic() - started:.1f} s")
            rig.produce("ratings", (value.encode() for _, value in events[:HISTORY]))
            eventually(lambda: rig.drain()["lists_due"] == 0, 600)

            predicted, listed = stream(rig, parts[0], options.rate)
            show("to the prediction", predicted), show("to the list", listed)

            asked = background.submit(query, worker, [user for user, _ in parts[1]], options.seconds)
            stream(rig, parts[1], options.rate)
            show(f"top-10 over HTTP, {rig.drain()['items']:,} items", asked.result())

            large = counts(8_000_000, rows=100_000, columns=20_000, per_slice=1_000_000)
            load(rig, "large", large, 500)
            worker.stop()
            rig.configure('[pipelines.ratings]\n[pipelines.counts]\n[pipelines.large]\nkind = "counts"')
            worker = rig.start().ready()
            predicted, listed = stream(rig, parts[2], options.rate)
            show("to the prediction, while large slices are fitted", predicted), show("to the list", listed)

            rig.drain("large")
            rig.configure("")
            worker.stop()
            worker = rig.start().ready()
            time.sleep(5)
            process = psutil.Process(worker.process.pid)
            print(f"idle: {process.cpu_percent(20):.1f}% of a core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=2000, help="events a second")
    parser.add_argument("--seconds", type=int, default=15)
    parser.add_argument("--items", type=int, default=20_000)
    main(parser.parse_args())
