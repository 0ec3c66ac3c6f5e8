"""The pipeline that a command is aimed at, with the settings that its flags give."""

from typing import Any, NamedTuple, TypeVar

import msgspec

from ..schemas.errors import GinghamError
from ..schemas.pipeline import DEAD_LETTERS, EVENTS, PipelineSettings
from ..schemas.settings import Settings
from .options import AS_SET, Tuning

S = TypeVar("S", bound=PipelineSettings)

KIND_OF_FLAG = {"scale": "ratings", "slice": "counts", "clusters": "counts"}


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
    flags = _given(tuning)
    for key in flags.keys() - set(chosen.__struct_fields__):
        raise GinghamError(f"--{key} does not apply to {name}, which is a {chosen.kind} pipeline.")
    # The file commands report rejections from the dead letters, so those are never turned off.
    flags["topics"] = {role: names for role, names in chosen.topics.items() if role != DEAD_LETTERS}
    return Target(name, suffix or EVENTS, _changed(chosen, flags))


def tune_all(settings: Settings, tuning: Tuning) -> Settings:
    """For a worker: each flag goes to the one pipeline of its kind."""
    pipelines = dict(settings.pipelines)
    for key, value in _given(tuning).items():
        kind = KIND_OF_FLAG[key]
        names = [name for name, chosen in pipelines.items() if chosen.kind == kind]
        if len(names) != 1:
            raise GinghamError(
                f"--{key} needs exactly one {kind} pipeline, and the settings have {len(names)}. "
                f"Set {key} in a pipeline's table."
            )
        pipelines[names[0]] = _changed(pipelines[names[0]], {key: value})
    return msgspec.structs.replace(settings, pipelines=pipelines)


def _given(tuning: Tuning) -> dict[str, Any]:
    return {key: value for key, value in vars(tuning).items() if value is not None}


def _changed(settings: S, changes: dict[str, Any]) -> S:
    try:
        return msgspec.convert(msgspec.to_builtins(settings) | changes, type(settings))
    except msgspec.ValidationError as error:
        raise GinghamError(str(error)) from None
