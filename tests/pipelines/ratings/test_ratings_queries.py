"""Lists, the catalogue and requests."""

import numpy as np
import pytest
from rating_streams import fresh_lists, give, names, new_pipeline, published, stream, trained

from gingham.schemas.errors import GinghamError
from gingham.state.records import Recorder, snapshot

GENRES = 10  # of the 200 simulated items: an item's genre is its number's last digit


@pytest.fixture(scope="module")
def shop():
    catalogue = [
        {"item": f"i{n}", "title": f"Title {n}", "categories": [f"g{n % GENRES}"]} for n in range(200)
    ]
    return give(trained(stream(8000, users=400)), catalogue, "items")


def test_an_empty_model_answers_every_query():
    pipeline = new_pipeline()
    for answer in (
        pipeline.recommend("u"),
        pipeline.similar("i"),
        pipeline.for_session(["i"]),
        pipeline.trending(),
    ):
        assert (answer.items, answer.source) == ([], "trending")
    assert pipeline.predict("u", ["i"]).items[0].source == "average"
    assert pipeline.overview().history == [] and not pipeline.refresh()
    assert pipeline.factors()["items"]["item"] == []


def test_a_list_holds_every_unrated_item_once_and_pages_agree(shop):
    rated = {one["item"] for one in stream(8000, users=400) if one["user"] == "u7"}
    whole = shop.recommend("u7", 1000)
    assert sorted(names(whole)) == sorted({f"i{n}" for n in range(200)} - rated)
    assert [item for page in range(3) for item in names(shop.recommend("u7", 10, 10 * page))] == names(whole)[
        :30
    ]
    assert whole.source == "personal" and whole.items[0].title.startswith("Title")


@pytest.mark.parametrize("query", ["recommend", "similar", "for_session", "trending"])
def test_categories_and_exclusions_filter_every_list(shop, query):
    subject = {"recommend": ["u7"], "similar": ["i3"], "for_session": [["i3"]], "trending": []}[query]
    whole = [item for item in names(getattr(shop, query)(*subject, 1000)) if item[-1] in "34"]
    filtered = getattr(shop, query)(*subject, 5, categories=["g3", "g4", "none"], exclude=[whole[0], "none"])
    assert names(filtered) == whole[1:6]
    assert getattr(shop, query)(*subject, categories=["none"]).items == []


def test_similar_items_and_sessions_keep_to_the_genre(shop):
    for answer in (shop.similar("i13", 5), shop.for_session(["i3", "i13", "i23"], 5)):
        assert sum(item.endswith("3") for item in names(answer)) >= 4 and "i13" not in names(answer)
        assert answer.source != "trending"


def test_strangers_get_a_fallback_that_says_so(shop):
    for answer in (shop.recommend("nobody"), shop.similar("nothing"), shop.for_session(["nothing"])):
        assert (answer.source, names(answer)) == ("trending", names(shop.trending()))
    assert [one.source for one in shop.predict("u7", ["i3", "nothing"]).items] == ["personal", "average"]


def test_a_reason_is_an_item_that_the_user_liked():
    ratings = [{"user": "new", "item": item, "rating": rating} for item, rating in (("i3", 5), ("i13", 1))]
    listed = give(trained(stream(8000, users=400)), ratings).recommend("new", 30, explain=True)
    assert {entry.because for entry in listed.items} - {None} == {"i3"}


def test_a_new_item_is_recommended_before_the_item_space_has_seen_it():
    pipeline = trained(stream(3100))
    epoch = pipeline.model.space.epoch
    give(
        pipeline,
        [{"user": f"fan{n}", "item": item, "rating": 5} for n in range(8) for item in ("book", "sequel")],
    )
    give(pipeline, [{"user": "reader", "item": "book", "rating": 5}])
    assert pipeline.model.space.epoch == epoch
    assert names(pipeline.recommend("reader"))[0] == names(pipeline.similar("book"))[0] == "sequel"


@pytest.mark.parametrize(
    "options", [{"n": 0}, {"n": 10**9}, {"offset": -1}, {"exclude": "i3"}, {"categories": "g"}]
)
def test_a_bad_argument_is_a_clear_error(shop, options):
    with pytest.raises(GinghamError):
        shop.recommend("u7", **options)


