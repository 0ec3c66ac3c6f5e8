import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from gingham.pipelines.ratings.lists import Lists


@given(st.lists(st.tuples(st.sets(st.integers(0, 200_000), max_size=20), st.integers(1, 12)), max_size=8))
def test_turns_go_round_and_each_step_is_full_however_far_apart_its_users_are(steps):
    lists, due, last = Lists(10), set(), -1
    for marked, count in steps:
        lists.mark(np.array(sorted(marked), int))
        due |= marked
        expected = sorted(due, key=lambda user: (user <= last, user))[:count]
        assert lists.take(count) == expected
        due, last = due - set(expected), [last, *expected][-1]
        assert lists.waiting == len(due)
