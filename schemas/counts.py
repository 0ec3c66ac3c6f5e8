"""What goes into a counts pipeline and what comes out."""

import re
from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from .changes import CHANGE_POINTS, Sensitivity, check_mutes
from .events import Event, Id
from .pipeline import DEAD_LETTERS, EVENTS, PipelineSettings, Status
from .times import SECONDS_IN, parse_duration

CLUSTERS, MEMBERSHIPS = "clusters", "memberships"
SIGNALS = ("alpha", "beta", "pi", "intensity", "volume", "lift", "rate")
LARGEST_COUNT = 1e15
MOST_CLUSTERS = 64
SHORTEST_SLICE = 0.1  # seconds

Axis = Literal["row", "column"]
Form = Literal["per-slice", "pooled"]
Season = Literal["daily", "weekly", "none"]
SEASONS: dict[Season, int] = {"daily": SECONDS_IN["d"], "weekly": SECONDS_IN["w"]}
SHORTEST_SEASON, LONGEST_SEASON = 4, 100_000  # slices


class Count(Event, kw_only=True, gc=False):
    row: Id
    column: Id
    count: float = 1


class CountsSettings(PipelineSettings, frozen=True, kw_only=True, tag="counts"):
    inputs: ClassVar[dict[str, type[Event]]] = {EVENTS: Count}
    outputs = (CLUSTERS, MEMBERSHIPS, CHANGE_POINTS, DEAD_LETTERS)
    compacted = (MEMBERSHIPS,)
    fixed = ("slice",)

    slice: str = "1m"
    clusters: str = "auto"  # or "3x2", or "3xauto"
    form: Literal["auto"] | Form = "auto"
    season: Literal["auto"] | Season = "auto"
    window: Annotated[int, Meta(ge=4, le=10_000)] = 100  # slices
    forget_after: Annotated[int, Meta(ge=1)] = 300  # slices with events, and never less than the window
    sensitivity: Sensitivity = 1.0
    mute: tuple[str, ...] = ()
    seed: Annotated[int, Meta(ge=0)] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_mutes(self.mute, SIGNALS)
        if self.seconds < SHORTEST_SLICE:
            raise ValueError(f"a slice must last at least {SHORTEST_SLICE}s, unlike {self.slice!r}")
        for season, seconds in SEASONS.items():
            slices = round(seconds / self.seconds, 6)
            if season == self.season and (slices % 1 or not SHORTEST_SEASON <= slices <= LONGEST_SEASON):
                raise ValueError(
                    f"a {season} season must be {SHORTEST_SEASON} to {LONGEST_SEASON:,} whole slices, "
                    f"and it is {slices:g} of {self.slice}. Change `slice` or `season`"
                )
        if not all(size is None or 1 <= size <= MOST_CLUSTERS for size in self.shape):
            raise ValueError(
                f"each number of clusters must be 1 to {MOST_CLUSTERS}, unlike {self.clusters!r}"
            )

    @property
    def seconds(self) -> float:
        """The length of a slice."""
        return parse_duration(self.slice)

    @property
    def shape(self) -> tuple[int | None, int | None]:
        """The numbers of row and column clusters, with None for those to be chosen from the data."""
        match = re.fullmatch(r"auto|(\d+|auto) ?[x×] ?(\d+|auto)", self.clusters.strip().lower())
        if not match:
            raise ValueError(
                f'clusters must be "auto" or rows by columns, as in "3x2", unlike {self.clusters!r}'
            )
        rows, columns = (int(size) if size and size != "auto" else None for size in match.groups())
        return rows, columns

    def identity(self) -> dict[str, object]:
        return super().identity() | {"slice": f"{self.seconds:.12g}s"}  # 60s is 1m


class Forecast(Struct, kw_only=True):
    """For the next slice."""

    events: float
    events_low: Annotated[float, Meta(description="With `events_high`, a band of two standard deviations.")]
    events_high: float
    alpha: list[float]
    beta: list[float]
    pi: float


class SliceSummary(Struct, kw_only=True):
    time: Annotated[str, Meta(description="The slice's start.")]
    events: Annotated[int | float, Meta(description="The sum of its counts.")]
    alpha: Annotated[list[float], Meta(description="The share of the slice's rows in each row cluster.")]
    beta: Annotated[list[float], Meta(description="The share of its columns in each column cluster.")]
    pi: Annotated[float, Meta(description="The share of its cells that are zero other than by chance.")]
    forecast: Forecast


class Clusters(SliceSummary, kw_only=True):
    """One closed slice. An empty one repeats the last proportions and intensities, with a `pi` of 1."""

    intensity: Annotated[list[list[float]], Meta(description="The mean count of a cell, by block.")]
    form: Form
    rows: Annotated[int, Meta(description="How many had events in the slice.")]
    columns: int


class Membership(Struct, gc=False):
    axis: Axis
    id: str
    cluster: int
    probability: float
    time: Annotated[str, Meta(description="The start of the slice from which this holds.")]


class CountsStatus(Status, kw_only=True):
    slice: str
    slices: Annotated[int, Meta(description="How many have closed.")]
    open_from: Annotated[str | None, Meta(description="The start of the earliest slice that is still open.")]
    rows: int
    columns: int
    late: Annotated[int, Meta(description="Events that amended a slice after it had closed.")]
    held: Annotated[int, Meta(description="Events far from the clock, which later ones must bear out.")]
    change_points: int
    form: Form | None
    clusters: Annotated[str | None, Meta(description="Row clusters by column clusters, as in `3x2`.")]
    season: Season
    warm_up: Annotated[float, Meta(description="From 0 to 1, at which every signal can raise an alarm.")]
    learning: Annotated[str | None, Meta(description="What the pipeline has yet to see, in a sentence.")]


class Member(Struct):
    id: str
    cluster: int
    events: Annotated[float, Meta(description="In the latest slices of the window.")]


class Cluster(Struct, kw_only=True):
    cluster: int
    size: Annotated[int, Meta(description="How many known rows, or columns, are in it.")]
    events: float
    members: Annotated[list[Member], Meta(description="The busiest.")]


class ClustersView(Struct, kw_only=True):
    """The co-clustering as it stands."""

    latest: Annotated[Clusters | None, Meta(description="The last closed slice.")]
    lift: Annotated[list[list[float]], Meta(description="Each block's events over what its margins predict.")]
    rows: list[Cluster]
    columns: list[Cluster]


class HeatMap(Struct, kw_only=True):
    """The busiest rows and columns of each cluster, in order of cluster, and their recent counts."""

    rows: list[Member]
    columns: list[Member]
    counts: list[list[float]]


class CountsOverview(Struct, kw_only=True):
    history: Annotated[list[SliceSummary], Meta(description="Oldest first. Late events are included.")]
    clusters: ClustersView
    heat_map: HeatMap
