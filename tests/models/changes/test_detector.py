import numpy as np
import pytest

from gingham.models import ChangeDetector
from gingham.models.changes.season import calendar_periods
from gingham.state.records import Recorder, snapshot


def noise(length, size=None, seed=0):
    return np.random.default_rng(seed).normal(size=(length, size) if size else length)


def alarms(series, detector=None):
    detector = detector or ChangeDetector()
    return [(alarm.kind, alarm.index) for x in series if (alarm := detector.update(x))]


def office(days):
    hours = np.arange(24 * days)
    return 8.0 * ((hours % 24 >= 8) & (hours % 24 < 18) & (hours % 168 < 120)) + noise(len(hours)) / 2


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_a_step_is_one_change_at_any_scale(scale):
    series = noise(200) + 6 * (np.arange(200) >= 120)
    assert alarms(scale * (series + 100)) == [("change", 120)]


def test_a_change_says_what_the_series_was_and_became():
    detector = ChangeDetector()
    series = noise(80, 3) / 10 + np.outer(np.arange(80) >= 50, [1, 0, -2])
    (alarm,) = filter(None, map(detector.update, series))
    assert (alarm.index, alarm.length) == (50, 3)
    assert alarm.after - alarm.before == pytest.approx([1, 0, -2], abs=0.2)


@pytest.mark.parametrize("length", [1, 2])
def test_a_jump_that_comes_back_is_a_spike_and_no_change(length):
    series = noise(200)
    series[90 : 90 + length] -= 15
    assert alarms(series) == [("spike", 90)]


def test_a_dip_of_two_points_that_rebounds_is_a_spike():
    series = noise(200)
    series[90:93] += -12, -11, 4
    assert alarms(series) == [("spike", 90)]


@pytest.mark.parametrize(
    ("hour", "fall", "raised"),
    [(72, 0.4, True), (130.25, 0.4, True), (120, 0.7, True), (120, 0.4, False)],
    ids=["on Thursday", "off the hour", "by half", "as Saturday begins"],
)
def test_in_the_first_week_only_what_looks_like_a_weekend_is_excused(hour, fall, raised):
    monday, step, start = 4 * 86_400, 300, round(12 * hour)
    points = np.arange(start + 20)
    series = np.sin(2 * np.pi * points / 288) + noise(len(points)) / 50 - fall * (points >= start)
    detector = ChangeDetector(periods=calendar_periods(step), routine=0.6)
    spans = [(time, time + step) for time in monday + step * points]
    found = filter(None, map(detector.update, series, 0 * points, spans))
    assert [alarm.index for alarm in found if alarm.index > 2 * 288] == [start] * raised


def test_points_that_are_taken_back_leave_the_season_in_step():
    series, detector = office(30), ChangeDetector(periods=(24, 168))
    alarms([*series[:500], *series[:30]], detector)
    detector.rewind(30)
    assert alarms(series[500:], detector) == []


def test_a_constant_series_can_change_and_change_back():
    assert alarms([0] * 50 + [1] * 50 + [0] * 50) == [("change", 50), ("change", 100)]


def test_drift_is_no_change():
    assert alarms(noise(600) + np.linspace(0, 20, 600)) == []


def test_a_change_too_small_to_matter_is_no_alarm():
    series = noise(100) / 1000 + 0.02 * (np.arange(100) >= 60)
    assert alarms(series) == [("change", 60)]
    assert alarms(series, ChangeDetector(smallest=0.1)) == []


def test_sensitivity_orders_the_number_of_alarms():
    series = noise(1200) + 2.5 * (np.arange(1200) // 100 % 2)
    low, usual, high = (len(alarms(series, ChangeDetector(level, ()))) for level in (0.3, 1, 3))
    assert low < usual < high


@pytest.mark.parametrize("periods", [None, (24, 168)])
def test_a_week_is_learned_and_then_a_morning_that_fails_to_come_is_an_alarm(periods):
    series, detector = office(31), ChangeDetector(periods=periods)
    series[24 * 30 :] = noise(24) / 2
    assert [alarm for alarm in alarms(series, detector) if alarm[1] > 176] == [("change", 24 * 30 + 8)]
    assert detector.period == 168


def test_noise_has_no_season():
    detector = ChangeDetector()
    assert alarms(noise(700), detector) == []
    assert detector.period is None


def test_missing_and_infinite_points_are_passed_over():
    series = noise(150) + 8 * (np.arange(150) >= 100)
    series[[0, 3, 40, 41, 42, 97]] = np.nan, np.inf, np.nan, -np.inf, 1e300, np.nan
    assert alarms(series) == [("change", 100)]


def test_points_known_to_be_noisy_raise_no_alarm():
    detector = ChangeDetector()
    spread = np.where(np.arange(300) < 200, 1, 30)
    assert not any(detector.update(x * sd, sd**2) for x, sd in zip(noise(300), spread, strict=True))
    assert alarms(noise(300) * spread)


def test_a_point_of_another_size_is_refused():
    detector = ChangeDetector()
    detector.update([1, 2])
    with pytest.raises(ValueError, match="has 2 numbers, and this one has 3"):
        detector.update([1, 2, 3])


def test_a_restored_detector_has_the_same_future():
    first, second = ChangeDetector(), ChangeDetector()
    series = office(12) + 9 * (np.arange(24 * 12) >= 250)
    alarms(series[:251], first)
    Recorder(second).load(snapshot(first))
    assert alarms(series[251:], first) == alarms(series[251:], second) == [("change", 250)]
    assert snapshot(first) == snapshot(second)


def test_only_whole_days_and_weeks_are_seasons():
    assert [calendar_periods(step) for step in (60, 86_400, 7 * 60, 11)] == [
        (1440, 10_080),
        (7,),
        (1440,),
        (),
    ]
