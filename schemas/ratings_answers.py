"""What comes out of a ratings pipeline: its messages, and the answers to its queries."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from .changes import ChangePoint
from .pipeline import Status

Source = Annotated[
    Literal["personal", "trending"],
    Meta(description="`trending` is the fallback, for a user or an item that the model knows nothing of."),
]
Probabilities = Annotated[
    list[float] | None, Meta(description="Of each level, lowest first. Null if the scale has no levels.")
]


class Prediction(Struct, gc=False):
    """What was expected of a rating, before it was learned."""

    user: str
    item: str
    predicted: float
    probabilities: Probabilities
    rating: float


class Estimate(Struct, omit_defaults=True):
    """What a user is expected to make of an item."""

    user: str
    item: str
    predicted: float
    probabilities: Probabilities
    source: Annotated[
        Literal["personal", "average"],
        Meta(description="`average` is the fallback, if the user or the item has no ratings."),
    ]
    id: Annotated[str | int | None, Meta(description="Of the request that asked.")] = None


class Estimates(Struct):
    user: str
    items: list[Estimate]


class Recommended(Struct, omit_defaults=True, gc=False):
    item: str
    score: Annotated[float, Meta(description="Orders one list. It means nothing from one list to another.")]
    predicted: float
    title: str | None = None
    because: Annotated[str | None, Meta(description="The liked item that leads most to this one.")] = None
    because_title: str | None = None


class Recommendations(Struct):
    user: str | None
    items: list[Recommended]
    source: Source


class Similar(Struct):
    item: str
    items: list[Recommended]
    source: Literal["similar", "trending"]


class RatingsStatus(Status, kw_only=True):
    scale: str
    users: int
    items: int
    rmse: float | None
    mae: float | None
    lists_due: int
    change_points: int


class Rated(Struct, omit_defaults=True):
    item: str
    rating: Annotated[float, Meta(description="On the implicit scale, the sum of the events' weights.")]
    title: str | None = None


class LatestRatings(Struct):
    user: str
    items: Annotated[list[Rated], Meta(description="Newest first.")]


class Period(Struct):
    """A run of consecutive ratings."""

    time: Annotated[str | None, Meta(description="When it ended. Null if events have no times.")]
    events: Annotated[int, Meta(description="Ratings learned by its end.")]
    rmse: float
    mae: float
    mean_rating: float
    volume: Annotated[float | None, Meta(description="Ratings an hour.")]


class RatingsOverview(Struct):
    scale: str
    levels: list[float]
    beta: Annotated[list[float], Meta(description="The learned value of each level.")]
    history: Annotated[list[Period], Meta(description="Oldest first.")]
    active_users: list[str]
    trending: list[Recommended]
    change_points: list[ChangePoint]


class Errors(Struct, kw_only=True):
    """How well ratings were predicted."""

    rmse: float | None
    mae: float | None
    log_loss: Annotated[float | None, Meta(description="In nats. Null if the scale has no levels.")]


class Hits(Struct, kw_only=True):
    """How well lists of ten foresaw what was liked."""

    recall_at_10: float | None
    ndcg_at_10: float | None
    coverage: Annotated[float | None, Meta(description="The share of all items that were in any list.")]
    session_start_recall_at_10: float | None = None


class Baselines(Struct):
    bias: Errors
    popularity: Hits


class Scores(Struct, kw_only=True):
    """The fields of `Errors` and of `Hits` for the model, beside the same for two simple rivals."""

    protocol: str
    ratings_scored: int
    lists_scored: int
    rmse: float | None
    mae: float | None
    log_loss: float | None
    recall_at_10: float | None
    ndcg_at_10: float | None
    coverage: float | None
    session_start_recall_at_10: float | None
    baselines: Baselines
