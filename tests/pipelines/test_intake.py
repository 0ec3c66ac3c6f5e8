from hypothesis import given
from hypothesis import strategies as st
from listener import Listener, message, rated

from gingham.pipelines.kinds import build
from gingham.schemas.ratings import RatingsSettings
from gingham.state.records import Recorder, snapshot


def restored(listener, **keys):
    fresh = Listener(**keys)
    Recorder(fresh).load(snapshot(listener))
    return fresh


def test_a_retry_counts_once_even_after_a_restart():
    listener = Listener(event_id="id").hear(rated(1, id=7), rated(2, id="7"), rated(3), rated(3))
    listener = restored(listener, event_id="id").hear(rated(1, id=7))
    assert [user for user, _, _ in listener.heard] == ["1", "3", "3"]
    assert listener.skipped == 2


def test_a_rejected_event_may_be_corrected_under_its_id():
    bad, good = rated(rating=9, id=1), rated(id=1)
    listener = Listener(event_id="id").hear(bad, bad, good, good)
    assert (listener.events, listener.rejected, listener.skipped) == (1, 1, 2)


def test_only_the_latest_ids_are_remembered_when_the_setting_changes_too():
    listener = Listener(event_id="id", event_ids_remembered=4).hear([rated(id=n) for n in range(10)])
    assert len(listener.event_ids.ring) == 4
    for size, repeats in ((2, 2), (4, 4), (6, 4)):
        again = restored(listener, event_id="id", event_ids_remembered=size)
        assert again.hear([rated(id=n) for n in range(9, 0, -1)]).skipped == repeats


@given(
    st.lists(st.builds(rated, rating=st.integers(5, 7), id=st.integers(0, 5)), max_size=40),
    st.integers(0, 40),
)
def test_repeats_do_not_depend_on_batches_or_restarts(events, cut):
    keys = {"event_id": "id", "event_ids_remembered": 4}
    interrupted = restored(Listener(**keys).hear(*events[:cut]), **keys)
    for event in events[cut:]:
        interrupted.hear(event)
    assert snapshot(interrupted) == snapshot(Listener(**keys).hear(*events))


@given(st.lists(st.builds(rated, st.integers(0, 5), st.integers(0, 5)), max_size=20), st.integers(0, 20))
def test_ids_past_the_limit_are_rejected_however_events_are_batched(events, cut):
    whole, split = (build("ratings", RatingsSettings(max_ids=3)) for _ in range(2))
    whole.process(list(map(message, events)))
    for part in (events[:cut], events[cut:]):
        split.process(list(map(message, part)))
    assert whole.status() == split.status()
    assert max(whole.status().users, whole.status().items) <= 3
    distinct = max(len({event[name] for event in events}) for name in ("user", "item"))
    assert bool(whole.rejected) == (distinct > 3)
