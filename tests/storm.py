"""The fault suite: streams events through workers while faults strike, and compares with an undisturbed run.

python tests/storm.py --faults 200 --seed 1
"""

import argparse
import json
import os
import random
import re
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import psutil
import streams
from confluent_kafka import KafkaException
from ensemble import Ensemble, by_user
from faulty import STEPS
from rig import COUNTS, RATINGS, Rig, eventually

from gingham.agents.clients import new_producer
from gingham.agents.topics import plan
from gingham.cli.broker import LocalKafka
from gingham.state.records import snapshot

# `spread` has four input partitions, so its order is not fixed, but each event must still count once.
TABLES = RATINGS + COUNTS + '[pipelines.spread]\nkind = "ratings"\n'
TABLES += '[pipelines.sharded]\nkind = "ratings"\nshards = {shards}\n'
SESSION = 2
EVENTS_IN_BURST = 30  # for each pipeline, ten times a second
STUCK_COORDINATOR = b"No in-memory snapshot for epoch"  # a fault of Kafka 4.3, now and then, after kill -9
DISKS = ["kept", "deleted", "corrupted", "stale"]
CLAIM_STEPS = {"Writer.__init__", "Writer.claim", "Replica.follow", "Recorder.load", "Member._end_round"}
# Idle ticks and list refreshes depend on timing. These attributes record them, and may differ.
TIMING = (b"\0", b"frontier.", b"lists.", b"alarms.volume.idle", b"slicer.clock.")


