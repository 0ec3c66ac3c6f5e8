import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.models import Ranker, RatingModel
from gingham.models.ratings.arrays import NONE
from gingham.models.ratings.clock import TREND
from gingham.models.ratings.exchange import LARGE_ROUND, round_size
from gingham.models.ratings.simulation import simulate_ratings
from gingham.schemas.ratings_scale import Scale
from gingham.state.records import Recorder, snapshot

STARS = Scale.parse("1:5:1")


class Shards:
    """User u is number u // count of shard u % count. Each shard numbers items in an order of its own."""

    def __init__(self, count, users, items, scale=STARS, **options):
        self.count, self.events, self.round_ends, self.sent = count, 0, round_size(0, count), []
        self.largest_block = options.get("largest_block")
        self.new = lambda: RatingModel(scale, shards=count, **options)
        self.models = [self.new() for _ in range(count)]
        self.numbers = [np.random.default_rng(shard).permutation(items) for shard in range(count)]
        for model, numbers in zip(self.models, self.numbers, strict=True):
            model.reserve(users // count + 1, items)
            model.seed(numbers, np.arange(items))
        self.users, self.recorders = users, [Recorder(model) for model in self.models]
        self.stores = [{} for _ in self.models]

    def learn(self, *stream):
        users, items, ratings, times = np.broadcast_arrays(*stream)
        predicted, start = np.empty(len(users)), 0
        while start < len(users):
            part = np.arange(start, min(start + self.round_ends - self.events, len(users)))
            for shard, model in enumerate(self.models):
                at = part[users[part] % self.count == shard]
                numbers = users[at] // self.count, self.numbers[shard][items[at]]
                predicted[at] = model.learn(*numbers, ratings[at], times[at]).predicted
            start, self.events = start + len(part), self.events + len(part)
            if self.events == self.round_ends:
                self.end_round()
        return predicted

    def end_round(self):
        self.round_ends = self.events + round_size(self.events, self.count, self.largest_block)
        if self.count == 1:
            return
        earlier, self.sent = self.sent, []
        for shard, (model, numbers) in enumerate(zip(self.models, self.numbers, strict=True)):
            report = model.report()
            self.sent.append(report._replace(items=np.argsort(numbers)[report.items]))
            model.merge([r._replace(items=numbers[r.items]) for r in earlier[:shard] + earlier[shard + 1 :]])

    def settle(self):
        self.end_round()
        self.end_round()
        return self

    def forget(self, user=NONE, item=NONE):
        for shard, (model, numbers) in enumerate(zip(self.models, self.numbers, strict=True)):
            if user == NONE or user % self.count == shard:
                model.forget(user // self.count, NONE if item == NONE else int(numbers[item]))
        if user == NONE:
            self.sent = [
                r._replace(items=r.items[r.items != item], rows=r.rows[r.items != item]) for r in self.sent
            ]

    def restart(self):
        """Load each shard from the changes that it has said it made."""
        for shard, store in enumerate(self.stores):
            store.update(self.recorders[shard].changes())
            self.models[shard] = self.new()
            self.recorders[shard] = Recorder(self.models[shard])
            self.recorders[shard].load(sorted(record for record in store.items() if record[1] is not None))

    def resharded(self, count):
        new = Shards(count, self.users, len(self.numbers[0]), self.models[0].scale)
        new.events, new.round_ends = self.events, self.events + round_size(self.events, count)
        everyone = np.arange(self.users)
        for shard, model in enumerate(new.models):
            for source, old in enumerate(self.models):
                users = everyone[(everyone % count == shard) & (everyone % self.count == source)]
                items = new.numbers[shard][np.argsort(self.numbers[source])]
                model.adopt(old, users // self.count, users // count, items)
        return new

    def column(self, name):
        """A field of every item, with a row for each shard."""
        return np.array([m.items.data[name][n] for m, n in zip(self.models, self.numbers, strict=True)])

    def ratings_of(self, user):
        shard = user % self.count
        items, ratings = self.models[shard].latest_ratings(user // self.count, 999)
        return np.argsort(self.numbers[shard])[items].tolist(), ratings.tolist()


def learned(count, stream, **options):
    shards = Shards(count, stream.users.max() + 1, stream.items.max() + 1, **options)
    shards.predicted = shards.learn(*stream)
    return shards


def part(stream, start, stop=None):
    return [column[start:stop] for column in stream]


def rmse(predicted, ratings):
    return np.sqrt(np.mean(np.square(predicted - ratings)))


SMALL = simulate_ratings(1500, 40, 50)
DELETIONS = st.dictionaries(
    st.integers(1, 1499),
    st.tuples(st.integers(NONE, 39), st.integers(NONE, 49)).filter(lambda pair: pair != (NONE, NONE))
    | st.tuples(st.integers(0, 39), st.just(NONE))
    | st.tuples(st.just(NONE), st.integers(0, 49)),
    max_size=8,
)


def play(shards, deletions, cuts=(), restarts=()):
    predicted, start = [], 0
    for stop in sorted({*deletions, *cuts, *restarts, len(SMALL.users)}):
        predicted += shards.learn(*part(SMALL, start, start := stop)).tolist()
        if stop in deletions:
            shards.forget(*deletions[stop])
        if stop in restarts:
            shards.restart()
    return predicted


def users_of_items(deletions):
    rated = np.zeros((40, 50), bool)
    for number, pair in enumerate(zip(SMALL.users, SMALL.items, strict=True), 1):
        rated[pair] = True
        if number in deletions:
            rated[tuple(slice(None) if side == NONE else side for side in deletions[number])] = False
    return rated


@settings(max_examples=15, deadline=None)
@given(
    st.sampled_from(["1:5:1", "implicit"]),
    DELETIONS,
    st.sets(st.integers(0, 1500), max_size=20),
    st.sets(st.integers(0, 1500) | st.sampled_from([192, 384]), max_size=3),
)
def test_neither_batching_nor_restarts_change_a_bit(scale, deletions, cuts, restarts):
    whole, broken = (Shards(3, 40, 50, Scale.parse(scale)) for _ in range(2))
    assert play(whole, deletions) == play(broken, deletions, cuts, restarts)
    assert list(map(snapshot, whole.models)) == list(map(snapshot, broken.models))
    for one, other in zip(whole.sent, broken.sent, strict=True):
        assert [piece.tobytes() for piece in one] == [piece.tobytes() for piece in other]


@settings(max_examples=15, deadline=None)
@given(st.integers(2, 4), DELETIONS)
def test_every_shard_comes_to_count_each_user_of_an_item_once(count, deletions):
    play(shards := Shards(count, 40, 50), deletions)
    rated = users_of_items(deletions)
    assert (shards.settle().column("count") == rated.sum(0)).all()
    for model in shards.models:
        held = np.count_nonzero(model.history.pairs.data["user"] != NONE)
        assert held + model.tally["pairs_elsewhere"] == rated.sum()


@settings(max_examples=15, deadline=None)
@given(st.integers(1, 3), st.integers(1, 4), DELETIONS)
def test_a_change_of_shards_keeps_every_rating_and_can_still_delete_them(before, after, deletions):
    play(old := Shards(before, 40, 50), deletions)
    new = old.resharded(after)
    new.restart()
    assert all(new.ratings_of(user) == old.ratings_of(user) for user in range(40))
    assert (new.column("count") == users_of_items(deletions).sum(0)).all()
    assert np.isfinite(new.learn(*part(SMALL, 0, 600))).all()
    for user in range(40):
        new.forget(user)
    assert not new.settle().column("count").any()


@pytest.fixture(scope="module")
def stream():
    return simulate_ratings(60_000, 2000, 2000)


@pytest.fixture(scope="module")
def one(stream):
    return learned(1, stream)


@pytest.fixture(scope="module")
def four(stream):
    return learned(4, stream).settle()


def test_four_shards_predict_nearly_as_well_as_one_and_better_than_four_apart(stream, one, four):
    apart = np.empty(len(stream.users))
    for shard in range(4):
        own = stream.users % 4 == shard
        apart[own] = RatingModel(STARS).learn(*(column[own] for column in stream)).predicted
    single, sharing, alone = (rmse(p, stream.ratings) for p in (one.predicted, four.predicted, apart))
    assert sharing - single < 0.4 * (alone - single)


def test_shards_agree_with_one_model_on_popularity_and_biases(one, four):
    popular = one.column("count")[0] > 30
    for biases, heat, model in zip(four.column("bias"), four.column("heat"), four.models, strict=True):
        assert np.corrcoef(biases[popular], one.column("bias")[0, popular])[0, 1] > 0.98
        whole = one.column("heat")[0, popular, TREND] - one.models[0].clock["age"][0, TREND]
        np.testing.assert_allclose(heat[popular, TREND] - model.clock["age"][0, TREND], whole, atol=0.1)


def test_a_shard_with_no_users_knows_what_trends_and_what_is_similar(stream):
    shards = learned(3, stream._replace(users=3 * (stream.users // 2) + 1 + stream.users % 2), trending=600)
    last = part(stream, -3000)
    shards.learn(
        np.arange(3000) // 2 * 3 + 1, np.where(np.arange(3000) % 2, 1999, last[1]), 5, last[3] + 3000
    )
    ranker, items = Ranker(shards.settle().models[0]), np.argsort(shards.numbers[0])
    assert shards.models[0].events == 0 and items[ranker.trending(1).items[0]] == 1999
    genres = [
        items[ranker.similar(shards.numbers[0][item], 5).items] % 24 == item % 24 for item in range(100)
    ]
    assert np.mean(genres) > 0.8


def test_rounds_with_no_events_fade_nothing():
    shards = learned(3, SMALL._replace(times=np.full(1500, np.nan)))
    ages = [model.clock["age"].tolist() for model in shards.models]
    assert [model.clock["age"].tolist() for model in shards.settle().settle().models] == ages


def test_an_item_that_only_another_shard_has_seen_is_listed_and_predicted():
    shards = Shards(2, 200, 3)
    shards.learn(np.arange(200), np.arange(200) % 2, 1.0 + 4 * (np.arange(200) % 2), np.nan)
    model, (poor, good, _) = shards.settle().models[0], shards.numbers[0]
    ranker = Ranker(model)
    assert ranker.top([ranker.user(0)], 5)[0].items.tolist() == [good]
    assert model.knows(np.array([0]), np.array([good])).all()
    assert model.items.data["count"][[poor, good]].tolist() == [100, 100]


@pytest.mark.parametrize(("before", "after"), [(1, 3), (4, 2), (4, 1)])
def test_predictions_and_lists_carry_on_through_a_change_of_shards(stream, one, before, after):
    shards = Shards(before, 2000, 2000)
    shards.learn(*part(stream, 0, 55_000))
    shards = shards.resharded(after)
    ranker, items = Ranker(shards.models[0]), np.argsort(shards.numbers[0])
    genres = [
        items[ranker.similar(shards.numbers[0][item], 5).items] % 24 == item % 24 for item in range(100)
    ]
    assert np.mean(genres) > 0.8
    predicted, ratings = shards.learn(*part(stream, 55_000)), stream.ratings[55_000:]
    assert rmse(predicted, ratings) < 1.02 * rmse(one.predicted[55_000:], ratings)


@pytest.mark.parametrize("largest_block", [None, 100])
def test_each_shards_item_space_holds_nearly_what_one_models_does(stream, one, largest_block):
    four = learned(4, stream, largest_block=largest_block).settle()
    matrix = np.zeros((2000, 2000), np.float32)
    matrix[stream.users, stream.items] = 1
    held = []
    for model, numbers in zip(one.models + four.models, one.numbers + four.numbers, strict=True):
        basis = model.space._basis
        np.testing.assert_allclose(basis.T @ basis, np.eye(basis.shape[1]), atol=1e-3)
        held.append(np.square(matrix[:, np.argsort(numbers)[: len(basis)]] @ basis).sum())
    assert min(held[1:]) > 0.95 * held[0]  # a shard's own users give it three quarters


def test_deleting_users_takes_their_direction_out_of_another_shards_item_space():
    shards = Shards(2, 1600, 240)
    shards.learn(*simulate_ratings(20_000, 1000, 200)[:3], 0.0)
    fans = np.arange(1001, 1600, 2)
    shards.learn(np.repeat(fans, 40), np.tile(np.arange(200, 240), 300), 5.0, 0.0)
    space, theirs = shards.settle().models[0].space, shards.numbers[0][200:]
    before = np.square(space._basis[theirs]).sum(0) @ space.energies
    for user in fans:
        shards.forget(user)
    shards.settle()
    assert np.square(space._basis[theirs]).sum(0) @ space.energies < before / 4


def test_one_shard_stores_nothing_for_an_exchange(one):
    assert not len(one.models[0].exchange.before)


def test_rounds_reach_their_cap_in_some_tens():
    events = rounds = 0
    while (size := round_size(events, 4)) < 4 * LARGE_ROUND:
        events, rounds = events + size, rounds + 1
    assert 20 < rounds < 80
