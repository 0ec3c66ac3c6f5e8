"""Finds gingham's fields in a producer's own events: renamed, nested, filtered, or in the key."""

import sys
from collections.abc import Callable, Mapping, Sequence
from itertools import compress, repeat, starmap
from typing import Any, get_args

import msgspec
from msgspec.structs import FieldInfo

from .decoding import SKIPPED, Refusal, each, missing
from .events import Event
from .paths import KEY, Path, Scalar, pick, spellings, split_path

SCALARS = frozenset(get_args(Scalar))


class Shape:
    """`wire` is a type that msgspec decodes the producer's events into, skipping every other field.

    Where fields are only renamed, that type is the event itself. Otherwise `flatten` makes events of it.
    """

    def __init__(self, event: type[Event], fields: Mapping[str, str], filters: Mapping[str, Any]) -> None:
        self._fields = msgspec.structs.fields(event)
        self._filters = {split_path(text): spellings(wanted) for text, wanted in filters.items()}
        self._paths = {name: split_path(text) for name, text in fields.items()}
        taken = {path[0] for path in self._paths.values()} | {p[0] for p in self._filters if len(p) > 1}
        self._paths |= {f.name: (f.name,) for f in self._fields if f.name not in {*fields, *taken}}
        names = {path[0] for path in self._paths.values() if len(path) == 1} - {KEY}
        self.is_flat = len(names) == len(self._fields) and not filters
        self.wire: Any = self._renamed(event) if self.is_flat else self._nested()
        positional = [(f.name, f.type) for f in self._fields]
        self._build: Any = msgspec.defstruct(event.__name__, positional, bases=(event,), gc=False)

    def wants(self, document: Any, if_present: bool = False) -> bool:
        """Whether the filter passes an event that was decoded as plain dicts."""
        values = ((pick(document, path), wanted) for path, wanted in self._filters.items())
        return all(
            value in wanted if isinstance(value, Scalar) else if_present and value is None
            for value, wanted in values
        )

    def find(self, name: str, document: Any, key: Callable[[Path], Any]) -> Any:
        """A field of an event that was decoded as plain dicts, or None."""
        path = self._paths.get(name)
        return path and (key(path[1:]) if path[0] == KEY else pick(document, path))

    def flatten(self, wires: Sequence[Any], keys: Callable[[Path], list[Any]]) -> list[Any]:
        """An event or a `Refusal` for each. `keys` gives a part of each one's message key."""
        refused: dict[int, Refusal] = {}
        columns = [self._values(field, wires, keys, refused) for field in self._fields]
        for path, wanted in self._filters.items():
            values = self._column(wires, path, None)
            unwanted = [type(value) not in SCALARS or value not in wanted for value in values]
            refused |= dict.fromkeys(compress(range(len(wires)), unwanted), SKIPPED)
        try:
            events = list(starmap(self._build, zip(*columns, strict=True)))
        except (ValueError, TypeError):
            events = list(starmap(self._build_one, zip(*columns, strict=True)))
        for at, refusal in refused.items():
            events[at] = refusal
        return events

    def _build_one(self, *values: Any) -> Any:
        try:
            return self._build(*values)
        except (ValueError, TypeError) as error:  # what msgspec too makes of a check in `__post_init__`
            return Refusal(str(error))

    def _values(
        self,
        field: FieldInfo,
        wires: Sequence[Any],
        keys: Callable[[Path], list[Any]],
        refused: dict[int, Any],
    ) -> list[Any]:
        path = self._paths.get(field.name)
        if path is None:
            column = [_default(field)] * len(wires)
        elif path[0] == KEY:
            column = each(
                lambda v: msgspec.convert(v, field.type, strict=False), keys(path[1:]), lambda _: None
            )
        else:
            column = self._column(wires, path, _default(field))
        if (field.required or (path and path[0] == KEY)) and None in column:
            where = ".".join(path or (field.name,))
            reason = f"the message's key gives no {field.name} at {where}" if KEY in where else missing(where)
            refused |= {at: Refusal(reason) for at, value in enumerate(column) if value is None}
        return column

    def _column(self, wires: Sequence[Any], path: Path, default: Any) -> list[Any]:
        values: Any = wires
        for name in path:  # below a missing or null object, every field has its default
            values = map(getattr, values, repeat(_attribute(name)), repeat(default))
        return list(values)

    def _renamed(self, event: type[Event]) -> Any:
        names = {name: path[0] for name, path in self._paths.items() if path[0] != name}
        if not names:
            return event
        changed = [(f.name, f.type, f.default) for f in self._fields if f.name in names]
        return msgspec.defstruct(
            event.__name__, changed, bases=(event,), rename=names, kw_only=True, gc=False
        )

    def _nested(self) -> Any:
        leaves: dict[Path, tuple[Any, Any]] = dict.fromkeys(self._filters, (Scalar | None, None))
        for field in self._fields:
            if (path := self._paths.get(field.name)) and path[0] != KEY:
                leaves[path] = (field.type | None if field.required else field.type, _default(field))
        return _struct(leaves)


def _struct(leaves: Mapping[Path, tuple[Any, Any]]) -> Any:
    members = {}
    for name in dict.fromkeys(path[0] for path in leaves):
        below = {path[1:]: leaf for path, leaf in leaves.items() if path[0] == name}
        members[name] = below[()] if () in below else (_struct(below) | None, None)
    return msgspec.defstruct(
        "Wire",
        [(_attribute(name), kind, default) for name, (kind, default) in members.items()],
        rename={_attribute(name): name for name in members},
        gc=False,
    )


def _attribute(name: str) -> str:
    """A producer's name, which may be any text, as a Python identifier."""
    return sys.intern("at_" + name.encode().hex())


def _default(field: FieldInfo) -> Any:
    return None if field.default is msgspec.NODEFAULT else field.default
