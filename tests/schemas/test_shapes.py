import msgpack
import pytest
from listener import Listener, ListenerSettings, message, rated

from gingham.schemas.events import own_message

SEGMENT = {
    "fields": {
        "user": "userId",
        "item": "properties.product_id",
        "rating": "properties.rating",
        "time": "timestamp",
    },
    "filter": {"type": "track", "event": "Product Reviewed"},
    "event_id": "messageId",
}


def track(number, event="Product Reviewed", **properties):
    return {
        "messageId": f"m{number}",
        "type": "track",
        "event": event,
        "userId": f"u{number}",
        "timestamp": "2024-05-01T10:00:00.000Z",
        "context": {"library": {"name": "analytics.js"}},
        "properties": {"product_id": "p1", "rating": "5"} | properties,
    }


def test_segment_reviews_are_learned_once_and_its_other_calls_are_skipped():
    page = {"messageId": "m0", "type": "page", "anonymousId": "a", "properties": "none"}
    viewed = track(3, "Product Viewed", rating={"average": 4})
    listener = Listener(**SEGMENT).hear(page, track(1), [viewed, track(2), track(1)], msgpack.packb(track(4)))
    assert listener.heard == [("u1", "p1", 5), ("u2", "p1", 5), ("u4", "p1", 5)]
    assert (listener.rejected, listener.skipped) == (0, 3)


def test_a_reason_uses_the_producer_s_names():
    listener = Listener(**SEGMENT).hear(track(1, rating="good"), track(2) | {"userId": None})
    assert listener.reasons[0] == "properties.rating must be a number, not `str`"
    assert listener.reasons[1].startswith("the event has no userId")


def test_own_messages_keep_their_place_among_a_producer_s():
    listener = Listener(**SEGMENT).hear(track(1), own_message([{"op": "delete", "user": "u1"}]), track(2))
    assert [heard[2] for heard in listener.heard] == [5, "delete", 5]


def test_fields_may_swap_names_or_take_another_field_s():
    assert Listener(fields={"user": "item", "item": "user"}).hear(rated()).heard == [("i", "u", 4)]
    assert Listener(fields={"user": "item"}).hear(rated()).heard == [("i", None, 4)]
    assert Listener(fields={"user": "item.by", "item": "item.id"}).hear(
        {"item": {"by": 1, "id": 2}}
    ).heard == [("1", "2", None)]


def test_a_backslash_keeps_a_dot_in_a_name():
    assert Listener(fields={"user": r"user\.id"}).hear({"user.id": 7}).heard == [("7", None, None)]


def test_a_filter_takes_a_list_and_a_number_is_its_digits():
    events = [rated(n, shop=shop) for n, shop in enumerate([7, "7", "8", 8, 9, None, [7]])]
    assert [user for user, _, _ in Listener(filter={"shop": [7, "8"]}).hear(events).heard] == list("0123")


@pytest.mark.parametrize(
    ("path", "key"), [("$key", b"007"), ("$key", b'"007"'), ("$key.id", b'{"id": "007"}')]
)
def test_an_id_may_come_from_the_key(path, key):
    event = {"item": "i", "rating": 4}
    listener = Listener(fields={"user": path}).hear(
        message([event, event], label=key), event, message(event, label=b"\0\0\0\7")
    )
    assert listener.heard == [("007", "i", 4)] * 2
    assert listener.reasons == [f"the message's key gives no user at {path}"] * 2


@pytest.mark.parametrize("fields", [{"user": "a..b"}, {"user": "a", "item": "a.b"}])
def test_an_impossible_path_is_an_error_in_the_settings(fields):
    with pytest.raises(ValueError, match=r"a\.+b"):
        ListenerSettings(fields=fields)
