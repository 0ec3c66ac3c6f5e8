"""The dashboard's page: served live, or written as one file with a pipeline's answers inside it."""

import base64
import hashlib
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from string import Template
from typing import Any

import msgspec

from ..pipelines.base import Pipeline
from ..schemas.http import Listed
from ..schemas.ratings import RatingsSettings
from . import queries

STATIC = files(__package__) / "static"
SCRIPTS = ("page.js", "charts.js", "counts.js", "ratings.js", "main.js")
CHANGES_IN_REPORT = 1000


class Saved(msgspec.Struct):
    """What a worker would have answered."""

    path: str
    answer: Any
    user: str | None = None


def plotly() -> bytes:
    """The bundle that comes with the Python package, so that no page needs the internet."""
    return (files("plotly") / "package_data" / "plotly.min.js").read_bytes()


@cache
def live_page() -> str:
    return _page(None)


def report(pipeline: Pipeline[Any], users: Iterable[str] = ()) -> str:
    """The page can look up `users`, beside the few that it lists."""
    model: Any = pipeline
    base, overview = f"v1/{pipeline.name}", model.overview()
    saved = [
        Saved("v1", [Listed(pipeline.name, pipeline.settings.kind)]),
        Saved(f"{base}/status", pipeline.status()),
        Saved(f"{base}/overview", overview),
        Saved(f"{base}/change-points", queries.change_points(model, CHANGES_IN_REPORT)),
        Saved(f"{base}/rejections", queries.rejections(model)),
    ]
    listed = overview.active_users if isinstance(pipeline.settings, RatingsSettings) else ()
    for user in dict.fromkeys([*listed, *users]):
        saved += [
            Saved(
                f"{base}/users/-/recommendations", queries.recommendations(model, user, explain=True), user
            ),
            Saved(f"{base}/users/-/ratings", queries.ratings(model, user), user),
        ]
    return _page(saved)


def _page(saved: list[Saved] | None) -> str:
    inline = [(STATIC / name).read_text("utf-8") for name in SCRIPTS]
    if saved:
        inline.insert(0, plotly().decode())
    tags = [] if saved else ['<script src="plotly.js"></script>']
    # Only these very scripts may run. Plotly needs inline styles, and draws heat maps as data: images.
    hashes = [
        f"'sha256-{base64.b64encode(hashlib.sha256(one.encode()).digest()).decode()}'" for one in inline
    ]
    policy = "default-src 'none'; base-uri 'none'; style-src 'unsafe-inline'; img-src data: blob:; "
    policy += f"script-src {' '.join(hashes)}" + ("" if saved else " 'self'; connect-src 'self'")
    return Template((STATIC / "index.html").read_text("utf-8")).substitute(
        policy=policy,
        style=(STATIC / "style.css").read_text("utf-8"),
        answers=msgspec.json.encode(saved).decode().replace("<", r"\u003c"),
        scripts="\n".join([*tags, *(f"<script>{script}</script>" for script in inline)]),
    )
