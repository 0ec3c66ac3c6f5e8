"""What a route's coroutine is given."""

from dataclasses import dataclass

from aiohttp import web

from ..agents.changelog import Position
from ..agents.crew import Crew
from ..agents.worker import Worker
from .guard import Guard
from .lags import Lags
from .metrics import Metrics
from .owners import Owners
from .posting import Poster
from .routes import HttpError


class Services:
    """The parts of one worker's server."""

    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.guard = Guard(worker.settings.http)
        self.lags = Lags(worker.cluster)
        self.metrics = Metrics(worker, self.lags)
        self.owners = Owners(worker.settings.http)
        self.poster = Poster(worker.settings)


@dataclass
class Call:
    request: web.Request
    services: Services

    @property
    def crew(self) -> Crew:
        return self.services.worker.crews[self.request.match_info["pipeline"]]

    @property
    def position(self) -> Position:
        if not (position := self.crew.position):
            raise HttpError(503, f"{self.crew.name} is still starting. Try again shortly.")
        return position
