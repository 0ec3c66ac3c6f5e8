"""Which of a file's or frame's columns, or of a message's keys, holds each field of an event."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import msgspec

from ...schemas.decoding import UNREADABLE
from ...schemas.errors import GinghamError
from ...schemas.events import Event
from ...schemas.pipeline import PipelineSettings
from ...schemas.reading import event_type, producer_names

USERS = "user customer member visitor reviewer account client shopper buyer viewer reader listener uid"
ITEMS = (
    "item movie product film book song track video article game anime recipe business artist "
    "sku asin isbn stockcode iid page url"
)
# Each field's usual headers, the likeliest first, as `simplified` gives them. An id's may end in "id".
USUAL = {
    "user": USERS,
    "item": ITEMS,
    "rating": "rating ratings stars score overall bookrating userrating rate value",
    "row": f"row source src from origin sender {USERS} i u",
    "column": f"column col target destination dest dst to receiver recipient {ITEMS} j v",
    "count": "count counts n quantity qty",
    "time": "time timestamp ts datetime eventtime ratedat createdat unixreviewtime unixtime epoch date t",
    "type": "type eventtype event action interaction behavior behaviour",
    "title": "title name movietitle booktitle productname description",
    "categories": "categories category genres genre tags",
}
NONE = "_"  # as a column's name: there is no such column
IDS = ("user", "item", "row", "column")
TIME_ENDING = re.compile(r"(?i:time|timestamp|date|[_ ]at|[_ ]ts)$|[a-z]At$")
# Headers that end as a time does, but hold a duration or describe the user or the item.
NOT_WHEN = re.compile(r"watch|play|dwell|run|elapsed|total|wait|load|response|release|birth|join|publi", re.I)


def simplified(header: str) -> str:
    """`Movie ID`, `movie_id` and `movieId` are all `movieid`. A unit in brackets, or a type, is dropped."""
    return re.sub(r"[\W_]+", "", re.sub(r"\s*[(\[].*|:(token|float)$", "", header).lower())


def guess_columns(
    headers: Sequence[str], event: type[Event], given: Mapping[str, str] = {}, times: Sequence[str] = ()
) -> dict[str, str]:
    """The header for each field that has one. `given` names some of them, and is taken on trust."""
    found = dict(given)
    fields = [name for name in event.__struct_fields__ if name != "event_id"]
    found |= {name: name for name in fields if name in headers and name not in {*given, *given.values()}}
    for name in fields:
        if name not in found and (header := _usual(name, [h for h in headers if h not in found.values()])):
            found[name] = header
    if "title" in fields and "item" not in found and "id" in headers:
        found["item"] = "id"
    if "time" not in found and len(timely := _timely(headers, found, times)) == 1:
        found["time"] = timely[0]
    return found


def _timely(headers: Sequence[str], found: Mapping[str, str], times: Sequence[str]) -> list[str]:
    free = [header for header in headers if header not in found.values() and not NOT_WHEN.search(header)]
    return [header for header in free if TIME_ENDING.search(header) or header in times]


def _usual(name: str, headers: Sequence[str]) -> str | None:
    words = USUAL.get(name, name).split()
    spellings = [spelling for word in words for spelling in ((f"{word}id", word) if name in IDS else (word,))]
    whole = {simplified(header): header for header in reversed(headers)}
    # The end of a path, such as `properties.product_id`, will do for what an event cannot be without.
    ends = {simplified(h.rpartition(".")[2]): h for h in reversed(headers) if name in (*IDS, "rating")}
    return next(
        (names[spelling] for names in (whole, ends) for spelling in spellings if spelling in names), None
    )


def needed_fields(event: type[Event]) -> list[str]:
    return [field.name for field in msgspec.structs.fields(event) if field.required or field.name in IDS]


def find_columns(
    headers: Sequence[str],
    event: type[Event],
    given: Mapping[str, str],
    source: str,
    times: Sequence[str] = (),
) -> dict[str, str]:
    """As `guess_columns`, but every needed field has exactly one column, or the error says which has not."""
    listed = ", ".join(repr(header[:40])[1:-1] for header in headers[:30])
    matched = {}
    for name, wanted in given.items():
        near = [header for header in headers if header.casefold() == wanted.casefold()]
        if wanted in (NONE, *headers):
            matched[name] = wanted
        elif near:
            matched[name] = near[0]
        elif name in headers:  # already in gingham's own names
            matched[name] = name
        elif name != "event_id":
            raise GinghamError(f"{source} has no column {wanted} for the {name}. Its columns are {listed}.")
    found = guess_columns(headers, event, matched, times)
    if "title" in event.__struct_fields__:  # a catalogue's dates are not when anything happened
        found["time"] = NONE
    if "time" not in found and (timely := _timely(headers, found, times)):
        raise GinghamError(
            f"{source}: the time may be in {' or '.join(map(repr, timely))}. Name the right one with "
            f"--field time=COLUMN or the `fields` setting, or say that there is none, with time={NONE}."
        )
    found = {name: header for name, header in found.items() if header != NONE}
    for name in needed_fields(event):
        if name not in found:
            raise GinghamError(
                f"{source}: no column seems to hold the {name}. Its columns are {listed}. "
                f"Name the right one with --field {name}=COLUMN or the `fields` setting, or, if a file "
                "has no header, with --columns."
            )
    for name, header in found.items():
        if list(headers).count(header) > 1:
            raise GinghamError(
                f"{source} has two columns named {header}. Rename the one that is not the {name}."
            )
    return found


def guess_fields(
    values: list[bytes], settings: PipelineSettings, role: str, given: Mapping[str, str]
) -> dict[str, str]:
    """The name of each field in these messages, where it is given or is a usual one."""
    keys: dict[str, None] = {}
    for value in values:
        with suppress(*UNREADABLE):
            content = msgspec.json.decode(value)
            for event in content if isinstance(content, list) else [content]:
                keys |= dict.fromkeys(_paths(event))
    names = producer_names(settings, role) | dict(given)
    return names if settings.envelope else guess_columns(list(keys), event_type(settings, role), names)


def _paths(event: Any) -> Iterator[str]:
    for key, value in event.items() if isinstance(event, dict) else ():
        name = key.replace(".", "\\.")
        yield from (f"{name}.{inner}" for inner in _paths(value)) if isinstance(value, dict) else [name]
