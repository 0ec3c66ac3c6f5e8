"""A route is a function whose signature says what it takes and gives. Checks and OpenAPI follow from that."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, get_origin

import msgspec

from ..schemas.pipeline import PipelineSettings

F = TypeVar("F", bound=Callable[..., Any])

JSON = "application/json"
IN_QUERY = "-"  # in a path, stands for an id such as `..` that clients would rewrite


class HttpError(Exception):
    """Becomes an answer with this status, and the message as its `error`."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Route:
    method: str
    path: str
    function: Callable[..., Any]
    settings: type[PipelineSettings] = PipelineSettings  # the kind of pipeline that has it
    status: int = 200
    media_type: str = JSON
    body: str | None = None  # the role of the input whose events the body holds
    asks_front: bool = False  # with several shards, their router answers
    open: bool = False  # needs no token

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def asks_model(self) -> bool:
        """A plain function gets the pipeline, on its owner's model thread. A coroutine gets the `Call`."""
        return not inspect.iscoroutinefunction(self.function)

    @property
    def pattern(self) -> str:
        """The path for aiohttp, whose own placeholders refuse ids with braces."""
        return re.sub(r"\{(\w+)\}", r"{\1:[^/]+}", self.path)

    @property
    def answers(self) -> tuple[Any, ...]:
        """The types that the answer may have. `Annotated[Any, A, B]` says that its JSON is an A or a B."""
        returned = self.function.__annotations__["return"]
        return getattr(returned, "__metadata__", (returned,))

    @cached_property
    def parameters(self) -> type[msgspec.Struct]:
        _, *declared = inspect.signature(self.function).parameters.values()
        fields: list[Any] = [
            (one.name, one.annotation)
            if one.default is one.empty
            else (one.name, one.annotation, one.default)
            for one in declared
        ]
        return msgspec.defstruct(self.name, fields, kw_only=True)

    @cached_property
    def _repeatable(self) -> set[str]:
        fields = msgspec.structs.fields(self.parameters)
        return {
            field.name for field in fields if get_origin(getattr(field.type, "__origin__", None)) is tuple
        }

    def arguments(self, path: Mapping[str, str], query: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """The function's keyword arguments, from the path's ids and the query string."""
        known = self.parameters.__struct_fields__
        given: dict[str, Any] = {}
        for name, text in query:
            if name not in known:
                raise HttpError(400, f"there is no parameter {name[:40]!r} here. {_suggest(name, known)}")
            if name in self._repeatable:
                given.setdefault(name, []).append(text)
            elif name in given or path.get(name, IN_QUERY) != IN_QUERY:
                raise HttpError(400, f"{name} is given twice. Give it once.")
            else:
                given[name] = text
        try:
            return msgspec.structs.asdict(msgspec.convert({**path, **given}, self.parameters, strict=False))
        except msgspec.ValidationError as error:
            problem, _, where = str(error).partition(" - at `$.")
            problem = problem.replace("Object missing required field", "add the parameter")
            raise HttpError(400, f"{where.rstrip('`')}: {problem}." if where else f"{problem}.") from None


class Routes(list[Route]):
    def add(
        self, request: str, settings: type[PipelineSettings] = PipelineSettings, **options: Any
    ) -> Callable[[F], F]:
        """A decorator. `request` is a method and a path: a pipeline's own, unless it starts with `/`."""
        method, path = request.split()
        path = path if path.startswith("/") else f"/v1/{{pipeline}}/{path}"

        def register(function: F) -> F:
            self.append(Route(method, path, function, settings, **options))
            return function

        return register


def _suggest(name: str, known: tuple[str, ...]) -> str:
    if near := difflib.get_close_matches(name[:40], known, 1):
        return f"Did you mean {near[0]}?"
    return f"The parameters are {', '.join(known)}." if known else "This route has none."
