"""Count events in; clusters, memberships and change points out."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ...models.counts.rates import READY
from ...schemas.changes import ChangePoint
from ...schemas.counts import ClustersView, Count, CountsOverview, CountsSettings, CountsStatus
from ...schemas.errors import GinghamError
from ...schemas.pipeline import DEAD_LETTERS
from ...schemas.reading import Batch
from ...schemas.times import format_time
from ..alarms import Alarms
from ..base import Pipeline, encode
from . import views
from .analysis import Analysis
from .slicer import Closed, Empty, Reopened, Slicer, Step


class CountsPipeline(Pipeline[CountsSettings]):
    def __init__(self, name: str, settings: CountsSettings) -> None:
        super().__init__(name, settings)
        self._seconds = settings.seconds
        self.analysis = analysis = Analysis(name, settings, self._publish)
        self.slicer = Slicer(settings, analysis.rows.ids, analysis.columns.ids, analysis.model.window)
        self.condemned = 0  # of `events`: those that were held, and then rejected

    @property
    def alarms(self) -> Alarms:
        return self.analysis.alarms

    def tick(self, idle: float) -> None:
        self._follow(self.slicer.tick(idle))

    def finish(self) -> None:
        self._follow(self.slicer.finish())

    def status(self) -> CountsStatus:
        analysis, slicer, model = self.analysis, self.slicer, self.analysis.model
        common = super().status()
        common.events -= self.condemned
        common.rejected += self.condemned
        return CountsStatus(
            **msgspec.structs.asdict(common),
            slice=self.settings.slice,
            slices=slicer.closed,
            open_from=format_time(slicer.clock.open * self._seconds) if slicer.clock.started else None,
            rows=len(analysis.rows.ids),
            columns=len(analysis.columns.ids),
            late=slicer.late,
            held=len(slicer.held),
            change_points=self.alarms.raised,
            form=model.form if model.steps else None,
            clusters="{}x{}".format(*model.shape) if model.steps else None,
            season=analysis.season,
            warm_up=round(min(model.steps / READY, 1), 3),
            learning=self._learning(),
        )

    def clusters(self, members: int = 10) -> ClustersView:
        """The latest slice, and each cluster with its busiest `members`."""
        return views.Recent(self.analysis).clusters(_counted("members", members))

    def change_points(self, n: int = 100) -> list[ChangePoint]:
        """The last `n`, newest first."""
        return self.alarms.recent(_counted("n", n))

    def overview(self) -> CountsOverview:
        return views.overview(self.analysis, members=10)

    def memberships(self) -> dict[str, list[Any]]:
        """Every known row and column, as a table of the `memberships` topic's fields."""
        return views.memberships(self.analysis)

    def _learn(self, role: str, batch: Batch[Count]) -> None:
        self._follow(self.slicer.add(batch))

    def _follow(self, steps: Iterable[Step]) -> None:
        for step in steps:
            if isinstance(step, Empty):
                self.analysis.close_empty(*step)
            elif isinstance(step, Reopened):
                self.analysis.rewind(step.numbers)
            elif not isinstance(step, Closed):  # it was accepted, and held, until now
                self.condemned += 1
                self._publish(DEAD_LETTERS, [None], [encode(step)])
            elif step.late:
                self.analysis.amend(step.number, step.cells)
            else:
                self.analysis.close(step.number, step.cells)
                self.analysis.forget_idle(self.slicer.waiting.cells)

    def _learning(self) -> str | None:
        steps, season = self.analysis.model.steps, self.alarms.detectors["volume"].season
        if steps < READY:
            return f"{steps} of the {READY} slices that alarms need have closed."
        for period in season.candidates:
            if season.seen < 2 * period:
                cycle = "days" if period * self._seconds < 2 * 86_400 else "weeks"
                return f"{season.seen / (2 * period):.0%} of the two {cycle} that show a season have passed."
        return None


def _counted(name: str, value: int) -> int:
    if value < 0:
        raise GinghamError(f"{name} must be 0 or more, unlike {value}.")
    return value
