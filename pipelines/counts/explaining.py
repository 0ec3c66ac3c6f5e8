"""Names the blocks, rows, columns and cells behind an alarm."""

from collections.abc import Iterator

import numpy as np

from ...models.arrays import Floats, Integers
from ...models.changes.precedent import CONTEXT
from ...models.counts.cells import Cells
from ...models.counts.coclusters import CoClusters
from ...models.counts.rates import Excursion
from ...schemas.changes import Driver
from ..alarms import Explanation, Finding, in_words
from .members import NONE, Members

NAMED = 3  # of each part
MOST_EXCURSIONS = 10
DOMINANT = 0.5  # the share of the leading block's movement for which a row or column is named instead


def rate_findings(excursions: list[Excursion], rows: Members, columns: Members) -> Iterator[Finding]:
    """One for each sort of excursion, led by the strongest, with the others as further drivers."""
    sorts: dict[tuple[bool, bool], list[Excursion]] = {}
    for one in excursions:
        sorts.setdefault((one.lasting, one.observed > one.expected), []).append(one)
    for alike in sorts.values():
        drivers = [
            Driver(
                part=one.part,
                row=None if one.row is None else rows.name(one.row),
                column=None if one.column is None else columns.name(one.column),
                expected=round(one.expected, 2),
                observed=round(one.observed, 2),
            )
            for one in alike[:MOST_EXCURSIONS]
        ]
        lead = alike[0]
        yield Finding(
            signal="rate",
            kind="change" if lead.lasting else "spike",
            ago=lead.length - lead.lasting,
            length=lead.length,
            probability=lead.probability,
            before=drivers[0].expected,
            after=drivers[0].observed,
            label=f"the count of {_name(drivers[0])}",
            drivers=drivers,
        )


def explain(finding: Finding, now: int, model: CoClusters, rows: Members, columns: Members) -> Explanation:
    """Compare the slices that a finding covers with those just before. `now` is the slice being judged."""
    window, start = model.window, now - finding.ago
    if finding.drivers or not len(window):
        return Explanation()
    first = max(start - CONTEXT, min(window.slices))
    spans = range(first, start), range(start, start + finding.length)
    if not spans[0]:
        return Explanation()
    shape = model.shape
    means = [np.zeros((2, size)) for size in (shape[0] * shape[1], len(rows.table), len(columns.table))]
    for side, span in enumerate(spans):
        for number in filter(window.slices.__contains__, span):
            cells = Cells(*window.slices[number])
            blocks = _blocks(cells, number, model, rows, columns)
            for sums, members in zip(means, (blocks, cells.rows, cells.columns), strict=True):
                known = members != NONE
                sums[side] += np.bincount(members[known], cells.counts[known], sums.shape[1]) / len(span)

    blocks_moved = [
        Driver(part="block", row=at // shape[1], column=at % shape[1], expected=before, observed=after)
        for at, before, after in _moved(means[0])
    ]
    members_moved = [
        Driver(part=side.axis, expected=before, observed=after, **{side.axis: side.name(at)})
        for side, sums in ((rows, means[1]), (columns, means[2]))
        for at, before, after in _moved(sums)
    ]
    drivers = blocks_moved + members_moved
    if not means[1][1].any():
        return Explanation(drivers, ": no events arrived")
    trend = {"up": 1, "down": -1}[finding.direction] if finding.signal == "volume" else 0
    leads = [one for one in drivers if (one.observed - one.expected) * trend >= 0]
    if not leads:
        return Explanation(drivers)
    lead = max(
        leads, key=lambda one: abs(one.observed - one.expected) * (DOMINANT if one.part == "block" else 1)
    )
    counts = f"{in_words(lead.observed)} a slice, against {in_words(lead.expected)} before"
    return Explanation(drivers, f", led by {_name(lead)} ({counts})")


def _blocks(cells: Cells, number: int, model: CoClusters, rows: Members, columns: Members) -> Integers:
    """Each cell's block: by the labels of its own slice if it had its own, or else by today's."""
    labels = [rows.clusters.copy(), columns.clusters.copy()]
    if number in model.per_slice.labels:
        for today, (members, then) in zip(labels, model.per_slice.labels[number][1], strict=True):
            today[members] = then
    row, column = labels[0][cells.rows], labels[1][cells.columns]
    return np.where((row == NONE) | (column == NONE), NONE, row * model.shape[1] + column)


def _moved(means: Floats) -> list[tuple[int, float, float]]:
    movement = np.abs(means[1] - means[0])
    most = np.argsort(-movement, kind="stable")[:NAMED]
    return [(at, *means[:, at].round(2).tolist()) for at in most.tolist() if movement[at]]


def _name(driver: Driver) -> str:
    if driver.part == "block":
        return f"row cluster {driver.row} × column cluster {driver.column}"
    named = [f"{axis} “{name}”" for axis, name in (("row", driver.row), ("column", driver.column)) if name]
    return " × ".join(named)