class Storm:
    def __init__(self, folder, seed, shards=4):
        self.random = random.Random(seed)
        self.kafka = LocalKafka(folder, port=0)
        self.kafka.start()
        self.rig = Rig(
            self.kafka.address, "storm", folder, TABLES.format(shards=shards), f"session_timeout = {SESSION}"
        )
        for name, partitions in [("ratings", 1), ("counts", 1), ("spread", 4), ("sharded", 1)]:
            self.rig.create(name, partitions)
        self.worker = None
        self.sent = 0
        self._calm = threading.Event()
        self._feeder = threading.Thread(target=self._feed, args=[seed], daemon=True)

    def __enter__(self):
        self._feeder.start()
        return self

    def __exit__(self, *failure):
        self._calm.set()
        if failure[0]:
            print((self.kafka.folder / "kafka.log").read_text()[-6000:])
        self.rig.__exit__(*failure)
        self.kafka.stop()

    def strike_at_random(self):
        step, when = self.random.choice(list(STEPS)), self.random.choice(["before", "after"])
        disk = self.random.choice(DISKS)
        fault, *arguments = self.random.choice(
            [
                *[(self.kill_at, when, step, disk)] * 4,
                *[(self.kill, disk)] * 2,
                *[(self.pause_at, when, step)] * 2,
                (self.raise_at, when, step),
                (self.join_and_leave,),
                (self.kill_broker,),
            ]
        )
        print(f"{fault.__name__} {' '.join(arguments)}", flush=True)
        fault(*arguments)

    def kill(self, disk):
        self._running()
        time.sleep(self.random.random())
        self.worker.kill()
        self._harm(disk)

    def kill_at(self, when, step, disk):
        self._plant("KILL", when, step)
        assert self.worker.ended() == -signal.SIGKILL, self.worker.log
        self._harm(disk)

    def raise_at(self, when, step):
        self._plant("RAISE", when, step)
        self._await_progress()

    def pause_at(self, when, step):
        """The owner sleeps through its session, another takes over, and then it wakes."""
        self._plant("STOP", when, step)
        other = self.rig.start("b")
        units = sum(len(topics.units) for topics in plan(self.rig.settings).values())
        eventually(lambda: len(set(re.findall(r"(\S+): active", other.log))) == units)
        self._await_progress()
        self.worker.process.send_signal(signal.SIGCONT)
        self.worker.ready()
        self._await_progress()
        other.stop()

    def join_and_leave(self, disks="bcd"):
        self._running()
        joiners = [self.rig.start(disk) for disk in disks]
        for joiner in joiners:
            joiner.ready()
        self._await_progress()
        for joiner in joiners:
            joiner.stop(self.random.choice([signal.SIGTERM, signal.SIGINT]))

    def kill_broker(self):
        self._running()
        self._await_progress()
        (java,) = psutil.Process(self.kafka.process.pid).children()
        java.kill()
        self.kafka.stop()
        time.sleep(3 * self.random.random())
        self.kafka.start()
        self._await_progress()

    def check(self):
        """Assert that no event was lost or doubled, and that state is as an undisturbed run leaves it."""
        self._running()
        self._calm.set()
        self._feeder.join()
        expected = {
            name: streams.undisturbed(self.rig.settings, name, list(self.rig.messages(name)), idle=10)
            for name in ("ratings", "counts")
        }
        eventually(lambda: self.rig.drain("counts")["slices"] == expected["counts"][0].status().slices)
        for name in self.rig.settings.pipelines:
            assert self.rig.drain(name)["events"] == self.sent, f"{name} did not count {self.sent}"
        for name, (pipeline, outputs) in expected.items():
            for suffix in set(pipeline.settings.outputs) - {"recommendations"}:
                assert self.rig.read(f"{name}.{suffix}") == outputs[suffix], f"{name}.{suffix} differs"
            self._check_state(name, 0, pipeline)
        for name in ("spread", "sharded"):
            sent, predicted = (
                Counter((e["user"], e["item"], e["rating"]) for e in self.rig.read(topic) if "user" in e)
                for topic in (name, f"{name}.predictions")
            )
            assert predicted == sent, f"{name} lost or doubled events"
        self._check_shards()

    def _check_shards(self):
        """Idle ticks end rounds too, so the undisturbed shards are given the routed topic as it is."""
        self.rig.settle("sharded")
        crew = Ensemble(self.rig.settings.pipeline("sharded"), "sharded")
        for message in self.rig.messages("sharded.routed"):
            crew.waiting[message.partition()].append(message)
        crew.deliver()
        found = self.rig.read("sharded.predictions")
        assert by_user(found) == by_user(crew.outputs["predictions"]), "sharded.predictions differs"
        assert len(self.rig.read("sharded.dead-letters")) == self.sent // EVENTS_IN_BURST
        for number, shard in enumerate(crew.shards, 1):
            self._check_state("sharded", number, shard)

    def _check_state(self, name, unit, pipeline):
        found, records = self.rig.state(name, unit), dict(snapshot(pipeline))
        differing = {key for key in found | records if found.get(key) != records.get(key)}
        paths = {key.partition(b"\0")[0] for key in differing if not key.startswith(TIMING)}
        assert not paths, f"{name}/{unit} differs in {sorted(paths)}"

    def _feed(self, seed):
        producer = new_producer(self.rig.settings.kafka, {"log_level": 0})
        while not self._calm.wait(0.1):
            ratings = streams.ratings(EVENTS_IN_BURST, seed, self.sent)
            counts = streams.counts(EVENTS_IN_BURST, seed, self.sent, per_day=1000)
            for name, events in [
                ("ratings", ratings),
                ("spread", ratings),
                ("sharded", ratings),
                ("counts", counts),
            ]:
                for event in [*events, {"bad": self.sent}]:
                    producer.produce(self.rig.topic(name), json.dumps(event), event.get("item"))
            producer.poll(0)
            self.sent += EVENTS_IN_BURST
        producer.flush()

    def _running(self):
        if self.worker is None:
            self.worker = self.rig.start()
        self.worker.ready()

    def _plant(self, kind, when, step):
        if self.worker:
            self.worker.ready().stop()
        nth = self.random.randint(1, 3 if step in CLAIM_STEPS else 30)
        self.worker = self.rig.start(fault=f"{kind}:{when}:{step}:{nth}")
        eventually(lambda: self.worker.process.poll() is not None or "struck" in self.worker.log)
        assert "struck" in self.worker.log, self.worker.log

    def _harm(self, disk):
        folder, old, self.worker = self.worker.data_dir, self.rig.folder / "old", None
        if not old.exists() or (disk == "kept" and self.random.random() < 0.3):
            shutil.rmtree(old, ignore_errors=True)
            shutil.copytree(folder, old)
        if disk in ("deleted", "stale"):
            shutil.rmtree(folder)
        if disk == "stale":
            shutil.copytree(old, folder)
        if disk == "corrupted":
            files = sorted(file for file in folder.rglob("rocksdb/*") if file.stat().st_size)
            for path in self.random.sample(files, len(files) // 3):
                with path.open("r+b") as file:
                    file.seek(self.random.randrange(path.stat().st_size))
                    file.write(self.random.randbytes(16))

    def _await_progress(self):
        sent = self.sent
        for name in self.rig.settings.pipelines:
            eventually(lambda name=name: self._committed(name) >= sent)

    def _committed(self, name):
        assert self.worker.process.poll() is None, self.worker.log
        if STUCK_COORDINATOR in (self.kafka.folder / "kafka.log").read_bytes():
            print("Kafka's group coordinator is stuck, so the broker is restarted.", flush=True)
            self.kafka.stop()
            self.kafka.start()
        try:
            position = self.rig.position(name)
        except KafkaException:
            return -1
        return position.events if position else -1


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, Storm(Path(folder), options.seed) as storm:
        for number in range(1, options.faults + 1):
            print(time.strftime("%X"), number, end=" ")
            storm.strike_at_random()
        storm.check()
    print(f"{options.faults} faults, {4 * storm.sent:,} events: none lost, none doubled, and the same state.")
