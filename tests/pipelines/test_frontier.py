import streams
from hypothesis import given
from hypothesis import strategies as st

from gingham.pipelines.base import Pipeline
from gingham.schemas.ratings import RatingsSettings
from gingham.state.records import Recorder, snapshot


class Listing(Pipeline):
    def __init__(self):
        super().__init__("listing", RatingsSettings())
        self.learned = []

    def _learn(self, role, batch):
        self.learned += [[event.user, event.time] for event in batch.events]


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(0, 99)), min_size=1, max_size=30), st.data())
def test_a_topic_that_overlaps_the_file_by_any_amount_is_taken_up_with_no_gap_and_no_overlap(pairs, data):
    events = [{"user": user, "item": 1, "rating": 3, "time": time} for time, user in sorted(set(pairs))]
    cut = data.draw(st.integers(1, len(events)))
    saved = Listing()
    saved.process(streams.messages_of(events[:cut]))
    saved.frontier.go_live([("local", 0)])
    topic = streams.messages_of(events[data.draw(st.integers(0, cut)) :])
    step = data.draw(st.integers(1, 10))
    for start in range(0, len(topic), step):
        records, saved = snapshot(saved), Listing()
        Recorder(saved).load(records)
        saved.process(topic[start : start + step])
    assert saved.learned == [[event["user"], event["time"]] for event in events]


def test_a_late_event_counts_once_its_partition_has_passed_the_file():
    def at(*times):
        return streams.messages_of([{"user": 1, "item": 1, "rating": 3, "time": time} for time in times])

    saved = Listing()
    saved.process(at(5, 5))
    saved.frontier.go_live([("local", 0)])
    saved.process(at(4, 5, 5, 5, 6, 3))
    assert [time for _, time in saved.learned] == [5, 5, 5, 6, 3]
