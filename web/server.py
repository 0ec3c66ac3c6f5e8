"""The worker's HTTP server."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from ..agents.worker import Worker
from ..schemas.errors import GinghamError


@asynccontextmanager
async def serving(worker: Worker) -> AsyncIterator[None]:
    """Serve from before Kafka answers, so that a probe can tell a waiting worker from a dead one."""

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def readiness(_: web.Request) -> web.Response:
        problems = worker.problems()
        return web.json_response(
            {"ready": not problems, "problems": problems}, status=503 if problems else 200
        )

    app = web.Application()
    app.add_routes([web.get("/healthz", health), web.get("/readyz", readiness)])
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    http = worker.settings.http
    try:
        try:
            await web.TCPSite(runner, http.host, http.port).start()
        except OSError as error:
            raise GinghamError(f"cannot serve HTTP: {error.strerror}. Pick an address with --http.") from None
        yield
    finally:
        await runner.cleanup()
