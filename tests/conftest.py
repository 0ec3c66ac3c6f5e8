import os
import uuid

import pytest
from hypothesis import HealthCheck, settings

# As the `gingham` command does: results then match bit for bit, and small products run faster.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=50, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real Kafka that all tests share. Keep to a `namespace` in it."""
    from gingham.cli.broker import LocalKafka

    # Tests lose no power, so they need no flushing, and some of them wait for compaction.
    hasty = {"log.flush.interval.messages": "1000000000", "log.cleaner.backoff.ms": "200"}
    with LocalKafka(tmp_path_factory.mktemp("broker"), 0, hasty) as kafka:
        yield kafka.address


@pytest.fixture
def namespace():
    return f"t{uuid.uuid4().hex[:8]}"


@pytest.fixture
def rig(broker, namespace, tmp_path):
    from rig import Rig

    with Rig(broker, namespace, tmp_path) as rig:
        yield rig


@pytest.fixture
def webhook():
    from http_peers import Webhook

    with Webhook() as webhook:
        yield webhook
