"""What the HTTP API answers, apart from what pipelines answer themselves."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Problem(Struct):
    """Every answer with a status of 400 or more."""

    error: Annotated[str, Meta(description="The cause and the cure.")]


class Health(Struct):
    alive: bool


class Readiness(Struct):
    ready: bool
    problems: Annotated[list[str], Meta(description="Empty unless the request may use the rest of the API.")]


class Listed(Struct):
    name: str
    kind: str


class Progress(Struct):
    """Where a pipeline stands in its input, as of its last commit."""

    role: Annotated[
        Literal["standby", "restoring", "active", "stopped"], Meta(description="Of the worker that answers.")
    ]
    events: int
    committed_at: str
    lag: Annotated[int | None, Meta(description="Messages not yet learned. Null while Kafka is away.")]


class Rejected(Struct):
    """An event that went to the dead letters."""

    reason: str
    after_events: Annotated[int, Meta(description="How many events had been accepted by then.")]


class Unreadable(Struct):
    index: Annotated[int | None, Meta(description="The event's place in the body, if that is an array.")]
    reason: str


class Receipt(Struct, kw_only=True):
    """The message is safe in Kafka."""

    topic: str
    partition: int
    offset: int
    applied: Annotated[bool, Meta(description="Whether the pipeline has committed it yet.")]


class Posted(Receipt, kw_only=True):
    """The events are safe in Kafka. Those that the model cannot learn will be in the dead letters."""

    queued: int
    skipped: Annotated[int, Meta(description="Left out by the pipeline's filter.")]
    rejected: Annotated[int, Meta(description="Those that cannot be read.")]
    problems: Annotated[list[Unreadable], Meta(description="The first few of the rejected.")]


class Erasure(Receipt, kw_only=True):
    """The erasure is safe in Kafka."""

    purged_within: Annotated[
        int, Meta(description="Seconds, once it is applied, until compaction clears Kafka and the disks.")
    ]
