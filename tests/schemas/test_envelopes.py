import io
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import fastavro
import pytest
from listener import Listener, message, rated
from rig import eventually

from gingham.schemas.counts import CountsSettings
from gingham.schemas.envelopes import RegistryAwayError
from gingham.schemas.pipeline import RegistrySettings
from gingham.schemas.reading import Reader

DEBEZIUM = {"envelope": "debezium", "fields": {"user": "user_id", "item": "film_id", "rating": "stars"}}
ROW = {"id": 1, "user_id": 7, "film_id": 9, "stars": 4}


def change(op, before=None, after=None):
    return {"before": before, "after": after, "source": {"table": "reviews"}, "op": op, "ts_ms": 1}


@pytest.mark.parametrize("wrap", [lambda record: record, lambda record: {"schema": {}, "payload": record}])
def test_debezium_inserts_and_updates_rate_and_a_delete_erases_that_rating(wrap):
    records = [change("r", None, ROW), change("u", ROW, ROW | {"stars": 2}), change("d", ROW)]
    listener = Listener(**DEBEZIUM).hear(*map(wrap, records), None)
    assert listener.heard == [("7", "9", 4), ("7", "9", 2), ("7", "9", "delete")]
    assert (listener.rejected, listener.skipped) == (0, 1)


def test_a_deleted_row_that_names_only_the_user_does_not_erase_the_user():
    listener = Listener(**DEBEZIUM).hear(change("d", {"id": 1, "user_id": 7, "film_id": None}))
    assert listener.heard == []
    assert "REPLICA IDENTITY FULL" in listener.reasons[0]


def test_a_deleted_row_passes_the_filter_unless_it_shows_that_it_should_not():
    listener = Listener(**DEBEZIUM, filter={"kind": "review"})
    listener.hear(change("d", ROW | {"kind": "wish"}), change("d", ROW))
    assert (listener.events, listener.skipped) == (1, 1)


def test_only_inserted_rows_are_counted():
    row = {"row": "a", "column": "b"}
    records = [change("c", None, row), change("u", row, row), change("d", row), row]
    batch = Reader(CountsSettings(envelope="debezium")).read(list(map(message, records)))
    assert (len(batch), batch.skipped) == (1, 2)
    assert "op must be c, r, u or d" in batch.rejections[0].reason


AVRO = {
    "type": "record",
    "name": "Rating",
    "fields": [
        {"name": "user", "type": "long"},
        {"name": "item", "type": ["null", "string"]},
        {"name": "rating", "type": "float"},
        {"name": "time", "type": {"type": "long", "logicalType": "timestamp-millis"}},
    ],
}
SCHEMAS = {
    1: {"schema": json.dumps(AVRO)},
    2: {"schemaType": "JSON", "schema": json.dumps({"type": "object", "required": ["user", "item"]})},
    3: {"schemaType": "PROTOBUF", "schema": 'syntax = "proto3";'},
}


class Schemas(BaseHTTPRequestHandler):
    """The one call of a Schema Registry's API that a reader makes."""

    def do_GET(self):
        schema = SCHEMAS.get(int(self.path.partition("?")[0].rpartition("/")[2]))
        status, body = (
            (200, schema) if schema else (404, {"error_code": 40403, "message": "Schema not found"})
        )
        if self.server.away:
            status, body = 503, {"error_code": 50003, "message": "no leader"}
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def registry():
    with HTTPServer(("127.0.0.1", 0), Schemas) as server:
        server.away = False
        server.settings = RegistrySettings(url=f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def framed(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload


def avro(event):
    fastavro.schemaless_writer(buffer := io.BytesIO(), AVRO, event)
    return framed(1, buffer.getvalue())


def test_avro_and_json_schema_messages_are_read_beside_plain_ones(registry):
    values = [avro(rated(1, time=1_357_041_600_500)), framed(2, json.dumps(rated(2)).encode()), rated(3)]
    batch = Reader(Listener(schema_registry=registry.settings).settings).read(list(map(message, values)))
    assert batch.column("user") == [1, 2, 3]
    assert batch.times[0] == 1_357_041_600.5


def test_a_message_that_does_not_fit_its_schema_is_a_dead_letter(registry):
    listener = Listener(schema_registry=registry.settings)
    listener.hear(
        avro(rated(1, time=0))[:8], framed(2, b'{"user": 1}'), framed(3, b"x"), framed(99, b"x"), b"\0"
    )
    expected = ["fit schema 1", "fit schema 2", "is PROTOBUF", "no schema 99", "too short"]
    assert all(part in reason for part, reason in zip(expected, listener.reasons, strict=True))


def test_a_registry_that_is_away_stops_the_batch_and_rejects_nothing(registry):
    listener, values = Listener(schema_registry=registry.settings), (rated(), avro(rated(1, time=0)))
    registry.away = True
    with pytest.raises(RegistryAwayError):
        listener.hear(*values)
    registry.away = False
    assert (listener.hear(*values).events, listener.rejected) == (2, 0)


def test_a_worker_waits_for_the_registry_and_then_learns_each_event_once(registry, rig):
    registry.away = True
    rig.configure(f'[pipelines.ratings]\nschema_registry.url = "{registry.settings.url}"\n')
    rig.produce("ratings", [rated(1), avro(rated(2, time=0))])
    worker = rig.start()
    eventually(lambda: "the Schema Registry at" in worker.log)
    registry.away = False
    rig.drain()
    assert [prediction["user"] for prediction in rig.read("ratings.predictions")] == ["1", "2"]
