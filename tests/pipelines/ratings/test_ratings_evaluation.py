import numpy as np
import pyarrow as pa
import pytest
from rating_streams import give, names, new_pipeline, published, stream, trained

from gingham.pipelines import Recommender
from gingham.pipelines.ratings.evaluation import Evaluation
from gingham.pipelines.tables.frames import read_frame
from gingham.schemas.errors import GinghamError
from gingham.state.records import snapshot

EVENTS = list({(e["user"], e["item"]): e for e in stream(14_000, users=300, items=480)[::-1]}.values())[::-1]


def test_the_model_beats_both_rivals_and_is_not_disturbed():
    pipeline = new_pipeline()
    evaluation = Evaluation(pipeline, len(EVENTS))
    scores = give(pipeline, EVENTS) and evaluation.prequential()
    bias, popularity = scores.baselines.bias, scores.baselines.popularity
    assert scores.rmse == pytest.approx(pipeline.status().rmse)
    assert scores.rmse < bias.rmse and scores.mae < bias.mae and scores.log_loss < bias.log_loss
    assert scores.ndcg_at_10 > 1.5 * popularity.ndcg_at_10 > 0 and scores.coverage > popularity.coverage
    assert snapshot(pipeline) == snapshot(give(new_pipeline(), EVENTS))


def test_the_scores_are_those_of_lists_asked_for_before_each_event():
    events, gains = [one | {"time": None} for one in EVENTS[:900]], []
    pipeline = new_pipeline()
    evaluation = Evaluation(pipeline, len(events))
    for number, one in enumerate(events):
        rated = names(pipeline.latest_ratings(one["user"], 1000))
        if number >= 180 and number % 3 == 0 and one["rating"] >= 4 and one["item"] not in rated:
            listed = names(pipeline.recommend(one["user"]))
            gains.append(1 / np.log2(listed.index(one["item"]) + 2) if one["item"] in listed else 0)
        give(pipeline, [one])
    scores = evaluation.prequential()
    assert (scores.lists_scored, scores.ndcg_at_10) == (len(gains), pytest.approx(np.mean(gains)))
    assert scores.recall_at_10 == pytest.approx(np.count_nonzero(gains) / len(gains)) != 0


def test_held_out_ratings_are_scored_by_a_frozen_model():
    pipeline, held = (
        new_pipeline(),
        [*EVENTS[7000:], {"user": "new", "item": "new", "rating": 5.0, "time": 2e9}],
    )
    evaluation = Evaluation(pipeline, 7000, lists=False)
    before = snapshot(give(pipeline, EVENTS[:7000]))
    scores = evaluation.held_out(read_frame(pa.Table.from_pylist(held), pipeline.settings))
    errors = [pipeline.predict(one["user"], [one["item"]]).items[0].predicted - one["rating"] for one in held]
    assert scores.rmse == pytest.approx(np.sqrt(np.mean(np.square(errors))), abs=1e-4)
    assert scores.ndcg_at_10 > scores.baselines.popularity.ndcg_at_10
    assert snapshot(pipeline) == before
    with pytest.raises(GinghamError, match="outside the scale"):
        evaluation.held_out(
            read_frame(pa.table({"user": [1], "item": [1], "rating": [9]}), pipeline.settings)
        )


def test_a_notebook_gives_what_the_pipeline_gives_and_survives_saving(tmp_path):
    model = Recommender(scale="1:5:1").learn(pa.Table.from_pylist(list(stream())))
    model.describe(pa.table({"item": ["i1"], "title": ["One"]})).save(tmp_path)
    pipeline, loaded = give(trained(), [{"item": "i1", "title": "One"}], "items"), Recommender.load(tmp_path)
    assert loaded.recommend("u5", 20) == model.recommend("u5", 20) == pipeline.recommend("u5", 20)
    pairs = [("u5", "i1"), ("new", "i2"), ("u3", "new")]
    expected = [pipeline.predict(user, [item]).items[0].predicted for user, item in pairs]
    frame = pa.table(list(zip(*pairs, strict=True)), names=["userId", "movieId"])
    assert loaded.predict(frame).tolist() == expected
    assert not published(model.pipeline, "predictions")


def test_a_notebook_with_no_scale_learns_nothing_from_half_stars():
    model = Recommender()
    with pytest.raises(GinghamError, match=r'scale="0\.5:5:0\.5"'):
        model.learn(pa.Table.from_pylist([one | {"rating": min(5, one["rating"] + 0.5)} for one in stream()]))
    assert model.status().events == 0
