"""The settings file's tables."""

import os
import re
import socket
from typing import Annotated, Literal

from msgspec import Meta, field

from .alerts import AlertSettings, LogSettings
from .counts import CountsSettings
from .defaults import DATA_DIR
from .errors import GinghamError
from .pipeline import PipelineSettings, Section
from .ratings import RatingsSettings

NAME = r"[A-Za-z0-9][A-Za-z0-9_-]{0,99}"  # no dot, which parts a namespace, a pipeline and a suffix


class KafkaSettings(Section, frozen=True, kw_only=True):
    broker: str | None = None
    local: bool = True  # whether a local Kafka may stand in when no broker is set
    namespace: Annotated[str, Meta(pattern=rf"^{NAME}\Z")] | None = None
    group: str = "gingham"
    session_timeout: Annotated[float, Meta(ge=1)] = 6.0
    replication_factor: Annotated[int, Meta(ge=1)] | None = None
    tls: bool = False
    ca_file: str | None = None
    certificate_file: str | None = None
    key_file: str | None = None
    sasl_mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"
    username: str | None = None
    password: str | None = None

    def __post_init__(self) -> None:
        if (self.username is None) != (self.password is None):
            raise ValueError("set both username and password, or neither")
        if (self.certificate_file is None) != (self.key_file is None):
            raise ValueError("set both certificate_file and key_file, or neither")
        for file in (self.ca_file, self.certificate_file, self.key_file):
            if file and not os.access(file, os.R_OK):
                raise ValueError(f"cannot read {file}")

    def __repr__(self) -> str:
        return f"KafkaSettings(broker={self.broker!r}, namespace={self.namespace!r})"

    @property
    def encrypted(self) -> bool:
        return self.tls or bool(self.ca_file or self.certificate_file)

    def named(self, name: str) -> str:
        """A default topic name, group id or transactional id, within the namespace."""
        return f"{self.namespace}.{name}" if self.namespace else name


class HttpSettings(Section, frozen=True, kw_only=True):
    address: Annotated[str, Meta(pattern=r"^.+:\d{1,5}\Z")] = "127.0.0.1:6066"
    advertised_url: str | None = None  # where other workers reach this one
    token: str | None = None

    def __repr__(self) -> str:
        return f"HttpSettings(address={self.address!r})"

    @property
    def host(self) -> str:
        return self.address.rpartition(":")[0].strip("[]")

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    @property
    def url(self) -> str:
        host = socket.gethostname() if self.host in ("0.0.0.0", "::") else self.address.rpartition(":")[0]
        return self.advertised_url or f"http://{host}:{self.port}"


class Settings(Section, frozen=True, kw_only=True):
    data_dir: str = DATA_DIR
    kafka: KafkaSettings = KafkaSettings()
    http: HttpSettings = HttpSettings()
    alerts: AlertSettings = AlertSettings()
    logs: LogSettings = LogSettings()
    pipelines: dict[str, RatingsSettings | CountsSettings] = field(
        default_factory=lambda: {"ratings": RatingsSettings(), "counts": CountsSettings()}
    )

    def __post_init__(self) -> None:
        for name in self.pipelines:
            if not re.fullmatch(NAME, name):
                raise ValueError(f"a pipeline's name may hold only letters, digits, _ and -, unlike {name!r}")
        for name in set(self.alerts.pipelines or ()) - self.pipelines.keys():
            raise ValueError(
                f"alerts.pipelines names {name!r}, which is not one of {', '.join(self.pipelines)}"
            )

    def pipeline(self, name: str) -> PipelineSettings:
        if name not in self.pipelines:
            raise GinghamError(
                f"there is no pipeline {name!r}. The settings have {', '.join(self.pipelines)}; "
                "name another settings file with --config."
            )
        return self.pipelines[name]
