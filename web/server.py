"""The worker's HTTP server: it checks each request, finds who can answer, and words what went wrong."""

import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from urllib.parse import unquote_to_bytes

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Handler, Middleware
from msgspec.json import encode

from ..agents.worker import Worker
from ..schemas.errors import GinghamError
from ..schemas.http import Problem
from .alerts import alerting
from .api import ROUTES
from .calls import Call, Services
from .posting import MAX_BODY_BYTES
from .routes import JSON, HttpError, Route

MAX_URL_BYTES = 32_768
OPEN = {route.name for route in ROUTES if route.open}
HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
HEADERS_BY_STATUS = {
    401: {"WWW-Authenticate": 'Basic realm="gingham: any name, and the token as password", charset="UTF-8"'},
    503: {"Retry-After": "1"},
}
EXPLANATIONS = {
    404: "there is no such route. /openapi.json lists them. In an id, write a slash as %2F.",
    405: "this route does not take that method. /openapi.json lists those that it takes.",
    413: f"the body is over {MAX_BODY_BYTES:,} bytes. Split it.",
}

log = logging.getLogger(__name__)
# aiohttp would log a malformed request's own bytes, which can hold the token.
log.addFilter(lambda record: not isinstance((record.exc_info or [None, None])[1], HttpProcessingError))


@asynccontextmanager
async def serving(worker: Worker) -> AsyncIterator[None]:
    """Serve from before Kafka answers, so that a probe can tell a waiting worker from a dead one."""
    services = Services(worker)
    app = web.Application(middlewares=[_front_door(services)], client_max_size=MAX_BODY_BYTES)
    for route in ROUTES:
        add = app.router.add_get if route.method == "GET" else partial(app.router.add_route, route.method)
        add(route.pattern, partial(_answer, route, services), name=route.name)
    runner = web.AppRunner(app, access_log=None, logger=log, shutdown_timeout=1, max_line_size=MAX_URL_BYTES)
    await runner.setup()
    http = worker.settings.http
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except (OSError, OverflowError) as error:
            raise GinghamError(
                f"cannot serve HTTP on {http.address}: {error}. Pick another with --http."
            ) from None
        async with alerting(worker, services.metrics.alerts):
            yield
    finally:
        await runner.cleanup()
        await services.owners.close()


def _front_door(services: Services) -> Middleware:
    @web.middleware
    async def receive(request: web.Request, handler: Handler) -> web.StreamResponse:
        started = time.perf_counter()
        name = request.match_info.route.name or "unknown"
        try:
            if name not in OPEN:
                services.guard.check(request)
            response = await handler(request)
        except Exception as error:
            response = _explain(error, name)
        for header, value in (HEADERS | HEADERS_BY_STATUS.get(response.status, {})).items():
            response.headers.setdefault(header, value)
        seconds = time.perf_counter() - started
        services.metrics.requests.labels(name, response.status).observe(seconds)
        log.debug("%s answered %s in %.1f ms", name, response.status, seconds * 1000)  # paths hold users' ids
        return response

    return receive


async def _answer(route: Route, services: Services, request: web.Request) -> web.StreamResponse:
    try:  # aiohttp would read such an id as another one
        unquote_to_bytes(request.raw_path).decode()
    except UnicodeError:
        raise HttpError(400, "the address is not UTF-8. Percent-encode the UTF-8 bytes of each id.") from None
    ids = dict(request.match_info)
    if "pipeline" in ids:
        _check_pipeline(route, services, ids.pop("pipeline"))
    # Browsers and probes add parameters of their own to pages, where they can do no harm.
    arguments = route.arguments(ids, request.query.items() if route.path.startswith("/v1") else ())
    call = Call(request, services)
    if route.asks_model:
        about = arguments.get("user", arguments.get("item")) if ids else None
        shard = call.crew.front if route.asks_front else call.crew.shard_for(about)
        return await services.owners.answer(request, shard, partial(route.function, **arguments))
    answer = await route.function(call, **arguments)
    if isinstance(answer, web.StreamResponse):
        return answer
    return web.Response(body=encode(answer), status=route.status, content_type=JSON)


def _check_pipeline(route: Route, services: Services, name: str) -> None:
    pipelines = services.worker.settings.pipelines
    if name not in pipelines:
        raise HttpError(404, f"there is no pipeline {name[:100]!r}. This worker has {', '.join(pipelines)}.")
    if not isinstance(pipelines[name], route.settings):
        kind = route.settings.__struct_config__.tag
        raise HttpError(404, f"{name} is a {pipelines[name].kind} pipeline, and this route is for {kind}.")


def _explain(error: Exception, route: str) -> web.Response:
    headers = {}
    if isinstance(error, HttpError):
        status, message = error.status, str(error)
    elif isinstance(error, GinghamError):
        status, message = 400, str(error)
    elif isinstance(error, web.HTTPException):
        status, message = error.status, EXPLANATIONS.get(error.status, error.reason)
        headers = {"Allow": error.headers["Allow"]} if "Allow" in error.headers else {}
    elif isinstance(error, web.RequestPayloadError | ConnectionError):
        status, message = 400, "the body was cut off, or does not match its Content-Encoding. Send it again."
    else:
        log.error("the route %s failed", route, exc_info=error)
        status, message = 500, "the worker failed to answer. Its log has the cause."
    return web.Response(body=encode(Problem(message)), status=status, content_type=JSON, headers=headers)
