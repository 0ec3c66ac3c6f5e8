"""What goes into a ratings pipeline, and its settings."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from .changes import CHANGE_POINTS, Sensitivity, check_mutes
from .events import Event, Id
from .pipeline import DEAD_LETTERS, EVENTS, PipelineSettings
from .ratings_scale import Scale
from .times import parse_duration

ITEMS, REQUESTS = "items", "requests"
PREDICTIONS, RECOMMENDATIONS = "predictions", "recommendations"
ERROR, MEAN_RATING, VOLUME = SIGNALS = ("error", "rating", "volume")

MAX_ITEMS_ASKED = 10_000  # in one request, session, exclusion or run of pages
UNTYPED = "view"  # the type of an implicit event that names none
WEIGHTS = {UNTYPED: 1.0, "click": 1.0, "like": 3.0, "cart": 3.0, "purchase": 5.0, "dislike": -5.0}
EXCLUDED = ("purchase", "dislike")

Label = Annotated[str, Meta(max_length=256)]


class Rating(Event, kw_only=True, gc=False):
    """A rating or an implicit event needs its user and its item. A deletion needs either, or both."""

    user: Id | None = None
    item: Id | None = None
    rating: float | None = None
    type: Annotated[Any, Meta(description="For the implicit scale: view, cart, purchase and so on.")] = None
    op: Literal["rate", "delete"] | None = None


class Item(Event, kw_only=True):
    """What is known about an item. A field that is left out keeps its value."""

    item: Id
    title: Annotated[str, Meta(max_length=1000)] | None = None
    categories: Annotated[list[Label], Meta(max_length=100)] | None = None
    hidden: bool | None = None


class Request(Event, kw_only=True):
    """Asks for a user's predicted rating of each item."""

    id: Id
    user: Id
    items: Annotated[list[Id], Meta(min_length=1, max_length=MAX_ITEMS_ASKED)]


class RatingsSettings(PipelineSettings, frozen=True, kw_only=True, tag="ratings"):
    inputs: ClassVar[dict[str, type[Event]]] = {EVENTS: Rating, ITEMS: Item, REQUESTS: Request}
    outputs = (PREDICTIONS, RECOMMENDATIONS, CHANGE_POINTS, DEAD_LETTERS)
    compacted = (RECOMMENDATIONS,)
    fixed = ("scale",)

    scale: str = "1:5:1"
    weights: dict[str, Annotated[float, Meta(ge=-1e6, le=1e6)]] = field(default_factory=WEIGHTS.copy)
    exclude: tuple[str, ...] | None = None  # by default, whichever of EXCLUDED have a weight
    list_size: Annotated[int, Meta(ge=1, le=100)] = 10
    memory: str | None = None
    trending: str | None = None
    largest_block: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    slice: str = "1h"
    sensitivity: Sensitivity = 1.0
    mute: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not Scale.parse(self.scale).implicit and (self.weights != WEIGHTS or self.exclude is not None):
            raise ValueError('weights and exclude are for clicks and purchases. Set scale = "implicit" too')
        for name in set(self.exclude or ()) - self.weights.keys():
            raise ValueError(
                f"exclude names {name!r}, and the types in weights are {', '.join(self.weights)}"
            )
        for duration in (self.memory, self.trending, self.slice):
            if duration is not None and parse_duration(duration) < 1:
                raise ValueError(f"{duration!r} is under a second, which is the shortest duration")
        check_mutes(self.mute, SIGNALS)

    @property
    def excluded(self) -> tuple[str, ...]:
        """The types of event that keep an item out of their user's lists."""
        return EXCLUDED if self.exclude is None else self.exclude

    def identity(self) -> dict[str, Any]:
        return super().identity() | {"scale": str(Scale.parse(self.scale))}
