"""What a pipeline remembers of its input, apart from what it learns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from ..models.stateful import Rows, Stateful
from ..schemas.events import MAX_EVENTS_IN_MESSAGE
from ..schemas.reading import Batch
from ..state.ids import Ids
from ..state.lookup import UNKNOWN

REJECTIONS_KEPT = 20
REASON_LENGTH = 300
REASONS_SHOWN = 5
LEARNED = 0
SIGHTING = np.dtype([("id", np.uint64), ("rejected_as", np.uint64)])
SIGHTINGS_IN_PAGE = 128


def past_id_limit(limit: int, events: Sequence[Any], **tables: Ids) -> dict[int, str]:
    """Reasons, by position, for the events that would bring more than `limit` ids of one sort.

    `tables` are named after the events' fields. So that batching does not matter, all the other events
    must then be numbered, with no id released in between.
    """
    if all(len(ids) + len(events) <= limit for ids in tables.values()):
        return {}
    admitted: dict[str, set[str]] = {name: set() for name in tables}
    reasons = {}
    for at, event in enumerate(events):
        given = {name: str(getattr(event, name)) for name in tables if getattr(event, name) is not None}
        new = [n for n, text in given.items() if text not in admitted[n] and tables[n].find(text) == UNKNOWN]
        if full := [name for name in new if len(tables[name]) + len(admitted[name]) >= limit]:
            reasons[at] = (
                f"the {full[0]} is new, and the pipeline already has {limit:,} of them. "
                "Check that the right field is being read as the id, or raise `max_ids`."
            )
        else:
            for name in new:
                admitted[name].add(given[name])
    return reasons


class RecentRejections(Stateful):
    """The latest reasons, to tell an operator why a pipeline is hardly learning."""

    def __init__(self) -> None:
        self.latest: list[tuple[int, str]] = []  # how many events had been accepted by then, and the reason

    def note(self, batch: Batch[Any], accepted_before: int) -> None:
        if not batch.rejections:
            return
        stride = MAX_EVENTS_IN_MESSAGE + 1
        accepted = batch.origins * stride + batch.places
        for origin, place, reason in sorted(batch.rejections)[-REJECTIONS_KEPT:]:
            earlier = int(np.searchsorted(accepted, origin * stride + place))
            text = reason[:REASON_LENGTH].encode(errors="replace").decode()
            self.latest.append((accepted_before + earlier, text))
        del self.latest[:-REJECTIONS_KEPT]

    def reasons(self, accepted: int) -> list[str]:
        """The latest distinct reasons, newest first, if most of the recent events were rejected."""
        if not self.latest or accepted - self.latest[0][0] >= len(self.latest):
            return []
        return list(dict.fromkeys(reason for _, reason in reversed(self.latest)))[:REASONS_SHOWN]


class EventIds(Stateful):
    """A ring of the latest event ids, as 64-bit hashes, so that a producer's retries count once.

    An event that was rejected may be sent again under its id, once it has been corrected.
    """

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self.ring = Rows(SIGHTING, page=SIGHTINGS_IN_PAGE)
        self.next_slot = 0
        self.restored()

    def restored(self) -> None:
        if len(self.ring) > self._capacity or self.next_slot < len(self.ring) < self._capacity:
            newest = np.roll(self.ring.data, -self.next_slot)[-self._capacity :]  # the setting has changed
            self.ring.resize(0)
            self.ring.append(newest)
            self.next_slot = len(newest)
        self._ids: list[int] = self.ring.data["id"].tolist()
        self._slots = {digest: slot for slot, digest in enumerate(self._ids)}

    def learn_once(self, batch: Batch[Any], learn: Callable[[Batch[Any]], None]) -> None:
        """Call `learn` on the events that are not repeats, and leave in the batch those that it accepts."""
        accepted = np.zeros(len(batch), bool)
        waiting: list[int] = []  # positions that `learn` has yet to see
        unsettled: dict[int, int] = {}  # the slot of each of those that has an id, to its position

        def settle() -> None:
            if waiting:
                accepted[waiting] = _learn_part(batch, waiting, learn)
            slots = np.fromiter(unsettled, np.intp)
            self.ring.grow(len(self._ids))
            self.ring.data["id"][slots] = [self._ids[slot] for slot in unsettled]
            self.ring.data["rejected_as"][slots] = [
                LEARNED if accepted[at] else _content(batch.events[at]) for at in unsettled.values()
            ]
            self.ring.touched[slots] = True
            waiting.clear()
            unsettled.clear()

        for at, event in enumerate(batch.events):
            if event.event_id is not None:
                digest = _digest(str(event.event_id).encode())
                slot = self._slots.get(digest)
                if slot is None:
                    slot = self._remember(digest)
                else:
                    if slot in unsettled and batch.events[unsettled[slot]] != event:
                        settle()  # whether this one counts depends on what becomes of the first
                    if slot in unsettled or self._repeats(slot, event):
                        batch.skipped += 1
                        continue
                unsettled[slot] = at
            waiting.append(at)
        settle()
        batch.keep(accepted)

    def _repeats(self, slot: int, event: Any) -> bool:
        rejected_as = int(self.ring.data["rejected_as"][slot])
        return rejected_as == LEARNED or rejected_as == _content(event)

    def _remember(self, digest: int) -> int:
        slot = self.next_slot % self._capacity
        if slot < len(self._ids):
            del self._slots[self._ids[slot]]
        self._ids[slot : slot + 1] = [digest]
        self._slots[digest] = slot
        self.next_slot = slot + 1
        return slot


def _learn_part(batch: Batch[Any], positions: list[int], learn: Callable[[Batch[Any]], None]) -> list[bool]:
    """Whether each of these events was accepted. Rejections go to the whole batch."""
    events = [batch.events[at] for at in positions]
    where = {name: getattr(batch, name)[positions] for name in ("origins", "places", "times")}
    part = replace(batch, events=list(events), rejections=[], skipped=0, **where)
    learn(part)
    batch.rejections += part.rejections
    batch.skipped += part.skipped
    kept = set(map(id, part.events))
    return [id(event) in kept for event in events]


def _digest(data: bytes) -> int:
    return int.from_bytes(blake2b(data, digest_size=8).digest())


def _content(event: Any) -> int:
    return _digest(msgspec.msgpack.encode(msgspec.structs.astuple(event)))
