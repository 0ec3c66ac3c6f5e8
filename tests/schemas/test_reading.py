import base64
import json
import subprocess
import sys

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from listener import Listener, ListenerSettings, message, rated

from gingham.schemas.events import MAX_EVENTS_IN_MESSAGE, MAX_ID_LENGTH, MAX_MESSAGE_BYTES, own_message
from gingham.schemas.reading import Reader
from gingham.state.records import snapshot

NOON = 1_357_041_600  # on 1 January 2013


def test_single_events_and_arrays_in_json_and_messagepack_keep_their_order():
    listener = Listener().hear(
        rated(1), [rated(2), rated(3)], msgpack.packb(rated(4)), [], msgpack.packb([rated(5)]), rated(6)
    )
    assert [user for user, _, _ in listener.heard] == list("123456")
    assert listener.rejected == 0


def test_numbers_may_be_sent_as_strings():
    assert Listener().hear(rated(rating="4.5")).heard == [("u", "i", 4.5)]


def test_an_unsigned_64_bit_id_is_its_digits():
    assert Listener().hear(rated(2**64 - 1), msgpack.packb([rated(2**64 - 1)])).heard == 2 * [
        (str(2**64 - 1), "i", 4)
    ]


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (rated(None), "user must be a string or an integer, not `null`"),
        (rated(""), "user must have at least one character"),
        (rated("x" * (MAX_ID_LENGTH + 1)), "user must have at most 256 characters"),
        (rated(10**300), "user must have at most 256 characters"),
        (rated(rating="good"), "rating must be a number, not `str`"),
        (rated(rating=float("nan")), "NaN or Infinity"),
        (rated("\ud800"), "surrogate"),
        (rated(time="yesterday"), "time 'yesterday' is not"),
        (rated(time=32_503_680_000), "from 1900 to 2199"),
        ({"userId": 1}, "the event has no user. If it goes by another name"),
        (7, "an event must be `object`"),
        (rated(rating=9), "over five"),
    ],
)
def test_a_bad_event_rejects_only_itself_and_says_why(bad, reason):
    alone, among = Listener().hear(rated(1), bad, rated(2)), Listener().hear([rated(1), bad, rated(2)])
    assert len(alone.heard) == len(among.heard) == 2
    assert reason in alone.reasons[0]
    assert among.reasons == alone.reasons
    assert (alone.letters[0]["index"], among.letters[0]["index"]) == (None, 1)
    assert base64.b64decode(among.letters[0]["original"]) == json.dumps(bad).encode()


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "empty"),
        (b"user=1", "not one JSON or MessagePack value"),
        (b'{"user": "\xff"}', "not UTF-8"),
        (b"\0\0\0\0\1\2", "Set `schema_registry`"),
        (b'{"user": 1, "extra": ' + b"[" * 100_000 + b"]" * 100_000 + b"}", "nested too deeply"),
        (b"[" * 100_000, "nested too deeply"),
        (b" " * MAX_MESSAGE_BYTES + b"{}", "bytes. Split it."),
        (json.dumps([{"user": 1}] * (MAX_EVENTS_IN_MESSAGE + 1)).encode(), "over 100,000 events"),
    ],
    ids=range(8),
)
def test_an_unreadable_message_is_one_dead_letter(value, reason):
    listener = Listener().hear(rated(), value, rated())
    assert (listener.events, listener.rejected) == (2, 1)
    assert reason in listener.reasons[0]


def test_events_at_the_limits_are_read():
    deep = b'{"user": 1, "extra": ' + b"[" * 500 + b"]" * 500 + b"}"
    listener = Listener().hear(deep, rated("x" * MAX_ID_LENGTH), [{"user": 1}] * MAX_EVENTS_IN_MESSAGE)
    assert (listener.events, listener.rejected) == (MAX_EVENTS_IN_MESSAGE + 2, 0)


