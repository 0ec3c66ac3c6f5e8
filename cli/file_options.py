"""The flags that the file commands share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import msgspec
from cyclopts import Parameter

from ..schemas.errors import GinghamError
from ..schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings
from ..schemas.settings import Settings

File = Annotated[Path, Parameter(allow_leading_hyphen=True)]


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


AS_IT_IS, AS_SET = Reading(), Tuning()


class Target(NamedTuple):
    """A pipeline, and one of its inputs."""

    name: str
    role: str
    settings: PipelineSettings


def choose(settings: Settings, pipeline: str, tuning: Tuning = AS_SET) -> Target:
    """`pipeline` is a pipeline's name or, for another of its inputs, such as `ratings.items`."""
    name, _, suffix = pipeline.partition(".")
    chosen = settings.pipeline(name)
    if suffix and suffix not in chosen.inputs:
        inputs = ", ".join(name if role == EVENTS else f"{name}.{role}" for role in chosen.inputs)
        raise GinghamError(f"{pipeline} is not an input. The pipeline reads {inputs}.")
    flags: dict[str, Any] = {key: value for key, value in vars(tuning).items() if value is not None}
    for key in flags.keys() - set(chosen.__struct_fields__):
        raise GinghamError(f"--{key} does not apply to {name}, which is a {chosen.kind} pipeline.")
    # The file commands report rejections from the dead letters, so those are never turned off.
    flags["topics"] = {role: names for role, names in chosen.topics.items() if role != DEAD_LETTERS}
    try:
        tuned = msgspec.convert(msgspec.to_builtins(chosen) | flags, type(chosen))
    except msgspec.ValidationError as error:
        raise GinghamError(str(error)) from None
    return Target(name, suffix or EVENTS, tuned)
