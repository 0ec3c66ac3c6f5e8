"""What may be wrapped around an event: Schema Registry framing, and Debezium's change records."""

from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from .decoding import REGISTRY_MARK, SKIPPED, UNREADABLE, Refusal, explain_malformed
from .errors import GinghamError
from .events import own_message
from .paths import Path
from .pipeline import RegistrySettings
from .shapes import Shape

HEADER_BYTES = 5  # the mark and the schema's id
NOT_FOUND = (40401, 40402, 40403)  # the registry's codes for a missing subject, version and schema
REGISTRY_TIMEOUT = 5


class RegistryAwayError(GinghamError):
    """The message may be sound, so it is not a dead letter: the batch must be read again."""


class _Client:
    """Marks the registry's own failures, to tell them from a message's even inside a deserialiser."""

    def __init__(self, client: Any, url: str) -> None:
        self._client = client
        self._url = url

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, getattr(self._client, name))

    def _call(self, method: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
        try:
            return method(*arguments, **named)
        except Exception as error:
            if getattr(error, "error_code", None) in NOT_FOUND:
                raise
            raise RegistryAwayError(
                f"the Schema Registry at {self._url} gave no schema: {error}. "
                "Check that it is up, and the `schema_registry` setting. No event has been skipped."
            ) from error


class Registry:
    """Turns Avro and JSON Schema messages into plain JSON, with confluent-kafka's deserialisers."""

    def __init__(self, settings: RegistrySettings) -> None:
        try:
            from confluent_kafka.schema_registry import SchemaRegistryClient
            from confluent_kafka.schema_registry.avro import AvroDeserializer
            from confluent_kafka.schema_registry.json_schema import JSONDeserializer
        except ImportError:
            raise GinghamError(
                "the `schema_registry` setting needs an extra. In gingham's folder: pip install '.[registry]'"
            ) from None
        config: dict[str, Any] = {"url": settings.url, "timeout": REGISTRY_TIMEOUT, "max.retries": 0}
        if settings.username:
            config["basic.auth.user.info"] = f"{settings.username}:{settings.password or ''}"
        if settings.ca_file:
            config["ssl.ca.location"] = settings.ca_file
        self._client: Any = _Client(SchemaRegistryClient(config), settings.url)
        writers_schema = {"subject.name.strategy": lambda *_: None}  # and no look-up by subject
        self._deserialisers: dict[str, Any] = {
            "AVRO": AvroDeserializer(self._client, conf=writers_schema),
            "JSON": JSONDeserializer(None, schema_registry_client=self._client, conf=writers_schema),
        }

    def unwrap(self, value: bytes) -> bytes | Refusal:
        """A message with no framing stays as it is."""
        if not value.startswith(REGISTRY_MARK):
            return value
        if len(value) <= HEADER_BYTES:
            return Refusal("the message is too short for Schema Registry framing")
        schema_id = int.from_bytes(value[1:HEADER_BYTES], signed=True)
        try:
            kind = self._client.get_schema(schema_id).schema_type or "AVRO"
            if kind not in self._deserialisers:
                return Refusal(f"schema {schema_id} is {kind}, and gingham reads Avro and JSON Schema")
            return msgspec.json.encode(self._deserialisers[kind](value))
        except RegistryAwayError:
            raise
        except Exception as error:  # fastavro raises anything from EOFError to IndexError
            if getattr(error, "error_code", None) in NOT_FOUND:
                return Refusal(f"the Schema Registry has no schema {schema_id}, or none that it refers to")
            return Refusal(
                f"the message does not fit schema {schema_id}: {str(error) or type(error).__name__}"
            )


NULL = msgspec.Raw(b"null")


class _Change(msgspec.Struct):
    op: str | None = None
    before: msgspec.Raw = NULL
    after: msgspec.Raw = NULL
    payload: "_Change | None" = None  # Kafka Connect's JSON converter puts the record here, beside its schema


class Debezium:
    """Takes the row out of a change record. Where events can be erased, a deleted row erases its own."""

    def __init__(self, shape: Shape, erasable: bool) -> None:
        self._shape = shape
        self._erasable = erasable
        self._decode = msgspec.json.Decoder(_Change | None).decode

    def unwrap(self, value: bytes, key: Callable[[Path], Any]) -> bytes | Refusal:
        try:
            change = self._decode(value or b"null")
            if change is None:  # the tombstone that follows a delete
                return SKIPPED
            change = change.payload or change
            if change.op in ("c", "r") or (change.op == "u" and self._erasable):
                return bytes(change.after)
            if change.op == "d" and self._erasable:
                return self._erasure(msgspec.json.decode(change.before), key)
        except msgspec.ValidationError as error:
            return Refusal(f"the message is not a Debezium change record: {error}")
        except UNREADABLE as error:
            return Refusal(explain_malformed(value, error))
        if change.op in ("u", "d"):  # a count cannot be taken back
            return SKIPPED
        return Refusal(f"a Debezium change record's op must be c, r, u or d, not {change.op!r:.20}")

    def _erasure(self, row: Any, key: Callable[[Path], Any]) -> bytes | Refusal:
        if not self._shape.wants(row, if_present=True):
            return SKIPPED
        ids = {name: self._shape.find(name, row, key) for name in ("user", "item")}
        if None in ids.values():  # with only one of them, far more than this row would be erased
            return Refusal(
                "the deleted row does not name both its user and its item. Make them the table's primary "
                "key, or have the database log whole rows (in PostgreSQL, REPLICA IDENTITY FULL)."
            )
        return own_message([{"op": "delete", **ids}])
