import base64
import json
from itertools import accumulate

import pytest
from count_streams import MINUTE, Run, at, number_of, steady
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.pipelines.counts import waiting
from gingham.pipelines.counts.analysis import JUDGED_EMPTY
from gingham.pipelines.counts.strays import RETURNING
from gingham.state.records import Recorder, snapshot

YEAR = 525_600  # slices


def full(count, size=20):
    return dict.fromkeys(range(count), size)


def test_a_slice_closes_when_the_stream_has_moved_on():
    run = Run().steady(range(5))
    assert run.volumes() == full(4)
    assert run.finish().volumes() == full(5)


@pytest.mark.parametrize("wild", [-40 * YEAR, -500, 500, 100 * YEAR])
@pytest.mark.parametrize("place", [0, 1, 70, 200])
def test_one_wild_timestamp_is_a_dead_letter_and_moves_nothing(wild, place):
    events = [event for number in range(10) for event in steady(number)]
    stray = {"row": "stray", "column": 0, "time": at(wild)}
    run = Run().send([*events[:place], stray, *events[place:]]).finish()
    (letter,) = run["dead-letters"]
    assert json.loads(base64.b64decode(letter["original"])) == stray
    assert ("future" if wild > 0 else "too late") in letter["reason"]
    assert run.volumes() == full(10)
    assert (run.pipeline.status().events, run.pipeline.status().rejected) == (200, 1)


def test_a_wild_timestamp_is_rejected_soon_though_the_stream_falls_silent():
    run = Run().send(steady(0) + steady(1), sent=0).idle(3)
    run.send({"row": 0, "column": 0, "time": at(YEAR)}, sent=3).send(steady(1), sent=3).idle(6)
    assert len(run["dead-letters"]) == 1


def test_a_wild_first_event_waits_however_long_it_is_alone():
    run = Run().send({"row": 0, "column": 0, "time": at(YEAR)}, sent=at(0)).idle(600)
    for number in range(10, 13):
        run.send(steady(number), sent=at(number + 1)).idle(3)
    assert run.volumes() == {10: 20, 11: 20}
    assert len(run["dead-letters"]) == 1


