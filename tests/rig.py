"""Real workers on a real broker, driven as their users would drive them."""

import json
import os
import signal
import subprocess
import sys
import time
import urllib.error
import urllib.request
from contextlib import closing
from pathlib import Path

from confluent_kafka import OFFSET_BEGINNING, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from gingham.agents.changelog import changes_of, lag, last_position, read_to_end
from gingham.agents.clients import client_config, new_consumer, new_producer
from gingham.agents.cluster import Cluster, partitions_of
from gingham.agents.topics import Topics
from gingham.agents.upkeep import Upkeep
from gingham.cli.broker import free_port
from gingham.schemas.loading import load_settings

PATIENCE = 180  # the first worker of a run compiles every kernel
GINGHAM = [sys.executable, "-m", "gingham.cli"]
RATINGS = '[pipelines.ratings]\nkind = "ratings"\n'
COUNTS = '[pipelines.counts]\nkind = "counts"\nslice = "1d"\n'


def eventually(condition, patience=PATIENCE):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"not true within {patience} s: {condition.__qualname__}"
        time.sleep(0.05)
    return value


def _gingham(fault):
    return [sys.executable, str(Path(__file__).with_name("faulty.py")), fault] if fault else GINGHAM


class Worker:
    def __init__(self, command, config, data_dir, flags=()):
        self.data_dir = data_dir
        self.url = f"http://127.0.0.1:{free_port()}"
        self._log = data_dir.with_name(f"{data_dir.name}-{time.monotonic_ns()}.log")
        address = self.url.removeprefix("http://")
        flags = ["--config", config, "--data-dir", data_dir, "--http", address, *flags]
        with self._log.open("w") as log:
            self.process = subprocess.Popen([*command, "run", *map(str, flags)], stdout=log, stderr=log)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        """The status code and JSON of an answer. The code is None if nothing listens."""
        try:
            with urllib.request.urlopen(self.url + path, timeout=PATIENCE) as response:
                return response.status, json.load(response)
        except urllib.error.HTTPError as refusal:
            return refusal.code, json.load(refusal)
        except OSError:
            return None, None

    def ready(self):
        eventually(lambda: self.process.poll() is not None or self.get("/readyz")[0] == 200)
        assert self.process.poll() is None, self.log
        return self

    def ended(self):
        return self.process.wait(PATIENCE)

    def failure(self):
        """The last words of a worker that is expected to give up."""
        assert self.ended() == 1, self.log
        return self.log.splitlines()[-1]

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        assert self.ended() == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()


