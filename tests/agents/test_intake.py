import json
import time
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions
from rig import eventually

from gingham.agents import intake as intaking
from gingham.agents.clients import new_producer
from gingham.agents.intake import Intake
from gingham.agents.topics import Topics
from gingham.schemas.errors import GinghamError


@pytest.fixture(autouse=True)
def look_often(monkeypatch):
    monkeypatch.setattr(intaking, "LOOK_EVERY", 0)


def opened(rig, inputs=None):
    topics = Topics(rig.settings, "ratings")
    rig.cluster.create_missing(topics.inputs)
    return closing(Intake(rig.cluster, "ratings", topics.inputs, inputs or {}))


def one_round(intake):
    values = []
    while True:
        fetch = intake.fetch(0.05)
        values += [json.loads(message.value()) for _, messages in fetch.runs for message in messages]
        if fetch.caught_up:
            return values


@pytest.mark.parametrize("codec", ["none", "gzip", "snappy", "lz4", "zstd"])
def test_every_compression_codec_is_read(rig, codec):
    events = [{"n": n, "padding": "x" * 50} for n in range(200)]
    rig.produce("ratings", events, config={"compression.type": codec})
    with opened(rig) as intake:
        assert one_round(intake) == events


def test_a_backlog_on_skewed_partitions_is_read_in_the_order_sent_within_small_buffers(rig, monkeypatch):
    monkeypatch.setattr(intaking, "BUFFER_WEIGHT", 100_000)
    monkeypatch.setattr(intaking, "MESSAGES_IN_PULL", 500)
    rig.create("ratings", partitions=4)
    producer = new_producer(rig.settings.kafka)
    start = round(time.time() * 1000)
    for n in range(6000):
        producer.produce(
            rig.topic("ratings"), str(n), partition=0 if n < 3000 else n % 3, timestamp=start + n
        )
    producer.flush()
    with opened(rig) as intake:
        assert one_round(intake) == list(range(6000))


def test_aborted_and_open_transactions_are_not_read_and_stall_nothing(rig):
    rig.create("ratings", partitions=2)
    topic = rig.topic("ratings")
    producer = new_producer(rig.settings.kafka, {"transactional.id": topic, "log_level": 0})
    producer.init_transactions()
    for value, end in [(1, producer.commit_transaction), (2, producer.abort_transaction), (3, None)]:
        producer.begin_transaction()
        producer.produce(topic, str(value), partition=0)
        producer.flush()
        if end:
            end()
    eventually(lambda: rig.cluster.ends([(topic, 0)])[topic, 0] == 4)
    plain = new_producer(rig.settings.kafka)
    plain.produce(topic, "4", partition=1)
    plain.flush()
    with opened(rig) as intake:
        assert one_round(intake) == [1, 4]
        assert intake.inputs[topic].offsets == {0: 4, 1: 1}  # past both markers, so that lag reads 0
        assert intake.awaits_a_commit()
        producer.commit_transaction()
        assert eventually(lambda: one_round(intake)) == [3]
        assert not intake.awaits_a_commit()


def test_messages_that_follow_the_end_of_another_partition_are_read(rig):
    rig.create("ratings")
    with opened(rig) as intake:
        time.sleep(0.5)  # every empty partition has reported its end, unheard so far
        rig.produce("ratings", [1, 2])
        time.sleep(0.3)
        assert one_round(intake) == [1, 2]


def test_the_gaps_in_a_compacted_input_stall_nothing(rig):
    eager = {"cleanup.policy": "compact", "segment.ms": "50", "min.cleanable.dirty.ratio": "0"}
    rig.create("ratings", config=eager)

    def compacted():
        rig.produce("ratings", [{"item": n % 3} for n in range(30)], key="item")
        return next(rig.messages("ratings")).offset() > 0

    eventually(compacted)
    topic = rig.topic("ratings")
    with opened(rig) as intake:
        assert one_round(intake)[-1] == {"item": 2}
        assert intake.inputs[topic].offsets == {0: rig.cluster.ends([(topic, 0)])[topic, 0]}


def test_an_added_partition_is_read_from_its_start(rig):
    rig.produce("ratings", [1])
    topic = rig.topic("ratings")
    with opened(rig) as intake:
        assert one_round(intake) == [1]
        rig.admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
        eventually(lambda: rig.cluster.describe([topic])[topic].partitions == 2)
        producer = new_producer(rig.settings.kafka)
        producer.produce(topic, "2", partition=1)
        producer.flush()
        assert eventually(lambda: one_round(intake)) == [2]


def test_a_first_start_begins_at_the_oldest_message_left_but_a_later_one_skips_nothing(rig):
    rig.produce("ratings", [1, 2])
    with opened(rig) as intake:
        before = intake.inputs
    for deleted in rig.admin.delete_records([TopicPartition(rig.topic("ratings"), 0, 1)]).values():
        deleted.result()
    with opened(rig) as intake:
        assert one_round(intake) == [2]
    with opened(rig, before) as intake, pytest.raises(GinghamError, match=r"retention.*gingham skip"):
        one_round(intake)


def test_a_topic_recreated_while_it_is_read_stops_the_intake(rig):
    rig.produce("ratings", [1])
    with opened(rig) as intake:
        one_round(intake)
        rig.delete("ratings")
        rig.produce("ratings", [7, 8, 9])
        with pytest.raises(GinghamError, match=r"recreated.*gingham skip"):
            one_round(intake)
