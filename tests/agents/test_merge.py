import heapq
from itertools import accumulate
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st

from gingham.agents import merge as merging
from gingham.agents.merge import Lane, merge
from gingham.schemas.events import LocalMessage


class Sized(LocalMessage):
    def __len__(self):
        return len(self.body)


# Each message: its timestamp, its length, and the step in offsets to it.
PARTITIONS = st.lists(
    st.lists(st.tuples(st.integers(0, 8), st.sampled_from([0, 100, 5000]), st.integers(1, 3)), max_size=20),
    min_size=1,
    max_size=4,
)


@given(PARTITIONS, st.randoms(use_true_random=True))
def test_however_messages_arrive_they_leave_as_a_merge_of_heads_would_order_them(partitions, random):
    waiting = [
        [
            Sized(b"x" * length, position=offset, sent_ms=stamp, lane=lane)
            for (stamp, length, _), offset in zip(messages, accumulate(m[2] for m in messages), strict=True)
        ]
        for lane, messages in enumerate(partitions)
    ]
    expected = list(heapq.merge(*waiting, key=lambda message: (message.sent_ms, message.lane)))
    lanes = [Lane(0, end=messages[-1].position + 2 if messages else 1) for messages in waiting]
    taken = []
    with patch.object(merging, "BYTES_IN_TURN", 1000):
        while not all(lane.finished for lane in lanes):
            n, count = random.randrange(len(lanes)), random.randint(1, 8)
            if waiting[n]:
                lanes[n].add(waiting[n][:count])
                del waiting[n][:count]
            else:
                lanes[n].fetched = lanes[n].end  # the last offset is a transaction's marker
            messages, origins = merge(lanes)
            assert [message.lane for message in messages] == origins.tolist()
            taken += messages
    assert taken == expected


def test_a_message_beyond_the_rounds_end_waits_for_the_next_round():
    lane = Lane(0, end=1)
    lane.add([Sized(b"a", position=0), Sized(b"b", position=1)])
    assert [message.body for message in merge([lane])[0]] == [b"a"]
    assert lane.finished
    assert lane.offset == 1


def test_a_timestamp_in_the_future_does_not_hold_its_partition_back():
    lanes = [Lane(0, end=3), Lane(0, end=3)]
    for lane, stamps in zip(lanes, ([1, 10**15, 3], [2, 4, 5]), strict=True):
        lane.add([Sized(b"", position=n, sent_ms=stamp) for n, stamp in enumerate(stamps)])
    assert [message.sent_ms for message in merge(lanes)[0]] == [1, 10**15, 2, 3, 4, 5]
