"""The routes that any worker answers by itself. Those that need the model are in `queries`."""

import asyncio
from typing import Annotated, Any

import msgspec
from aiohttp import web
from msgspec import Meta
from prometheus_client import CONTENT_TYPE_LATEST

from ..agents.replica import COMPACT_EVERY
from ..agents.topics import COMPACTED
from ..schemas.counts import CountsStatus
from ..schemas.events import MAX_ID_LENGTH, own_message
from ..schemas.http import Erasure, Health, Listed, Posted, Progress, Readiness
from ..schemas.pipeline import EVENTS
from ..schemas.ratings import ITEMS, RatingsSettings
from ..schemas.ratings_answers import RatingsStatus
from ..schemas.times import format_time
from . import dashboard, documents
from .calls import Call
from .queries import QUERIES, ItemId, UserId
from .routes import JSON, HttpError, Routes

# The changelog and each disk are compacted side by side. The later of the two then gets an hour to run.
PURGED_WITHIN = max(int(COMPACTED["max.compaction.lag.ms"]) // 1000, COMPACT_EVERY) + 3600

Key = Annotated[str, Meta(max_length=MAX_ID_LENGTH, description="The Kafka message's key.")]
Wait = Annotated[bool, Meta(description="Answer once the pipeline has committed the events, or after 5 s.")]
Suffix = Annotated[str, Meta(description="`events`, or the end of a topic's default name: `change-points`.")]

ROUTES = Routes(QUERIES)


@ROUTES.add("GET /", media_type="text/html")
async def page(call: Call) -> web.Response:
    """The dashboard."""
    headers = {"Content-Security-Policy": "frame-ancestors 'none'"}  # the page holds the rest of its policy
    return web.Response(text=dashboard.live_page(), content_type="text/html", headers=headers)


@ROUTES.add("GET /plotly.js", media_type="text/javascript")
async def plotly(call: Call) -> web.Response:
    """The dashboard's charting library."""
    body = await asyncio.to_thread(dashboard.plotly)
    return web.Response(
        body=body,
        content_type="text/javascript",
        charset="utf-8",
        headers={"Cache-Control": "private, max-age=86400"},
    )


@ROUTES.add("GET /healthz", open=True)
async def health(call: Call) -> Health:
    """Whether the process is alive."""
    return Health(alive=True)


@ROUTES.add("GET /readyz", open=True)
async def readiness(call: Call) -> Annotated[web.Response, Readiness]:
    """Whether this worker can answer queries. The status is 503 if it cannot."""
    problems = call.services.worker.problems()
    answer = Readiness(not problems, [] if call.services.guard.refusal(call.request) else problems)
    return web.Response(body=msgspec.json.encode(answer), status=503 if problems else 200, content_type=JSON)


@ROUTES.add("GET /metrics", media_type="text/plain")
async def metrics(call: Call) -> web.Response:
    """Metrics for Prometheus."""
    body = await call.services.metrics.scrape()
    return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})


@ROUTES.add("GET /openapi.json")
async def openapi(call: Call) -> dict[str, Any]:
    """This API, as OpenAPI."""
    return documents.openapi(call.services.worker.settings, ROUTES)


@ROUTES.add("GET /asyncapi.json")
async def asyncapi(call: Call) -> dict[str, Any]:
    """The topics and their messages, as AsyncAPI."""
    return documents.asyncapi(call.services.worker.settings)


@ROUTES.add("GET /v1")
async def pipelines(call: Call) -> list[Listed]:
    """The pipelines."""
    return [Listed(name, chosen.kind) for name, chosen in call.services.worker.settings.pipelines.items()]


@ROUTES.add("GET status")
async def status(call: Call) -> Annotated[msgspec.Raw, RatingsStatus, CountsStatus]:
    """The pipeline's figures, as last committed."""
    return call.position.status


@ROUTES.add("GET progress")
async def progress(call: Call) -> Progress:
    """How far behind its input the pipeline is."""
    crew, position = call.crew, call.position
    return Progress(
        crew.front.state, position.events, format_time(position.time), await call.services.lags.of(crew)
    )


@ROUTES.add("GET schemas/{topic}")
async def schema(call: Call, topic: Suffix) -> dict[str, Any]:
    """The JSON Schema of one topic's messages."""
    schemas = documents.json_schemas(call.services.worker.settings.pipeline(call.crew.name))
    if topic not in schemas:
        raise HttpError(404, f"there is no topic {topic[:100]!r}. The topics are {', '.join(schemas)}.")
    return schemas[topic]


@ROUTES.add("POST events", status=202, body=EVENTS)
async def post_events(call: Call, key: Key = "", wait: Wait = False) -> Posted:
    """Put one event, or an array of them, on the pipeline's input.

    The body is read as a message on that topic would be, with the pipeline's `fields` and `filter`.
    An array that starts with "gingham" is read in gingham's own field names, and is not filtered.
    """
    return await call.services.poster.post(call.crew, EVENTS, await call.request.read(), key, wait)


@ROUTES.add("POST items", RatingsSettings, status=202, body=ITEMS)
async def post_items(call: Call, wait: Wait = False) -> Posted:
    """Set the title, the categories or `hidden` of one item, or of an array of them."""
    return await call.services.poster.post(call.crew, ITEMS, await call.request.read(), "", wait)


@ROUTES.add("DELETE users/{user}", RatingsSettings, status=202)
async def erase_user(call: Call, user: UserId) -> Erasure:
    """Erase a user, with their ratings and their list, whatever `fields` and `filter` are set."""
    return await _erase(call, user=user)


@ROUTES.add("DELETE users/{user}/ratings/{item}", RatingsSettings, status=202)
async def erase_rating(call: Call, user: UserId, item: ItemId) -> Erasure:
    """Erase one rating."""
    return await _erase(call, user=user, item=item)


@ROUTES.add("DELETE items/{item}", RatingsSettings, status=202)
async def erase_item(call: Call, item: ItemId) -> Erasure:
    """Erase an item and its ratings."""
    return await _erase(call, item=item)


async def _erase(call: Call, **ids: str) -> Erasure:
    receipt = await call.services.poster.send(call.crew, EVENTS, own_message([{"op": "delete", **ids}]))
    return Erasure(**msgspec.structs.asdict(receipt), purged_within=PURGED_WITHIN)
