"""The quick part of the fault suite. `tests/storm.py` is the long one."""

import json
import shutil
import signal

import pytest
import streams
from rig import eventually
from storm import Storm


@pytest.mark.timeout(600)
def test_one_fault_of_each_kind_loses_and_doubles_nothing(tmp_path):
    with Storm(tmp_path, seed=0, shards=2) as storm:
        storm.kill_at("after", "Writer.record", "corrupted")
        storm.kill_at("after", "Writer.commit", "stale")
        storm.kill_at("after", "Replica.follow", "kept")
        storm.pause_at("after", "Writer.publish")
        storm.kill_at("after", "Member._end_round", "deleted")
        storm.kill_broker()
        storm.raise_at("after", "Pipeline._take")
        storm.join_and_leave("b")
        storm.check()


def test_kill_9_mid_stream_with_the_disk_kept_and_then_deleted_gives_the_same_predictions_once(rig):
    events = streams.ratings(24_000)
    for part, fate in enumerate(["kept", "deleted"]):
        worker = rig.start(fault="KILL:after:Writer.publish:6").ready()
        for start in range(12_000 * part, 12_000 * (part + 1), 1000):
            rig.produce("ratings", events[start : start + 1000])
            eventually(lambda worker=worker, sent=start + 1000: _ended_or_at(rig, worker, sent))
        assert worker.ended() == -signal.SIGKILL
        assert 12_000 * part <= rig.position().events < 12_000 * (part + 1)
        if fate == "deleted":
            shutil.rmtree(worker.data_dir)
    rig.start()
    rig.drain()
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)


@pytest.mark.parametrize("when", ["before", "after"])
def test_an_owner_that_sleeps_before_its_first_transaction_writes_nothing_and_starts_no_duel(rig, when):
    events = streams.ratings(2000)
    rig.produce("ratings", events[:1000])
    sleeper = rig.start("a", fault=f"STOP:{when}:Writer.__init__:1")
    eventually(lambda: "struck" in sleeper.log)
    successor = rig.start("b").ready()
    rig.drain()
    sleeper.process.send_signal(signal.SIGCONT)
    eventually(lambda: sleeper.get("/v1/ratings/progress")[1].get("role") == "standby")
    sleeper.ready()

    def claims_after(more):
        rig.produce("ratings", more)
        rig.drain()
        return [
            json.loads(m.value())["worker"]
            for m in rig.messages("ratings.changelog")
            if m.key() == b"\0claim"
        ]

    claims = claims_after(events[1000:1500])  # the sleeper's one late call may have fenced the successor
    assert claims_after(events[1500:]) == claims
    assert len(set(claims)) == 1 and rig.owner() is successor
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)


def test_a_first_owner_that_sleeps_does_not_take_its_successors_commits_for_a_lost_changelog(rig):
    rig.produce("ratings", streams.ratings(100))
    sleeper = rig.start("a", fault="STOP:before:Shard.check_nothing_was_lost:1")
    eventually(lambda: "struck" in sleeper.log)
    rig.start("b").ready()
    rig.drain()
    sleeper.process.send_signal(signal.SIGCONT)
    eventually(lambda: "going back" in sleeper.log or "refused" in sleeper.log or sleeper.process.poll())
    sleeper.ready()
    assert len(rig.read("ratings.predictions")) == 100


def _ended_or_at(rig, worker, events):
    return worker.process.poll() is not None or ((position := rig.position()) and position.events >= events)
