from hypothesis import given
from hypothesis import strategies as st

from gingham.state.ids import Ids
from gingham.state.lookup import UNKNOWN, Spelled, spell
from gingham.state.records import Recorder, snapshot

IDS = st.one_of(st.integers(-3, 30), st.sampled_from(["7", "07", "-1"]), st.text('ab"\\\n\0é😀', max_size=3))


@given(st.lists(st.tuples(st.lists(IDS, max_size=40), st.lists(IDS, max_size=5), st.booleans()), max_size=8))
def test_ids_are_numbered_as_a_dict_would_number_them(steps):
    ids, expected = Ids(), {}
    for given_ids, released, restore in steps:
        for name in map(str, given_ids):
            if name not in expected:
                expected[name] = min(set(range(len(expected) + 1)) - set(expected.values()))
        assert ids.number(given_ids).tolist() == [expected[str(name)] for name in given_ids]
        for name in released:
            assert ids.find(name) == expected.get(str(name), UNKNOWN)
            if str(name) in expected:
                ids.release(expected.pop(str(name)))
        if restore:
            records, ids = snapshot(ids), Ids()
            Recorder(ids).load(records)
        assert dict(zip(ids.names(ids.numbers()), ids.numbers(), strict=True)) == expected
        assert len(ids) == len(expected)


@given(st.lists(IDS))
def test_ids_that_come_spelled_are_the_same_ids(names):
    spelled, ids = Spelled(spell(names).data, len(names)), Ids()
    assert list(spelled) == names
    assert ids.names(ids.number(spelled).tolist()) == list(map(str, names))


def test_ids_that_come_and_go_leave_nothing_behind():
    ids = Ids()
    for start in range(0, 20_000, 100):
        for number in ids.number(range(start, start + 100)).tolist():
            ids.release(number)
    assert ids.size == 100 and len(ids._lookup.numbers) <= 512
