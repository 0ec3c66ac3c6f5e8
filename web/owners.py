"""Gets a query to the model, whether this worker has it or another."""

import asyncio
from collections.abc import Callable
from typing import Any

import aiohttp
from aiohttp import web
from msgspec.json import encode
from yarl import URL

from ..agents.shard import Shard, UnavailableError
from ..pipelines.base import Pipeline
from ..schemas.settings import HttpSettings
from .routes import JSON, HttpError

FORWARDED = "Gingham-Forwarded"  # holds the changelog's name, which tells one deployment from another
PATIENCE = 30.0  # seconds; the model's thread may be compiling, or fitting a large slice
CONNECT_WITHIN = 2.0
BETWEEN_OWNERS = "it is being restored, moving between workers, or waiting for Kafka (see /readyz)"


class Owners:
    def __init__(self, http: HttpSettings) -> None:
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {http.token}"} if http.token else {},
            timeout=aiohttp.ClientTimeout(total=PATIENCE, sock_connect=CONNECT_WITHIN),
        )

    async def answer(
        self, request: web.Request, shard: Shard, query: Callable[[Pipeline[Any]], Any]
    ) -> web.Response:
        forwarded = request.headers.get(FORWARDED)
        if forwarded not in (None, shard.topics.changelog.name):
            raise _unavailable(shard, "another deployment now has its last owner's address")
        if shard.state == "standby" and not forwarded:
            return await self._forward(request, shard)
        if shard.state != "active":
            raise _unavailable(shard, BETWEEN_OWNERS)
        try:
            async with asyncio.timeout(PATIENCE):
                body = await shard.ask(lambda pipeline: encode(query(pipeline)))
        except UnavailableError:
            raise _unavailable(shard, BETWEEN_OWNERS) from None
        except TimeoutError:
            raise _unavailable(shard, f"its model has been busy for {PATIENCE:.0f} s") from None
        return web.Response(body=body, content_type=JSON)

    async def close(self) -> None:
        await self._session.close()

    async def _forward(self, request: web.Request, shard: Shard) -> web.Response:
        if not (owner := shard.owner_url):
            raise _unavailable(
                shard, "no owner is known yet, or it has this worker's own address (see http.advertised_url)"
            )
        try:
            async with self._session.get(
                URL(owner.rstrip("/") + request.rel_url.raw_path_qs, encoded=True),
                headers={FORWARDED: shard.topics.changelog.name},
                allow_redirects=False,
            ) as reply:
                if reply.status in (401, 403):
                    raise HttpError(502, f"the owner at {owner} has another token. Give all workers one.")
                if reply.content_type != JSON:
                    raise _unavailable(shard, f"what answers at its owner's address, {owner}, is no worker")
                return web.Response(body=await reply.read(), status=reply.status, content_type=JSON)
        except (aiohttp.ClientError, TimeoutError):
            raise _unavailable(shard, f"its owner does not answer at {owner}") from None


def _unavailable(shard: Shard, cause: str) -> HttpError:
    return HttpError(503, f"{shard.name} cannot answer now: {cause}. Try again shortly.")
