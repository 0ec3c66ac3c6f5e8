"""Answers about the co-clustering as it stands. None of them changes it."""

from typing import Any

import msgspec
import numpy as np

from ...models.arrays import Floats, Integers
from ...models.counts.cells import Cells
from ...models.counts.degree_corrected import lift
from ...schemas.counts import Cluster, ClustersView, CountsOverview, HeatMap, Member, SliceSummary
from ...schemas.times import format_time
from .analysis import Analysis
from .members import NONE, Members

RECENT_CELLS = 200_000  # the latest slices that hold about this many are what "busiest" is judged on
HEAT_MAP_SIDE = 60


class Recent:
    """The latest slices of the window, read once for several views."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        model = analysis.model
        # Labels that are drawn afresh in each slice describe only that slice.
        slices = model.window.latest(1 if model.form == "per-slice" else len(model.window))
        older = np.cumsum([0, *(len(cells.keys) for cells in slices[:0:-1])])
        slices = slices[-int(np.searchsorted(older, RECENT_CELLS)) :]
        cells = Cells.joined(slices)
        rows, columns = cells.rows, cells.columns
        known = (analysis.rows.clusters[rows] != NONE) & (analysis.columns.clusters[columns] != NONE)
        self._rows, self._columns, self._counts = rows[known], columns[known], cells.counts[known]
        self._sides = [
            (side, np.bincount(seats, self._counts, len(side.table)).astype(float), clusters)
            for side, seats, clusters in zip(
                (analysis.rows, analysis.columns), (self._rows, self._columns), model.shape, strict=True
            )
        ]

    def clusters(self, members: int) -> ClustersView:
        analysis, shape = self._analysis, self._analysis.model.shape
        blocks = analysis.rows.clusters[self._rows] * shape[1] + analysis.columns.clusters[self._columns]
        events = np.bincount(blocks, self._counts, shape[0] * shape[1]).reshape(shape).astype(float)
        rows, columns = (
            [_cluster(side, totals, cluster, members) for cluster in range(clusters)]
            for side, totals, clusters in self._sides
        )
        return ClustersView(
            latest=analysis.last(), lift=lift(events).round(4).tolist(), rows=rows, columns=columns
        )

    def heat_map(self) -> HeatMap:
        shown, places = [], []
        for side, totals, clusters in self._sides:
            active = np.bincount(side.clusters[totals > 0], minlength=clusters)
            quotas = np.ceil(active * HEAT_MAP_SIDE / max(active.sum(), 1)).astype(int)
            parts = [_busiest(side, totals, cluster, quota) for cluster, quota in enumerate(quotas)]
            seats = np.concatenate([np.zeros(0, int), *parts])
            shown.append(_members(side, totals, seats))
            places.append(np.full(len(totals), NONE))
            places[-1][seats] = np.arange(len(seats))
        row, column = places[0][self._rows], places[1][self._columns]
        inside = (row != NONE) & (column != NONE)
        counts = np.zeros((len(shown[0]), len(shown[1])))
        np.add.at(counts, (row[inside], column[inside]), self._counts[inside])
        return HeatMap(rows=shown[0], columns=shown[1], counts=counts.tolist())


def overview(analysis: Analysis, members: int) -> CountsOverview:
    history = msgspec.json.decode(b"[%b]" % b",".join(analysis.history.values()), type=list[SliceSummary])
    recent = Recent(analysis)
    return CountsOverview(history=history, clusters=recent.clusters(members), heat_map=recent.heat_map())


def memberships(analysis: Analysis) -> dict[str, list[Any]]:
    """Columns named as the fields of a `Membership`."""
    columns: dict[str, list[Any]] = {name: [] for name in ("axis", "id", "cluster", "probability", "time")}
    for side in (analysis.rows, analysis.columns):
        seats = np.flatnonzero(side.clusters != NONE)
        data = side.table.data[seats]
        times = {since: format_time(since) for since in set(data["since"].tolist())}
        columns["axis"] += [side.axis] * len(seats)
        columns["id"] += side.names(seats)
        columns["cluster"] += data["cluster"].tolist()
        columns["probability"] += data["probability"].tolist()
        columns["time"] += map(times.__getitem__, data["since"].tolist())
    return columns


def _busiest(side: Members, totals: Floats, cluster: int, count: int) -> Integers:
    seats = np.flatnonzero((side.clusters == cluster) & (totals > 0))
    return seats[np.argsort(-totals[seats], kind="stable")[:count]]


def _members(side: Members, totals: Floats, seats: Integers) -> list[Member]:
    return list(map(Member, side.names(seats), side.clusters[seats].tolist(), totals[seats].tolist()))


def _cluster(side: Members, totals: Floats, cluster: int, members: int) -> Cluster:
    own = side.clusters == cluster
    return Cluster(
        cluster=cluster,
        size=int(own.sum()),
        events=float(totals[own].sum()),
        members=_members(side, totals, _busiest(side, totals, cluster, members)),
    )
