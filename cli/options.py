"""The flags that commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from ..schemas.errors import GinghamError

if TYPE_CHECKING:
    from ..schemas.settings import Settings


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    """Which settings, and which cluster."""

    config: Path | None = None
    "The settings file."
    broker: str | None = None
    "Kafka's address, as HOST:PORT."

    def settings(self, flags: dict[str, Any] | None = None) -> "Settings":
        """The settings of a command that talks to Kafka. `flags` maps more dotted keys to their values."""
        from ..schemas.loading import load_settings  # which `--help` can do without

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


@Parameter(name="*", group="Reading the file")
@dataclass(frozen=True, kw_only=True)
class Reading:
    columns: str | None = None
    "The columns of a file with no header, as in user,item,rating,time. _ skips one."
    field: Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)] = ()
    "The column or path that holds a field, as in user=userId. May be repeated."
    day_first: Annotated[bool | None, Parameter(negative="--month-first")] = None
    "How to read 01/02/2024, if no other date in the file shows it."
    decimal_comma: Annotated[bool | None, Parameter(negative="--decimal-point")] = None
    "How to read 1,234, if no other number in the file shows it."
    encoding: str | None = None
    "The text's encoding, if it is not UTF-8, UTF-16 or Windows-1252."

    def __post_init__(self) -> None:
        try:
            b" ".decode(self.encoding or "utf-8", "ignore")
        except LookupError:
            raise GinghamError(
                f"--encoding: {self.encoding} is not known. Try cp1250 or shift_jis."
            ) from None

    @property
    def column_names(self) -> list[str]:
        return [name.strip() for name in self.columns.split(",")] if self.columns else []

    @property
    def fields(self) -> dict[str, str]:
        pairs = [text.partition("=") for text in self.field]
        for name, _, column in pairs:
            if not column:
                raise GinghamError(f"--field {name}: give a field and its column, as in --field user=userId.")
        return {name: column for name, _, column in pairs}


@Parameter(name="*", group="The model")
@dataclass(frozen=True, kw_only=True)
class Tuning:
    scale: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    "The ratings' scale: LOW:HIGH:STEP, real or implicit."
    slice: str | None = None
    "The length of a slice of counts, as in 15m."
    clusters: str | None = None
    "How many clusters of rows and of columns, as in 3x2, or auto."


ANYWHERE, AS_IT_IS, AS_SET = Where(), Reading(), Tuning()
