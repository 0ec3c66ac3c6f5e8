"""A large model and a long run: memory under a backlog, restores, failover, and a soak."""

import argparse
import itertools
import shutil
import time

import psutil
from cluster import counts, eventually, load, ratings, rigs, warm_up

from gingham.agents.clients import new_producer

RATINGS = "[pipelines.ratings]\n"


def megabytes(worker):
    return psutil.Process(worker.process.pid).memory_info().rss / 1e6


def disk(folder):
    return sum(file.stat().st_size for file in list(folder.rglob("*")) if file.exists()) / 1e6


def timed_start(rig, label, name):
    started = time.monotonic()
    worker = rig.start(name).ready()
    assert worker.get("/v1/ratings/users/u1/recommendations")[0] == 200
    print(
        f"{label}: answering after {time.monotonic() - started:.1f} s, in {megabytes(worker):,.0f} MB",
        flush=True,
    )
    return worker


def backlog(new, options):
    with new(RATINGS) as rig:
        load(rig, "ratings", ratings(options.events, options.users, options.items))
        worker, peak, started = rig.start().ready(), 0, time.monotonic()
        while worker.get("/v1/ratings/status")[1].get("events", 0) < options.events:
            peak = max(peak, megabytes(worker))
            time.sleep(0.5)
        rate, status = options.events / (time.monotonic() - started), rig.drain()
        print(
            f"{options.events:,} events, {status['users']:,} users: {rate:,.0f}/s, peak {peak:,.0f} MB",
            flush=True,
        )
        worker.stop()
        timed_start(rig, "from its disk", "a").stop()
        shutil.rmtree(worker.data_dir)
        worker = timed_start(rig, "from Kafka alone", "a")

        standby = rig.start("b").ready()
        eventually(lambda: standby.get("/v1/ratings/users/u1/recommendations")[0] == 200, 600)
        eventually(lambda: standby.get("/v1/ratings/status")[1].get("events") == options.events, 600)
        time.sleep(options.events / 500_000)  # for the standby to reach the changelog's end
        worker.kill()
        killed = time.monotonic()
        eventually(lambda: "ratings: active" in standby.log)
        timeout = rig.settings.kafka.session_timeout
        print(f"a standby took over {time.monotonic() - killed:.1f} s after kill -9 (session {timeout} s)")


def soak(new, options):
    """A fixed population, so that only a leak can grow: 2,000 users rate 200 items again and again."""
    with new('[pipelines.ratings]\n[pipelines.counts]\nslice = "1m"') as rig:
        worker, producer = rig.start().ready(), new_producer(rig.settings.kafka)
        total = options.rate * options.minutes * 60
        sources = {"ratings": ratings(total, 2000, 200), "counts": counts(total, 2000, 200, per_slice=2000)}
        started = time.monotonic()
        for tenth in range(1, options.minutes * 600 + 1):
            for name, source in sources.items():
                for key, value in itertools.islice(source, options.rate // 10):
                    producer.produce(rig.topic(name), value, key)
            producer.poll(0)
            time.sleep(max(started + tenth / 10 - time.monotonic(), 0))
            if tenth % 1200 == 0:
                print(
                    f"minute {tenth // 600}: {megabytes(worker):.0f} MB, disk {disk(worker.data_dir):.0f} MB",
                    flush=True,
                )
        producer.flush()
        assert rig.drain("ratings")["events"] == rig.drain("counts")["events"] == total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["backlog", "soak"])
    parser.add_argument("--events", type=int, default=10_000_000)
    parser.add_argument("--users", type=int, default=1_000_000)
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--minutes", type=int, default=30)
    parser.add_argument(
        "--rate", type=int, default=1000, help="events a second to each pipeline, in the soak"
    )
    options = parser.parse_args()
    with rigs() as new:
        warm_up(new)
        {"backlog": backlog, "soak": soak}[options.part](new, options)
