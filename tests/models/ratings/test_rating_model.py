import doctest

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.models import Ranker, RatingModel
from gingham.models.ratings import model as model_module
from gingham.models.ratings import svd
from gingham.models.ratings.arrays import NONE
from gingham.models.ratings.simulation import simulate_ratings
from gingham.pipelines.ratings import notebook
from gingham.schemas.ratings_scale import Scale

STARS = Scale.parse("1:5:1")


def learned(stream, **options):
    model = RatingModel(STARS, **options)
    model.learn(*stream)
    return model


@pytest.mark.parametrize("module", [model_module, svd, notebook])
def test_the_examples_in_docstrings_run(module):
    failed, tried = doctest.testmod(module)
    assert tried and not failed


def distinct_pairs(events, users, items):
    """A stream that is over in a moment, so that nothing fades, and its matrix."""
    stream = simulate_ratings(events, users, items)
    firsts = np.sort(np.unique(stream.users * items + stream.items, return_index=True)[1])
    matrix = np.zeros((users, items))
    matrix[stream.users, stream.items] = 1
    return (stream.users[firsts], stream.items[firsts], stream.ratings[firsts], 0.0), matrix


def test_the_item_space_is_the_exact_svd_while_the_rank_fits():
    stream, matrix = distinct_pairs(1500, 200, 24)
    space = learned(stream, largest_block=1).space
    np.testing.assert_allclose(
        np.sqrt(space.energies[:24]), np.linalg.svd(matrix, compute_uv=False), rtol=0.03
    )


def test_the_item_space_holds_nine_tenths_of_what_the_best_of_its_rank_does():
    stream, matrix = distinct_pairs(60_000, 3000, 480)
    model = learned(stream)
    model._close_block()
    basis = model.space._basis
    np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-3)
    best = np.square(np.linalg.svd(matrix, compute_uv=False)[: basis.shape[1]]).sum()
    assert np.square(matrix @ basis).sum() > 0.9 * best


def test_deleting_users_takes_their_direction_out_of_the_item_space():
    model = learned(distinct_pairs(20_000, 1000, 200)[0])
    users, items = np.repeat(np.arange(1000, 1300), 40), np.tile(np.arange(200, 240), 300)
    model.learn(users, items, np.full(len(users), 5.0), 0.0)
    strongest = model.space.energies[0]
    for user in range(1000, 1300):
        model.forget(user=user)
    model._close_block()
    assert np.square(model.space._basis[200:] * np.sqrt(model.space.energies)).sum() < strongest / 10


def test_beta_increases_and_finds_uneven_levels():
    stream = simulate_ratings(60_000, 1000, 200)
    # Levels 1 and 2 are dealt at random, so they mean the same.
    low = stream.ratings <= 2
    ratings = np.where(low, np.random.default_rng(0).integers(1, 3, len(low)), stream.ratings)
    gaps = np.diff(learned(stream._replace(ratings=ratings)).beta)
    assert 0 < gaps[0] < 0.7 * gaps[1:].min()


def test_a_pool_of_the_catalogue_gives_nearly_the_exact_lists():
    model = learned(simulate_ratings(60_000, 3000, 8000))
    pooled, exact = (
        ranker.top([ranker.user(user) for user in range(0, 3000, 30)], 10)
        for ranker in (Ranker(model, 1000), Ranker(model))
    )
    assert np.mean([np.isin(one.items, other.items) for one, other in zip(pooled, exact, strict=True)]) > 0.95


@settings(max_examples=30)
@given(
    st.lists(
        st.tuples(st.integers(NONE, 5), st.integers(NONE, 12), st.integers(0, 5)), min_size=20, max_size=150
    )
)
def test_the_history_agrees_with_a_dictionary(steps):
    model, expected = RatingModel(STARS), {}
    model.reserve(6, 13)
    for user, item, rating in steps:
        if rating and NONE not in (user, item):
            model.learn(np.array([user]), np.array([item]), np.array([rating]))
            expected.pop((user, item), None)
            expected[user, item] = rating
        elif (user, item) != (NONE, NONE):
            model.forget(user, item)
            expected = {
                (u, i): r for (u, i), r in expected.items() if user not in (u, NONE) or item not in (i, NONE)
            }
    for user in range(6):
        latest = list(zip(*model.latest_ratings(user, 99), strict=True))
        assert latest[::-1] == [(i, r) for (u, i), r in expected.items() if u == user]
    for item in range(13):
        users = model.history.pairs.data["user"][model.history.slots_of(NONE, item)]
        assert users[::-1].tolist() == [u for u, i in expected if i == item]


def test_memory_levels_off_when_the_same_pairs_come_again():
    stream = simulate_ratings(5000, 100, 100)
    model = learned(stream)
    pairs, room = len(model.history.pairs), len(model.history.index.entries)
    for _ in range(5):
        model.learn(*stream)
    assert (len(model.history.pairs), len(model.history.index.entries)) == (pairs, room)


def test_a_planted_checkerboard_is_recovered():
    random = np.random.default_rng(0)
    users, items = random.integers(300, size=7000), random.integers(60, size=7000)
    ratings = np.where((users + items) % 2, 1.0, 4.0) + random.integers(2, size=7000)
    predicted = RatingModel(STARS).learn(users, items, ratings).predicted
    assert np.std((predicted - ratings)[-1000:]) < 0.6  # the noise alone is 0.5


def test_lists_stay_full_when_the_best_of_a_large_pool_are_hidden():
    model = learned(simulate_ratings(10_000, 500, 2000))
    ranker = Ranker(model, pool_size=1000)
    hidden = ranker.top([ranker.user(400)], 900)[0].items
    model.items.data["hidden"][hidden] = True
    ranker.notice(hidden, brought_back=False)
    listed = ranker.top([ranker.user(400)], 60)[0].items
    assert len(listed) == 60 and not np.isin(listed, hidden).any()


def test_a_stream_with_no_pattern_does_not_make_every_like_a_lesson():
    random, size = np.random.default_rng(0), 100_000
    blend = learned(
        (random.integers(10**5, size=size), random.integers(30_000, size=size), np.full(size, 5))
    ).blends
    assert (blend["lessons"] + blend["misses"]).sum() < blend["likes"].sum() / 10


@pytest.mark.parametrize(("user", "item", "rating"), [(0, 0, 9), (0, 0, np.nan), (-2, 0, 3), (0, -1, 3)])
def test_the_model_refuses_what_would_overrun_its_tables(user, item, rating):
    with pytest.raises(ValueError, match=r"rating|numbered"):
        RatingModel(STARS).learn(np.array([user]), np.array([item]), np.array([rating]))
