"""The state depends on the order of events alone."""

from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rating_streams import fresh_lists, give, new_pipeline, stream

from gingham.models.ratings.space import EPOCHS
from gingham.state.records import Recorder, snapshot

SCALES = ["1:5:1", "real", "implicit"]
SIZE = 2500


@cache
def mixed(scale):
    """Ratings with repeats, deletions of each kind, bad events, and wrong or missing times."""
    random, events = np.random.default_rng(1), []
    for event in stream(SIZE, per_second=0.02):
        event, roll = dict(event), random.integers(200)
        if scale == "implicit":
            event["type"] = ["dislike", "view", "view", "cart", "purchase"][int(event.pop("rating")) - 1]
        elif scale == "real":
            event["rating"] = float(np.exp(3 * event["rating"] + random.normal()))
        if roll < 4:
            named = [("user",), ("item",), ("user", "item"), ()][roll]
            event = {"op": "delete"} | {name: events[-1].get(name, "x") for name in named}
        elif roll < 7:
            event["time"] = [None, 7e9, 5.0][roll - 4]
        events.append(event)
    return events


def messages(pipeline):
    outputs = pipeline.take_outputs()
    return {suffix: outputs[suffix].values for suffix in outputs.keys() & {"predictions", "change-points"}}


@cache
def undisturbed(scale):
    pipeline = give(new_pipeline(scale=scale, largest_block=50), mixed(scale))
    return snapshot(pipeline), messages(pipeline)


@pytest.mark.parametrize("scale", SCALES)
@settings(max_examples=3)
@given(cuts=st.lists(st.integers(0, SIZE), min_size=3, max_size=60))
def test_any_split_into_batches_gives_the_same_state_and_predictions(scale, cuts):
    pipeline, bounds = new_pipeline(scale=scale, largest_block=50), [0, *sorted(cuts), SIZE]
    for start, stop in pairwise(bounds):
        give(pipeline, mixed(scale)[start:stop])
    assert (snapshot(pipeline), messages(pipeline)) == undisturbed(scale)


@pytest.mark.parametrize("scale", SCALES)
def test_a_restore_inside_a_block_or_after_old_rotations_are_dropped_gives_the_same_future(scale):
    store, predictions, open_blocks = {}, [], []
    for start in range(0, SIZE, 131):
        pipeline = new_pipeline(scale=scale, largest_block=50)
        recorder = Recorder(pipeline)
        recorder.load(sorted(store.items()))
        open_blocks.append(len(pipeline.model.space.block))
        predictions += messages(give(pipeline, mixed(scale)[start : start + 131]))["predictions"]
        store = {key: value for key, value in (store | dict(recorder.changes())).items() if value is not None}
    assert any(open_blocks) and pipeline.model.space.epoch > EPOCHS
    assert sorted(store.items()) == undisturbed(scale)[0]
    assert predictions == undisturbed(scale)[1]["predictions"]


def test_a_revision_rewrites_only_the_rows_of_its_block():
    pipeline = give(new_pipeline(largest_block=100), stream(1500, items=2000))
    recorder, epoch = Recorder(pipeline), pipeline.model.space.epoch
    recorder.changes()
    give(pipeline, stream(100, items=2000, seed=1))
    assert pipeline.model.space.epoch == epoch + 1
    rewritten = [key for key, _ in recorder.changes() if key.startswith(b"model.space.rows\0p")]
    assert 0 < len(rewritten) <= 100 < len(pipeline.items) / 4


@pytest.mark.parametrize("scale", SCALES)
def test_queries_requests_and_refreshes_change_no_model(scale):
    pipeline = new_pipeline(scale=scale, largest_block=50)
    for start in range(0, SIZE, 250):
        give(pipeline, mixed(scale)[start : start + 250])
        pipeline.recommend("u1", explain=True), pipeline.similar("i1"), pipeline.for_session(["i1", "new"])
        pipeline.predict("new", ["i1", "new"]), pipeline.overview(), pipeline.factors()
        give(pipeline, [{"id": 1, "user": "stranger", "items": ["i1", "strange"]}], "requests")
        fresh_lists(pipeline)

    def model(records):
        return [record for record in records if not record[0].startswith(b"lists.")]

    assert model(snapshot(pipeline)) == model(undisturbed(scale)[0])
