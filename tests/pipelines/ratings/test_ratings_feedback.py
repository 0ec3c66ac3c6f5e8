"""What each kind of event does."""

import json
import math

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rating_streams import fresh_lists, give, names, new_pipeline, published, stream, trained

from gingham.schemas.errors import GinghamError
from gingham.schemas.ratings import RatingsSettings
from gingham.schemas.ratings_answers import Prediction
from gingham.state.records import Recorder, snapshot


def reasons(events, **settings):
    return [letter["reason"] for letter in published(give(new_pipeline(**settings), events), "dead-letters")]


def event(user="u", item="i", **fields):
    return {"user": user, "item": item, **fields}


@given(
    st.lists(st.tuples(st.text(min_size=1, max_size=20) | st.integers(0, 99), st.integers(1, 5)), min_size=1)
)
def test_a_prediction_is_sound_json_whatever_the_ids_hold(pairs):
    pipeline = give(new_pipeline(), [event(name, f"@#\n{name}", rating=rating) for name, rating in pairs])
    values = pipeline.take_outputs()["predictions"].values
    for value, (name, rating) in zip(values, pairs, strict=True):
        prediction = msgspec.json.decode(value, type=Prediction)
        assert tuple(json.loads(value)) == Prediction.__struct_fields__
        assert (prediction.user, prediction.item, prediction.rating) == (str(name), f"@#\n{name}", rating)
        assert sum(prediction.probabilities) == pytest.approx(1, abs=1e-5)
        assert np.dot(prediction.probabilities, range(1, 6)) == pytest.approx(prediction.predicted, abs=1e-3)


def test_a_rating_is_predicted_before_it_is_learned():
    low, high = (published(give(trained(), [event("u1", "new", rating=r)]), "predictions")[0] for r in (1, 5))
    assert low | {"rating": 5} == high


@pytest.mark.parametrize(
    ("fields", "cure"),
    [
        ({"rating": 7}, "--scale 0:10:1"),
        ({"rating": 3.5}, "--scale 0.5:5:0.5"),
        ({"rating": 19.99}, "--scale real"),
        ({}, "--scale implicit"),
        ({"rating": "nan"}, "not a number"),
        ({"rating": "inf"}, "not a number"),
        ({"rating": 3, "user": None}, "has no user"),
        ({"op": "delete", "user": None, "item": None}, "names no user and no item"),
    ],
)
def test_an_event_off_the_scale_names_its_cure_and_rejects_only_itself(fields, cure):
    (reason,) = reasons([[event(rating=4), event(**fields), event(rating=2)]])
    assert cure in reason


@pytest.mark.parametrize(
    "settings",
    [{"scale": s} for s in ("1:5", "5:1:1", "1:5:0", "1:5:3", "0:inf:1", "5:1:-1", "stars")]
    + [
        {"weights": {"view": 2}},
        {"scale": "implicit", "exclude": ["buy"]},
        {"memory": "long"},
        {"mute": ["x"]},
    ],
)
def test_senseless_settings_are_refused(settings):
    with pytest.raises(msgspec.ValidationError):
        msgspec.convert(settings, RatingsSettings)


def test_a_stored_model_refuses_another_scale_but_not_another_spelling():
    records = snapshot(trained(stream(100)))
    Recorder(new_pipeline(scale="1.0:5.0:1")).load(records)
    with pytest.raises(GinghamError, match="scale"):
        Recorder(new_pipeline(scale="0:10:1")).load(records)


def test_ids_past_the_limit_are_refused_until_a_deletion_makes_room():
    events = [event(user, rating=3) for user in "abca"] + [
        {"op": "delete", "user": "a"},
        event("c", rating=3),
    ]
    pipeline = give(new_pipeline(max_ids=2), events)
    assert [prediction["user"] for prediction in published(pipeline, "predictions")] == list("abac")
    assert pipeline.status().rejected == 1


def test_a_second_rating_replaces_the_first():
    def after(*ratings):
        pipeline = give(trained(), [event("u1", "new", rating=rating) for rating in ratings])
        assert [(entry.item, entry.rating) for entry in pipeline.latest_ratings("u1", 1).items] == [
            ("new", ratings[-1])
        ]
        return pipeline.predict("u2", ["new"]).items[0].predicted, pipeline.trending(1).items[0].item

    (low, top), (high, _) = after(1), after(5)
    for ratings in ([5, 1], [1] * 500, [5, 1] * 250):
        predicted, trending = after(*ratings)
        assert abs(predicted - low) < (high - low) / 4 and trending == top


@pytest.mark.parametrize("scale", ["0:100:1", "-1:1:2", "0:0.001:0.0002", "real"])
def test_one_rating_over_and_over_is_predicted(scale):
    rating = {"0:100:1": 73, "-1:1:2": -1, "0:0.001:0.0002": 0.0004, "real": 0}[scale]
    pipeline = give(new_pipeline(scale=scale), [one | {"rating": rating} for one in stream()])
    assert published(pipeline, "predictions")[-1]["predicted"] == pytest.approx(rating, rel=0.01)


