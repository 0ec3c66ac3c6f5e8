"""Connection settings, given once, for both Kafka clients."""

import logging
import ssl
from typing import Any

from confluent_kafka import Consumer, Producer

from ..schemas.defaults import LOCAL_PORT
from ..schemas.events import MAX_MESSAGE_BYTES
from ..schemas.settings import KafkaSettings

UNCOMMITTED: dict[str, Any] = {"isolation.level": "read_uncommitted", "auto.offset.reset": "earliest"}

log = logging.getLogger("librdkafka")


def address(kafka: KafkaSettings) -> str:
    """With no broker set, this is the local one that `gingham run` starts."""
    return kafka.broker or f"127.0.0.1:{LOCAL_PORT}"


def client_config(kafka: KafkaSettings) -> dict[str, Any]:
    transport = "SSL" if kafka.encrypted else "PLAINTEXT"
    config = {
        "bootstrap.servers": address(kafka),
        "client.id": "gingham",
        "logger": log,
        "enable.metrics.push": False,
        # Bootstrapping again leaves librdkafka asking a coordinator that it has dropped. We make new clients.
        "metadata.recovery.strategy": "none",
        "reconnect.backoff.max.ms": 1000,
        "security.protocol": f"SASL_{transport}" if kafka.username else transport,
        "sasl.mechanism": kafka.sasl_mechanism if kafka.username else None,
        "sasl.username": kafka.username,
        "sasl.password": kafka.password,
        "ssl.ca.location": kafka.ca_file,
        "ssl.certificate.location": kafka.certificate_file,
        "ssl.key.location": kafka.key_file,
    }
    return {key: value for key, value in config.items() if value is not None}


def ssl_context(kafka: KafkaSettings) -> ssl.SSLContext | None:
    if not kafka.encrypted:
        return None
    context = ssl.create_default_context(cafile=kafka.ca_file)
    if kafka.certificate_file:
        context.load_cert_chain(kafka.certificate_file, kafka.key_file)
    return context


def new_consumer(kafka: KafkaSettings, overrides: dict[str, Any] | None = None) -> Consumer:
    """A `read_committed` consumer to `assign` partitions to. It reports their ends, and never commits."""
    config = {
        "group.id": kafka.named(kafka.group),
        "isolation.level": "read_committed",
        "auto.offset.reset": "error",
        "enable.auto.commit": False,
        "enable.auto.offset.store": False,
        "enable.partition.eof": True,
        "fetch.wait.max.ms": 200,
        "fetch.max.bytes": 8 * 2**20,
        "fetch.queue.backoff.ms": 10,  # the default of a second would halve the rate under a backlog
        "fetch.error.backoff.ms": 50,
    }
    return Consumer(client_config(kafka) | config | (overrides or {}))


def new_producer(kafka: KafkaSettings, overrides: dict[str, Any] | None = None) -> Producer:
    """An idempotent producer that partitions keys as Java's does."""
    config = {
        "enable.idempotence": True,
        "partitioner": "murmur2_random",
        "compression.type": "lz4",
        "linger.ms": 20,
        "retry.backoff.ms": 10,
        "batch.num.messages": 50_000,
        "queue.buffering.max.messages": 500_000,
        "queue.buffering.max.kbytes": 8 * MAX_MESSAGE_BYTES // 1024,
    }
    return Producer(client_config(kafka) | config | (overrides or {}))
