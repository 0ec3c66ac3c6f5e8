import json

import numpy as np
import pytest
from count_streams import MINUTE, Run, at, events_of, message, number_of, steady
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.models.counts.simulation import adjusted_rand_index, heavy_stream, paper_stream
from gingham.schemas.counts import CountsSettings
from gingham.schemas.errors import GinghamError
from gingham.state.records import Recorder, snapshot

TOPICS = ("clusters", "memberships", "change-points")


def row_scores(run, stream):
    """The ARI of each slice's rows, as a reader of the memberships topic would have them."""
    messages, clusters, scores = iter(run["memberships"]), {}, []
    one = next(messages)
    for number, simulated in enumerate(stream):
        while one and number_of(one["time"]) <= number:
            clusters[one["axis"], one["id"]] = one["cluster"]
            one = next(messages, None)
        rows = np.unique(simulated.rows)
        found = [clusters["row", str(row)] for row in rows]
        scores.append(adjusted_rand_index(found, simulated.row_clusters[rows]))
    return scores


@pytest.mark.parametrize("clusters", ["auto", "3x2"])
def test_the_papers_clusters_and_changes_are_published(clusters):
    stream = list(paper_stream(seed=1, slices=40, shape=(150, 300)))
    run = Run(clusters=clusters).simulated(stream).finish()
    assert np.mean(row_scores(run, stream)) > 0.98
    (first, second) = run.alarms()
    assert abs(first[1] - 22) <= 2 and {"alpha", "pi"} <= set(first[2])
    assert abs(second[1] - 33) <= 2 and "beta" in second[2]
    last, status = run["clusters"][-1], run.pipeline.status()
    assert sorted(np.ravel(last["intensity"])) == pytest.approx([1, 2, 3, 4, 6, 7], rel=0.03)
    assert sorted(last["forecast"]["beta"]) == pytest.approx([0.4, 0.6], abs=0.1)
    assert (status.form, status.clusters, status.warm_up) == ("per-slice", "3x2", 1)


def test_a_sparse_stream_is_pooled_and_its_change_of_taste_is_explained():
    stream = list(heavy_stream(seed=1, slices=50, shape=(600, 200), events=2000, change=44))
    run = Run().simulated(stream).finish()
    assert np.mean(row_scores(run, stream)[20:44]) > 0.9
    assert run.pipeline.status().form == "pooled"
    (change,) = [one for one in run["change-points"] if "lift" in one["signals"]]
    assert number_of(change["time"]) == 44 and change["directions"]["lift"] == "down"
    assert {driver["part"] for driver in change["drivers"]} >= {"block", "row", "column"}


def busy(number, special):
    """A small matrix that is always full, in which one cell has a mean of `special`."""
    means = np.outer(np.arange(1, 9), np.arange(1, 7)) * 15.0
    means[0, 0] = special
    counts = np.random.default_rng(number).poisson(means)
    return [
        {"row": f"r{row}", "column": f"c{column}", "count": int(count), "time": at(number)}
        for (row, column), count in np.ndenumerate(counts)
    ]


@pytest.mark.parametrize(
    ("mean", "length", "kind"), [(1000, 10, "change"), (0, 10, "change"), (1000, 1, "spike")]
)
def test_one_small_cell_that_jumps_or_stops_is_named(mean, length, kind):
    run = Run()
    for number in range(70):
        run.send(busy(number, mean if 60 <= number < 60 + length else 10))
    (alarm,) = run["change-points"]
    driver = alarm["drivers"][0]
    assert (alarm["kind"], number_of(alarm["time"]), alarm["signals"][0]) == (kind, 60, "rate")
    assert number_of(alarm["detected_at"]) <= 65
    assert (driver["part"], driver["row"], driver["column"]) == ("cell", "r0", "c0")
    assert (driver["expected"], driver["observed"]) == pytest.approx((10, mean), rel=0.2)
    assert "row “r0” × column “c0”" in alarm["summary"]


def test_the_twentieth_outage_of_a_day_is_named_like_the_first():
    run, starts = Run(), range(100, 2100, 100)
    for number in range(starts[-1] + 20):
        run.send(busy(number, 0 if number >= 100 and number % 100 < 15 else 20))
    stops = [one for one in run["change-points"] if one["drivers"] and one["drivers"][0]["observed"] == 0]
    assert [number_of(one["time"]) for one in stops] == list(starts)


