"""The routes that ask a model. Each runs on its pipeline's own thread, on the worker that owns it."""

from typing import TYPE_CHECKING, Annotated, Any

from msgspec import Meta

from ..schemas.changes import ChangePoint
from ..schemas.counts import ClustersView, CountsOverview, CountsSettings
from ..schemas.events import MAX_ID_LENGTH
from ..schemas.http import Rejected
from ..schemas.ratings import MAX_ITEMS_ASKED, RatingsSettings
from ..schemas.ratings_answers import (
    Estimates,
    LatestRatings,
    RatingsOverview,
    Recommendations,
    Similar,
)
from .routes import Routes

if TYPE_CHECKING:  # a worker loads only the models that it runs
    from ..pipelines.counts.pipeline import CountsPipeline
    from ..pipelines.ratings.pipeline import RatingsPipeline

MOST = 1000  # in one answer, since learning waits while it is made

Text = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]
UserId = Annotated[Text, Meta(description="A user's id.")]
ItemId = Annotated[Text, Meta(description="An item's id.")]
ItemIds = Annotated[tuple[Text, ...], Meta(max_length=MOST, description="Repeat it for each item.")]
Size = Annotated[int, Meta(ge=1, le=MOST, description="How many to list.")]
Offset = Annotated[int, Meta(ge=0, lt=MAX_ITEMS_ASKED, description="How many to pass over first.")]
Categories = Annotated[
    tuple[str, ...], Meta(description="Only items in this category. Repeat it for any of several.")
]
Exclusions = Annotated[tuple[str, ...], Meta(description="An item to leave out. Repeat it for each.")]
Explain = Annotated[bool, Meta(description="Say which liked item leads most to each.")]

QUERIES = Routes()


@QUERIES.add("GET users/{user}/recommendations", RatingsSettings)
def recommendations(
    pipeline: "RatingsPipeline",
    user: UserId,
    n: Size = 10,
    offset: Offset = 0,
    category: Categories = (),
    exclude: Exclusions = (),
    explain: Explain = False,
) -> Recommendations:
    """A user's best items. An unknown user gets the trending ones."""
    return pipeline.recommend(user, n, offset, category, exclude, explain)


@QUERIES.add("GET recommendations", RatingsSettings)
def session_recommendations(
    pipeline: "RatingsPipeline",
    item: ItemIds = (),
    n: Size = 10,
    offset: Offset = 0,
    category: Categories = (),
    exclude: Exclusions = (),
    explain: Explain = False,
) -> Recommendations:
    """The best items for an anonymous visitor who has just seen these, oldest first."""
    return pipeline.for_session(item, n, offset, category, exclude, explain)


@QUERIES.add("GET users/{user}/predictions", RatingsSettings)
def predictions(pipeline: "RatingsPipeline", user: UserId, item: ItemIds) -> Estimates:
    """What a user would make of each item."""
    return pipeline.predict(user, item)


@QUERIES.add("GET users/{user}/ratings", RatingsSettings)
def ratings(pipeline: "RatingsPipeline", user: UserId, n: Size = 10) -> LatestRatings:
    """A user's latest ratings."""
    return pipeline.latest_ratings(user, n)


@QUERIES.add("GET items/{item}/similar", RatingsSettings)
def similar(
    pipeline: "RatingsPipeline",
    item: ItemId,
    n: Size = 10,
    offset: Offset = 0,
    category: Categories = (),
    exclude: Exclusions = (),
) -> Similar:
    """The items that the same people take."""
    return pipeline.similar(item, n, offset, category, exclude)


@QUERIES.add("GET trending", RatingsSettings)
def trending(
    pipeline: "RatingsPipeline",
    n: Size = 10,
    offset: Offset = 0,
    category: Categories = (),
    exclude: Exclusions = (),
) -> Recommendations:
    """The items with the most users lately."""
    return pipeline.trending(n, offset, category, exclude)


@QUERIES.add("GET clusters", CountsSettings)
def clusters(pipeline: "CountsPipeline", members: Size = 10) -> ClustersView:
    """The latest slice, and each cluster with its busiest members."""
    return pipeline.clusters(members)


@QUERIES.add("GET change-points")
def change_points(pipeline: "RatingsPipeline | CountsPipeline", n: Size = 100) -> list[ChangePoint]:
    """The latest changes and spikes, newest first."""
    return pipeline.change_points(n)


@QUERIES.add("GET rejections", asks_front=True)
def rejections(pipeline: "RatingsPipeline | CountsPipeline") -> list[Rejected]:
    """Why the latest dead letters were rejected, newest first."""
    return [Rejected(reason, accepted) for accepted, reason in reversed(pipeline.recent_rejections.latest)]


@QUERIES.add("GET overview")
def overview(pipeline: "RatingsPipeline | CountsPipeline") -> Annotated[Any, RatingsOverview, CountsOverview]:
    """What the dashboard draws."""
    return pipeline.overview()
