"""A worker's ordinary life, and the cases in which it must stop and say why."""

import json
import resource
import signal
import subprocess

import psutil
import pytest
import streams
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition
from rig import COUNTS, GINGHAM, RATINGS, Rig, eventually

from gingham.agents.changelog import Claim
from gingham.agents.topics import Topics
from gingham.agents.writer import Writer
from gingham.cli.broker import LocalKafka
from gingham.state.records import FORMAT, FORMAT_KEY
from gingham.state.values import pack


def test_a_worker_learns_rejects_reports_and_stops_cleanly(rig, broker, namespace):
    events = streams.ratings(3000)
    worker = rig.start().ready()
    rig.produce("ratings", [*events[:1000], b"{", [events[1000], {"user": "u"}, *events[1001:]]])
    assert rig.drain()["rejected"] == 2
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)
    letters = rig.read("ratings.dead-letters")
    assert [(letter["offset"], letter["index"]) for letter in letters] == [(1000, None), (1001, 1)]
    users = {event["user"] for event in events}
    eventually(lambda: {listed["user"] for listed in rig.read("ratings.recommendations")} == users)

    status = json.loads(rig.command("status", "--json"))
    assert (status["health"], status["lag"], status["events"]) == ("running", 0, 3000)
    group = rig.topic("gingham")
    seen = rig.admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
    assert {at.topic: at.offset for at in seen.topic_partitions}[rig.topic("ratings")] == 1002
    assert rig.cluster.config(rig.topic("ratings.recommendations"))["cleanup.policy"] == "compact"

    assert "--data-dir" in rig.start().failure()  # the same folder
    with Rig(broker, f"{namespace}b", rig.folder / "other") as other:
        other.start().ready()
        assert other.drain()["events"] == 0
    worker.stop(signal.SIGINT)
    assert "WARNING" not in worker.log
    assert "Starting..." not in worker.log  # Faust's own chatter
    assert "no worker" in rig.command("status", succeeds=False)


def test_workers_share_the_pipelines_and_a_warm_standby_takes_over(rig):
    rig.configure(RATINGS + COUNTS)
    workers = {rig.start(disk) for disk in "ab"}
    eventually(
        lambda: all(worker.ready() for worker in workers) and {rig.owner(), rig.owner("counts")} == workers
    )
    events = streams.ratings(4000)
    rig.produce("ratings", events[:2000])
    rig.drain()
    (standby,) = workers - {rig.owner()}
    eventually(lambda: standby.get("/v1/ratings/status")[1].get("events") == 2000)
    rig.owner().kill()
    rig.produce("ratings", events[2000:])
    rig.drain()
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)
    assert "rebuilding" not in standby.log


def test_each_reason_to_stop_names_a_cure_that_works(rig):
    events = streams.ratings(500)

    def learns(part, total):
        rig.produce("ratings", part)
        worker = rig.start()
        eventually(lambda: worker.process.poll() is not None or rig.drain()["events"] == total)
        worker.stop()

    rig.create("ratings.changelog", config={"cleanup.policy": "compact,delete"})
    assert "gingham topics --apply" in rig.start().failure()
    rig.command("topics", "--apply")
    learns(events[:100], 100)

    rig.produce("ratings", events[100:200])
    for deleted in rig.admin.delete_records([TopicPartition(rig.topic("ratings"), 0, 150)]).values():
        deleted.result()
    assert "gingham skip ratings" in rig.start().failure()
    assert "offsets 100 to 149 are lost" in rig.command("skip", "ratings")
    learns([], 150)

    rig.delete("ratings")
    rig.produce("ratings", events[200:])
    assert "recreated" in rig.start().failure()
    rig.command("skip", "ratings")
    learns([], 450)

    rig.delete("ratings.changelog")
    assert "gingham restore ratings BACKUP" in rig.start("empty").failure()
    cure = rig.start().failure().split("`")[1].split()
    rig.command(*cure[1:])
    learns(events[:1], 451)

    rig.configure(RATINGS + 'scale = "0:10:1"')
    assert "gingham reset ratings" in rig.start().failure()
    assert "--yes" in rig.command("reset", "ratings", succeeds=False)
    rig.command("reset", "ratings", "--yes")
    learns([], 301)

    writer = Writer(rig.settings.kafka, Topics(rig.settings, "ratings"), 0)
    writer.record([(FORMAT_KEY, pack(FORMAT + 1))])
    writer.claim(Claim("newer", 0))
    assert "Upgrade gingham" in rig.start().failure()


def test_a_failure_that_repeats_ends_the_worker_and_skips_nothing(rig):
    rig.produce("ratings", streams.ratings(10))
    assert "times at one position" in rig.start(fault="RAISE:before:Pipeline._take:all").failure()
    assert rig.position().offsets[rig.topic("ratings"), 0] == 0


def test_a_kafka_error_is_understood_though_the_client_wrapped_it(rig):
    assert "gingham topics" in rig.start(fault="DENY:before:Writer.commit:all").failure()


def test_a_full_disk_ends_the_worker_and_loses_nothing(rig):
    events = streams.ratings(20_000)
    worker = rig.start().ready()
    rig.produce("ratings", events[:100])
    rig.drain()
    psutil.Process(worker.process.pid).rlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))
    rig.produce("ratings", events[100:])
    assert "cannot write" in worker.failure()
    rig.start()
    rig.drain()
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)


def test_a_worker_waits_unready_for_a_broker_that_is_away(tmp_path):
    kafka = LocalKafka(tmp_path, port=0)
    with Rig(kafka.address, "late", tmp_path) as rig:
        worker = rig.start()
        eventually(lambda: "does not answer" in worker.log)
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
        with kafka:
            worker.ready()
        eventually(lambda: worker.get("/readyz")[0] == 503)
        worker.stop()
        assert worker.log.count("Unable") < 10  # of hundreds that the client would log


@pytest.mark.parametrize("setting", ['namespace = "a"', 'username = "u"\npassword = "p"'])
def test_a_clusters_settings_without_a_broker_never_start_a_private_kafka(tmp_path, setting):
    (tmp_path / "g.toml").write_text(f"[kafka]\n{setting}")
    done = subprocess.run(
        [*GINGHAM, "run", "--config", "g.toml"], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "no broker" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["g.toml"]


def test_a_model_that_has_read_nothing_takes_any_scale(rig):
    rig.start().ready().stop()
    rig.produce("ratings", [{"user": 1, "item": 1, "rating": 9}])
    rig.start(flags=["--scale", "0:10:1"]).ready()
    assert rig.drain()["events"] == 1
