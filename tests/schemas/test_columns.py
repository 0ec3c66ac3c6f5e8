from hypothesis import given
from hypothesis import strategies as st

from gingham.schemas.columns import Columns
from gingham.schemas.ratings import Rating

EVENTS = st.lists(st.builds(Rating, user=st.none() | st.integers(0, 9), op=st.none() | st.just("delete")))


def held(events):
    columns = {name: [getattr(event, name) for event in events] for name in ("user", "op")}
    return Columns(Rating, {name: c for name, c in columns.items() if set(c) - {None}}, len(events))


@given(st.lists(EVENTS, min_size=1, max_size=3), st.slices(12))
def test_columns_act_as_the_list_of_their_events(parts, chosen):
    events, columns = [event for part in parts for event in part], Columns.joined(list(map(held, parts)))
    assert list(columns) == events
    assert list(columns[chosen]) == events[chosen]
    assert columns[chosen].column("op") == [event.op for event in events[chosen]]
