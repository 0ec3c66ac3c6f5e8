"""What goes into a ratings pipeline and what comes out."""

from typing import ClassVar

from .events import Event, Id
from .pipeline import DEAD_LETTERS, EVENTS, PipelineSettings


class Rating(Event, kw_only=True, gc=False):
    user: Id
    item: Id
    rating: float


class RatingsSettings(PipelineSettings, frozen=True, kw_only=True, tag="ratings"):
    inputs: ClassVar[dict[str, type[Event]]] = {EVENTS: Rating}
    outputs = ("predictions", "recommendations", DEAD_LETTERS)
    compacted = ("recommendations",)
    fixed = ("scale",)

    scale: str = "1:5:1"
