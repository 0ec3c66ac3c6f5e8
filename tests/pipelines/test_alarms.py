import numpy as np
import pytest

from gingham.pipelines import alarms as module
from gingham.pipelines.alarms import Alarms, Explanation, Signal
from gingham.schemas.changes import Driver

SIGNALS = [Signal("volume", "volume", np.exp), Signal("error", "the error")]


def watch(volume, error, explain=lambda finding: Explanation(), **options):
    alarms = Alarms("shop", SIGNALS, **options)
    noise = np.random.default_rng(0).normal(size=(len(volume), 2)) / 100
    events = []
    for step, (first, second) in enumerate(np.column_stack([np.log(volume), error]) + noise):
        events += alarms.observe(
            60 * step, 60 * step + 60, {"volume": first, "error": second}, explain=explain
        )
    return alarms, events


def step(at, before, after, length=100):
    return np.where(np.arange(length) < at, before, after)


def test_signals_that_move_together_make_one_explained_event():
    driver = Driver(part="row", row="r1", expected=500, observed=0)
    _, (event,) = watch(step(60, 1000, 500), step(61, 1, 2), lambda _: Explanation([driver], ", led by r1"))
    assert (event.id, event.kind) == ("shop-19700101T010000Z-volume-change", "change")
    assert (event.time, event.detected_at) == ("1970-01-01T01:00:00Z", "1970-01-01T01:03:00Z")
    assert event.directions == {"volume": "down", "error": "up"}
    assert abs(event.before["volume"] - 1000) < 20 and abs(event.after["volume"] - 500) < 10
    assert event.drivers == [driver]
    assert "volume fell from" in event.summary and event.summary.endswith(", led by r1.")


def test_signals_that_move_apart_make_two():
    alarms, events = watch(step(40, 1000, 500), step(70, 1, 2))
    assert [event.signals for event in events] == [["volume"], ["error"]]
    assert alarms.recent() == events[::-1]
    assert alarms.recent(1) == events[1:]


@pytest.mark.parametrize("levels", [(2000, 1000), (500, 1000), (500, 20)])
@pytest.mark.parametrize("apart", [3, 4])
def test_a_signals_next_change_is_told_however_soon_it_comes(levels, apart):
    _, events = watch(step(60, 1000, step(60 + apart, *levels)), np.ones(100))
    assert [event.after["volume"] for event in events] == pytest.approx(levels, rel=0.05)


@pytest.mark.parametrize("apart", [3, 4])
def test_a_fall_to_nothing_is_told_straight_after_another_signals_change(apart):
    alarms, events = Alarms("shop", [Signal("volume", "volume"), SIGNALS[1]]), []
    for at, noise in enumerate(np.random.default_rng(0).normal(size=(100, 2)) / 100):
        values = dict(zip(("volume", "error"), noise + np.array([5, at >= 60]), strict=True))
        events += alarms.observe(at, at + 1, values if at < 60 + apart else {"volume": 0})
    assert [event.signals for event in events] == [["error"], ["volume"]]


def test_muting_is_by_signal_and_direction():
    volume = step(40, 1000, 500) + step(70, 0, 500)
    _, events = watch(volume, step(40, 1, 2), mute=["error", "volume:up"])
    assert [event.directions for event in events] == [{"volume": "down"}]


def test_the_history_is_bounded(monkeypatch):
    monkeypatch.setattr(module, "KEPT", 1)
    alarms, events = watch(step(40, 1000, 500), step(70, 1, 2))
    assert alarms.recent() == events[1:]
    assert len(alarms.history) == 1
