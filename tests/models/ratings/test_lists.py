import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gingham.models.ratings.arrays import NONE
from gingham.models.ratings.lists import best_of


@settings(deadline=None)
@given(st.dictionaries(st.integers(0, 99), st.sampled_from([-np.inf, -1, 0, 0.5, 2])), st.integers(0, 30))
def test_the_best_come_in_order_with_ties_to_the_earlier_item(scores, n):
    best, best_scores = np.empty(n, np.int32), np.empty(n, np.float32)
    best_of(np.array(list(scores), np.int32), np.array(list(scores.values()), np.float32), best, best_scores)
    expected = sorted((item for item in scores if scores[item] > -np.inf), key=lambda i: (-scores[i], i))[:n]
    assert best.tolist() == expected + [NONE] * (n - len(expected))
    assert best_scores[: len(expected)].tolist() == [scores[item] for item in expected]
