from hypothesis import given
from hypothesis import strategies as st

from gingham.agents.leases import deal


@given(st.integers(1, 5), st.lists(st.integers(0, 5), min_size=1, max_size=9))
def test_leases_are_dealt_evenly_and_then_stay(workers, holders):
    leases = {(f"topic{n}", 0) for n in range(len(holders))}
    wanted = {f"w{n}": leases for n in range(workers)}
    held = {w: {(f"topic{n}", 0) for n, holder in enumerate(holders) if f"w{holder}" == w} for w in wanted}
    hands = deal(wanted, held)
    sizes = [len(hand) for hand in hands.values()]
    assert sorted(lease for hand in hands.values() for lease in hand) == sorted(leases)
    assert max(sizes) - min(sizes) <= 1
    assert deal(wanted, hands) == hands


def test_a_lease_goes_only_to_a_worker_that_has_its_pipeline():
    a, b, c = ("a", 0), ("b", 0), ("c", 0)
    assert deal({"x": {a, b, c}, "y": set()}, {"x": set(), "y": {a}}) == {"x": {a, b, c}, "y": set()}


@given(st.integers(2, 9), st.integers(1, 5), st.randoms(use_true_random=False))
def test_one_recommenders_shards_are_spread_evenly(shards, workers, random):
    leases = {("ratings", n) for n in range(shards + 1)} | {("counts", 0)}
    wanted = {f"w{n}": leases for n in range(workers)}
    holders = {lease: random.choice([*wanted, None]) for lease in sorted(leases)}
    hands = deal(wanted, {w: {lease for lease in leases if holders[lease] == w} for w in wanted})
    counts = [sum(n > 0 for _, n in hand) for hand in hands.values()]
    assert sum(counts) == shards and max(counts) - min(counts) <= 1
