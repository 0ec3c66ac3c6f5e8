import asyncio
import json
import time
from collections import Counter, deque

import msgspec
import pyarrow.parquet
import pytest
import streams
from ensemble import Ensemble, by_user
from http_peers import ask
from rig import RATINGS, eventually

from gingham.agents import crew
from gingham.agents.backups import Saved
from gingham.agents.relay import _first_copy
from gingham.schemas.events import LocalMessage
from gingham.schemas.shards import Label, label_of, shards_of


def sharded(rig, shards):
    rig.configure(f"{RATINGS}shards = {shards}\n")


def rated(events):
    return Counter((event["user"], event["item"], event["rating"]) for event in events)


def test_two_workers_share_a_recommender_and_either_answers_for_all_of_it(rig):
    sharded(rig, 4)
    events = streams.ratings(6000)
    workers = [rig.start(disk) for disk in "ab"]
    rig.produce("ratings", [*events, {"bad": 1}])
    for worker in workers:
        worker.ready()
    eventually(lambda: all("ratings/" in worker.log for worker in workers))
    status = rig.settle()
    assert (status["events"], status["rejected"]) == (6000, 1)
    assert status["users"] == len({event["user"] for event in events})
    assert rated(rig.read("ratings.predictions")) == rated(events)
    report = json.loads(rig.command("status", "--json"))
    assert sorted(Counter(report["shard_owners"]).values()) == [2, 2] and report["lag"] == 0

    users = [event["user"] for event in events[:12]]
    paths = [f"users/{user}/recommendations" for user in users]
    paths += ["trending", "items/i1/similar", "recommendations?item=i1", "overview", "rejections"]
    for worker in workers:
        eventually(lambda worker=worker: worker.get("/v1/ratings/status")[1]["events"] == 6000)
    for path in paths:
        here, there = (worker.get(f"/v1/ratings/{path}") for worker in workers)
        assert here[0] == 200 and here[1] and here == there
        assert "users/" not in path or here[1]["source"] == "personal"
    for user, worker in zip(users[:4], workers * 2, strict=True):
        assert ask(worker, f"/v1/ratings/users/{user}", "DELETE").json["applied"]
        assert worker.get(f"/v1/ratings/users/{user}/ratings")[1]["items"] == []

    workers[0].kill()
    rig.produce("ratings", later := streams.ratings(2000, first=6000))
    assert rig.settle()["events"] == 8004
    assert rated(rig.read("ratings.predictions")) == rated(events + later)


def test_a_steady_trickle_ends_rounds_too(rig):
    sharded(rig, 2)
    rig.produce("ratings", streams.ratings(3000))
    worker = rig.start().ready()
    rig.settle()
    user = next(name for name in map(str, range(99)) if shards_of([name], 2) == 2)
    sent = []

    def known_to_the_first_shard():
        sent.append(ask(worker, "/v1/ratings/events", "POST", {"user": user, "item": "new", "rating": 5}))
        time.sleep(0.2)
        return "new" in [entry["item"] for entry in worker.get("/v1/ratings/trending?n=1000")[1]["items"]]

    eventually(known_to_the_first_shard)
    assert len(sent) < 250  # which is less than any round of this stream


def test_a_backup_holds_what_was_on_its_way_to_the_shards(rig):
    """The shards die at their first parcel, so the backup's router is far ahead of them."""
    sharded(rig, 2)
    events = streams.ratings(5000)
    rig.produce("ratings", events[:2000])
    worker = rig.start()
    rig.drain()
    worker.stop()
    rig.produce("ratings", events[2000:4000])
    worker = rig.start(fault="HANG:before:Member.process:all")
    eventually(lambda: rig.position().in_flight == 2000)
    assert "4,000 events" in rig.command("backup", "ratings", rig.folder / "backup")
    worker.kill()
    rig.command("export", "ratings", "--data-dir", rig.folder / "backup", "--out", rig.folder / "out")
    users = pyarrow.parquet.read_table(rig.folder / "out" / "users.parquet")["user"].to_pylist()
    assert sorted(users) == sorted({event["user"] for event in events[:4000]})

    # The router may have ended idle rounds after the backup, and the restored one knows nothing of those.
    serial = Saved(rig.folder / "backup", "ratings", rig.settings.pipeline("ratings")).load(0).serial
    before = [one for one in rig.messages("ratings.routed") if label_of(one.key()).serial <= serial]
    for topic in ("changelog", "routed", "exchange"):
        rig.delete(f"ratings.{topic}")
    rig.command("restore", "ratings", rig.folder / "backup")
    rig.produce("ratings", events[4000:])
    rig.start("b")
    assert rig.settle()["events"] == 5000
    expected = Ensemble(rig.settings.pipeline("ratings"))
    for key, message in {
        (m.partition(), m.key()): m for m in (*before, *rig.messages("ratings.routed"))
    }.items():
        expected.waiting[key[0]].append(message)
    expected.deliver()
    assert by_user(rig.read("ratings.predictions")) == by_user(expected.outputs["predictions"])


