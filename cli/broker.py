"""The local broker: Apache Kafka with one node, on loopback."""

import fcntl
import socket
import subprocess
import sys
import time
import uuid
from base64 import urlsafe_b64encode
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import Self

from ..schemas.defaults import LOCAL_PORT
from ..schemas.errors import GinghamError
from ..schemas.settings import Settings
from . import tether
from .java import java, kafka_classpath

HOST = "127.0.0.1"
START_TIMEOUT = 180
JVM = ("-Xmx1g", "-XX:+UseSerialGC", "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn")
PROPERTIES = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "CLIENT",
    "listener.security.protocol.map": "CLIENT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
    # Kafka leaves durability to replication, which one node lacks.
    "log.flush.interval.messages": "1",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "share.coordinator.state.topic.replication.factor": "1",
    "share.coordinator.state.topic.min.isr": "1",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
    "auto.create.topics.enable": "false",
    # After a crash the node waits this long for its former self to be declared dead.
    "broker.heartbeat.interval.ms": "500",
    "broker.session.timeout.ms": "4000",
}


def free_port() -> int:
    with socket.create_server((HOST, 0)) as probe:
        port: int = probe.getsockname()[1]
        return port


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def woken_kafka(settings: Settings) -> AbstractContextManager[object]:
    """Runs the local Kafka for a while, if these settings mean it and it stopped with its worker."""
    kafka = LocalKafka(Path(settings.data_dir), LOCAL_PORT)
    asleep = not settings.kafka.broker and kafka.folder.is_dir() and not is_listening(kafka.port)
    return kafka if asleep else nullcontext()


class LocalKafka:
    """A broker with its data under `data_dir`. It runs from `start` until `stop`, or this process's end."""

    def __init__(self, data_dir: Path, port: int = LOCAL_PORT, properties: Mapping[str, str] = {}) -> None:
        """Port 0 picks a free one. `properties` override the broker's configuration."""
        self.folder = data_dir.absolute() / "kafka.local"
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self._properties = properties
        self._held = ExitStack()

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            fcntl.flock(
                self._held.enter_context((self.folder / "lock").open("w")), fcntl.LOCK_EX | fcntl.LOCK_NB
            )
        except BlockingIOError:
            raise GinghamError(
                f"{self.folder.parent} is in use by another gingham. Give each one its own folder, with "
                "--data-dir."
            ) from None
        command = [str(java()), *JVM, "-cp", kafka_classpath()]
        # The JVM inherits this lock, so one whose parent was killed has gone before the next one starts.
        with (self.folder / "running").open("w") as running, (self.folder / "kafka.log").open("w") as log:
            fcntl.flock(running, fcntl.LOCK_EX)
            self._configure()
            if not (self.folder / "data/meta.properties").exists():
                self._format(command)
            self.process = self._held.enter_context(
                subprocess.Popen(
                    [sys.executable, "-I", tether.__file__, *command, "kafka.Kafka", "server.properties"],
                    cwd=self.folder,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    pass_fds=[running.fileno()],
                    start_new_session=True,  # Ctrl-C must leave the broker up for the worker's last commit
                )
            )
        self._await_ready()

    def stop(self) -> None:
        self._held.close()

    def check(self) -> None:
        """Raise an error if the broker has died."""
        if self.process.poll() is not None:
            raise GinghamError(f"the local Kafka stopped. Its log is {self.folder / 'kafka.log'}.")

    def _configure(self) -> None:
        try:
            socket.create_server((HOST, self.port)).close()
        except (OSError, OverflowError) as error:
            raise GinghamError(
                f"the local Kafka cannot listen on {self.address}: {error}. If a Kafka runs there, pass "
                f"--broker {self.address}; if not, use another port, with `gingham broker --port`."
            ) from None
        controller = f"{HOST}:{free_port()}"
        listeners = {
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"CLIENT://{self.address},CONTROLLER://{controller}",
        }
        lines = [f"{key}={value}\n" for key, value in {**PROPERTIES, **listeners, **self._properties}.items()]
        (self.folder / "server.properties").write_text("".join(lines))

    def _format(self, command: list[str]) -> None:
        cluster = urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        arguments = [
            "kafka.tools.StorageTool",
            "format",
            f"--cluster-id={cluster}",
            "-c",
            "server.properties",
        ]
        done = subprocess.run([*command, *arguments], cwd=self.folder, capture_output=True, text=True)
        if done.returncode:
            raise GinghamError(f"cannot prepare {self.folder}: {done.stdout} {done.stderr}")

    def _await_ready(self) -> None:
        # Kafka opens its client port last, once it has recovered its logs.
        deadline = time.monotonic() + START_TIMEOUT
        while time.monotonic() < deadline:
            self.check()
            if is_listening(self.port):
                return
            time.sleep(0.05)
        raise GinghamError(f"the local Kafka did not start. Its log is {self.folder / 'kafka.log'}.")
