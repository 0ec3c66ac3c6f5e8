import json
import math

import pytest
import streams
from ensemble import Ensemble, by_user
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.pipelines.kinds import build, build_unit
from gingham.pipelines.ratings.regroup import regroup
from gingham.schemas.events import LocalMessage
from gingham.schemas.ratings import RatingsSettings
from gingham.state.records import Recorder, snapshot

THREE = RatingsSettings(shards=3)


def send(crew, *events, role="events"):
    crew.process(streams.messages_of(events), role)


def learned(events, chosen=THREE):
    crew = Ensemble(chosen)
    send(crew, *events)
    crew.settle()
    return crew


def mixed(count):
    events = streams.ratings(count)
    for at in range(100, count, 97):
        names = [("user",), ("item",), ("user", "item")][at % 3]
        events[at] = {"op": "delete", "time": events[at]["time"]} | {n: events[at - 50][n] for n in names}
        events[at + 1 : at + 2] = [{"bad": at}]
    return events


def reloaded(unit, number):
    copy = build_unit(unit.name, THREE, number)
    Recorder(copy).load(snapshot(unit))
    return copy


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 3000), max_size=6))
def test_neither_batching_nor_a_restore_changes_any_shard(cuts):
    messages = streams.messages_of(mixed(3000))
    whole, split = Ensemble(THREE), Ensemble(THREE)
    whole.process(messages)
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), len(messages)], strict=True):
        split.process(messages[start:stop])
        split.router, *split.shards = map(reloaded, [split.router, *split.shards], range(4))
    assert by_user(split.outputs["predictions"]) == by_user(whole.outputs["predictions"])
    for one, other in zip([whole.router, *whole.shards], [split.router, *split.shards], strict=True):
        assert snapshot(one) == snapshot(other)


def test_shards_count_and_reject_what_one_shard_does():
    one = build("ratings", RatingsSettings())
    one.process(streams.messages_of(mixed(5000)))
    crew, expected = learned(mixed(5000)), one.status()
    status = crew.status()
    assert (status.events, status.rejected, status.users) == (
        expected.events,
        expected.rejected,
        expected.users,
    )
    assert {shard.status().items for shard in crew.shards} == {expected.items}
    assert status.rmse == pytest.approx(expected.rmse, rel=0.02)
    assert crew.outputs["dead-letters"] == list(map(json.loads, one.take_outputs()["dead-letters"].values))


def test_after_a_silence_every_shard_knows_what_is_trending():
    events = streams.ratings(3000)
    hit = [{"user": f"fan{n}", "item": "hit", "rating": 5, "time": events[-1]["time"]} for n in range(900)]
    crew = Ensemble(THREE)
    send(crew, *events, *(event for event in hit if crew.shard_of(event["user"]) is crew.shards[2]))
    crew.settle()
    assert [shard.trending(1).items[0].item for shard in crew.shards] == ["hit"] * 3
    serial = crew.router.serial
    crew.settle()
    assert crew.router.serial == serial  # and a longer silence costs nothing


def test_a_report_that_was_on_its_way_does_not_bring_a_deleted_item_back():
    crew = learned(streams.ratings(500))
    send(crew, *({"user": f"u{n}", "item": "doomed", "rating": 5} for n in range(20)))
    crew.router.tick(1)
    send(crew, {"op": "delete", "item": "doomed"})
    crew.settle()
    assert [shard.items.find("doomed") for shard in crew.shards] == [-1] * 3


def test_the_catalogue_reaches_every_shard_and_a_request_is_answered_once():
    crew = learned(streams.ratings(2000))
    first, second = (entry.item for entry in crew.shards[0].trending(2).items)
    send(crew, {"item": first, "hidden": True}, {"item": second, "title": "Second"}, role="items")
    for shard in crew.shards:
        listed = {entry.item: entry.title for entry in shard.trending(20).items}
        assert first not in listed and listed[second] == "Second"
    user = streams.ratings(2000)[0]["user"]
    wide = ["x" * 250 + str(n) for n in range(9000)]  # over two megabytes, so it travels in parts
    send(crew, {"id": "r", "user": user, "items": [second, *wide]}, role="requests")
    answers = [one for one in crew.outputs["predictions"] if "id" in one]
    assert len(answers) == 9001 and answers[0]["source"] == "personal"


