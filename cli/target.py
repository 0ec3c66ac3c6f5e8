"""The pipeline and the input that a file command is aimed at."""

from typing import Any, NamedTuple

import msgspec

from ..schemas.errors import GinghamError
from ..schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings
from ..schemas.settings import Settings
from .options import AS_SET, Tuning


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
