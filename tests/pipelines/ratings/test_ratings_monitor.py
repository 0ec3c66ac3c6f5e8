import numpy as np
from rating_streams import give, new_pipeline, published, stream, trained

from gingham.schemas.times import parse_time
from gingham.state.records import snapshot

PER_SECOND = 0.03  # about a hundred ratings an hour
SIZE, TURN = 20_000, 14_000


def steady():
    return stream(SIZE, users=2000, per_second=PER_SECOND)


def points(events, **settings):
    return published(give(new_pipeline(**settings), events), "change-points")


def soured():
    return [*steady()[:TURN], *(one | {"rating": max(1, one["rating"] - 1)} for one in steady()[TURN:])]


def test_a_steady_stream_raises_nothing():
    assert points(steady()) == []


def test_a_fall_in_ratings_is_a_change_point_unless_muted():
    (point,) = [point for point in points(soured()) if "rating" in point["signals"]]
    assert (point["kind"], point["directions"]["rating"]) == ("change", "down")
    assert abs(parse_time(point["time"]) - steady()[TURN]["time"]) < 500 / PER_SECOND
    assert not any("rating" in point["signals"] for point in points(soured(), mute=("rating:down",)))


def test_ratings_that_turn_to_noise_raise_the_error_even_with_no_times():
    ratings = [one["rating"] for one in steady()]
    ratings[TURN:] = np.random.default_rng(0).permutation(ratings[TURN:]).tolist()
    found = points(
        [one | {"rating": rating, "time": None} for one, rating in zip(steady(), ratings, strict=True)]
    )
    assert found[0]["directions"] == {"error": "up"}


def test_a_fall_in_volume_is_found_the_same_in_any_batches():
    events = [*steady()[:TURN], *steady()[TURN::4]]
    whole, split = give(new_pipeline(), events), new_pipeline()
    for start in range(0, len(events), 77):
        give(split, events[start : start + 77])
    assert snapshot(split) == snapshot(whole)
    assert [point["directions"] for point in published(whole, "change-points")][:1] == [{"volume": "down"}]


def test_silence_is_noticed_by_idle_ticks():
    pipeline = trained(steady()[:TURN])
    for _ in range(60):
        pipeline.tick(600)
    assert published(pipeline, "change-points")[0]["directions"] == {"volume": "down"}
    assert pipeline.change_points()[0].signals == ["volume"]