def test_a_cell_that_stops_is_named_though_another_jumped_with_it():
    run = Run()
    for number in range(70):
        events = busy(number, 5 * (number < 60))
        events[7]["count"] *= 100 if number >= 60 else 1
        run.send(events)
    (alarm,) = run["change-points"]
    assert "row “r1” × column “c1” rose" in alarm["summary"]
    assert "row “r0” × column “c0” fell" in alarm["summary"]


@pytest.mark.parametrize(("start", "size", "alerts"), [(60, 600, False), (70, 600, True), (60, 200, True)])
def test_a_modest_step_on_the_hour_in_the_first_day_alerts_nobody(start, size, alerts):
    run = Run().steady(range(start), 400).steady(range(start, start + 10), size)
    (alarm,) = run["change-points"]
    assert (number_of(alarm["time"]), alarm["warming_up"]) == (start, not alerts)


def test_a_muted_direction_raises_nothing():
    run = Run(mute=("rate:down",))
    for number in range(70):
        run.send(busy(number, 10 * (number < 60)))
    assert run.alarms() == []


def test_nights_and_weekends_that_are_always_quiet_raise_nothing_but_an_outage_does():
    run, outage = Run(slice="1h"), 24 * 16 + 11
    for hour in range(outage):
        if 8 <= hour % 24 < 18 and hour % 168 < 120:
            events = steady(60 * hour, np.random.default_rng(hour).poisson(200))
            run.send(events)
    run.idle(5 * 3600, step=600)
    assert [alarm[1] / 60 for alarm in run.alarms() if alarm[1] > 60 * 24 * 7] == [outage]
    assert run.pipeline.status().season == "weekly"


@pytest.mark.parametrize(("asked", "used"), [("auto", "none"), ("weekly", "weekly")])
def test_a_season_that_is_set_is_used_though_the_data_show_none(asked, used):
    run = Run(slice="1d", season=asked).steady(range(0, 1440 * 22, 1440))
    assert run.pipeline.status().season == used


