"""Events held a field at a time, which is how they are learned, and the cheapest way to pass them on."""

from collections.abc import Mapping, Sequence
from typing import Any

from .events import Event


class Columns(Sequence[Any]):
    """A field that has no column is None in every event. An event is made only if it is asked for."""

    def __init__(self, event: type[Event], columns: Mapping[str, list[Any]], size: int) -> None:
        self._event = event
        self._columns = columns
        self._size = size

    @classmethod
    def joined(cls, parts: Sequence["Columns"]) -> "Columns":
        columns: dict[str, list[Any]] = {name: [] for part in parts for name in part._columns}
        for name, column in columns.items():
            for part in parts:
                column += part.column(name)
        return cls(parts[0]._event, columns, sum(map(len, parts)))

    def column(self, name: str) -> list[Any]:
        return self._columns.get(name) or [None] * self._size

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, at: Any) -> Any:
        chosen = range(self._size)[at]
        if chosen == range(self._size):
            return self
        values = {name: column[at] for name, column in self._columns.items()}
        return Columns(self._event, values, len(chosen)) if isinstance(at, slice) else self._event(**values)
