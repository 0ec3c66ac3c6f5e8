"""The co-clustering, for data frames."""

from functools import cached_property
from typing import Any, Self

import pyarrow as pa

from ...schemas.changes import ChangePoint
from ...schemas.counts import ClustersView, CountsSettings
from ...state.records import Recorder, snapshot
from ..alarms import KEPT
from ..notebook import Notebook, one_blas_thread
from .pipeline import CountsPipeline


class CoClustering(Notebook[CountsPipeline]):
    """Clusters the rows and columns of count events, and finds when they change.

    >>> visits = pa.table({"row": ["ann", "bo"], "column": ["shop", "shop"], "time": [0, 90]})
    >>> CoClustering(slice="1m").learn(visits).memberships()["id"].to_pylist()
    ['ann', 'bo', 'shop']

    Each answer is what it would be if the stream ended here. The model itself keeps its last slice
    open, so a frame learned in parts gives the same as the whole.
    """

    settings_type = CountsSettings

    def learn(self, frame: Any) -> Self:
        vars(self).pop("_finished", None)
        return super().learn(frame)

    def memberships(self) -> pa.Table:
        """The cluster of each row and column: `axis`, `id`, `cluster`, `probability` and `time`."""
        return pa.table(self._finished.memberships())

    def clusters(self, members: int = 10) -> ClustersView:
        return self._finished.clusters(members)

    def change_points(self, n: int = KEPT) -> list[ChangePoint]:
        """The last `n`, in the order in which they were raised."""
        return self._finished.change_points(n)[::-1]

    def plot(self) -> Any:
        """A plotly figure of volume, α, β and π with the change points, beside the reordered counts."""
        from .plotting import figure  # plotly takes a while to import

        return figure(self._finished.overview(), self.change_points())

    @cached_property
    def _finished(self) -> CountsPipeline:
        copy = CountsPipeline(self.pipeline.name, self.pipeline.settings)
        Recorder(copy).load(snapshot(self.pipeline))
        with one_blas_thread():
            copy.finish()
        return copy