def test_resharding_loses_and_doubles_nothing(rig):
    events = streams.ratings(4000)
    rig.produce("ratings", events[:1000])
    worker = rig.start()
    rig.drain()
    worker.stop()

    sharded(rig, 3)
    assert "gingham reshard" in rig.start().failure()
    rig.command("reshard", "ratings", rig.folder / "one")
    rig.produce("ratings", events[1000:2000])
    worker = rig.start(fault="HANG:before:Member.process:all")
    eventually(lambda: rig.position().in_flight == 1000)
    sharded(rig, 2)
    assert "Stop its workers" in rig.command("reshard", "ratings", rig.folder / "three", succeeds=False)
    worker.kill()
    rig.command("reshard", "ratings", rig.folder / "three")
    rig.produce("ratings", events[2000:3000])
    worker = rig.start()
    assert rig.drain()["events"] == 3000
    worker.stop()

    sharded(rig, 1)
    rig.command("reshard", "ratings", rig.folder / "two")
    rig.produce("ratings", events[3000:])
    rig.start()
    status = rig.drain()
    assert (status["events"], status["users"]) == (4000, len({event["user"] for event in events}))
    assert rated(rig.read("ratings.predictions")) == rated(events)
    assert all(key.startswith(b"\0") for unit in (1, 2, 3) for key in rig.state(unit=unit))
    assert not list(rig.messages("ratings.routed"))


def test_a_half_restored_pipeline_does_not_run(rig):
    sharded(rig, 2)
    rig.command("reset", "ratings", fault="KILL:after:Writer.commit:2", succeeds=False)
    assert "half restored" in rig.start().failure()
    rig.command("reset", "ratings")
    rig.produce("ratings", streams.ratings(100))
    worker = rig.start()
    assert rig.drain()["events"] == 100
    worker.stop()
    rig.delete("ratings.exchange")
    assert "ratings.exchange was deleted or recreated" in rig.start().failure()


def test_routed_events_are_deleted_once_learned_and_a_disk_left_behind_is_emptied(rig, monkeypatch):
    sharded(rig, 2)
    rig.produce("ratings", streams.ratings(500))
    worker = rig.start()
    rig.settle()
    worker.stop()
    rig.start("b").ready()

    async def on_the_old_disk():
        settings = msgspec.structs.replace(rig.settings, data_dir=str(worker.data_dir))
        own = crew.Crew(settings, rig.cluster, "ratings", "test")
        for shard in own.shards[1:]:
            assert list(shard.replica.store.records())
            shard.replica.glance()
            assert not list(shard.replica.store.records())
            shard.state = "active"
        monkeypatch.setattr(crew, "TIDY_EVERY", 0)
        own.tidy()
        assert list(rig.messages("ratings.routed"))
        monkeypatch.setattr(crew, "KEEP_ROUTED", 0)
        own.tidy()
        assert not list(rig.messages("ratings.routed"))

    time.sleep(0.2)
    asyncio.run(on_the_old_disk())


@pytest.mark.parametrize(
    ("log", "found"),
    [
        ([(4, 0, 1), (5, 0, 2), (5, 1, 2), (5, 0, 2)], [1, 2]),
        ([(5, 0, 2), (3, 0, 1), (4, 0, 1), (5, 0, 2), (5, 1, 2)], [3, 4]),  # the sender died within it
        ([(4, 0, 1), (5, 0, 2)], None),
        ([(4, 0, 1), (6, 0, 1)], []),
    ],
)
def test_a_report_is_read_once_and_whole(log, found):
    queue = deque(LocalMessage(b"", position=n, label=Label(*label).key()) for n, label in enumerate(log))
    parts = _first_copy(queue, 5)
    assert (parts and [part.offset() for part in parts]) == found
