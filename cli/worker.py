"""The commands that run until they are stopped."""

import signal
import sys
from contextlib import suppress
from pathlib import Path

from ..agents.clients import LOCAL_PORT
from ..schemas.settings import DATA_DIR
from .broker import LocalKafka


def broker(*, port: int = LOCAL_PORT, data_dir: Path = Path(DATA_DIR)) -> None:
    """Run only the local Kafka: Apache Kafka with one node, on loopback.

    Args:
        port: The port to listen on.
        data_dir: Where Kafka keeps its topics.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalKafka(data_dir, port) as kafka:
        print(f"Kafka is listening on {kafka.address}. Ctrl-C stops it.", file=sys.stderr)
        kafka.process.wait()
        kafka.check()