def test_hiding_an_item_republishes_just_the_lists_that_held_it():
    pipeline = trained()
    best = names(pipeline.recommend("u99"))[0]
    give(pipeline, [{"item": best, "title": "One"}], "items")
    holders = {user for user, listed in fresh_lists(pipeline).items() if repr(best) in str(listed)}
    again = fresh_lists(give(pipeline, [{"item": best, "hidden": True}], "items"))
    assert holders and again.keys() == holders and repr(best) not in str(again)
    for answer in (
        pipeline.trending(1000),
        pipeline.similar("i11", 1000),
        pipeline.for_session(["i11"], 1000),
    ):
        assert best not in names(answer)
    give(pipeline, [{"item": best, "hidden": False}], "items")
    assert "One" in [entry.title for entry in pipeline.trending(1000).items]


def test_a_request_gets_a_prediction_for_each_item():
    pipeline = give(trained(), [{"id": "r1", "user": "u1", "items": ["i9", 4]}], "requests")
    answers = published(pipeline, "predictions")
    assert [(one["id"], one["item"], one["source"]) for one in answers] == [
        ("r1", "i9", "personal"),
        ("r1", "4", "average"),
    ]
    assert pipeline.status().events == len(stream())


def test_every_list_comes_under_a_backlog_that_never_ends_and_through_a_restart():
    pipeline, listed = trained(), set()
    busy = [one for one in stream() if int(one["user"][1:]) < 70][:300]
    for _ in range(20):
        records, pipeline = snapshot(pipeline), new_pipeline()
        Recorder(pipeline).load(records)
        give(pipeline, busy).refresh()
        listed |= {one["user"] for one in published(pipeline, "recommendations")}
    assert listed == {one["user"] for one in stream()}


def test_queries_within_a_step_of_lists_change_neither_those_nor_their_own_answers():
    pipeline, alone, answers = trained(), trained(), []
    while pipeline.refresh(lambda: answers.append(pipeline.recommend("u1", exclude=["i1"]))):
        pass
    assert fresh_lists(pipeline) == fresh_lists(alone)
    assert answers and all(answer == alone.recommend("u1", exclude=["i1"]) for answer in answers)


def test_steps_grow_while_lists_are_waiting_and_are_small_again_after():
    pipeline, sizes = trained(), []
    for _ in range(2):
        while pipeline.refresh():
            sizes.append(len(published(pipeline, "recommendations")))
        give(pipeline, stream()).take_outputs()
    first, second = np.array_split(sizes, 2)
    assert first[-1] > 2 * first[0] and (first == second).all()


def test_lists_are_coalesced_and_a_new_list_size_republishes_them():
    pipeline = trained()
    while pipeline.refresh():
        pass
    assert len(published(pipeline, "recommendations")) == pipeline.status().users
    longer = new_pipeline(list_size=20)
    Recorder(longer).load(snapshot(pipeline))
    assert [len(listed["items"]) for listed in fresh_lists(longer).values()] == [20] * pipeline.status().users


def rush(item, count, start, seconds):
    times = np.linspace(start, start + seconds, count).tolist()
    return [{"user": f"{item}{n}", "item": item, "rating": 4, "time": time} for n, time in enumerate(times)]


def test_on_a_busy_stream_trending_means_hours():
    pipeline = trained(rush("morning", 6000, 1e9, 3600) + rush("minute", 4000, 1e9 + 3600, 60))
    assert names(pipeline.trending())[0] == "morning"


@pytest.mark.parametrize(("settings", "first"), [({}, "monday"), ({"trending": "6h"}, "tuesday")])
def test_a_half_life_can_be_set_in_event_time(settings, first):
    pipeline = trained(rush("monday", 50, 1e9, 60) + rush("tuesday", 10, 1e9 + 86_400, 60), **settings)
    assert names(pipeline.trending())[0] == first


def test_the_overview_and_the_factors_describe_the_model(shop):
    overview, tables = shop.overview(), shop.factors()
    assert overview.levels == [1, 2, 3, 4, 5] and (np.diff(overview.beta) > 0).all()
    assert overview.history[-1].rmse < overview.history[0].rmse
    assert overview.history[-1].volume == pytest.approx(36_000, rel=0.2)
    assert {len(column) for column in tables["users"].values()} == {shop.status().users}
    assert tables["items"]["ratings"].sum() == len({(e["user"], e["item"]) for e in stream(8000, users=400)})
