"""The settings and the status that every kind of pipeline has."""

import re
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, structs

from .events import Event
from .paths import Scalar, check_paths

EVENTS = "events"  # the role of a pipeline's main input
DEAD_LETTERS = "dead-letters"
CHANGELOG = "changelog"
LEASES = "leases"
ROUTED, EXCHANGE = "routed", "exchange"  # only with several shards
INTERNAL = (CHANGELOG, LEASES, ROUTED, EXCHANGE)
MAX_SHARDS = 256


class Section(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of the settings file."""


class RegistrySettings(Section, frozen=True, kw_only=True):
    url: Annotated[str, Meta(pattern=r"^https?://[^@]+\Z")]  # credentials go below, where no log shows them
    username: str | None = None
    password: str | None = None
    ca_file: str | None = None

    def __repr__(self) -> str:
        return f"RegistrySettings(url={self.url!r})"


class PipelineSettings(Section, frozen=True, kw_only=True, tag_field="kind"):
    inputs: ClassVar[dict[str, type[Event]]]  # by role: EVENTS, or a topic's suffix
    outputs: ClassVar[tuple[str, ...]]  # topic suffixes
    compacted: ClassVar[tuple[str, ...]]  # the inputs and outputs that keep only each key's last message
    fixed: ClassVar[tuple[str, ...]]  # the settings that a stored model cannot change

    topics: dict[str, str | list[str] | Literal[False]] = {}
    shards: Annotated[int, Meta(ge=1, le=MAX_SHARDS)] = 1
    fields: dict[str, str] = {}
    filter: dict[str, Scalar | list[Scalar]] = {}
    envelope: Literal["debezium"] | None = None
    schema_registry: RegistrySettings | None = None
    event_id: str | None = None  # the producer's field for it
    event_ids_remembered: Annotated[int, Meta(ge=1)] = 1_000_000
    max_ids: Annotated[int, Meta(ge=1, lt=2**31)] = 20_000_000  # of each sort: users, items, rows or columns

    def __post_init__(self) -> None:
        if self.shards != 1 and self.kind != "ratings":
            raise ValueError("only a ratings pipeline can be spread over several shards. Set shards = 1")
        for role, names in self.topics.items():
            self._check_topic(role, names)
        known = [field.name for field in structs.fields(self.inputs[EVENTS])]
        for name in self.fields.keys() - known:
            raise ValueError(f"events have no field {name!r}. Their fields are {', '.join(known)}")
        check_paths([*self.fields.values(), *filter(None, [self.event_id])], self.filter)

    def _check_topic(self, role: str, names: str | list[str] | Literal[False]) -> None:
        roles = (*self.inputs, *self.outputs, *INTERNAL)
        if role not in roles:
            raise ValueError(f"there is no topic {role!r} to name. The topics are {', '.join(roles)}")
        if not names and role in (EVENTS, *INTERNAL):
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
    skipped: int = 0  # left out by the filter, or repeats of an event id
    reasons: list[str] = []  # for the latest rejections, while most events are being rejected