def test_a_surge_on_another_shard_shows_in_the_volume_and_is_announced_once():
    crew = Ensemble(RatingsSettings(shards=3, slice="1m"))
    robot = next(name for name in map(str, range(99)) if crew.shard_of(name) is crew.shards[1])
    events = []
    for event in streams.ratings(60_000):
        surging = 50_000 <= len(events) < 52_000
        events += [event, *[event | {"user": robot}] * 9 * surging]
    send(crew, *events)
    assert [point["signals"] for point in crew.outputs["change-points"] if "volume" in point["signals"]] == [
        ["volume"]
    ]
    assert crew.shards[0].overview().history[-1].events == pytest.approx(len(events), rel=0.02)


@pytest.mark.parametrize("kind", ['{"a": [1, 1e400]}', "1" * 40, "[" * 900 + "]" * 900, "7"])
def test_no_type_of_event_stops_the_router(kind):
    crew, one = Ensemble(THREE), build("ratings", RatingsSettings())
    for pipeline in (crew, one):
        pipeline.process([LocalMessage(f'{{"user": 1, "item": 2, "rating": 3, "type": {kind}}}'.encode())])
    assert (crew.status().events, crew.status().rejected) == (one.events, one.rejected)


def test_a_retry_counts_once_and_a_full_shard_says_so():
    crew = Ensemble(RatingsSettings(shards=2, event_id="id", max_ids=3))
    send(crew, *({"id": n // 2, "user": n // 2, "item": 1, "rating": 3} for n in range(40)))
    assert (crew.status().events, crew.status().skipped, crew.status().rejected) == (6, 20, 14)
    for letter in crew.outputs["dead-letters"]:
        assert "max_ids" in letter["reason"] and "new event id" in letter["reason"]
        assert json.loads(letter["text"])["rating"] == 3
    send(crew, *({"item": n} for n in range(4)), role="items")
    assert crew.status().rejected == 15


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 2), (3, 1)])
def test_regrouping_keeps_every_user_and_goes_on_learning(before, after):
    events = streams.ratings(12_000)
    old = build("ratings", RatingsSettings()) if before == 1 else Ensemble(RatingsSettings(shards=before))
    send(old, *events[:10_000], {"bad": 1})
    send(old, {"item": "i1", "title": "One", "hidden": True}, role="items")
    front, shards = (old, [old]) if before == 1 else (old.router, old.shards)
    ratings = {
        user: shard.latest_ratings(user, 99) for shard in shards for user in shard.factors()["users"]["user"]
    }
    status, chosen = old.status(), RatingsSettings(shards=after)

    units = dict(regroup(front, lambda: iter(shards), chosen))
    new = units[0] if after == 1 else Ensemble(chosen)
    if after > 1:
        new.router, new.shards = units[0], [units[n] for n in range(1, after + 1)]
    for user, expected in ratings.items():
        shard = new if after == 1 else new.shard_of(user)
        assert shard.latest_ratings(user, 99) == expected
        assert shard.catalogue.titles([shard.items.find("i1")]) == ["One"]
    assert "i1" not in [entry.item for entry in shard.trending(50).items]
    kept = ("events", "rejected", "users", "lists_due")
    assert [getattr(new.status(), name) for name in kept] == [getattr(status, name) for name in kept]
    assert math.isclose(new.status().rmse, status.rmse)
    for pipeline in (old, new):
        send(pipeline, *events[10_000:], {"op": "delete", "user": user})
    assert new.status().users == old.status().users
    assert new.status().rmse == pytest.approx(old.status().rmse, rel=0.005)
