"""One figure of a co-clustering, for notebooks."""

import textwrap
from collections.abc import Sequence
from html import escape
from itertools import zip_longest
from typing import Any

import numpy as np
from plotly.colors import qualitative
from plotly.subplots import make_subplots

from ...schemas.changes import ChangePoint
from ...schemas.counts import CountsOverview, HeatMap

TITLES = (
    "Volume",
    "Recent counts, by cluster",
    "α: shares of row clusters",
    "β: of column clusters",
    "π: sparsity",
)
INK, ALARM = "#33415c", "#d1495b"


def figure(overview: CountsOverview, changes: Sequence[ChangePoint]) -> Any:
    specs = [[{}, {"rowspan": 4}], *([{}, None] for _ in range(3))]
    plot = make_subplots(
        4,
        2,
        specs=specs,
        shared_xaxes=True,
        subplot_titles=TITLES,
        column_widths=[3, 2],
        vertical_spacing=0.07,
    )
    history = overview.history
    times = [one.time for one in history]

    def line(row: int, name: str, values: Sequence[float | None], colour: str = INK) -> None:
        plot.add_scatter(x=times, y=values, name=name, line={"color": colour, "width": 1.3}, row=row, col=1)

    line(1, "volume", [one.events for one in history])
    line(4, "π", [one.pi if one.events else None for one in history])
    for row, name in ((2, "alpha"), (3, "beta")):
        shares = zip_longest(*(getattr(one, name) if one.events else [] for one in history))
        for cluster, values in enumerate(shares):
            line(row, f"cluster {cluster}", values, qualitative.Dark24[cluster % len(qualitative.Dark24)])
    volumes = {one.time: one.events for one in history}
    shown = [change for change in changes if change.time in volumes]
    plot.add_scatter(
        x=[change.time for change in shown],
        y=[volumes[change.time] for change in shown],
        hovertext=["<br>".join(map(_text, textwrap.wrap(change.summary, 60))) for change in shown],
        hoverinfo="text",
        mode="markers",
        marker={
            "color": ALARM,
            "size": 10,
            "symbol": ["diamond" if one.kind == "spike" else "circle" for one in shown],
        },
        row=1,
        col=1,
    )
    _draw_blocks(plot, overview.heat_map)
    return plot.update_layout(template="plotly_white", showlegend=False, height=700, margin={"t": 40})


def _draw_blocks(plot: Any, blocks: HeatMap) -> None:
    rows, columns = ([_text(member.id) for member in side] for side in (blocks.rows, blocks.columns))
    plot.add_heatmap(
        z=np.log1p(blocks.counts),
        customdata=blocks.counts,
        x=columns,
        y=rows,
        colorscale="Blues",
        showscale=False,
        hovertemplate="%{y} × %{x}: %{customdata}<extra></extra>",
        row=1,
        col=2,
    )
    plot.update_xaxes(type="category", showticklabels=True, tickfont_size=8, row=1, col=2)
    plot.update_yaxes(type="category", autorange="reversed", tickfont_size=8, row=1, col=2)
    for side, draw in ((blocks.rows, plot.add_hline), (blocks.columns, plot.add_vline)):
        for edge in np.flatnonzero(np.diff([member.cluster for member in side])):
            draw(edge + 0.5, line={"color": INK, "width": 0.6}, row=1, col=2)


def _text(text: str) -> str:
    """Plotly reads tags in labels."""
    return escape(text, quote=False)