def test_a_producer_with_a_wrong_clock_cannot_move_a_busy_stream():
    run = Run()
    for second in range(300):
        run.send(steady(second // 60, 5), sent=at(0) + second)
        run.send(steady(YEAR, 50) if second % 10 == 5 else [], sent=at(YEAR) + second)
    assert run.finish().volumes() == full(5, 300)
    assert len(run["dead-letters"]) == 30 * 50


def test_one_wild_timestamp_on_a_whole_array_moves_nothing():
    run = Run().send(steady(0) + steady(1), sent=0).idle(3)
    run.send([{"row": 0, "column": 0, "time": at(YEAR)}] * 3000, sent=3).idle(10)
    run.send(steady(2), sent=13).idle(6)
    assert len(run["dead-letters"]) == 3000
    assert run.finish().volumes() == full(3)


def test_days_that_bear_only_their_date_lose_nothing_in_slices_of_a_minute():
    run = Run()
    for day in range(4):
        run.send([{"row": 0, "column": 0, "time": at(1440 * day)}] * 50)
    assert [volume for volume in run.finish().volumes().values() if volume] == [50] * 4


def test_an_event_a_little_early_waits_for_its_slice():
    run = Run().steady(range(3)).send({"row": 0, "column": 0, "time": at(8)}).steady(range(3, 10)).finish()
    assert run.volumes() == full(10) | {8: 21}


def test_a_gap_of_years_is_crossed_at_once():
    run = Run().steady(range(30)).steady(range(10 * YEAR, 10 * YEAR + 30)).finish()
    assert len(run["clusters"]) == 60 + JUDGED_EMPTY
    assert sum(run.volumes().values()) == 60 * 20
    assert [alarm[:2] for alarm in run.alarms()] == [("change", 30), ("change", 10 * YEAR)]


@pytest.mark.parametrize("apart", [1, 30, 1000])
@pytest.mark.parametrize("sent", [None, 0])
def test_a_sparse_stream_loses_nothing(apart, sent):
    run = Run()
    for number in range(0, 12 * apart, apart):
        run.send(steady(number, 1), sent)
    assert sum(run.finish().volumes().values()) == 12


def test_events_with_no_time_go_in_the_open_slice():
    untimed = [{"row": 1, "column": 2}] * 40
    assert [one["events"] for one in Run().send(untimed).finish()["clusters"]] == [40]
    assert Run().steady(range(3)).send(untimed).finish().volumes() == full(3) | {2: 60}


def test_a_late_event_amends_the_window_and_rewrites_nothing():
    run = Run(window=10).steady(range(20))
    published = run["clusters"]
    run.send([{"row": "late", "column": 0, "count": 7, "time": at(number)} for number in (15, 5)]).finish()
    assert run["clusters"][:-1] == published
    assert [one.events for one in run.pipeline.overview().history] == list((full(20) | {15: 27}).values())
    assert sum(cells.counts.sum() for cells in run.pipeline.analysis.model.window) == 10 * 20 + 7
    (letter,) = run["dead-letters"]
    assert letter["index"] == 1 and "too late" in letter["reason"]
    assert run.pipeline.status().late == 1


def test_a_lagging_partition_holds_slices_open():
    run = Run()
    for second in range(0, 20 * MINUTE, 3):
        for partition, lag in enumerate((0, 4 * MINUTE)):
            if second >= lag:
                run.send({"row": 0, "column": 0, "time": at(0) + second - lag}, at(0) + second, partition)
            elif partition:
                run.send({"row": 0, "column": 0, "count": 0, "time": at(0)}, at(0) + second, partition)
    assert run.volumes() == full(15, 40)


def test_a_partition_that_stops_or_sticks_stalls_nothing():
    run = Run()
    for second in range(0, 20 * MINUTE, 3):
        run.send({"row": 0, "column": 0, "time": at(0) + second}, at(0) + second)
        if second < MINUTE:
            run.send({"row": 1, "column": 0, "time": at(0) + second}, at(0) + second, partition=1)
    assert run.volumes() == full(19) | {0: 40}
    for second in range(20 * MINUTE, 40 * MINUTE, 3):
        for partition, time in enumerate((at(0) + second, at(20))):
            run.send({"row": 0, "column": 0, "time": time}, at(0) + second, partition)
    assert max(run.volumes()) == 28


def test_history_pushed_at_once_over_partitions_is_put_in_order():
    run = Run()
    for first in range(0, 60, 20):
        for partition in (2, 0, 1):
            numbers = range(first + 5 * (partition == 2), first + 20)
            run.send([event for number in numbers for event in steady(number)], first / 1000, partition)
    expected = {number: 40 if number % 20 < 5 else 60 for number in range(59)}
    assert run.idle(6).volumes() == expected


def test_a_backlog_gives_what_the_live_run_gave():
    live, backlog = Run(), Run()
    for event in (event for number in range(12) for event in steady(number)):
        live.send(event, event["time"]).idle(2)
        backlog.send(event, event["time"])
    assert live["clusters"] == backlog["clusters"] != []
    assert live["memberships"] == backlog["memberships"]


def test_a_pause_of_a_few_seconds_closes_no_slice_of_a_second():
    run = Run(slice="1s")
    for second in range(4):
        run.send([{"row": 0, "column": 0, "time": at(0) + second}] * 40, sent=5 * second).idle(4)
    assert [one["events"] for one in run.finish()["clusters"]] == [40] * 4


def test_silence_closes_slices_and_raises_an_alarm():
    run = Run().steady(range(30)).idle(5 * MINUTE + 10)
    assert run.volumes() == full(30) | dict.fromkeys(range(30, 35), 0)
    (alarm,) = run["change-points"]
    assert (alarm["kind"], number_of(alarm["time"]), alarm["after"]) == ("change", 30, {"volume": 0})
    assert "no events arrived" in alarm["summary"]


def test_a_slow_live_stream_closes_slices_on_time():
    run = Run(slice="1s")
    for second in range(0, 200, 20):
        run.send({"row": 0, "column": 0, "time": at(0) + second}, sent=at(0) + second).idle(19)
    assert sum(run.volumes().values()) == 10
    assert len(run["clusters"]) > 185


def test_history_sent_in_two_goes_with_a_long_wait_between_loses_nothing():
    run = Run(window=10).steady(range(20)).idle(50 * MINUTE, step=MINUTE).steady(range(20, 80)).finish()
    assert run["dead-letters"] == []
    assert sum(one.events for one in run.pipeline.overview().history) == 80 * 20


def test_a_long_slice_needs_no_more_room_than_its_cells(monkeypatch):
    monkeypatch.setattr(waiting, "LONGEST_LOG", 64)
    run = Run().send(steady(0, 5000))
    stored = run.pipeline.slicer.waiting
    assert len(stored.log) + len(stored.cells().keys) < 64 + 16
    assert run.finish().volumes() == {0: 5000}


def live(run, seconds, lead=0, stamped_wrong=True, size=1):
    """A producer that sends every second, with a clock that is `lead` seconds ahead."""
    for second in seconds:
        time = at(0) + second + lead
        events = [
            {"row": "wrong" if lead else "sound", "column": 0, "time": time + k / size} for k in range(size)
        ]
        run.send(events, sent=time if stamped_wrong else time - lead)


def rejected_rows(run):
    return [json.loads(letter["text"])["row"] for letter in run["dead-letters"]]


@pytest.mark.parametrize("lead", [3600, MINUTE * YEAR])
@pytest.mark.parametrize("stamped_wrong", [True, False])
def test_a_wrong_clock_cannot_move_a_live_stream_by_a_burst_or_in_a_lull(lead, stamped_wrong):
    run = Run()
    live(run, range(120))
    live(run, [120], lead, stamped_wrong, size=1500)
    live(run, range(120, 150))
    live(run, range(150, 180), lead, stamped_wrong)
    live(run, range(180, 300))
    assert run.volumes() == full(4, 60) | {2: 30}
    assert rejected_rows(run) == ["wrong"] * 1530


@pytest.mark.parametrize("lead", [30, 300])
def test_slices_wait_for_sound_producers_beside_a_clock_that_is_a_little_fast(lead):
    run = Run()
    for second in range(20 * MINUTE):
        live(run, [second])
        live(run, [second] * (second >= MINUTE), lead, size=6)
    assert [run.volumes()[number] for number in range(7, 19)] == [7 * 60] * 12
    assert run.pipeline.status().late == 0


@pytest.mark.parametrize("lead", [3600, MINUTE * YEAR])
@pytest.mark.parametrize("stamped_wrong", [True, False])
def test_a_clock_that_was_led_astray_comes_back_and_is_not_led_again(lead, stamped_wrong):
    run = Run()
    live(run, range(0, 20 * MINUTE, 5))
    live(run, range(20 * MINUTE, 30 * MINUTE, 5), lead, stamped_wrong)
    assert max(run.volumes()) > lead / MINUTE
    for second in range(30 * MINUTE, 60 * MINUTE, 5):
        live(run, [second] * (second // MINUTE // 5 != 8))
        live(run, [second], lead, stamped_wrong)
    volumes = {one.time: one.events for one in run.pipeline.overview().history}
    assert list(volumes.values())[-28:] == [12] * 9 + [0] * 5 + [12] * 14
    assert number_of(run.pipeline.status().open_from) == 59
    assert rejected_rows(run).count("sound") < RETURNING


def test_history_goes_on_after_a_stretch_with_wrong_times():
    run = Run().steady(range(20)).steady(range(YEAR, YEAR + 3), 600).steady(range(20, 40)).finish()
    assert [run.volumes()[number] for number in range(21, 40)] == [20] * 19
    assert len(run["dead-letters"]) < RETURNING


def test_neither_a_backfill_nor_a_slow_clock_takes_back_a_real_gap():
    run, gap = Run(), 5 * 3600
    live(run, [*range(0, 600, 5), *range(gap, gap + 600, 5)])
    run.send([event for number in range(10, 30) for event in steady(number)], sent=at(0) + gap + 600)
    live(run, range(gap + 600, gap + 700, 5), lead=-2 * 3600)
    live(run, range(gap + 700, gap + 1200, 5))
    assert "sound" not in rejected_rows(run)
    assert number_of(run.pipeline.status().open_from) == gap / MINUTE + 19


@settings(max_examples=15)
@given(st.lists(st.sampled_from([0, 0.5, 20, 300, 900, 4000, 40_000]), min_size=40, max_size=80))
def test_a_backlog_with_true_gaps_of_any_size_loses_nothing(gaps):
    run, gaps = Run(), [5, *gaps, 5]
    for place, time in enumerate(accumulate(gaps, initial=at(0))):
        run.send({"row": 0, "column": 0, "time": time - place % 2}, time, place % 3)
    assert run.idle(10).finish()["dead-letters"] == []
    assert sum(run.volumes().values()) + run.pipeline.status().late == len(gaps) + 1


def test_a_restore_while_the_clock_is_astray_changes_nothing():
    whole, restored = Run(), Run()
    for seconds, lead in ((range(0, 600, 5), 0), (range(600, 900, 5), 3600), (range(900, 1200, 5), 0)):
        for part in (seconds[:3], seconds[3:]):
            live(whole, part, lead)
            live(restored, part, lead)
            stored, restored = snapshot(restored.pipeline), Run()
            Recorder(restored.pipeline).load(stored)
    assert snapshot(restored.pipeline) == snapshot(whole.pipeline)
    assert number_of(whole.pipeline.status().open_from) == 19