@pytest.mark.parametrize("unit", [1e-9, 1, -1e12])
def test_heavy_tailed_amounts_of_any_size_are_learned_despite_wild_ones(unit):
    amounts = unit * np.exp(
        [2 * one["rating"] for one in stream(6000)] + np.random.default_rng(0).normal(0, 0.3, 6000)
    )
    amounts[[20, 3000]] = 1e99
    events = [one | {"rating": amount} for one, amount in zip(stream(6000), amounts.tolist(), strict=True)]
    predicted = np.array(
        [one["predicted"] for one in published(give(new_pipeline(scale="real"), events), "predictions")]
    )
    late = slice(4000, None)
    assert np.abs(predicted).max() < np.abs(amounts[late]).max()
    assert np.corrcoef(np.log(predicted[late] / unit), np.log(amounts[late] / unit))[0, 1] > 0.5
    assert predicted[late].mean() == pytest.approx(amounts[late].mean(), rel=0.25)
    assert np.std(predicted[late] - amounts[late]) < 0.9 * np.std(amounts[late])


def test_wrong_and_missing_times_cost_little_accuracy():
    times = np.random.default_rng(0).choice(
        [None, 7e9, 1.0, "keep"], len(stream()), p=[0.02, 0.02, 0.02, 0.94]
    )
    events = [
        one if time == "keep" else one | {"time": time} for one, time in zip(stream(), times, strict=True)
    ]
    clean, noisy = trained(), trained(events)
    assert noisy.status().rmse == pytest.approx(clean.status().rmse, rel=0.01)
    assert len(set(names(noisy.trending())) & set(names(clean.trending()))) >= 6


def clicks():
    return [event(one["user"], one["item"], time=one["time"]) for one in stream()]


@pytest.mark.parametrize(
    ("kind", "settings", "listed"),
    [
        ("view", {}, True),
        ("purchase", {}, False),
        ("dislike", {}, False),
        ("purchase", {"exclude": ()}, True),
    ],
)
def test_a_setting_says_which_types_keep_an_item_out(kind, settings, listed):
    pipeline = trained(clicks(), scale="implicit", **settings)
    give(pipeline, [event("new", "i0", type=kind), event("new", "i0", type="view")])
    assert ("i0" in names(pipeline.recommend("new", 1000))) == listed


def test_implicit_events_add_up_by_weight():
    types = {"a": ["view"], "b": ["view"] * 2, "c": ["purchase"], "d": ["cart", "dislike"]}
    events = [event("u", item, type=kind) for item, kinds in types.items() for kind in kinds]
    pipeline = trained(events, scale="implicit")
    assert [entry.rating for entry in pipeline.latest_ratings("u").items] == [-2, 5, 2, 1]
    assert names(pipeline.trending()) == list("cbad")


def test_a_type_with_no_weight_is_refused():
    assert "add others to the `weights`" in reasons([event(type="share")], scale="implicit")[0]


def test_a_deleted_user_is_in_no_record_and_their_list_is_a_tombstone():
    secret = [event("secret-user", f"i{n}", rating=5) for n in range(30)]
    pipeline = trained([*stream()[:2000], *secret, *stream()[2000:], *secret[:3]])
    users = pipeline.status().users
    assert fresh_lists(pipeline)["secret-user"]["items"]
    give(pipeline, [secret[5], {"op": "delete", "user": "secret-user"}])
    assert fresh_lists(pipeline) == {"secret-user": None}
    assert not any(b"secret" in key + value for key, value in snapshot(pipeline))
    assert (pipeline.status().users, pipeline.recommend("secret-user").source) == (users - 1, "trending")
    give(pipeline, [event("next", "i100", rating=3)])  # takes the freed number
    assert names(pipeline.latest_ratings("next")) == ["i100"]


def test_a_deleted_item_leaves_every_list_and_record():
    best = names(trained().recommend("u99"))[0]
    pipeline = trained([one | {"item": "secret"} if one["item"] == best else one for one in stream()])
    give(pipeline, [{"item": "secret", "title": "secret title", "categories": ["secret kind"]}], "items")
    holders = {user for user, listed in fresh_lists(pipeline).items() if "secret" in str(listed)}
    give(pipeline, [{"op": "delete", "item": "secret"}])
    again = fresh_lists(pipeline)
    assert holders and again.keys() == holders and "secret" not in str(again)
    assert not any(b"secret" in key + value for key, value in snapshot(pipeline))


def test_a_deleted_rating_frees_its_item_and_loses_its_pull():
    pipeline = trained()
    before = pipeline.predict("u2", ["i0"]).items[0].predicted
    give(pipeline, [event(f"spam{n}", "i0", rating=1) for n in range(20)])
    spoiled = pipeline.predict("u2", ["i0"]).items[0].predicted
    assert "i0" not in names(pipeline.recommend("spam0", 1000))
    give(pipeline, [event(f"spam{n}", "i0", op="delete") for n in range(20)])
    assert "i0" in names(pipeline.recommend("spam0", 1000))
    assert abs(pipeline.predict("u2", ["i0"]).items[0].predicted - before) < (before - spoiled) / 2


def test_deleting_what_is_unknown_does_nothing():
    pipeline = trained()
    before = snapshot(pipeline.model)
    give(
        pipeline,
        [event("u1", "x", op="delete"), event("x", "i1", op="delete"), {"op": "delete", "item": "x"}],
    )
    assert snapshot(pipeline.model) == before and not pipeline.status().rejected


def test_the_model_goes_on_after_everything_is_deleted():
    everything = [{"op": "delete", name: one[name]} for name in ("item", "user") for one in stream(600)]
    pipeline = trained([*stream(600), *everything])
    assert (pipeline.status().users, pipeline.status().items, pipeline.trending().items) == (0, 0, [])
    assert math.isfinite(give(pipeline, stream()).status().rmse)
    assert all(len(listed["items"]) == 10 for listed in fresh_lists(pipeline).values())