def troubled_stream(form):
    """Messages and ticks, with late, wild and bad events on two partitions, a silence and a gap."""
    slices = (
        paper_stream(2, 30, (24, 20)) if form == "per-slice" else heavy_stream(2, 30, (60, 30), 60, churn=0.1)
    )
    steps = []
    for index, simulated in enumerate(slices):
        number = index + 500 * (index > 25)
        events = events_of(simulated, number)
        events[7]["time"] -= 3 * MINUTE
        events[20]["time"] += {5: 1e8, 9: -1e8, 11: 5 * MINUTE}.get(index, 0)
        events[30]["count"] *= -1 if index == 8 else 1
        steps += [
            message(events[k : k + 40], index + k / 1000, k // 40 % 2) for k in range(0, len(events), 40)
        ]
        steps += [1.0, 4.0 * MINUTE] if index == 20 else []
    return steps


def play(form, cuts, restoring):
    options = {"form": form, "window": 8, "forget_after": 8}
    run, disk, batch = Run(**options), {}, []
    recorder = Recorder(run.pipeline)
    for place, step in enumerate([*troubled_stream(form), 3.0]):
        if batch and (place in cuts or isinstance(step, float)):
            run.pipeline.process(batch)
            batch = []
        if restoring and place in cuts:
            (
                run.pipeline.overview(),
                run.pipeline.status(),
                run.pipeline.memberships(),
                run.records("clusters"),
            )
            disk = {key: value for key, value in (disk | dict(recorder.changes())).items() if value}
            run.pipeline = Run(**options).pipeline
            recorder = Recorder(run.pipeline)
            recorder.load(sorted(disk.items()))
        if isinstance(step, float):
            run.pipeline.tick(step)
        else:
            batch.append(step)
    state = snapshot(run.pipeline)
    run.finish()
    return state, [run.records(topic) for topic in TOPICS], sorted(run.records("dead-letters"))


@pytest.fixture(scope="module", params=["pooled", "per-slice"])
def undisturbed(request):
    return request.param, play(request.param, set(), False)


@settings(max_examples=6)
@given(st.sets(st.integers(0, 180), min_size=5, max_size=30), st.booleans())
def test_batches_queries_and_restores_change_nothing(undisturbed, cuts, restoring):
    form, expected = undisturbed
    assert play(form, cuts, restoring) == expected


def test_idle_rows_are_forgotten_and_memory_levels_off(monkeypatch):
    monkeypatch.setattr("gingham.pipelines.counts.analysis.HISTORY", 20)
    run, sizes = Run(window=8, forget_after=8, season="none"), []
    for number in range(640):
        run.send([event | {"row": number + event["row"]} for event in steady(number)])
        if number % 320 == 319:
            sizes.append(sum(len(value) for _, value in snapshot(run.pipeline)))
    assert sizes[1] < 1.05 * sizes[0]
    compacted = {key for key, value in dict(run.records("memberships")).items() if value}
    table = run.pipeline.memberships()
    assert compacted == set(map("{}:{}".format, table["axis"], table["id"]))
    assert "row:0" not in compacted and "row:638" in compacted and len(compacted) < 40


@pytest.mark.parametrize("count", [-1, "nan", "inf", 1e300])
def test_an_impossible_count_rejects_only_itself(count):
    run = Run().send([*steady(0), {"row": 0, "column": 0, "count": count, "time": at(0)}]).finish()
    assert run.volumes() == {0: 20}
    assert "is not a number from 0 to" in run["dead-letters"][0]["reason"]


@settings(max_examples=30)
@given(
    st.lists(st.tuples(*[st.integers(0, 5)] * 3, st.sampled_from([0, 1e-300, 0.5, 1, 3, 1e15])), max_size=60),
    st.sampled_from(["auto", "pooled", "per-slice"]),
    st.sampled_from(["auto", "1x1", "9x3"]),
)
@pytest.mark.filterwarnings("error")
def test_any_small_stream_gives_sound_outputs(cells, form, clusters):
    events = [
        {"time": at(time), "row": r, "column": c, "count": count} for time, r, c, count in sorted(cells)
    ]
    run = Run(form=form, clusters=clusters).send(events).finish()
    assert sum(run.volumes().values()) == pytest.approx(sum(cell[3] for cell in cells))
    for one in run["clusters"]:
        assert "null" not in json.dumps(one)
        assert not one["alpha"] or sum(one["alpha"]) == pytest.approx(1, abs=1e-4)
    assert all(0 < one["probability"] <= 1 for one in run["memberships"])
    run.pipeline.overview()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("form", ["pooled", "per-slice"])
def test_the_largest_counts_poison_nothing(form):
    run = Run(form=form)
    for number in range(60):
        run.send([event | {"count": 1e15 if number // 10 % 2 else 1e-300} for event in steady(number, 300)])
    assert "null" not in json.dumps(run["clusters"] + run["change-points"])


def test_ids_past_the_limit_are_dead_letters():
    run = Run(max_ids=4).steady(range(3)).send({"row": "new", "column": 0, "time": at(2)})
    assert "max_ids" in run["dead-letters"][0]["reason"]


def test_the_views_agree_with_the_topics():
    run = Run().simulated(heavy_stream(3, 12, (200, 80), 1000)).finish()
    overview = run.pipeline.overview()
    published = {(one["axis"], one["id"]): one["cluster"] for one in run["memberships"]}
    assert [one.events for one in overview.history] == list(run.volumes().values())
    assert sum(cluster.events for cluster in overview.clusters.rows) == sum(run.volumes().values())
    assert sum(cluster.size for cluster in overview.clusters.rows) == run.pipeline.status().rows
    shown = overview.heat_map.columns
    assert [one.cluster for one in shown] == sorted(published["column", one.id] for one in shown)
    assert np.shape(overview.heat_map.counts) == (len(overview.heat_map.rows), len(shown))
    with pytest.raises(GinghamError, match="n must be 0 or more"):
        run.pipeline.change_points(-1)


@pytest.mark.parametrize(
    ("wrong", "says"),
    [
        ({"slice": "soon"}, "not a duration"),
        ({"slice": "0.001s"}, "at least"),
        ({"slice": "1d", "season": "daily"}, "4 to 100,000 whole slices"),
        ({"clusters": "3"}, "rows by columns"),
        ({"clusters": "0x2"}, "1 to 64"),
        ({"mute": ("volume:sideways",)}, "cannot mute"),
    ],
)
def test_bad_settings_say_what_is_wrong(wrong, says):
    with pytest.raises(ValueError, match=says):
        CountsSettings(**wrong)


@pytest.mark.parametrize("new", [{"clusters": "2x3"}, {"form": "per-slice"}, {"window": 5, "season": "none"}])
def test_a_stored_model_follows_new_settings(new):
    stream = list(heavy_stream(3, 24, (200, 80), 1000))
    old, run = Run(season="daily").simulated(stream[:20]), Run(slice="60s", **new)
    Recorder(run.pipeline).load(snapshot(old.pipeline))
    status = run.simulated(stream[20:], 20).finish().pipeline.status()
    assert status.slices == 24
    assert all(getattr(status, name) == value for name, value in new.items() if name != "window")
