"""The flags that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from ..schemas.errors import GinghamError
from ..schemas.loading import load_settings
from ..schemas.settings import Settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    """Which settings, and which cluster."""

    config: Path | None = None
    "The settings file."
    broker: str | None = None
    "Kafka's address, as HOST:PORT."

    def settings(self, flags: dict[str, Any] | None = None) -> Settings:
        """The settings of a command that talks to Kafka. `flags` maps more dotted keys to their values."""
        settings = load_settings(self.config, {"kafka.broker": self.broker} | (flags or {}))
        kafka = settings.kafka
        if not kafka.broker and (kafka.namespace or kafka.username or kafka.encrypted):
            raise GinghamError(
                "the settings have a namespace or credentials, which belong to a cluster, but no broker. "
                "Set kafka.broker, or pass --broker."
            )
        if not kafka.broker and not kafka.local:
            raise GinghamError(
                "no broker is set, and kafka.local is off. Set GINGHAM_BROKER to Kafka's HOST:PORT."
            )
        return settings


ANYWHERE = Where()
