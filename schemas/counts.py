"""What goes into a counts pipeline and what comes out."""

from typing import ClassVar

from .events import Event, Id
from .pipeline import DEAD_LETTERS, EVENTS, PipelineSettings


class Count(Event, kw_only=True, gc=False):
    row: Id
    column: Id
    count: float = 1


class CountsSettings(PipelineSettings, frozen=True, kw_only=True, tag="counts"):
    inputs: ClassVar[dict[str, type[Event]]] = {EVENTS: Count}
    outputs = ("clusters", "memberships", "change-points", DEAD_LETTERS)
    compacted = ("memberships",)
    fixed = ("slice",)

    slice: str = "1m"
    clusters: str = "auto"
