"""An owner in this process, on a real broker."""

import gc
import time
import weakref
from contextlib import closing
from threading import Lock

import pytest
import streams
from rig import eventually

from gingham.agents.intake import Intake
from gingham.agents.owner import Owner
from gingham.agents.replica import Replica
from gingham.agents.topics import Topics
from gingham.agents.writer import Writer
from gingham.pipelines.kinds import build
from gingham.state.records import Recorder


@pytest.fixture
def new_owner(rig):
    topics = Topics(rig.settings, "ratings")
    rig.cluster.create_missing(topics.all)

    def new():
        pipeline = build("ratings", rig.settings.pipeline("ratings"))
        intake, writer = (
            Intake(rig.cluster, "ratings", topics.inputs, {}),
            Writer(rig.settings.kafka, topics, 0),
        )
        return Owner(pipeline, Recorder(pipeline), intake, writer, replica, "", Lock())

    with closing(Replica(rig.cluster, "ratings", (topics.changelog.name, 0), rig.folder / "disk")) as replica:
        yield new


def test_a_commit_in_a_backlog_holds_the_outputs_that_were_waiting_for_a_lull(rig, new_owner):
    with closing(new_owner()) as owner:
        rig.produce("ratings", [events := streams.ratings(5000)])
        fetch = eventually(lambda: (found := owner.fetch()).runs and found)
        fetch.caught_up = False
        owner.learn(fetch, lambda: None)
        owner.flush()
    time.sleep(0.05)
    assert rig.position().events == 5000
    assert rig.read("ratings.predictions") == streams.predictions(rig.settings, events)


def test_a_closed_owners_model_is_freed_at_once_and_not_beside_the_next_one(new_owner):
    gc.disable()
    try:
        with closing(new_owner()) as owner:
            owner.flush()
            model = weakref.ref(owner.pipeline.model)
        del owner
        eventually(lambda: model() is None, patience=10)
    finally:
        gc.enable()
