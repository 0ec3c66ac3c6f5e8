"""The settings and the status that every kind of pipeline has."""

import re
from typing import Any, ClassVar, Literal

from msgspec import Struct, structs

from .events import Event

EVENTS = "events"  # the role of a pipeline's main input
DEAD_LETTERS = "dead-letters"
CHANGELOG = "changelog"
LEASES = "leases"


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class PipelineSettings(Section, frozen=True, kw_only=True, tag_field="kind"):
    inputs: ClassVar[dict[str, type[Event]]]  # by role: EVENTS, or a topic's suffix
    outputs: ClassVar[tuple[str, ...]]  # topic suffixes
    compacted: ClassVar[tuple[str, ...]]  # the inputs and outputs that keep only each key's last message
    fixed: ClassVar[tuple[str, ...]]  # the settings that a stored model cannot change

    topics: dict[str, str | list[str] | Literal[False]] = {}
    fields: dict[str, str] = {}

    def __post_init__(self) -> None:
        for role, names in self.topics.items():
            self._check_topic(role, names)
        known = [field.name for field in structs.fields(self.inputs[EVENTS])]
        for name in self.fields.keys() - known:
            raise ValueError(f"events have no field {name!r}. Their fields are {', '.join(known)}")

    def _check_topic(self, role: str, names: str | list[str] | Literal[False]) -> None:
        roles = (*self.inputs, *self.outputs, CHANGELOG, LEASES)
        if role not in roles:
            raise ValueError(f"there is no topic {role!r} to name. The topics are {', '.join(roles)}")
        if not names and role in (EVENTS, CHANGELOG, LEASES):
            raise ValueError(f"the {role} topic cannot be turned off")
        if isinstance(names, list) and role not in self.inputs:
            raise ValueError(f"only inputs can have several topics, and {role} is not one")
        for name in [names] if isinstance(names, str) else names or []:
            if not re.fullmatch(r"[A-Za-z0-9._-]{1,240}", name):
                raise ValueError(f"{name!r} is not a topic name: use letters, digits, '.', '_' and '-'")

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def identity(self) -> dict[str, Any]:
        """What must be equal between these settings and those that a stored model was built with."""
        return {"kind": self.kind} | {name: getattr(self, name) for name in self.fixed}


class Status(Struct, kw_only=True):
    pipeline: str
    kind: str
    events: int
    rejected: int
