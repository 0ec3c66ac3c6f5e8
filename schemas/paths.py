"""Paths to a field in a producer's event, such as `properties.product_id`, and filters on them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

KEY = "$key"  # a path that starts here is in the message's key

Scalar = str | int | float | bool
Path = tuple[str, ...]


def split_path(text: str) -> Path:
    r"""A dot goes one level down, and `\.` is a dot in a name."""
    return tuple(part.replace("\\.", ".") for part in re.split(r"(?<!\\)\.", text))


def pick(document: Any, path: Path) -> Any:
    """The value at a path, or None."""
    for name in path:
        document = document.get(name) if isinstance(document, dict) else None
    return document


def spellings(wanted: Scalar | list[Scalar]) -> frozenset[Scalar]:
    """The values that a filter lets through. As with ids, `7` is `"7"`."""
    values = set(wanted) if isinstance(wanted, list) else {wanted}
    texts = {str(value).lower() if isinstance(value, bool) else str(value) for value in values}
    return frozenset(values | texts | {int(text) for text in texts if re.fullmatch(r"0|-?[1-9]\d*", text)})


def check_paths(fields: Iterable[str], filters: Mapping[str, Any]) -> None:
    paths = {text: split_path(text) for text in (*fields, *filters)}
    for text, path in paths.items():
        if not all(path):
            raise ValueError(f"{text!r} is not the name of a field, or a path such as properties.product_id")
        if path[0] == KEY and text in filters:
            raise ValueError("a filter tests a field of the event, not the message's key")
        for other in paths:
            if other != text and paths[other][: len(path)] == path:
                raise ValueError(f"{text} cannot be a value and also hold {other}")