class Rig:
    """One namespace on a broker. `tables` is the settings file, after the lines of `[kafka]` in `kafka`."""

    def __init__(self, broker, namespace, folder, tables=RATINGS, kafka="session_timeout = 2"):
        self.folder = folder
        self.config = folder / "gingham.toml"
        self.workers = []
        self._head = f'[kafka]\nbroker = "{broker}"\nnamespace = "{namespace}"\n{kafka}\n'
        folder.mkdir(parents=True, exist_ok=True)
        self.configure(tables)
        self.cluster = Cluster(self.settings.kafka)
        self.admin = AdminClient(client_config(self.settings.kafka) | {"log_level": 0})

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        for worker in self.workers:
            worker.kill()
        for worker in self.workers[-6:] if failure else []:
            print(f"--- {worker.data_dir.name}\n{worker.log[-3000:]}")
        # Workers recover from their own bugs too, which would otherwise pass unseen.
        for worker in [] if failure else self.workers:
            assert 'agents/shard.py", line' not in worker.log or "planted" in worker.log, worker.log

    def configure(self, tables):
        self.config.write_text(self._head + tables)
        self.settings = load_settings(self.config, environment={})

    def start(self, disk="a", fault=None, flags=()):
        """Start a worker on the data folder of this name. See `faulty.py` for faults."""
        self.workers.append(Worker(_gingham(fault), self.config, self.folder / disk, flags))
        return self.workers[-1]

    def command(self, *arguments, succeeds=True, fault=None):
        """Run a `gingham` command with these settings, and return what it printed."""
        environment = os.environ | {"GINGHAM_CONFIG": str(self.config)}
        done = subprocess.run(
            [*_gingham(fault), *map(str, arguments)], env=environment, capture_output=True, text=True
        )
        assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
        return done.stdout + done.stderr

    def topic(self, name):
        return self.settings.kafka.named(name)

    def create(self, name, partitions=1, config=None):
        topic = self.topic(name)
        self.admin.create_topics([NewTopic(topic, partitions, config=config or {})])[topic].result()
        eventually(lambda: self.cluster.describe([topic]))

    def delete(self, name):
        topic = self.topic(name)
        self.admin.delete_topics([topic])[topic].result()
        eventually(lambda: not self.cluster.describe([topic]))

    def produce(self, name, events, key=None, config=None):
        """Send each event, or list of events, as a message. `key` names the field to key them by."""
        if not self.cluster.describe([self.topic(name)]):
            self.create(name)
        producer = new_producer(self.settings.kafka, {"log_level": 0} | (config or {}))
        for sent, event in enumerate(events, 1):
            value = event if isinstance(event, bytes) else json.dumps(event)
            producer.produce(self.topic(name), value, key and str(event[key]))
            if sent % 100_000 == 0:
                producer.flush()
        assert producer.flush(PATIENCE) == 0

    def messages(self, name):
        """Every committed message of a topic, as confluent-kafka gives them."""
        unfinished = set(partitions_of(self.cluster.describe([self.topic(name)])))
        with closing(new_consumer(self.settings.kafka, {"log_level": 0})) as consumer:
            consumer.assign([TopicPartition(*partition, OFFSET_BEGINNING) for partition in unfinished])
            while unfinished:
                for message in consumer.consume(50_000, 0.05):
                    if not message.error():
                        yield message
                    elif message.error().code() == KafkaError._PARTITION_EOF:
                        unfinished.discard((message.topic(), message.partition()))

    def read(self, name):
        return [json.loads(message.value() or "null") for message in self.messages(name)]

    def position(self, pipeline="ratings"):
        return Upkeep(self.settings, pipeline, self.cluster).position()

    def owner(self, pipeline="ratings"):
        """The worker that last committed for a pipeline's front, if any."""
        position = self.position(pipeline)
        return next((worker for worker in self.workers if position and worker.url == position.url), None)

    def drain(self, pipeline="ratings"):
        """Wait until everything sent so far is committed, and return the pipeline's status."""

        def caught_up():
            assert any(worker.process.poll() is None for worker in self.workers), "every worker has ended"
            try:
                position = self.position(pipeline)
                return position and lag(self.cluster, position) == 0 and position
            except KafkaException:
                return None

        status = json.loads(bytes(eventually(caught_up).status))
        time.sleep(0.05)  # a transaction's markers reach its partitions one by one
        return status

    def settle(self, pipeline="ratings"):
        """Wait until a sharded pipeline has noticed the silence, and its shards have exchanged everything."""
        topics = Topics(self.settings, pipeline)
        self.drain(pipeline)
        eventually(lambda: self.state(pipeline)[b"unsettled\0v\0\0\0\0"] == b"\0")
        time.sleep(0.05)
        ends = self.cluster.ends((topics.routed.name, n) for n in range(topics.shards))
        units = [(topics.changelog.name, unit) for unit in topics.units[1:]]
        eventually(
            lambda: all(last_position(self.cluster, at).offsets.items() <= ends.items() for at in units)
        )
        return self.drain(pipeline)

    def state(self, pipeline="ratings", unit=0):
        """The records that a restore from Kafka would find."""
        records = {}
        for stored in read_to_end(self.cluster, (Topics(self.settings, pipeline).changelog.name, unit)):
            records.update(changes_of(stored))
        return {key: value for key, value in records.items() if value is not None}