WORST_MESSAGES = """
import resource
from gingham.schemas.counts import CountsSettings
from gingham.schemas.events import MAX_MESSAGE_BYTES as SIZE, LocalMessage
from gingham.schemas.reading import Reader
reader = Reader(CountsSettings())
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 400 * 2**20,) * 2)
for start, unit, end in [
    (b"[", b"0,", b"0]"), (b"[", b"{},", b"NaN]"), (b'{"row": [', b"[],", b"0]}"),
    (b'{"row": "', b"x", b'"}'), (b'{"row": ', b"9", b"}"),
    (b"\\xdd\\xff\\xff\\xff\\xff", b"\\x80", b""), (b"", b"\\xdd\\x00\\x40\\x00\\x00", b""),
    (b"\\x82\\xa3row\\xc0\\xa1x\\xdd\\x00\\x7f\\xff\\x00", b"\\x80", b""),
]:
    body = start + unit * ((SIZE - 256) // len(unit)) + end
    assert len(reader.read([LocalMessage(body)]).dead_letters()) == 1, start
promises = b"\\x82\\xa3row\\xc0\\xa1x" + b"\\xdd\\x00\\x08\\x00\\x00" * 900  # of arrays, each in the last
assert len(reader.read([LocalMessage(promises + b"\\0" * 600_000)]).dead_letters()) == 1
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_the_worst_messages_are_refused_within_400_mb():
    subprocess.run([sys.executable, "-c", WORST_MESSAGES], check=True)


@pytest.mark.parametrize(
    "time",
    [
        NOON,
        NOON * 10**3,
        NOON * 10**6,
        NOON * 10**9,
        str(NOON),
        "2013-01-01T12:00:00Z",
        "2013-01-01 13:00+01:00",
    ],
)
def test_a_time_may_be_in_any_epoch_unit_or_iso_8601(time):
    assert Reader(ListenerSettings()).read([message(rated(time=time))]).times.tolist() == [NOON]


def test_an_event_with_no_time_takes_its_message_s():
    batch = Reader(ListenerSettings()).read([message(rated(), sent_ms=NOON * 1000), message(rated())])
    np.testing.assert_equal(batch.times, [NOON, np.nan])


def test_an_own_message_passes_any_fields_filter_and_envelope():
    erasure = own_message([{"op": "delete", "user": "u"}])
    for keys in ({"fields": {"user": "uid"}}, {"filter": {"type": "track"}}, {"envelope": "debezium"}):
        assert Listener(**keys).hear(erasure).heard == [("u", None, "delete")]


def test_the_status_gives_reasons_only_while_most_events_are_rejected():
    listener = Listener().hear(*[rated()] * 100, *[rated(rating=9), {}, rated()] * 30)
    assert [reason[:16] for reason in listener.status().reasons] == ["the event has no", "over five"]
    assert listener.hear(*[rated()] * 30).status().reasons == []


NAMES = st.sampled_from(["user", "item", "rating", "time", "op", "a", "id", "before", "after", "payload"])
LEAVES = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats()
    | st.text(max_size=5)
    | st.sampled_from(["delete", "c", "d", "x", "nan", "1e999", "0001-01-01T00:00+23:00", 1, 2, 3])
)
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=5)
)
EVENTS = st.builds(rated, LEAVES, LEAVES, LEAVES, id=st.integers(0, 3), a=VALUES) | st.builds(
    rated, st.integers(0, 3), rating=st.integers(4, 6), id=st.integers(0, 3)
)
DOCUMENTS = VALUES | EVENTS | st.lists(EVENTS | VALUES, max_size=3)
SOUND = DOCUMENTS.map(lambda value: json.dumps(value).encode()) | DOCUMENTS.map(msgpack.packb)
DAMAGE = st.binary(max_size=4) | st.sampled_from(
    [b"\\ud800", b"\xff", b"9" * 5000, b"[" * 5000, b"\x91" * 5000]
)
DAMAGED = st.builds(
    lambda body, at, junk: body[:at] + junk + body[at + 1 :], SOUND, st.integers(0, 40), DAMAGE
)
BODIES = SOUND | DAMAGED | st.binary(max_size=20) | SOUND.map(lambda body: b'["gingham",' + body + b"]")


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"fields": {"user": "item", "item": "a"}, "event_id": "id", "event_ids_remembered": 3},
        {"event_id": "id", "event_ids_remembered": 3},
        {"fields": {"user": "$key.id", "item": "a.item"}, "filter": {"id": [1, 2, "x"]}},
        {"envelope": "debezium"},
    ],
    ids=str,
)
@settings(max_examples=40)
@given(st.lists(st.tuples(BODIES, st.none() | BODIES), max_size=6))
def test_no_message_raises_and_nothing_depends_on_batching(keys, bodies):
    messages = [message(body, label=key, position=at) for at, (body, key) in enumerate(bodies)]
    together, apart = Listener(**keys).hear(*messages), Listener(**keys)
    for one in messages:
        apart.hear(one)
    assert together.letters == apart.letters
    assert snapshot(together) == snapshot(apart)
